"""Our family's prompt format, the same for training and synthesis.

A sequence is the text, then one row per frame. Text and frames share a time axis: frame t lies at
position t, and each text id at the time when it should be spoken. What to read next is therefore
always near, and stretching the text sets the pace.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from timbrel.models.config import ModelConfig
from timbrel.models.rows import NO_CODE, Lesson, Rows
from timbrel.models.tokens import Tokeniser
from timbrel.text.lexicon import Lexicon


@dataclass(frozen=True)
class Delivery:
    """Who speaks, and how. Every name is one that the model knows."""

    voices: Mapping[str, float]  # weights that sum to 1
    language: str
    emotions: Mapping[str, float] = field(default_factory=dict)
    traits: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Window:
    """The frames of a clip that one lesson holds. Those before `first_scored` are only context."""

    start: int
    first_scored: int
    end: int


class PromptFormat:
    def __init__(self, config: ModelConfig, lexicon: Lexicon | None) -> None:
        self.config = config.prompt
        self._corruption = config.corruption
        self._drawn = config.head.drawn_codebooks
        self._codebooks = config.codebooks
        self._tokeniser = Tokeniser(self.config.phonemes, lexicon, self.config.lexicon_language)
        self._token_frames = np.array(self.config.token_frames, np.float32)

    def request(self, text: str, delivery: Delivery) -> tuple[Rows, float]:
        """The rows that ask for normalised `text`, and the frames that it should take."""
        ids = self._tokeniser.encode(text, delivery.language)
        stretch = sum(self.config.voices[name] * weight for name, weight in delivery.voices.items())
        frames = float(self._token_frames[ids].sum()) * stretch
        return self._rows(ids, frames, delivery, np.full((1, self._drawn), NO_CODE), 0), frames

    def lesson(
        self,
        name: str,
        text: str,
        delivery: Delivery,
        codes: NDArray[np.integer],
        window: Window,
        rng: random.Random | None = None,
    ) -> Lesson:
        """Teach that normalised `text` sounds like `codes` [F, K]. `rng` adds training noise."""
        ids = self._tokeniser.encode(text, delivery.language, self._corruption.spelled_words, rng)
        frames = float(len(codes))
        if rng:  # In synthesis the length is only an estimate, so the model must not count on it.
            frames *= np.exp(rng.gauss(0, self._corruption.timing_jitter * (1 + 20 / (frames + 5))))
        ends = window.end == len(codes)
        # The one place where targets are shifted: the row that gives frame t holds frame t - 1.
        held = codes[max(0, window.start - 1) : window.end - 1 + ends, : self._drawn].astype(
            np.int64
        )
        if window.start == 0:
            held = np.concatenate([np.full((1, self._drawn), NO_CODE), held])
        targets = codes[window.first_scored : window.end, : self._codebooks].astype(np.int64)
        return Lesson(name, self._rows(ids, frames, delivery, held, window.start), targets, ends)

    def _rows(
        self,
        text: list[int],
        frames: float,
        delivery: Delivery,
        held: NDArray[np.int64],
        start: int,
    ) -> Rows:
        ids = np.full((len(text) + len(held), 1 + self._drawn), NO_CODE, np.int64)
        ids[:, 0] = text + [0] * len(held)
        ids[len(text) :, 1:] = held
        durations = self._token_frames[text]
        middles = (durations.cumsum() - durations / 2) * (frames / durations.sum())
        positions = np.concatenate([middles, start + np.arange(len(held))], dtype=np.float32)
        controls = [
            *(delivery.voices.get(name, 0.0) for name in self.config.voices),
            *(name == delivery.language for name in self.config.languages),
            *(delivery.emotions.get(name, 0.0) for name in self.config.emotions),
            *(delivery.traits.get(name, 0.0) for name in self.config.traits),
        ]
        return Rows(ids, positions, len(text), np.array(controls, np.float32))
