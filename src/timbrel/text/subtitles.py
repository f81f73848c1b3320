"""When each piece of a text is heard, and SRT files of that."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from timbrel.errors import TimbrelError
from timbrel.storage import atomic
from timbrel.text.splitting import split_text

FinishReason = Literal["stop", "length", "short"]
LINE_CHARACTERS = 42  # and two lines to a subtitle
# Players take these for styling.
_AS_TEXT = str.maketrans("<>{}", "‹›()")


@dataclass(frozen=True)
class Cue:
    start: float  # seconds
    end: float
    text: str  # as it was written
    finish_reason: FinishReason


def check_subtitles(path: Path) -> None:
    if path.suffix.lower() != ".srt" or path.is_dir():
        raise TimbrelError(f"Cannot write subtitles to {path}. Name a file that ends in .srt.")


def write_subtitles(path: Path, cues: Iterable[Cue]) -> None:
    check_subtitles(path)
    blocks = (
        f"{number}\n{timestamp(start)} --> {timestamp(end)}\n"
        f"{textwrap.fill(text.translate(_AS_TEXT), LINE_CHARACTERS)}\n\n"
        for number, (start, end, text) in enumerate(_screens(cues), 1)
    )
    try:
        with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(blocks)
    except OSError as error:
        raise TimbrelError(f"Cannot write {path} ({error}). Check the folder.") from None


def timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"
    )


def _screens(cues: Iterable[Cue]) -> Iterator[tuple[float, float, str]]:
    """A long cue is shown in parts, which share its time by their lengths."""
    for cue in cues:
        parts = split_text(" ".join(cue.text.split()), 2 * LINE_CHARACTERS - 6)
        start, characters = cue.start, sum(map(len, parts))
        for part in parts:
            end = start + (cue.end - cue.start) * len(part) / characters
            yield start, end, part
            start = end
