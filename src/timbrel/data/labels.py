"""Reading a clip's text and labels as people write them, in a cell, a JSON value or an option."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from timbrel.errors import TimbrelError
from timbrel.models.delivery import LARGEST_CONTROL

Named = str | Mapping[str, float] | Sequence[str]

# A comma between digits is a decimal mark; any other separates two items.
_BETWEEN_ITEMS = re.compile(r";|,(?!\d+\s*(?:[,;]|$))")
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")


def plain_text(value: object) -> str:
    """`value` in NFC, on one line."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise TimbrelError(f"Expected text, but found {value!r:.60}.")
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if re.search("[\ud800-\udfff]", text):
        raise TimbrelError(f"{text!a:.60} is not valid Unicode.")
    return text


def parse_number(value: object, name: str) -> float:
    written = unicodedata.normalize("NFKC", str(value)).strip().replace("\u2212", "-")
    try:
        number = float(written.replace(",", ".") if _DECIMAL_COMMA.fullmatch(written) else written)
    except ValueError:
        raise TimbrelError(f"{name} is {value!r}. Write a number, such as 0.5.") from None
    if not abs(number) <= LARGEST_CONTROL:
        raise TimbrelError(f"{name} is {value}. It must be within ±{LARGEST_CONTROL:.0f}.")
    return number


def parse_emotions(value: object) -> dict[str, float]:
    """From "angry", "angry:0.5,whisper:0.5" or a mapping."""
    emotions = _parse_named(value, "emotion", default=1.0)
    if any(strength < 0 for strength in emotions.values()):
        raise TimbrelError(f"The strength of an emotion cannot be negative: {value}.")
    return emotions


def parse_traits(value: object) -> dict[str, float]:
    """From "pace=0.5,pitch=-1", a list of such strings, or a mapping."""
    return _parse_named(value, "trait", default=None)


def format_named(values: Mapping[str, float]) -> str:
    """The text that `parse_emotions` and `parse_traits` read back."""
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def _parse_named(value: object, kind: str, default: float | None) -> dict[str, float]:
    pairs: list[tuple[object, object]] = []
    if isinstance(value, Mapping):
        pairs = [pair for pair in value.items() if pair[1] is not None]
    else:
        for part in value if isinstance(value, list | tuple) else [value]:
            for item in filter(str.strip, _BETWEEN_ITEMS.split(plain_text(part))):
                label, mark, amount = item.replace(":", "=").partition("=")
                if not label.strip() or (not mark and default is None):
                    raise TimbrelError(f"Write the {kind} {item.strip()!r} as NAME=NUMBER.")
                pairs.append((label, amount if mark else default))
    return {
        plain_text(name).lower(): parse_number(number, f"The {kind} {plain_text(name)}")
        for name, number in pairs
    }
