"""Units of measurement after a number."""

import re

from timbrel.text.english.context import Match, is_attributive, rewrite
from timbrel.text.english.number_words import NUMBER, amount, fraction

# A name is its singular, with "(s)" where the plural adds one; "|" gives an irregular plural.
_ANY_CASE = {
    "km": "kilometer(s)", "cm": "centimeter(s)", "mm": "millimeter(s)", "nm": "nanometer(s)",
    "μm": "micrometer(s)", "mi": "mile(s)", "yd": "yard(s)", "ft": "foot|feet",
    "kg": "kilogram(s)", "mg": "milligram(s)", "μg": "microgram(s)", "mcg": "microgram(s)",
    "lb": "pound(s)", "lbs": "pound(s)", "oz": "ounce(s)", "ml": "milliliter(s)",
    "gal": "gallon(s)", "tsp": "teaspoon(s)", "tbsp": "tablespoon(s)",
    "ns": "nanosecond(s)", "μs": "microsecond(s)", "ms": "millisecond(s)", "sec": "second(s)",
    "secs": "second(s)", "min": "minute(s)", "mins": "minute(s)", "hr": "hour(s)",
    "hrs": "hour(s)", "wk": "week(s)", "mo": "month(s)", "yr": "year(s)", "yrs": "year(s)",
    "mph": "mile(s) per hour", "kph": "kilometer(s) per hour", "kmh": "kilometer(s) per hour",
    "mpg": "mile(s) per gallon", "rpm": "revolution(s) per minute", "fps": "frame(s) per second",
    "bpm": "beat(s) per minute", "ppm": "part(s) per million", "psi": "pound(s) per square inch",
    "kb": "kilobyte(s)", "mb": "megabyte(s)", "gb": "gigabyte(s)", "tb": "terabyte(s)",
    "kib": "kibibyte(s)", "mib": "mebibyte(s)", "gib": "gibibyte(s)", "px": "pixel(s)",
    "kbps": "kilobit(s) per second", "mbps": "megabit(s) per second",
    "gbps": "gigabit(s) per second", "hz": "hertz", "khz": "kilohertz", "mhz": "megahertz",
    "ghz": "gigahertz", "db": "decibel(s)", "kw": "kilowatt(s)", "mw": "megawatt(s)",
    "gw": "gigawatt(s)", "kwh": "kilowatt hour(s)", "mah": "milliamp hour(s)",
    "kv": "kilovolt(s)", "hp": "horsepower", "kcal": "kilocalorie(s)", "kpa": "kilopascal(s)",
    "°": "degree(s)", "°c": "degree(s) celsius", "°f": "degree(s) fahrenheit",
    "°n": "degree(s) north", "°s": "degree(s) south", "°e": "degree(s) east",
    "°w": "degree(s) west", "%": "percent", "bn": "billion",
}  # fmt: skip
# Here case is meaning: 5g is a weight and 5G a network.
_EXACT_CASE = {
    "m": "meter(s)", "g": "gram(s)", "l": "liter(s)", "L": "liter(s)", "s": "second(s)",
    "h": "hour(s)", "W": "watt(s)", "V": "volt(s)", "Ω": "ohm(s)", "in": "inch|inches",
    "mW": "milliwatt(s)", "mA": "milliamp(s)", "mV": "millivolt(s)", "Mb": "megabit(s)",
    "Gb": "gigabit(s)", "M": "million",
}  # fmt: skip
_POWERS = {"^2": "square ", "^3": "cubic ", "sq": "square ", "cu": "cubic "}

RATE = r"(?:/(?P<per>[A-Za-z]{1,8})(?![A-Za-z]))?"
_MEASURE = re.compile(
    r"(?<!\d)(?:(?:(?P<whole>\d{1,3}) )?(?P<top>\d\d?)/(?P<bottom>\d\d?)"
    rf"|(?:(?P<low>{NUMBER})-)?(?P<number>{NUMBER}))(?P<gap>[ -]?)(?:(?P<shape>(?i:sq|cu))\.? )?"
    r"(?P<unit>%|°(?: ?[CF]\b|[cfNSEW]\b)?|[A-Za-zμΩ]{1,4}(?![A-Za-z\d&]|'[A-Za-z]|\.[A-Za-z]\.))"
    rf"(?P<power>\^[23](?!\d))?{RATE}"
    r"(?:\.(?= [a-z])|(?P<range>(?:-| - )(?=\d)))?",
    re.ASCII,
)
_HEIGHT = re.compile(r"""(?<![\d'.])(\d)' ?(1[01]|\d)(?:"|''|(?![\w']))""", re.ASCII)


def read_units(text: str) -> str:
    return rewrite(_MEASURE, _read_measure, rewrite(_HEIGHT, _read_height, text))


def read_rate(match: Match) -> str:
    """The words for what `RATE` matched: "/h" is " per hour"."""
    per = match["per"]
    if not per:
        return ""
    name = _name(per) or _EXACT_CASE.get(per.lower())
    return f" per {_inflect(name, plural=False) if name else per}"


def _name(unit: str) -> str | None:
    return _EXACT_CASE.get(unit) or _ANY_CASE.get(unit.lower().replace(" ", ""))


def _inflect(name: str, *, plural: bool) -> str:
    forms = name.replace("(s)", "s" if plural else "").split("|")
    return forms[-1] if plural else forms[0]


def _read_height(match: Match) -> str:
    return f"{amount(match[1])} foot {amount(match[2])}"


def _read_measure(match: Match) -> str | None:
    name = _name(match["unit"])
    if not name or _is_not_a_unit(match):
        return None
    if match["top"]:
        words = fraction(match["whole"], int(match["top"]), int(match["bottom"]))
        plural = bool(match["whole"])
    else:
        words = " to ".join(amount(number) for number in match.group("low", "number") if number)
        plural = words != "one"
    if not words:
        return None
    plural = plural and match["gap"] != "-" and not is_attributive(match)
    power = _POWERS.get((match["power"] or match["shape"] or "").lower(), "")
    words = f"{words} {power}{_inflect(name, plural=plural)}{read_rate(match)}"
    return f"{words} to" if match["range"] else words


def _is_not_a_unit(match: Match) -> bool:
    unit, gap, number = match["unit"], match["gap"], match["number"] or ""
    if unit == "in":
        return bool(gap)  # "5 in 10"
    if unit == "s" and not gap and "." not in number:
        return number.endswith("0") or len(number) > 2  # "the 80s", "747s"
    return unit == "M" and bool(gap)
