"""Taking long pauses out of a clip, so that its speech keeps an even pace."""

import numpy as np

from timbrel.audio.pitch import track_pitch
from timbrel.audio.signal import Samples

WINDOW_SECONDS = 0.01
# In dB against the clip's loud parts. Breaths lie below the first two, and have no pitch.
SOUND, HISS, SOFT_VOICE = -20, -17, -32


def shorten_pauses(samples: Samples, rate: int, longest: float) -> Samples:
    """Keep only what lies within half of `longest` seconds of speech."""
    width = round(WINDOW_SECONDS * rate)
    windows = np.pad(samples, (0, -len(samples) % width)).reshape(-1, width)
    level, pitch = _level(windows), np.append(track_pitch(samples, rate), np.nan)
    voiced = ~np.isnan(pitch)[np.arange(len(windows)) * len(pitch) // len(windows)]
    speech = (level > SOUND) | (_level(np.diff(windows)) > HISS) | (voiced & (level > SOFT_VOICE))
    reach = round(longest / 2 / WINDOW_SECONDS)
    near_speech = np.convolve(speech, np.ones(2 * reach + 1))[reach:] > 0
    return samples[np.repeat(near_speech, width)[: len(samples)]]


def _level(windows: np.ndarray) -> np.ndarray:
    decibels = 10 * np.log10(windows.var(axis=1, dtype=np.float64) + 1e-20)
    return np.asarray(decibels - np.quantile(decibels, 0.95))
