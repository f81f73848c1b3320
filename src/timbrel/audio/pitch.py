"""The pitch (F0) of speech, by normalised autocorrelation (Boersma, 1993), in NumPy alone."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from timbrel.audio.signal import Samples

FRAME_SECONDS = 0.02
LOWEST_HZ, HIGHEST_HZ = 55, 650
_WINDOW_SECONDS = 3 / LOWEST_HZ
_WORKING_RATE = 4000  # The first few harmonics carry the pitch, and the work shrinks with the rate.
_TILT_HZ = 500  # Power above it is turned down, so that a strong formant does not pass for F0.
_LAGS_PER_SAMPLE = 2
_LEAST_CORRELATION = 0.6
_LEAST_POWER = 10 ** (-30 / 10)  # of the loudest frame's
# In correlation per octave. Every multiple of a period correlates too, so shorter ones are
# favoured; then so are those near the clip's usual period, which undoes jumps of an octave.
_LENGTH_COST, _JUMP_COST = 0.05, 0.6
_FREE_OCTAVES_DOWN, _FREE_OCTAVES_UP = 0.5, 0.9  # An accent rises further than a cadence falls.
_FEWEST_VOICED_FRAMES = 4


def median_pitch(samples: Samples, rate: int) -> float:
    """The median F0 in Hz, or NaN if next to nothing is voiced."""
    pitch = track_pitch(samples, rate)
    voiced = pitch[~np.isnan(pitch)]
    return float(np.median(voiced)) if len(voiced) >= _FEWEST_VOICED_FRAMES else math.nan


def track_pitch(samples: Samples, rate: int) -> NDArray[np.float32]:
    """F0 in Hz for one speaker, a frame every `FRAME_SECONDS` from 0. NaN where unvoiced."""
    factor = max(1, rate // _WORKING_RATE)
    if len(samples) < 2 * factor or rate < 3 * HIGHEST_HZ:
        return np.zeros(0, np.float32)
    correlation, power = _correlate(_decimate(samples, factor), rate / factor)
    lag_rate = _LAGS_PER_SAMPLE * rate / factor
    lags = np.arange(int(lag_rate / HIGHEST_HZ), correlation.shape[1] - 1)
    before, at, after = (
        correlation[:, lags[0] + step : lags[-1] + step + 1] for step in (-1, 0, 1)
    )
    is_candidate = (at > before) & (at >= after) & (at > _LEAST_CORRELATION)
    voiced = np.flatnonzero(is_candidate.any(axis=1) & (power > _LEAST_POWER * power.max()))
    pitch = np.full(len(power), np.nan, np.float32)
    if not len(voiced):
        return pitch

    octaves = np.log2(lags, dtype=np.float32)
    merit = np.where(is_candidate[voiced], at[voiced] - _LENGTH_COST * octaves, -np.inf)
    usual = np.sort(octaves[merit.argmax(axis=1)])[len(voiced) // 2]
    jump = np.abs(octaves - octaves.clip(usual - _FREE_OCTAVES_UP, usual + _FREE_OCTAVES_DOWN))
    best = (merit - _JUMP_COST * jump).argmax(axis=1)
    left, peak, right = (side[voiced, best] for side in (before, at, after))
    vertex = lags[best] + (left - right) / (2 * ((left - peak) + (right - peak)))
    is_sure = peak - _JUMP_COST * jump[best] > _LEAST_CORRELATION
    pitch[voiced[is_sure]] = lag_rate / vertex[is_sure]
    # A voice lasts longer than one frame.
    is_gap = np.isnan(np.pad(pitch, 1, constant_values=np.nan))
    pitch[is_gap[:-2] & is_gap[2:]] = np.nan
    return pitch


def _decimate(samples: Samples, factor: int) -> Samples:
    """Every `factor`th sample, after a triangular low-pass filter."""
    blocks = samples[: len(samples) // factor * factor].reshape(-1, factor)
    rising = (np.arange(factor, dtype=np.float32) + 0.5) / factor**2
    decimated: Samples = blocks[:-1] @ rising + blocks[1:] @ rising[::-1].copy()
    return decimated


def _correlate(samples: Samples, rate: float) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each frame's correlation with itself [frames, lags], 1 if periodic; and power [frames]."""
    width, longest = round(_WINDOW_SECONDS * rate), math.ceil(rate / LOWEST_HZ) + 1
    starts = np.arange(0, len(samples), FRAME_SECONDS * rate).astype(int)
    frames = sliding_window_view(np.pad(samples, (width // 2, width)), width)[starts]
    window = np.hanning(width).astype(np.float32)
    frames = (frames - frames.mean(axis=1, keepdims=True)) * window
    size = -(-(width + longest) // 64) * 64
    hertz = np.fft.rfftfreq(size, 1 / rate).astype(np.float32)
    # Rumble would correlate at every lag.
    weights = hertz**4 / (hertz**4 + LOWEST_HZ**4) / (1 + (hertz / _TILT_HZ) ** 2)

    def with_itself(rows: Samples, weights: Samples | float) -> NDArray[np.float32]:
        spectrum = np.fft.rfft(rows, size)
        power = (spectrum.real**2 + spectrum.imag**2) * weights
        # A longer inverse transform interpolates between whole samples.
        lagged = np.fft.irfft(power, size * _LAGS_PER_SAMPLE)[:, : longest * _LAGS_PER_SAMPLE]
        return lagged.astype(np.float32, copy=False)

    sound, taper = with_itself(frames, weights), with_itself(window[None], 1.0)
    return sound / (sound[:, :1] + 1e-20) * (taper[:, :1] / taper), sound[:, 0]
