"""What a model can be asked for, and what one piece of speech asks of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

LARGEST_CONTROL = float(np.finfo(np.float16).max)  # that a dataset can store
SOUNDS = ("sound_event", "ambient_sound")  # directions that need no words to go with them
DIRECTIONS = ("instruction", "quality", *SOUNDS)


@dataclass(frozen=True)
class Offer:
    """The controls that a model was trained for. The first voice and language are its defaults."""

    voices: list[str]
    languages: list[str]
    emotions: list[str]
    traits: dict[str, tuple[float, float]]  # the lowest and highest value of each
    controls: list[str]  # the other options that it takes, such as `duration` and `reference`

    def __str__(self) -> str:
        return "; ".join(
            f"{kind} {', '.join(names)}" for kind, names in vars(self).items() if names
        )


@dataclass(frozen=True, eq=False)
class Reference:
    """A clip of the voice to speak in."""

    codes: NDArray[np.integer]  # [frames, codebooks]
    text: str | None = None  # what it says, as the model reads it


@dataclass(frozen=True)
class Delivery:
    """Who speaks, and how. Every name is one that the model offers."""

    voices: Mapping[str, float]  # weights that sum to 1; none if the reference alone decides
    language: str
    emotions: Mapping[str, float] = field(default_factory=dict)
    traits: Mapping[str, float] = field(default_factory=dict)
    reference: Reference | None = None
    directions: Mapping[str, str] = field(default_factory=dict)  # `instruction` and the like
    language_is_named: bool = True  # and not just the model's default
    lead_in: Reference | None = None  # a clip that this piece goes on from
    cast: tuple[Reference, ...] = ()  # of [S1], [S2] and so on, if a piece holds a dialogue
