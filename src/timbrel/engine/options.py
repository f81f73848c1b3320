"""The keywords of `say`, and the lists of weights that some of them take."""

import math
from collections.abc import Collection, Mapping
from typing import TypedDict

from timbrel.engine.references import Clip
from timbrel.errors import TimbrelError
from timbrel.models.delivery import DIRECTIONS

Weights = str | Mapping[str, float]
# What only some models take.
CONTROLS = ("duration", "reference", "reference_text", "continue_from", *DIRECTIONS)


class Options(TypedDict, total=False):
    """None means the model's default. In a list, the first is [S1]'s, the second [S2]'s."""

    voice: Weights | list[Weights] | None
    language: str | None
    emotion: Weights | None
    traits: Weights | None
    duration: float | None
    reference: Clip | list[Clip] | None
    reference_text: str | list[str] | None
    continue_from: Clip | None
    instruction: str | None
    quality: str | None
    sound_event: str | None
    ambient_sound: str | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    repetition_window: int | None
    seed: int | None


def read_weights(
    kind: str, given: Weights, ranges: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """A mapping, one name, or a list such as `linda:0.67,john:0.33` or `pace=0.5`."""
    pairs: list[tuple[str, str | float]]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif not isinstance(given, str) or given in ranges:
        pairs = [(str(given), 1.0)]
    else:
        parts = (part.replace("=", ":").partition(":") for part in given.split(","))
        pairs = [(name.strip(), weight if colon else 1.0) for name, colon, weight in parts]
    weights: dict[str, float] = {}
    for name, weight in pairs:
        check_known(kind, name, ranges)
        try:
            value = float(weight)
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        lowest, highest = ranges[name]
        if not (math.isfinite(value) and lowest <= value <= highest):
            raise TimbrelError(
                f"The {kind} {name!r} needs a number from {lowest:g} to {highest:g}, "
                f"not {weight!r}."
            )
        if name in weights:
            raise TimbrelError(f"The {kind} {name!r} is named twice. Give it one weight.")
        weights[name] = value
    return weights


def check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        offer = f"It has: {', '.join(known)}." if known else "It was trained with none."
        raise TimbrelError(f"This model has no {kind} {name!r}. {offer}")
