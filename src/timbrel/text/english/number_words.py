"""The words for one number, from the Unicode CLDR rules."""

from functools import cache, lru_cache

from unicode_rbnf import RbnfEngine

# Each count of groups is bounded, so that a failed match cannot rescan a long run of them.
NUMBER = r"(?:(?:\d{1,3}(?:,\d{3}){1,8}(?!\d)|\d+)(?:\.\d+)?|(?<![A-Za-z.])\.\d+)(?!\d)"
# Beyond the trillions, listeners follow digits better than names.
MOST_DIGITS = 15


@cache
def _engine() -> RbnfEngine:
    return RbnfEngine.for_language("en")


@lru_cache(maxsize=4096)
def _words(number: int, ruleset: str) -> str:
    words = _engine().format_number(number, ruleset_names=[ruleset]).text
    return words.replace("-", " ").replace(",", "")


def cardinal(number: int) -> str:
    return _words(number, "spellout-numbering")


def ordinal(number: int) -> str:
    return _words(number, "spellout-ordinal")


def year(number: int) -> str:
    return _words(number, "spellout-numbering-year")


def digit_by_digit(digits: str) -> str:
    return " ".join(cardinal(int(digit)) for digit in digits)


def two_digits(digits: str) -> str:
    """Minutes or a short year: "05" is "oh five"."""
    return ("oh " if digits.startswith("0") else "") + cardinal(int(digits))


def amount(written: str) -> str:
    """Read anything that `NUMBER` matches as a quantity, never as a year."""
    whole, _, decimals = written.replace(",", "").partition(".")
    if not whole or len(whole) > MOST_DIGITS or whole.startswith("0"):
        words = digit_by_digit(whole)
    else:
        words = cardinal(int(whole))
    return f"{words} point {digit_by_digit(decimals)}".lstrip() if decimals else words


def fraction(whole: str | None, numerator: int, denominator: int) -> str | None:
    """Read "3/4" or "1 1/2"; None if it is not a fraction that people say as one."""
    if not 0 < numerator < denominator:
        return None
    if denominator > 10 and denominator not in (12, 16, 20, 32, 64, 100, 1000):
        return None
    part = {2: "half", 4: "quarter"}.get(denominator) or ordinal(denominator).removeprefix("one ")
    count = cardinal(numerator)
    if whole and numerator == 1:
        count = "an" if denominator == 8 else "a"
    words = f"{count} {part}" + "s" * (numerator > 1)
    return f"{amount(whole)} and {words}" if whole else words
