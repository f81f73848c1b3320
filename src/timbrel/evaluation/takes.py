"""A clip on its way through an evaluation, and the scores of a group of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from timbrel.audio.pitch import median_pitch
from timbrel.audio.reading import resample
from timbrel.audio.signal import Samples, normalise_loudness
from timbrel.evaluation.error_rates import (
    Errors,
    Normaliser,
    count_errors,
    error_rates,
    spoken_words,
)
from timbrel.evaluation.intervals import estimate_mean, estimate_ratio
from timbrel.evaluation.recogniser import SAMPLE_RATE, Recogniser
from timbrel.evaluation.report import ClipScore, Comparison, Fault, Scores
from timbrel.speech import Speech

_SILENT_PEAK = 10 ** (-40 / 20)  # Models speak at about -22 dBFS, and codecs never fall to zero.
_CUT_OFF_WORDS = 2  # A recogniser often misses just one.


@dataclass(eq=False)
class Take:
    text: str
    samples: Samples
    rate: int
    recording: str | None = None  # the id of a real clip
    ran_away: bool = False
    heard: str | None = None
    similarity: float | None = None

    @classmethod
    def from_speech(cls, text: str, speech: Speech) -> Self:
        return cls(text, speech.samples, speech.sample_rate, None, speech.finish_reason == "length")

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def is_silent(self) -> bool:
        # Written so that samples which are not numbers count as silence too.
        return self.recording is None and not np.abs(self.samples).max(initial=0) > _SILENT_PEAK

    def for_recogniser(self) -> Samples:
        """Empty if silent, since Whisper makes words up for silence."""
        if self.is_silent:
            return self.samples[:0]
        sound = self.samples if self.recording is None else normalise_loudness(self.samples)
        return resample(sound, self.rate, SAMPLE_RATE)


def transcribe(takes: Sequence[Take], recogniser: Recogniser, language: str) -> None:
    texts = recogniser.transcribe([take.for_recogniser() for take in takes], language)
    for take, text in zip(takes, texts, strict=True):
        take.heard = text


def score(takes: Sequence[Take], normalise: Normaliser) -> Scores:
    clips = [_score_clip(take, normalise) for take in takes]
    errors = [clip.errors for clip in clips if clip.errors]
    similarities = [clip.similarity for clip in clips if clip.similarity is not None]
    pitches = [clip.pitch_hz for clip in clips if clip.pitch_hz]
    timed = [clip for clip in clips if clip.text and not clip.fault]
    words = [len(spoken_words(clip.text, normalise)) for clip in timed]
    faults = [clip.fault for clip in clips]
    return Scores(
        error_rates=error_rates(errors) if errors else None,
        similarity=estimate_mean(similarities) if similarities else None,
        words_per_minute=estimate_ratio(words, [c.seconds / 60 for c in timed]) if timed else None,
        pitch_hz=estimate_mean(pitches) if pitches else None,
        runaway=faults.count("runaway"),
        cut_off=faults.count("cut-off"),
        silent=faults.count("silent"),
        clips=clips,
    )


def compare(after: Scores, before: Scores | None, real: Scores, codec: Scores) -> Comparison:
    """Changes are paired by sentence, which cancels how hard each one is."""
    pairs = list(zip(after.clips, before.clips, strict=True)) if before else []
    errors = [(new.errors, old.errors) for new, old in pairs if new.errors and old.errors]
    more_errors = [new.word_errors - old.word_errors for new, old in errors]
    gains = [(new.similarity or 0) - (old.similarity or 0) for new, old in pairs]
    words = [new.words for new, _ in errors]
    return Comparison(
        after=after,
        before=before,
        real=real,
        codec=codec,
        word_error_change=estimate_ratio(more_errors, words) if errors else None,
        similarity_change=estimate_mean(gains) if gains else None,
    )


def _score_clip(take: Take, normalise: Normaliser) -> ClipScore:
    errors = None if take.heard is None else count_errors(take.text, take.heard, normalise)
    pitch = math.nan if take.is_silent else median_pitch(take.samples, take.rate)
    return ClipScore(
        text=take.text,
        seconds=take.seconds,
        recording=take.recording,
        heard=take.heard,
        errors=errors,
        similarity=take.similarity,
        pitch_hz=None if math.isnan(pitch) else pitch,
        fault=_fault(take, errors) if take.recording is None else None,
    )


def _fault(take: Take, errors: Errors | None) -> Fault | None:
    if take.is_silent:
        return "silent"
    if take.ran_away:
        return "runaway"
    return "cut-off" if errors and errors.missing_at_end >= _CUT_OFF_WORDS else None
