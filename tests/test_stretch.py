import numpy as np
import pytest

from timbrel.audio.pitch import median_pitch
from timbrel.audio.stretch import Stretcher

RATE = 24_000
VOICE = (np.sin(2 * np.pi * 110 * np.arange(2 * RATE) / RATE) ** 3).astype(np.float32)


@pytest.mark.parametrize("speed", [0.25, 0.9, 1.3, 4])
def test_any_chunks_give_the_same_audio_at_the_same_pitch_and_level(speed):
    whole = Stretcher(speed, RATE).stretch(VOICE, last=True)
    stretcher = Stretcher(speed, RATE)
    parts = [stretcher.stretch(part) for part in np.split(VOICE, [1, 700, 700, 30_000])]
    np.testing.assert_array_equal(
        np.concatenate([*parts, stretcher.stretch(VOICE[:0], True)]), whole
    )
    assert len(whole) == round(len(VOICE) / speed)
    assert median_pitch(whole, RATE) == pytest.approx(110, rel=0.01)
    assert whole.std() == pytest.approx(VOICE.std(), rel=0.03)
