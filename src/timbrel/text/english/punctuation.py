"""Markdown and punctuation, reduced to the four marks that the model knows."""

import re

_LINE_MARKS = re.compile(r"^[ \t]*(?:>[> ]*|#{1,6} |\+ (?![0-9]))", re.MULTILINE)
# Between digits a double asterisk is a power.
_EMPHASIS = re.compile(r"\*\*(?:(?<![0-9]..)|(?![0-9]))|~~|`")
_PAUSE = re.compile(r"--| -(?= |$)|[:;()\[\]{}|]")
_SILENT = re.compile(r"""["#$%&*+/<=>@\\^_`~-]|'(?:(?<![A-Za-z]')|(?![A-Za-z]))""")
_MARKS = re.compile(r"[,.?!][ ,.?!]*")


def drop_markdown(text: str) -> str:
    """Remove the marks that would otherwise be read as symbols. Needs the line breaks."""
    return _EMPHASIS.sub("", _LINE_MARKS.sub("", text))


def tidy_punctuation(text: str) -> str:
    text = _SILENT.sub(" ", _PAUSE.sub(",", text))
    text = " ".join(_MARKS.sub(_strongest_mark, text).split())
    for mark in ",.?!":
        text = text.replace(" " + mark, mark)
    return text.lstrip(",.?! ")


def _strongest_mark(run: re.Match[str]) -> str:
    return next(mark for mark in "?!.," if mark in run[0]) + " "
