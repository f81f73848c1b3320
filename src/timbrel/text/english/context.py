"""What stands around a match. Every look is bounded, which keeps the rules linear in time."""

import re
from collections.abc import Callable

Match = re.Match[str]

_REACH = 24
_NEXT_WORD = re.compile(r"""[ "'(]{0,4}([A-Za-z]{1,24})""")
_END_OF_TEXT = re.compile(r"""[ "')\]*_]{0,6}\Z""")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SUBJECTS = word_set("i he she it we you they there this these those the his her our my their")
FUNCTION_WORDS = _SUBJECTS | word_set(
    """a an and or but so if as at by for from in into of on to with near after before when while
    where what why how that then now is was are were has had will not no yes its your all some
    however please today tomorrow"""
)


def rewrite(pattern: re.Pattern[str], reader: Callable[[Match], str | None], text: str) -> str:
    """Replace each match by its reading, set apart from its neighbours; None leaves it alone."""

    def replacement(match: Match) -> str:
        reading = reader(match)
        if reading is None:
            return match[0]
        start, end = match.span()
        left = " " if text[start - 1 : start].isalnum() else ""
        right = " " if text[end : end + 1].isalnum() else ""
        return left + reading + right

    return pattern.sub(replacement, text)


def word_before(match: Match) -> str:
    """The word just before the match, or "" if punctuation or nothing is there."""
    before = match.string[max(0, match.start() - _REACH) : match.start()].rstrip(" ")
    word = before.rpartition(" ")[2].lstrip("\"'(")
    return word if word.replace("'", "").isalpha() else ""


def word_after(match: Match) -> str:
    """The word just after the match, or "" if punctuation or nothing is there."""
    following = _NEXT_WORD.match(match.string, match.end())
    return following[1] if following else ""


def full_stop(match: Match, *, before_any_capital: bool = False) -> str:
    """Return "." if the match ends in an abbreviation's dot that also ends the sentence."""
    if not match[0].endswith("."):
        return ""
    if _END_OF_TEXT.match(match.string, match.end()):
        return "."
    following = _NEXT_WORD.match(match.string, match.end())
    if not following:
        return ""
    word = following[1]
    if len(word) == 1 and match.string.startswith(".", following.end()):
        return ""  # another initial
    if word.istitle():
        return "." if before_any_capital or word.lower() in FUNCTION_WORDS else ""
    return "." if word.isupper() and word.lower() in _SUBJECTS else ""


def is_attributive(match: Match) -> bool:
    """Whether an amount describes a noun, and so is singular: "a 5 km run", "a $5 bill"."""
    noun = word_after(match).lower()
    return word_before(match).lower() in ("a", "an") and bool(noun) and noun not in FUNCTION_WORDS
