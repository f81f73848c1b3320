"""Clips that a request gives as a voice or a lead-in: read, levelled, encoded and cached."""

import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from timbrel.audio.reading import open_audio, resample
from timbrel.audio.signal import Samples, levelling_gain, normalise_loudness
from timbrel.codecs.catalogue import CodecSpec, load_codec
from timbrel.engine.loading import cache_folder
from timbrel.errors import TimbrelError
from timbrel.storage import atomic

if TYPE_CHECKING:
    from timbrel.codecs.base import Codec

SHORTEST_SECONDS, LONGEST_SECONDS = 0.3, 60
LOWEST_RATE, HIGHEST_RATE = 4000, 384_000
KEPT_SILENCE = 0.15  # seconds at each end
QUIETEST_PEAK, AUDIBLE_SHARE = 1e-3, 0.03
REMEMBERED = 32  # clips


class HasSamples(Protocol):
    @property
    def samples(self) -> Samples: ...
    @property
    def sample_rate(self) -> int: ...


# A file, its contents, a `Speech`, or mono samples with their rate.
Clip = str | os.PathLike[str] | bytes | HasSamples | tuple[NDArray[Any], int]


@dataclass(frozen=True, eq=False)
class Heard:
    codes: NDArray[np.int64]  # [frames, codebooks]
    latent: Samples  # [frames, latent width]
    gain: float  # brings the model's level back to the clip's own


def read_clip(clip: Clip, sample_rate: int) -> Samples:
    """Mono samples at `sample_rate`. A clip that is silent or past the limits is an error."""
    name = os.fspath(clip) if isinstance(clip, str | os.PathLike) else "The clip"
    if isinstance(clip, str | os.PathLike | bytes):
        with open_audio(clip if isinstance(clip, bytes) else Path(clip).expanduser()) as stream:
            samples, rate = np.zeros(0, np.float32), stream.rate
            for block in stream.blocks:  # A header can lie about the length.
                samples = np.concatenate([samples, block])
                if len(samples) > LONGEST_SECONDS * min(rate, HIGHEST_RATE):
                    break
    else:
        try:
            given, rate = clip if isinstance(clip, tuple) else (clip.samples, clip.sample_rate)
            samples, rate = np.asarray(given, np.float32), int(rate)
        except (AttributeError, TypeError, ValueError):
            raise TimbrelError(
                "Give a clip as a path, a file's bytes, a Speech, or (samples, sample_rate)."
            ) from None
    if samples.ndim != 1 or not np.isfinite(samples).all():
        raise TimbrelError(f"{name} must be one channel of finite samples.")
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise TimbrelError(f"{name} needs a sample rate from {LOWEST_RATE} to {HIGHEST_RATE}.")
    if not SHORTEST_SECONDS <= len(samples) / rate <= LONGEST_SECONDS:
        raise TimbrelError(
            f"{name} must last from {SHORTEST_SECONDS} to {LONGEST_SECONDS} seconds. "
            "A few seconds of clear speech are enough."
        )
    if np.abs(samples).max() < QUIETEST_PEAK:
        raise TimbrelError(f"{name} is silent. Give a clip of someone speaking.")
    return resample(samples, rate, sample_rate)


class References:
    """Files are also cached on disk, so that a second command needs neither torch nor the codec."""

    def __init__(self, spec: CodecSpec, codebooks: int, threads: int | None = None) -> None:
        self._spec, self._codebooks, self._threads = spec, codebooks, threads
        self._recent: dict[str, Heard] = {}
        self._lock = threading.Lock()

    def hear(self, clip: Clip) -> Heard:
        samples = self._trim(read_clip(clip, self._spec.sample_rate))
        identity = f"{self._spec.revision} {self._codebooks}".encode()
        key = hashlib.sha256(identity + samples.tobytes()).hexdigest()[:32]
        is_file = isinstance(clip, str | os.PathLike)
        with self._lock:
            heard = self._recent.pop(key, None) or self._fetch(samples, key if is_file else None)
            self._recent[key] = heard
            if len(self._recent) > REMEMBERED:
                del self._recent[next(iter(self._recent))]
        return heard

    def _trim(self, samples: Samples) -> Samples:
        """Without long silence at its ends, and filled up to whole frames at the start."""
        audible = np.flatnonzero(np.abs(samples) > AUDIBLE_SHARE * np.abs(samples).max())
        margin = round(KEPT_SILENCE * self._spec.sample_rate)
        samples = samples[max(0, audible[0] - margin) : audible[-1] + margin]
        return np.pad(samples, (-len(samples) % self._spec.frame_samples, 0))

    def _fetch(self, samples: Samples, key: str | None) -> Heard:
        levelled, gain = normalise_loudness(samples), 1 / levelling_gain(samples)
        path = cache_folder() / f"{key}-reference.npz"
        if key and path.is_file():
            with np.load(path) as stored:
                return Heard(stored["codes"], stored["latent"], gain)
        import torch

        with torch.inference_mode():
            codes = self._codec.encode(torch.from_numpy(levelled)[None], self._codebooks)
            heard = Heard(codes[0].numpy(), self._codec.dequantise(codes)[0].numpy(), gain)
        if key:
            with suppress(OSError), atomic(path) as partial:  # a cache may be read-only
                np.savez(partial, codes=heard.codes, latent=heard.latent)
        return heard

    @cached_property
    def _codec(self) -> "Codec":
        import torch

        if self._threads:
            torch.set_num_threads(self._threads)
        return load_codec(self._spec.name)
