"""Symbols that are said as words."""

import re

from timbrel.text.english.context import Match, rewrite
from timbrel.text.english.initialisms import spell

SYMBOL_WORDS = {
    "&": "and", "+": "plus", "=": "equals", "@": "at", "%": "percent", "/": "slash",
    "\u00d7": "times", "÷": "divided by", "±": "plus or minus", "≈": "approximately",
    "≠": "is not equal to", "≤": "less than or equal to", "≥": "greater than or equal to",
    "√": "square root of", "∞": "infinity", "°": "degrees", "‰": "per mille", "§": "section",
    "¶": "paragraph", "©": "copyright", "→": "to", "♯": "sharp", "♭": "flat",
    "$": "dollars", "€": "euros", "£": "pounds", "¥": "yen", "₹": "rupees", "₩": "won",
    "₽": "rubles", "₿": "bitcoin", "¢": "cents",
}  # fmt: skip
_COMPOUNDS = {
    "and/or": "and or", "w/o": "without", "w/": "with", "c/o": "care of", "n/a": "n ay",
    "a/c": "ay c", "a/b": "ay b", "i/o": "i o", "+/-": "plus or minus", "==": "equals",
    "!=": "is not equal to", "<=": "less than or equal to", ">=": "greater than or equal to",
    "->": "to", "=>": "to", "&&": "and", "<": "less than", ">": "greater than",
}  # fmt: skip

_SINGLE = "[" + re.escape("".join(SYMBOL_WORDS)) + "]"
_HINT = re.compile(_SINGLE + r"|[#<>\\]")
# Left as text, so that the first symbol compiles it rather than the import.
_SYMBOL = (
    r"(?<![A-Za-z])(?:(?P<left>[A-Z]{1,2})&(?P<right>[A-Z]{1,2})(?P<plural>s)?"
    r"|(?P<note>[A-G])#|(?i:and/or|w/o?|c/o|n/a|a/[bc]|i/o))(?![A-Za-z])"
    r"|(?P<rule>={3,})|\+/-|[=!<>]=|[-=]>|&&|(?<= )[<>](?= )"
    r"|(?P<hash>#+)|(?P<backslash>(?<=[A-Za-z:])\\(?=[A-Za-z]))|" + _SINGLE
)


def read_symbols(text: str) -> str:
    return rewrite(re.compile(_SYMBOL, re.ASCII), _read, text) if _HINT.search(text) else text


def _read(match: Match) -> str:
    if match["left"]:
        words = f"{spell(match['left'])} and {spell(match['right'])}"
        words += "'s" if match["plural"] else ""
    elif match["note"]:
        words = f"{spell(match['note'])} sharp"
    elif match["hash"] == "#":
        words = "hashtag" if match.string[match.end() : match.end() + 1].isalpha() else "hash"
    elif match["hash"] or match["rule"]:
        words = ""
    elif match["backslash"]:
        words = "backslash"
    else:
        words = SYMBOL_WORDS.get(match[0]) or _COMPOUNDS[match[0].lower()]
    # Two symbols may touch, as in "C++"; a possessive must stay attached.
    return f" {words}" if match.string.startswith("'", match.end()) else f" {words} "
