"""Telling speech from silence, noise and distortion. Such clips do not stand out in the loss."""

import numpy as np

from timbrel.audio.signal import Samples

_SILENT_PEAK = 10 ** (-60 / 20)
_MOST_CLIPPED = 0.01
_FRAME_SECONDS = 0.04
_BAND_EDGES = (100, 700, 1500, 2500, 3800)  # Hz; telephone speech has them all
_LEAST_SWING = 10.0  # dB
_MOST_FLATNESS = 0.9


def is_silent(samples: Samples) -> bool:
    return not len(samples) or float(np.ptp(samples)) / 2 < _SILENT_PEAK


def is_clipped(samples: Samples) -> bool:
    """Whether over 1% of the samples sit at a ceiling. Resampling would blur that ceiling."""
    size = np.abs(samples)
    ceiling = np.quantile(size, 0.999)
    at_ceiling = np.mean(size > 0.98 * ceiling)
    just_below = np.mean(size > 0.9 * ceiling) - at_ceiling
    # Lossy coding ripples a flat top, but leaves it around full scale.
    at_full_scale = np.mean(size >= 0.99) if ceiling < 1.5 else 0
    return bool(at_full_scale > _MOST_CLIPPED or at_ceiling > max(_MOST_CLIPPED, just_below))


def is_noise(samples: Samples, rate: int) -> bool:
    """Whether the sound is steady (hiss, hum, a tone) or white. Even a whisper is neither."""
    width = round(rate * _FRAME_SECONDS)
    frames = samples[: len(samples) // width * width].reshape(-1, width)
    # Digital silence around a noise must not count as a change of level.
    frames = frames[np.mean(frames == 0, axis=1) < 0.9]
    if len(frames) < 8 or rate < 2 * _BAND_EDGES[-1]:
        return False
    power = np.abs(np.fft.rfft(frames * np.hanning(width))) ** 2
    edges = [round(hertz * _FRAME_SECONDS) for hertz in _BAND_EDGES]
    bands = np.add.reduceat(power[:, : edges[-1]], edges[:-1], axis=1)
    levels = 10 * np.log10(bands + 1e-6 * bands.max() + 1e-20)
    low, high = np.quantile(levels, [0.1, 0.97], axis=0)
    spectrum = power[:, edges[0] : edges[-1]].mean(axis=0) + 1e-20
    flatness = np.exp(np.log(spectrum).mean()) / spectrum.mean()
    return bool((high - low).max() < _LEAST_SWING or flatness > _MOST_FLATNESS)
