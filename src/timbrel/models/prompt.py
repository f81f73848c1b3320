"""Our family's prompt format, the same for training and synthesis.

A sequence is the text, any reference clip, then one row per frame. All share a time axis: frame t
lies at position t, the reference before 0, and each text id at the time when it should be spoken.
What to read next is therefore always near, and stretching the text sets the pace.
"""

import random
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from timbrel.errors import TimbrelError
from timbrel.models.config import ModelConfig
from timbrel.models.delay_pattern import apply_delay
from timbrel.models.delivery import LARGEST_CONTROL, Delivery, Offer
from timbrel.models.prompting import Prompts, Window
from timbrel.models.rows import NO_CODE, Lesson, Rows
from timbrel.models.tokens import Tokeniser
from timbrel.text.alphabet import fit_to_alphabet
from timbrel.text.lexicon import Lexicon
from timbrel.text.normalise import normalise

PACE, PACE_STEP, PACE_RANGE = "pace", 1.25, (-2.0, 2.0)  # pace=1 is this many times as fast
REFERENCE_FRAMES = 64  # the end of a clip that the model reads


def offer_of(config: ModelConfig) -> Offer:
    prompt = config.prompt
    widest = -LARGEST_CONTROL, LARGEST_CONTROL
    learnt = {name: prompt.trait_ranges.get(name, widest) for name in prompt.traits}
    cloning = ["reference", "reference_text", "continue_from"] if config.reference_share else []
    return Offer(
        [*prompt.aliases, *prompt.voices],
        prompt.languages,
        prompt.emotions,
        {PACE: PACE_RANGE} | learnt,
        ["duration", *cloning],
    )


class PromptFormat(Prompts):
    def __init__(self, config: ModelConfig, lexicon: Lexicon | None) -> None:
        self.config, self.offer = config.prompt, offer_of(config)
        self.piece_characters = self.config.piece_characters
        self.reference_share = config.reference_share
        self._corruption = config.corruption
        self._drawn, self._delay = config.head.drawn_codebooks, config.delay
        self._codebooks = config.codebooks
        self._tokeniser = Tokeniser(self.config.phonemes, lexicon, self.config.lexicon_language)
        self._token_frames = np.array(self.config.token_frames, np.float32)

    def spoken(self, text: str, language: str) -> str:
        return fit_to_alphabet(normalise(text, language), self.config.alphabet)

    def piece_limit(self, text: str) -> int:
        return self.piece_characters

    def natural_frames(self, text: str, delivery: Delivery) -> float:
        stretches, reference = self.config.voices, delivery.reference
        weights = self._voice_weights(delivery) or {next(iter(stretches)): 1.0}
        stretch = sum(stretches[name] * weight for name, weight in weights.items())
        if reference and reference.text:
            own = len(reference.codes) / self._frames_of(reference.text, delivery)
            if not 0.45 < own / stretch < 2.2:
                raise TimbrelError(
                    f"The reference text is too {'short' if own > stretch else 'long'} for its "
                    "clip. Give exactly what the clip says, or leave the text out."
                )
            stretch = float(np.clip(own, 0.8 * stretch, 1.3 * stretch))
        if PACE not in self.config.traits:  # unless the data had a scale of its own for it
            stretch /= PACE_STEP ** delivery.traits.get(PACE, 0.0)
        return self._frames_of(text, delivery) * stretch

    def gain(self, delivery: Delivery) -> float:
        weighted = (
            (self._voice_weights(delivery), self.config.voice_levels),
            (delivery.emotions, self.config.emotion_levels),
        )
        decibels = sum(
            w * levels.get(n, 0.0) for asked, levels in weighted for n, w in asked.items()
        )
        return float(10 ** (min(decibels, 0.0) / 20))

    def request(self, text: str, delivery: Delivery, frames: float, timed: bool = False) -> Rows:
        ids = self._tokeniser.encode(text, delivery.language)
        usual = self.natural_frames(text, replace(delivery, traits={}))
        frames = usual * (frames / usual) ** self.config.pace_drive
        return self._rows(ids, frames, delivery, np.full((1, self._drawn), NO_CODE), 0)

    def lesson(
        self,
        name: str,
        text: str,
        delivery: Delivery,
        codes: NDArray[np.integer],
        window: Window,
        rng: random.Random | None = None,
    ) -> Lesson:
        ids = self._tokeniser.encode(text, delivery.language, self._corruption.spelled_words, rng)
        frames = float(len(codes))
        if rng:  # In synthesis the length is only an estimate, so the model must not count on it.
            frames *= np.exp(rng.gauss(0, self._corruption.timing_jitter * (1 + 20 / (frames + 5))))
        ends = window.end == len(codes)
        drain = self._delay if ends else 0
        targets, drawn = self._steps(codes)
        # The one place where targets are shifted: the row that gives step t holds step t - 1.
        held = np.concatenate([np.full((1, self._drawn), NO_CODE), drawn])
        held = held[window.start : window.end + max(drain, ends)]
        rows = self._rows(ids, frames, delivery, held, window.start)
        return Lesson(name, rows, targets[window.first_scored : window.end + drain], ends, drain)

    def _steps(self, codes: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """What the head is taught at each step of a clip, and the codes that it draws there."""
        frames = np.full((len(codes), self._codebooks), NO_CODE, np.int64)
        frames[:, : codes.shape[1]] = codes[:, : self._codebooks]
        if not self._delay:
            return frames, frames[:, : self._drawn]
        in_progress = apply_delay(np.repeat(frames[:, None], self._delay + 1, axis=1), NO_CODE)
        drawn = in_progress.diagonal(axis1=1, axis2=2)[:, : self._drawn]
        return in_progress.reshape(len(in_progress), -1), drawn

    def _frames_of(self, text: str, delivery: Delivery) -> float:
        return float(self._token_frames[self._tokeniser.encode(text, delivery.language)].sum())

    def _voice_weights(self, delivery: Delivery) -> dict[str, float]:
        weights: dict[str, float] = {}
        for name, weight in delivery.voices.items():
            name = self.config.aliases.get(name, name)
            weights[name] = weights.get(name, 0.0) + weight
        return weights

    def _rows(
        self,
        text: list[int],
        frames: float,
        delivery: Delivery,
        held: NDArray[np.int64],
        start: int,
    ) -> Rows:
        times = start + np.arange(len(held))
        if delivery.reference:
            heard = self._steps(delivery.reference.codes[-REFERENCE_FRAMES:])[1]
            held, times = np.concatenate([heard, held]), np.r_[-len(heard) : 0, times]
        ids = np.full((len(text) + len(held), 1 + self._drawn), NO_CODE, np.int64)
        ids[:, 0] = text + [0] * len(held)
        ids[len(text) :, 1:] = held
        durations = self._token_frames[text]
        middles = (durations.cumsum() - durations / 2) * (frames / durations.sum())
        asked = {
            "voice": self._voice_weights(delivery),
            "language": {delivery.language: 1.0},
            # What the named emotions leave over is neutral, as it is in the data.
            "emotion": {
                "neutral": max(0, 1 - sum(delivery.emotions.values())),
                **delivery.emotions,
            },
            "trait": {
                name: value * self.config.rising_shares.get(name, 1.0) if value > 0 else value
                for name, value in delivery.traits.items()
            },
        }
        controls = [asked[kind].get(name, 0.0) for kind, name in self.config.controls]
        positions = np.concatenate([middles, times], dtype=np.float32)
        return Rows(ids, positions, len(text), np.array(controls, np.float32))
