"""Dates and times of day."""

import re

from timbrel.text.english.context import Match, full_stop, rewrite, word_before
from timbrel.text.english.initialisms import spell
from timbrel.text.english.number_words import cardinal, ordinal, two_digits, year

_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FULL_NAMES = {name[:3]: name for name in _MONTHS + _WEEKDAYS}

_SHORT_MONTHS = "jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
# In lower case, "march", "mar" and "may" are verbs.
_MONTH = rf"(?!(?-i:ma[ry]))(?P<month>(?:{'|'.join(_MONTHS)})\b|(?:{_SHORT_MONTHS})\b\.?)"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_DAYS = rf"(?P<day>{_DAY})(?:st|nd|rd|th)?(?: ?- ?(?P<last>{_DAY})(?:st|nd|rd|th)?)?"
_YEAR = r"(?:(?P<comma>,)? (?P<year>[12]\d{3})\b)?"
_FLAGS = re.ASCII | re.IGNORECASE

_ISO = re.compile(r"(?<![\d/])(?<!\d-)(\d{4})([-/])(\d\d)\2(\d\d)(?!\d|-\d)(T(?=\d))?", re.ASCII)
_NUMERIC = re.compile(
    r"(?<![\d/])(?<!\d-)(\d\d?)([-/])(\d\d?)\2([12]\d{3}|(?<=/)\d\d)(?![\d/]|-\d)", re.ASCII
)
_WEEKDAY = re.compile(
    rf"\b(?-i:(?=[A-Z]))(mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)\b\.?"
    rf"(?=,? (?:\d\d?(?:st|nd|rd|th)? )?{_MONTH})",
    _FLAGS,
)
_MONTH_FIRST = re.compile(rf"\b{_MONTH} {_DAYS}\b(?![.:,]\d|%| ?[ap]\.?m\b){_YEAR}", _FLAGS)
_DAY_FIRST = re.compile(rf"(?<![\w$€£])(?<!\d[.,:]){_DAYS} (?:of )?{_MONTH}{_YEAR}", _FLAGS)
_MONTH_AND_YEAR = re.compile(rf"\b{_MONTH} (?P<year>[12]\d{{3}})\b", _FLAGS)
_TIME = re.compile(
    r"(?<![\d$€£])(?<!\d[:.,])(?P<hour>2[0-4]|[01]?\d)"
    r"(?:(?::|\.(?=\d\d ?[ap]\.?m\b))(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?(?!\d|:\d)"
    r"(?: ?(?P<half>[ap])(?:m\b|\. ?m\b\.?)|(?P<utc>Z\b))?"
    r"(?P<range> ?- ?(?=\d\d?(?::| ?[ap]\.?m)))?",
    _FLAGS,
)


def read_dates(text: str) -> str:
    text = rewrite(_ISO, _read_iso, text)
    text = rewrite(_NUMERIC, _read_numeric, text)
    text = rewrite(_WEEKDAY, lambda match: _full_name(match[1]), text)
    text = rewrite(_MONTH_FIRST, _read_month_first, text)
    text = rewrite(_DAY_FIRST, _read_day_first, text)
    return rewrite(_MONTH_AND_YEAR, _read_month_and_year, text)


def read_times(text: str) -> str:
    return rewrite(_TIME, _read_time, text)


def _full_name(written: str) -> str:
    return _FULL_NAMES[written[:3].lower()]


def _date(month: int, day: int, year_digits: str) -> str | None:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    year_words = two_digits(year_digits) if len(year_digits) == 2 else year(int(year_digits))
    return f"{_MONTHS[month - 1]} {ordinal(day)}, {year_words}"


def _read_iso(match: Match) -> str | None:
    date = _date(int(match[3]), int(match[4]), match[1])
    return f"{date} at" if date and match[5] else date


def _read_numeric(match: Match) -> str | None:
    first, second = int(match[1]), int(match[3])
    return _date(first, second, match[4]) or _date(second, first, match[4])


def _days(match: Match) -> str:
    return " to ".join(ordinal(int(day)) for day in match.group("day", "last") if day)


def _year(match: Match) -> str:
    return f"{match['comma'] or ''} {year(int(match['year']))}" if match["year"] else ""


def _read_month_first(match: Match) -> str:
    return f"{_full_name(match['month'])} {_days(match)}{_year(match)}"


def _read_day_first(match: Match) -> str:
    article = "" if word_before(match).lower() == "the" else "the "
    month = _full_name(match["month"])
    return f"{article}{_days(match)} of {month}{_year(match)}{full_stop(match)}"


def _read_month_and_year(match: Match) -> str:
    return f"{_full_name(match['month'])} {year(int(match['year']))}"


def _read_time(match: Match) -> str | None:
    if not (match["minute"] or match["half"]):
        return f"{match['hour']} to" if match["range"] else None
    hour = int(match["hour"])
    words = [cardinal(hour)]
    if int(match["minute"] or 0):
        words.append(two_digits(match["minute"]))
    elif not match["half"]:
        words.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if seconds := int(match["second"] or 0):
        words.append(f"and {cardinal(seconds)} second" + "s" * (seconds > 1))
    if match["half"]:
        words.append(spell(match["half"] + "m"))
    if match["utc"]:
        words.append(spell("utc"))
    if match["range"]:
        words.append("to")
    return " ".join(words) + full_stop(match)
