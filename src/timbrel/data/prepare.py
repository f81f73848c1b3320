"""From a source of recordings to a packed dataset."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from timbrel.codecs.catalogue import find_codec
from timbrel.data.dataset import DatasetInfo
from timbrel.data.labels import Named, parse_emotions, parse_traits, plain_text
from timbrel.data.options import Options, choose_codec, parse_keep
from timbrel.data.preparation import Preparation
from timbrel.data.sources.layout import open_source
from timbrel.data.workspace import Workspace
from timbrel.errors import TimbrelError
from timbrel.nn.ranks import join_ranks
from timbrel.text.languages import canonical_language
from timbrel.threads import use_threads

PATIENCE = timedelta(days=14)  # for the slowest share of the work


def prepare(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path | None = None,
    codec: str | None = None,
    codebooks: int | None = None,
    language: str | None = None,
    speaker: str | None = None,
    emotion: Named | None = None,
    traits: Named | None = None,
    keep: str | Sequence[str] = (),
    max_seconds: float = 30.0,
    longest_pause: float | None = None,
    transcribe: bool = False,
    recogniser: str | None = None,
    include: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> DatasetInfo:
    """Check, encode and pack `source` (a folder, a manifest or a hub dataset) into `output`.

    Calling it again resumes, or returns the finished dataset. The keywords mirror the options of
    `timbrel prepare`, which docs/data.md describes.
    """
    if not 2 <= max_seconds < float("inf"):
        raise TimbrelError(f"--max-seconds must be a number from 2 up, not {max_seconds}.")
    if longest_pause is not None and not 0.1 <= longest_pause <= 60:
        raise TimbrelError(f"--longest-pause must be from 0.1 to 60 seconds, not {longest_pause}.")
    use_threads(threads)
    try:
        named_codec = find_codec(codec) if codec else None
    except TimbrelError as error:
        raise TimbrelError(
            f"{error} Leave out --codec to encode the recordings instead: each code file is then "
            "replaced by the audio file of the same name."
        ) from None
    spec, usable_codebooks, fewest_codebooks = choose_codec(model, named_codec)
    if codebooks is not None and not fewest_codebooks <= codebooks <= spec.codebooks:
        raise TimbrelError(f"--codebooks must be from {fewest_codebooks} to {spec.codebooks}.")
    options = Options(
        codec=spec.name,
        codebooks=codebooks or max(spec.default_codebooks, usable_codebooks),
        fewest_codebooks=fewest_codebooks,
        use_codes=named_codec is not None,
        language=canonical_language(language) if language else "",
        speaker=plain_text(speaker),
        emotions=parse_emotions(emotion),
        traits=parse_traits(traits),
        keep=parse_keep(keep),
        max_seconds=max_seconds,
        transcribe=transcribe,
        recogniser=recogniser,
        include=include,
        longest_pause=longest_pause,
    )
    workspace = Workspace(Path(output).expanduser())
    try:
        with join_ranks(device, PATIENCE) as ranks:
            opened = open_source(source, options.use_codes, include)
            return Preparation(opened, workspace, options, ranks).run()
    except OSError as error:
        raise TimbrelError(
            f"{output} could not be written ({error}). Free some space or put that right, then run "
            "the same command again: it resumes where it stopped."
        ) from None
