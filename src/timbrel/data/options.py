"""The options of `prepare` that decide what a dataset holds."""

from collections.abc import Sequence
from pathlib import Path

from timbrel.codecs.catalogue import MIMI, CodecSpec, find_codec, same_codec
from timbrel.data.clip import Reason
from timbrel.data.codes import FEWEST_CODEBOOKS
from timbrel.errors import TimbrelError
from timbrel.storage import Settings

KEEPABLE = (Reason.CLIPPED, Reason.NOISE, Reason.DUPLICATE, Reason.TEXT_LENGTH)


class Options(Settings):
    codec: str
    codebooks: int  # how many to store
    fewest_codebooks: int  # that ready codes must have
    use_codes: bool
    language: str
    speaker: str
    emotions: dict[str, float]
    traits: dict[str, float]
    keep: list[Reason]
    max_seconds: float
    transcribe: bool
    recogniser: str | None
    include: str | None
    longest_pause: float | None = None

    @property
    def spec(self) -> CodecSpec:
        return find_codec(self.codec)


def choose_codec(model: str | Path | None, codec: CodecSpec | None) -> tuple[CodecSpec, int, int]:
    """The dataset's codec, the codebooks that the model can use, and the fewest that will do."""
    if model is None:
        return codec or MIMI, FEWEST_CODEBOOKS, FEWEST_CODEBOOKS
    from timbrel.models.families.catalogue import read_family
    from timbrel.models.folder import find_model

    config = read_family(find_model(model)).config
    spec = find_codec(config.codec)
    if codec and not same_codec(codec, spec):
        raise TimbrelError(f"The model {model} uses the codec {spec.name}. Leave out --codec.")
    return spec, config.codebooks, config.head.drawn_codebooks


def parse_keep(names: str | Sequence[str]) -> list[Reason]:
    kept = set(",".join([names] if isinstance(names, str) else names).replace(",", " ").split())
    if unknown := kept.difference(KEEPABLE):
        raise TimbrelError(f"--keep takes {', '.join(KEEPABLE)}; not {', '.join(sorted(unknown))}.")
    return sorted(map(Reason, kept))
