"""Operations on mono float32 signals."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
SPEECH_RMS = 0.08
PEAK = 0.97


def levelling_gain(samples: Samples) -> float:
    """What brings speech to the level that models are trained at, as far as its peaks allow."""
    peak = float(np.abs(samples).max(initial=0.0))
    if peak == 0:
        return 1.0
    rms = float(np.sqrt(np.mean(np.square(samples, dtype=np.float64))))
    return min(SPEECH_RMS / rms, PEAK / peak)


def normalise_loudness(samples: Samples) -> Samples:
    return samples * np.float32(levelling_gain(samples))
