"""`timbrel prepare`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Repeated = Annotated[list[str] | None, Parameter(negative=())]


def prepare(
    source: str,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    model: str | None = None,
    codec: str | None = None,
    codebooks: int | None = None,
    language: str | None = None,
    speaker: str | None = None,
    emotion: str | None = None,
    trait: Repeated = None,
    keep: Repeated = None,
    max_seconds: float = 30.0,
    longest_pause: float | None = None,
    transcribe: Annotated[bool, Parameter(negative=())] = False,
    recogniser: str | None = None,
    include: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Check and encode recordings into a dataset. Run it again to resume.

    Parameters
    ----------
    source
        A folder, a manifest, one recording, or a hub dataset as OWNER/NAME.
    output
        The folder to write the dataset to.
    model
        Encode with this model's codec.
    codec
        The codec to encode with (default: mimi). Ready codes are read only if it is named.
    codebooks
        How many codebooks to store (default: 16 of Mimi, or as many as the model uses).
    language
        The language of every clip, such as en or German.
    speaker
        The speaker of every clip (default: the speaker column, or else the folder's name).
    emotion
        The emotion of every clip: angry, or a mix such as angry:0.5,whisper:0.5.
    trait
        A trait of every clip, as NAME=NUMBER. May be repeated.
    keep
        Keep clips that fail these checks: clipped, noise, duplicate, text-length.
    max_seconds
        Longer recordings are cut at pauses, together with their text.
    longest_pause
        Shorten longer pauses to this many seconds, and trim the silence at both ends.
    transcribe
        Transcribe the clips that lack text, even though the source has a manifest or other texts.
    recogniser
        The Whisper model that transcribes and aligns (default: openai/whisper-small).
    include
        The files to take from a hub dataset, as a pattern such as 'en/train*'.
    device
        cpu, cuda or cuda:N (default: a GPU if there is one).
    threads
        How many CPU threads to use.
    """
    from timbrel.data.prepare import prepare as prepare_dataset

    prepare_dataset(
        source,
        output,
        model=model,
        codec=codec,
        codebooks=codebooks,
        language=language,
        speaker=speaker,
        emotion=emotion,
        traits=trait,
        keep=keep or (),
        max_seconds=max_seconds,
        longest_pause=longest_pause,
        transcribe=transcribe,
        recogniser=recogniser,
        include=include,
        device=device,
        threads=threads,
    )
