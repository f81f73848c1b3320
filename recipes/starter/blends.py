"""Voices between the two teachers. Without them, a blend flips from one teacher to the other.

One teacher's reading is moved towards the other's vocal tract length, pitch and mean spectrum.
"""

import random

import numpy as np
import pyworld
import soxr
from teach import PITCH_RANGE, Take, Teacher

RATE = 24_000
TRACT_RATIO = 0.86  # of John's formants to Linda's
SHARES = (0.15, 0.25, 0.35, 0.45, 0.5, 0.55, 0.7, 0.75, 0.85)  # of John
LAST_FROM_LINDA = 0.6  # One source near the middle keeps that voice unambiguous.
SAMPLE = (
    "The engineers measured both voices before they began, so that each could be moved towards "
    "the other, just as far as they might wish, without changing a single word."
)


class Blender:
    def __init__(self) -> None:
        self._teachers = Teacher("linda"), Teacher("john")
        # The log pitch and log spectrum of each, brought to the same tract length.
        (linda_f0, linda_shape), (john_f0, john_shape) = (
            _averages(*self._analyse(source, SAMPLE, 0.5)[:2]) for source in (0, 1)
        )
        self._f0_gap = john_f0 - linda_f0
        self._shape_gap = np.clip(john_shape - linda_shape, -2.5, 2.5)  # empty bands differ wildly

    def read(self, text: str, share: float) -> tuple[np.ndarray, int]:
        """The audio of one line with this `share` of John, and its sample rate."""
        source = int(share > LAST_FROM_LINDA)
        f0, envelope, noise = self._analyse(source, text, share)
        way = share - source
        f0, envelope = f0 * np.exp(way * self._f0_gap), envelope * np.exp(way * self._shape_gap)
        audio = pyworld.synthesize(f0, envelope, noise, RATE)
        return audio * 0.9 / np.abs(audio).max(), RATE

    def take(self, text: str, rng: random.Random) -> Take:
        share = rng.choice(SHARES)
        return *self.read(text, share), f"linda:{1 - share:.2f},john:{share:.2f}", 0.0

    def _analyse(self, source: int, text: str, share: float) -> tuple[np.ndarray, ...]:
        """Pitch, spectral envelope and aperiodicity, at the tract length for `share`."""
        shift = (share - source) * np.log(TRACT_RATIO) / np.log(PITCH_RANGE)
        audio = soxr.resample(*self._teachers[source].read(text, pitch=shift), RATE)
        return pyworld.wav2world(audio.astype(np.float64), RATE)


def _averages(f0: np.ndarray, envelope: np.ndarray) -> tuple[float, np.ndarray]:
    shape = np.log(envelope[f0 > 0]).mean(axis=0)
    smooth = np.convolve(np.pad(shape, 8, mode="edge"), np.ones(17) / 17, mode="valid")
    return np.log(np.median(f0[f0 > 0])), smooth
