"""Everything written with digits, from the most specific form to the bare number."""

import re

from timbrel.text.english import number_words
from timbrel.text.english.context import (
    FUNCTION_WORDS,
    Match,
    rewrite,
    word_after,
    word_before,
    word_set,
)
from timbrel.text.english.dates import read_dates, read_times
from timbrel.text.english.money import read_money
from timbrel.text.english.number_words import MOST_DIGITS, NUMBER, amount, digit_by_digit
from timbrel.text.english.units import read_units

_LABELS = {
    "no": "number", "nos": "numbers", "fig": "figure", "vol": "volume", "ch": "chapter",
    "p": "page", "pp": "pages", "eq": "equation", "ext": "extension", "apt": "apartment",
    "tel": "telephone", "est": "established", "ca": "circa",
}  # fmt: skip
_OPERATORS = {
    "#": "number", "~": "about", "<": "less than", ">": "greater than", "*": "times",
    "x": "by", "^": "to the power of", "**": "to the power of", "^2": "squared", "^3": "cubed",
    "-": "minus", ":": "to",
}  # fmt: skip
_SAID_AS_A_PAIR = word_set("24/7 9/11 50/50 20/20 50-50 7-11 9-11")
_SPEECH_VERBS = word_set("say says said saying answered replied voted")
_YEAR_CUES = word_set("in since by from until till during before after the a his her its year to")
_DIALLING_VERBS = word_set("call calls called calling dial dialed dialled")
_FEWEST_DIGITS_OF_A_CODE = 10


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.IGNORECASE)


_LABEL = _compile(rf"(?<![a-z.'])({'|'.join(_LABELS)})\. ?(?=\d)")
_ERA = re.compile(r"\bAD(?= \d)|(?<=\d )AD\b", re.ASCII)
# Spaces separate thousands only in a round number; "10 200" may well be two numbers.
_SPACED_THOUSANDS = _compile(r"(?<![\d+.,])(?<!\d )[1-9]\d{0,2}(?: \d{3}){0,3} 000(?! ?\d)")
_PHONE = _compile(
    r"(?<![\d$€£])(?<!\d[-.,])(?:"
    r"(?:\+?\d{1,3}[-. ](?<=1.)|\+\d{1,3}[-. ]?)?(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4}"
    r"|\+\d{1,3}(?:[- ]\(?\d{1,5}\)?){2,6}|0\d{2,4} \d{3,4} ?\d{3,4}"
    r"|(?!\d\d0-\d\d[05]0)\d{3}-\d{4}|\d+(?:-\d+){2,}"
    r")(?!\d)"
)
_VERSION = _compile(r"(?<![a-z\d])v\d+(?:\.\d+)*|(?<![\d.])\d+(?:\.\d+){2,}|(?<=version )\d+\.\d+")
_SIGN = _compile(r"""(?:(?<![^ (\["=:,~^])-|(?<![-=<])[#~<>])(?=[$€£¥]?\.?\d)""")
_OPERATOR = _compile(
    r"\^[23](?!\d|\.\d)|\^(?=\d| minus)|(?<=\d)(?: ?(?:\*\*?|x) ?(?=\d)|:(?=\d\b)"
    r"| ?- ?(?=[\d.]{1,15} ?=))"
)
_EXPONENT = _compile(r"(?<![a-z\d.])(\d(?:\.\d+)?)e([-+]?)(\d{1,3})\b")
_PAIR = _compile(r"(?<![\d/-])\d\d?[-/]\d\d?(?![\d/%-]|\.\d)")
_RANGE = _compile(r"(?:(?<=\d)|(?<=\ds)|(?<=\d(?:st|nd|rd|th)))(?:-| - )(?=\d)")
_FRACTION = _compile(
    r"(?<![\d/.])(?<!\d,)(?:(\d{1,3}) )?(\d{1,4})/(\d{1,4})(?![\d/]|[.,]\d)(?:(?:th|rd)s?\b)?"
)
_LETTER_A = _compile(r"(?<![a-z])(?:a(?=\d)|(?-i:A)(?=-\d)|(?<=\d)a(?![a-z]))")
_BARE = _compile(rf"(?<!\d)({NUMBER})(?:(st|nd|rd|th)\b|('?s)\b|(x)\b)?")


