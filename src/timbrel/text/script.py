"""The marks in a text: `[pause 1.5s]`, and `[S1]` or `[linda]` for who speaks next."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from timbrel.errors import TimbrelError

PLAIN_PAUSE, LONGEST_PAUSE = 0.5, 60.0  # seconds
_MARK_OR_PARAGRAPH = re.compile(r"\[([^\[\]\n]{1,80})\]|\n(?:[^\S\n]*\n)+")
_PAUSE = re.compile(r"pause(?:[\s:=]+(?P<length>[-+.,\d].*))?")
_LENGTH = re.compile(r"(\d*[.,]?\d+)\s*(ms|s|secs?|seconds?)?")
_NUMBERED = re.compile(r"s(\d{1,3})")


@dataclass(frozen=True)
class Paragraph:
    text: str
    speaker: int | str  # a place in the cast, counted from 0, or the name of a voice
    line: int


@dataclass(frozen=True)
class Silence:
    seconds: float


def read_script(text: str, voices: Iterable[str]) -> Iterator[Paragraph | Silence]:
    """Brackets that hold no mark are ordinary text."""
    names = {name.casefold(): name for name in voices} | {name: name for name in voices}
    speaker: int | str = 0
    start, line, has_cast = 0, 1, False
    for found in (*_MARK_OR_PARAGRAPH.finditer(text), None):
        mark = _read_mark(found, names, has_cast) if found and found[1] else Silence(0)
        if mark is None:
            continue
        end, after = found.span() if found else (len(text), len(text))
        if words := text[start:end].strip():
            yield Paragraph(
                words, speaker, line + text.count("\n", start, text.index(words, start))
            )
        if not isinstance(mark, Silence):
            speaker, has_cast = mark, True
        elif found and found[1]:
            yield mark
        start, line = after, line + text.count("\n", start, after)


def _read_mark(
    found: re.Match[str], names: dict[str, str], has_cast: bool
) -> int | str | Silence | None:
    mark = found[1].strip().casefold()
    if name := names.get(found[1].strip()) or names.get(mark):
        return name
    if (numbered := _NUMBERED.fullmatch(mark)) and int(numbered[1]):
        return int(numbered[1]) - 1
    if pause := _PAUSE.fullmatch(mark):
        if not pause["length"]:
            return Silence(PLAIN_PAUSE)
        if length := _LENGTH.fullmatch(pause["length"]):
            seconds = float(length[1].replace(",", ".")) / (1000 if length[2] == "ms" else 1)
            if seconds <= LONGEST_PAUSE:
                return Silence(seconds)
        raise _mistake(found, f"Write a pause as [pause 1.5s], up to {LONGEST_PAUSE:.0f}s.")
    # In a script, one word in brackets that opens a line is a misspelt name, not speech.
    if has_cast and mark.isidentifier() and found.string[found.start() - 1] == "\n":
        offered = ", ".join(dict.fromkeys(names.values()))
        raise _mistake(found, f"Use [S1], [S2] and so on, or a voice: {offered}.")
    return None


def _mistake(found: re.Match[str], remedy: str) -> TimbrelError:
    line = found.string.count("\n", 0, found.start()) + 1
    return TimbrelError(f"Line {line}: {found[0]} is not a mark that can be followed. {remedy}")
