"""Abbreviations, and whether their dot also ends the sentence."""

import re

from timbrel.text.english.context import (
    FUNCTION_WORDS,
    Match,
    full_stop,
    word_after,
    word_before,
    word_set,
)

# Something always follows these, so their dot is no full stop unless the text ends there.
_LEADING = {
    "mr": "mister", "mrs": "missus", "messrs": "messieurs", "mme": "madame",
    "mlle": "mademoiselle", "mt": "mount", "sgt": "sergeant", "capt": "captain",
    "lt": "lieutenant", "lieut": "lieutenant", "cpl": "corporal", "cmdr": "commander",
    "pvt": "private", "supt": "superintendent", "vs": "versus", "cf": "compare", "viz": "namely",
    "approx": "approximately", "incl": "including",
}  # fmt: skip
_TRAILING = {
    "etc": "et cetera", "jr": "junior", "sr": "senior", "esq": "esquire", "ltd": "limited",
    "inc": "incorporated", "bros": "brothers", "dept": "department", "govt": "government",
    "blvd": "boulevard", "rd": "road", "hwy": "highway", "misc": "miscellaneous",
    "avg": "average", "ok": "okay", "km": "kilometers", "kg": "kilograms", "lbs": "pounds",
}  # fmt: skip
# These are also words, so they need a capital, a dot and a name beside them.
_BEFORE_NAME = {
    "prof": "professor", "gen": "general", "col": "colonel", "maj": "major", "adm": "admiral",
    "rev": "reverend", "hon": "honorable", "gov": "governor", "sen": "senator",
    "rep": "representative", "pres": "president", "fr": "father", "ft": "fort",
    "ms": "ms",  # the dictionary has its sound under this spelling only
}  # fmt: skip
_AFTER_NAME = {
    "co": "company", "corp": "corporation", "ave": "avenue", "ln": "lane", "sq": "square",
    "univ": "university",
}  # fmt: skip
_SAINTS = word_set(
    """andrew anne anthony augustine bernard catherine clair francis george helena helens james
    john joseph jude kitts lawrence louis lucia luke mark martin mary matthew michael nicholas
    patrick paul peter petersburg stephen thomas valentine vincent"""
)
_CANDIDATES = frozenset({*_LEADING, *_TRAILING, *_BEFORE_NAME, *_AFTER_NAME, "st", "dr", "v"})
_WORD_AND_DOT = re.compile(r"([A-Za-z]+(?:'[A-Za-z]+)*)\.?")


def expand_abbreviations(text: str) -> str:
    return _WORD_AND_DOT.sub(_read, text)


def _read(match: Match) -> str:
    if match[1].lower() not in _CANDIDATES or not (words := _expansion(match)):
        return match[0]
    return words + " " if match.string[match.end() : match.end() + 1].isalnum() else words


def _expansion(match: Match) -> str | None:
    key, has_dot = match[1].lower(), match[0].endswith(".")
    before, after = word_before(match), word_after(match)
    final_stop = "" if after else full_stop(match)
    if key in _LEADING:
        return _LEADING[key] + final_stop
    if key == "ok":
        return _TRAILING[key] + "." * has_dot
    if key in _TRAILING:
        return _TRAILING[key] + full_stop(match, before_any_capital=key == "etc")
    if key == "st":
        return "saint" if _is_saint(before, after) else "street" + full_stop(match)
    if key == "dr":
        is_road = _is_name(before) and (not after or after.lower() in FUNCTION_WORDS)
        return "drive" + full_stop(match) if is_road else "doctor" + final_stop
    if not has_dot:
        return None
    if match[1] == "v" and _is_name(before) and _is_name(after):
        return "versus"
    if key in _BEFORE_NAME and match[1][0].isupper() and _is_name(after):
        return _BEFORE_NAME[key]
    if key in _AFTER_NAME and match[1][0].isupper() and before:
        return _AFTER_NAME[key] + full_stop(match)
    return None


def _is_name(word: str) -> bool:
    return word[:1].isupper() and word.lower() not in FUNCTION_WORDS


def _is_saint(before: str, after: str) -> bool:
    if not after or after.lower() in FUNCTION_WORDS:
        return False
    if after.lower() in _SAINTS or not before or before.lower() in FUNCTION_WORDS:
        return True
    is_numbered_street = before.endswith(("first", "second", "third", "th"))
    return before.islower() and after.istitle() and not is_numbered_street
