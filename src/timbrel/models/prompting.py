"""What every prompt format offers to the engine and the trainer. Nothing here imports torch."""

import random
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from timbrel.models.delivery import Delivery, Offer
from timbrel.models.rows import Lesson, Rows


@dataclass(frozen=True)
class Window:
    """The frames of a clip that one lesson holds. Those before `first_scored` are only context."""

    start: int
    first_scored: int
    end: int


@dataclass(frozen=True)
class Leeway:
    """How far speech may stray from its expected length, for a model whose pace is unknown."""

    hasty_share: float  # a take that is no longer than this has lost words
    allowance: float
    spare_frames: int


class Prompts(ABC):
    offer: Offer
    reads_raw_text = False
    reference_share = 0.0  # of the lessons, those that follow another clip of their speaker
    leeway: Leeway | None = None  # None if the model was fitted to the pace of its voices
    piece_frames = 0  # sentences share a piece as long as it is expected to take no more
    auditions = False  # whether it invents a voice, which it can then keep by cloning it
    dialogue_speakers = 0  # that one piece can hold, marked in its text as [S1], [S2] and so on

    @abstractmethod
    def spoken(self, text: str, language: str) -> str:
        """Written text as the model reads it. What it cannot read is an error."""

    @abstractmethod
    def piece_limit(self, text: str) -> int:
        """How many characters of a text like this one make a piece."""

    @abstractmethod
    def natural_frames(self, text: str, delivery: Delivery) -> float:
        """How long spoken `text` should take."""

    def gain(self, delivery: Delivery) -> float:
        """What the audio is multiplied by."""
        return 1.0

    def is_speech(self, text: str) -> bool:
        """If not, the piece is a sound, which has no words to lose."""
        return True

    def stretches(self, text: str, delivery: Delivery) -> tuple[float, float] | None:
        """The least and most that a duration may stretch `text` by, if not the usual."""
        return None

    def check(self, delivery: Delivery) -> None:  # noqa: B027
        """Refuse a mix of controls that the model offers only one at a time."""

    @abstractmethod
    def request(self, text: str, delivery: Delivery, frames: float, timed: bool = False) -> Rows:
        """The rows that ask for spoken `text` to take `frames`, which if `timed` the user chose."""

    @abstractmethod
    def lesson(
        self,
        name: str,
        text: str,
        delivery: Delivery,
        codes: NDArray[np.integer],
        window: Window,
        rng: random.Random | None = None,
    ) -> Lesson:
        """Teach that spoken `text` sounds like `codes` [F, K]. `rng` adds training noise."""
