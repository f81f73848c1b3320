"""The codecs that Timbrel knows, described without loading them."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from timbrel.errors import TimbrelError

if TYPE_CHECKING:
    from timbrel.codecs.base import Codec


@dataclass(frozen=True)
class CodecSpec:
    name: str  # on the Hugging Face hub
    revision: str  # pinned, since stored codes mean nothing under other weights
    sample_rate: int
    frame_samples: int
    codebooks: int
    codebook_size: int
    default_codebooks: int  # how many a dataset stores
    rows_per_frame: int  # in its transformers
    window_rows: int  # how far back they look

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.frame_samples

    def ring_rows(self, frames: int) -> int:
        """The capacity that the state needs for a stream of at most `frames`."""
        return min(self.window_rows, frames * self.rows_per_frame)


MIMI = CodecSpec(
    name="kyutai/mimi",
    revision="89091b3e466eb6a9d11e537bf26b144f194978f7",
    sample_rate=24_000,
    frame_samples=1920,
    codebooks=32,
    codebook_size=2048,
    default_codebooks=16,
    rows_per_frame=2,
    window_rows=250,
)
CODECS = {MIMI.name: MIMI}


def find_codec(name: str) -> CodecSpec:
    for spec in CODECS.values():
        if name.lower() in (spec.name, spec.name.partition("/")[2]):
            return spec
    raise TimbrelError(f"Timbrel has no codec {name!r}. It has: {', '.join(CODECS)}.")


def fetch_weights(spec: CodecSpec) -> Path:
    """The codec's weights in the hub cache, downloaded with a progress bar on first use."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    filename = "model.safetensors"
    if isinstance(
        cached := try_to_load_from_cache(spec.name, filename, revision=spec.revision), str
    ):
        return Path(cached)
    print(f"Downloading the codec {spec.name} (first use only).", file=sys.stderr)
    try:
        return Path(hf_hub_download(spec.name, filename, revision=spec.revision))
    except OSError as error:
        raise TimbrelError(
            f"The codec {spec.name} could not be downloaded from huggingface.co ({error}). "
            "It is needed once; connect to the internet and try again."
        ) from None


def load_codec(name: str) -> "Codec":
    """The codec with its published weights, in float32 on the CPU."""
    from timbrel.codecs.mimi_weights import load_mimi

    return load_mimi(fetch_weights(find_codec(name)))
