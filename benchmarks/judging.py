"""The judges that the quality benchmarks share: Whisper, a speaker encoder and a pitch tracker."""

from functools import cache

import numpy as np

from timbrel import Speech
from timbrel.audio.pitch import median_pitch
from timbrel.audio.reading import resample
from timbrel.evaluation.error_rates import Errors, count_errors, error_rates
from timbrel.evaluation.recogniser import SAMPLE_RATE, Recogniser
from timbrel.evaluation.speaker_encoder import SpeakerEncoder, load_speaker_encoder


@cache
def recogniser() -> Recogniser:
    return Recogniser(batch_size=20)


@cache
def _encoder() -> SpeakerEncoder:
    return load_speaker_encoder()


def transcribe(speeches: list[Speech]) -> list[str]:
    clips = [resample(s.samples, s.sample_rate, SAMPLE_RATE) for s in speeches]
    return recogniser().transcribe(clips, "en")


def errors(texts: list[str], speeches: list[Speech]) -> list[Errors]:
    normalise = recogniser().normaliser("en")
    return [
        count_errors(*pair, normalise) for pair in zip(texts, transcribe(speeches), strict=True)
    ]


def error_rate(found: list[Errors]) -> str:
    return f"word errors {error_rates(found).word.text('.1%')}"


def voice_vectors(speeches: list[Speech]) -> np.ndarray:
    return np.stack([_encoder().embed(s.samples, s.sample_rate) for s in speeches])


def centroid(speeches: list[Speech]) -> np.ndarray:
    total = voice_vectors(speeches).sum(axis=0)
    return total / np.linalg.norm(total)


def pitches(speeches: list[Speech]) -> np.ndarray:
    return np.array([median_pitch(s.samples, s.sample_rate) for s in speeches])


def words_per_second(texts: list[str], speeches: list[Speech]) -> float:
    return sum(len(text.split()) for text in texts) / sum(speech.seconds for speech in speeches)


def part_of(speech: Speech, start: float, end: float) -> Speech:
    rate = speech.sample_rate
    return Speech(speech.samples[round(start * rate) : round(end * rate)], rate, "stop")
