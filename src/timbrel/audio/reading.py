"""Reading recordings."""

from pathlib import Path

import soundfile
import soxr

from timbrel.audio.signal import Samples
from timbrel.errors import TimbrelError


def read_audio(path: Path, sample_rate: int) -> Samples:
    """The file as mono float32 at `sample_rate`."""
    try:
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise TimbrelError(f"{path} cannot be read as audio ({error.error_string})") from None
    samples: Samples = soxr.resample(channels.mean(axis=1), rate, sample_rate)
    return samples