def read_numbers(text: str) -> str:
    """Leave no ASCII digit in `text`."""
    text = rewrite(_LABEL, _read_label, text)
    text = _SPACED_THOUSANDS.sub(lambda match: match[0].replace(" ", ","), text)
    text = read_dates(_ERA.sub("ay d", text))
    text = rewrite(_PHONE, _read_phone, text)
    text = rewrite(_VERSION, _read_version, text)
    text = rewrite(_EXPONENT, _read_exponent, text)
    text = rewrite(_SIGN, lambda match: f" {_OPERATORS[match[0]]} ", text)
    text = read_units(read_money(read_times(text)))
    text = rewrite(_OPERATOR, lambda match: _OPERATORS[match[0].strip().lower()], text)
    text = rewrite(_PAIR, _read_pair, text)
    text = rewrite(_FRACTION, _read_fraction, _RANGE.sub(" to ", text))
    return rewrite(_BARE, _read_bare, rewrite(_LETTER_A, lambda _: "ay", text))


def _read_label(match: Match) -> str | None:
    is_an_answer = match[1] in ("no", "NO") and word_before(match).lower() in _SPEECH_VERBS
    return None if is_an_answer else _LABELS[match[1].lower()]


def _read_phone(match: Match) -> str:
    groups = re.findall("[0-9]+", match[0])
    sign = "plus " if match[0].startswith("+") else ""
    if sum(map(len, groups)) < 7:  # a count such as 3-2-1
        return sign + " ".join(map(amount, groups))
    return sign + ", ".join(map(digit_by_digit, groups))


def _read_version(match: Match) -> str:
    parts = match[0].lstrip("vV").split(".")
    if len(parts) == 4 and match[0][0].isdigit():  # an IP address
        return " dot ".join(map(digit_by_digit, parts))
    words = " point ".join(map(amount, parts))
    if match[0][0].isdigit() or word_before(match).lower() == "version":
        return words
    return f"version {words}" if len(parts) > 1 else f"v {words}"


def _read_exponent(match: Match) -> str:
    sign = "minus " if match[2] == "-" else ""
    power = number_words.cardinal(int(match[3]))
    return f"{amount(match[1])} times ten to the power of {sign}{power}"


def _read_pair(match: Match) -> str | None:
    return re.sub("[-/]", " ", match[0]) if match[0] in _SAID_AS_A_PAIR else None


def _read_fraction(match: Match) -> str:
    whole, top, bottom = match.groups()
    if words := number_words.fraction(whole, int(top), int(bottom)):
        return words
    is_year = any(len(part) == 4 or part.startswith("0") for part in (top, bottom))
    return f"{whole or ''} {top} {'slash' if is_year else 'over'} {bottom}"


def _read_bare(match: Match) -> str:
    written, ordinal_ending, plural_ending, times = match.groups()
    digits = written.replace(",", "")
    if ordinal_ending and digits.isdigit() and len(digits) <= MOST_DIGITS:
        return number_words.ordinal(int(digits))
    if _is_year(match):
        words = number_words.year(int(written))
    elif _is_code(match):
        words = digit_by_digit(written)
    else:
        words = amount(written)
    if plural_ending:
        return _plural(words, plural_ending) if written != "00" else "two thousands"
    return f"{words} times" if times else words


def _plural(words: str, ending: str) -> str:
    if ending.startswith("'") and not words.endswith(("ty", "hundred", "thousand")):
        return words + "'s"
    if words in ("one hundred", "one thousand"):
        words = words.removeprefix("one ")
    if words.endswith("y"):
        return words[:-1] + "ies"
    return words + ("es" if words.endswith("x") else "s")


def _is_year(match: Match) -> bool:
    written = match[1]
    if not (len(written) == 4 and written.isdigit() and 1010 <= int(written) <= 2099):
        return False
    noun = word_after(match).lower()
    is_plural = noun in ("people", "men", "women", "children", "feet") or (
        noun.endswith("s") and noun not in FUNCTION_WORDS
    )
    return bool(match[3]) or not is_plural or word_before(match).lower() in _YEAR_CUES


def _is_code(match: Match) -> bool:
    written = match[1]
    if written in ("911", "999", "112"):
        return word_before(match).lower() in _DIALLING_VERBS
    is_long = len(written) >= _FEWEST_DIGITS_OF_A_CODE and written.isdigit()
    return is_long and not written.endswith("000000")
