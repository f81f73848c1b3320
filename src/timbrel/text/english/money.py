"""Amounts of money."""

import re

from timbrel.text.english.context import Match, is_attributive, rewrite
from timbrel.text.english.number_words import NUMBER, amount, cardinal
from timbrel.text.english.units import RATE, read_rate

# Singular and plural of the main unit, then of its hundredth part if that is in use.
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "", ""),
    "₹": ("rupee", "rupees", "", ""),
    "₩": ("won", "won", "", ""),
    "₽": ("ruble", "rubles", "", ""),
    "₿": ("bitcoin", "bitcoin", "", ""),
    "¢": ("cent", "cents", "", ""),
}
_CODES = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}
_SCALES = {
    "k": "thousand", "m": "million", "mm": "million", "mn": "million", "b": "billion",
    "bn": "billion", "t": "trillion", "tn": "trillion",
}  # fmt: skip

_CURRENCY = rf"(?:(?<![a-z])(?:{'|'.join(map(re.escape, _CODES))})|[{''.join(_CURRENCIES)}])"
_SCALE = rf"(?: ?(?:thousand|[mb]illion|trillion|bn)\b|(?:{'|'.join(_SCALES)})\b)"
_FLAGS = re.ASCII | re.IGNORECASE

_SIGN_FIRST = re.compile(
    rf"(?P<currency>{_CURRENCY}) ?(?P<low>{NUMBER})(?P<low_scale>{_SCALE})?"
    rf"(?:(?:-(?P=currency)?| (?:-|to) (?P=currency))(?P<high>{NUMBER})(?P<high_scale>{_SCALE})?)?"
    rf"(?: (?:dollars?|euros?|pounds?)\b)?{RATE}",
    _FLAGS,
)
_SIGN_LAST = re.compile(
    rf"(?<!\d)(?P<low>{NUMBER})(?P<low_scale>{_SCALE})?"
    rf"(?:-(?P<high>{NUMBER})(?P<high_scale>{_SCALE})?)? ?"
    rf"(?P<currency>{'|'.join(map(re.escape, [*_CODES, *_CURRENCIES]))})(?![a-z]| ?\d){RATE}",
    _FLAGS,
)


def read_money(text: str) -> str:
    return rewrite(_SIGN_FIRST, _read, rewrite(_SIGN_LAST, _read, text))


def _read(match: Match) -> str:
    currency = match["currency"].lower()
    one, many, one_part, many_parts = _CURRENCIES[_CODES.get(currency, currency)]
    if is_attributive(match):
        many, many_parts = one, one_part
    whole, _, decimals = match["low"].partition(".")
    if match["high"] or match["low_scale"]:
        ends = [_scaled(match[end], match[f"{end}_scale"]) for end in ("low", "high") if match[end]]
        words = f"{' to '.join(ends)} {many}"
    elif one_part and len(decimals) == 2:
        hundredths = int(decimals)
        parts = []
        if whole.strip("0") or not hundredths:
            parts.append(f"{amount(whole or '0')} {one if whole == '1' else many}")
        if hundredths:
            parts.append(f"{cardinal(hundredths)} {one_part if hundredths == 1 else many_parts}")
        words = " and ".join(parts)
    else:
        words = f"{amount(match['low'])} {one if match['low'] == '1' else many}"
    return words + read_rate(match)


def _scaled(number: str, scale: str | None) -> str:
    scale = (scale or "").strip().lower()
    return f"{amount(number)} {_SCALES.get(scale, scale)}".rstrip()
