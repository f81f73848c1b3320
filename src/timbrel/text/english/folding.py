"""Latin letters to ASCII. Other scripts stay, for the caller to report; emoji go."""

import re
import unicodedata

from timbrel.text.english.symbols import SYMBOL_WORDS

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_JOINERS = "\u200c\u200d"

# Letters that Unicode does not decompose.
_LETTERS = {
    "ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "ð": "th", "ŋ": "ng", "ə": "e", "ʃ": "sh",
    "ʒ": "zh", "\u0138": "k",
}  # fmt: skip
# Characters whose decomposition is missing or is not what a reader would say.
_OTHERS = {
    **dict.fromkeys("\u00b4\u02b9\u02bb\u02bc\u02bd\u02be\u02bf", "'"),
    **dict.fromkeys("\u2122\u2120\u2139", " "),
    **dict.fromkeys("\u3001\u060c\u061b\u2022", ","),
    **dict.fromkeys("\u3002\u0964\u06d4", "."),
    **dict.fromkeys("\u061f\u203d", "?"),
    **dict.fromkeys("\u2044\u2215", "/"),
    "\u2212": "-",
    "º": "°",
    "\u00b5": "μ",
    "№": "No.",
}


def fold_characters(text: str) -> str:
    if text.isascii():
        return text
    # Marked as an exponent first, or 10³ would fold to 103.
    return _NOT_ASCII.sub(_fold_run, _SUPERSCRIPT.sub(r"^\g<0>", text))


def _fold_run(match: re.Match[str]) -> str:
    pieces: list[str] = []
    in_other_script = False
    for character in match[0]:
        if character in _JOINERS or unicodedata.category(character).startswith("M"):
            pieces.append(character if in_other_script else "")
        else:
            pieces.append(_fold(character))
            in_other_script = pieces[-1].isalnum() and not pieces[-1].isascii()
    return "".join(pieces)


def _fold(character: str) -> str:
    if character.isascii() or character in SYMBOL_WORDS:
        return character
    if character in _OTHERS:
        return _OTHERS[character]
    if letters := _LETTERS.get(character.lower()):
        return letters.upper() if character.isupper() else letters
    parts = unicodedata.normalize("NFKD", character)
    parts = "".join(part for part in parts if not unicodedata.combining(part))
    if parts != character:
        folded = "".join(map(_fold, parts))
        if folded.isascii() or not character.isalnum():
            return f" {folded} " if "/" in folded else folded  # 1½ is not 11/2
        return character
    if not character.isalnum():
        return "\n" if character in "\u2028\u2029\x85" else " "
    return _base_letter(character)


def _base_letter(character: str) -> str:
    """Strokes and hooks appear only in a letter's name: LATIN SMALL LETTER O WITH STROKE."""
    name = unicodedata.name(character, "").split()
    letter = next((word for word in name if len(word) == 1), "") if "LATIN" in name else ""
    return (letter if character.isupper() else letter.lower()) or character
