import numpy as np
import pytest

from timbrel.audio.tightening import shorten_pauses

RATE = 16_000


@pytest.mark.parametrize("breath", [0, 0.002])
def test_long_pauses_and_the_ends_are_shortened_and_soft_speech_is_kept(breath):
    def voice(seconds, level):
        return level * np.sin(2 * np.pi * 150 * np.arange(int(seconds * RATE)) / RATE) ** 9

    def noise(seconds, level=breath):
        return np.random.default_rng(0).normal(0, level, int(seconds * RATE))

    loud, soft, hiss = voice(0.5, 0.8), voice(0.6, 0.05), noise(0.3, 0.04)
    samples = np.concatenate([noise(1), loud, noise(0.2), soft, noise(2), hiss, loud, noise(1)])
    shorter = shorten_pauses(samples.astype(np.float32), RATE, 0.3)
    kept = 0.15 + 0.5 + 0.2 + 0.6 + 0.3 + 0.3 + 0.5 + 0.15
    assert len(shorter) / RATE == pytest.approx(kept, abs=0.06)
