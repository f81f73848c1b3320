"""What makes a clip unfit to train on."""

import unicodedata
from collections.abc import Container

from timbrel.audio import quality
from timbrel.audio.signal import Samples
from timbrel.data.clip import BadClip, Reason

# Ordinary reading is near 12 letters a second. These bounds catch only a wrong pairing.
_MOST_LETTERS_PER_SECOND, _SPARE_LETTERS = 30, 6
_FEWEST_BYTES_PER_SECOND, _SPARE_SECONDS = 3, 4
_BYTES_PER_DIGIT = 7


def check_sound(samples: Samples, rate: int, keep: Container[Reason]) -> None:
    if quality.is_silent(samples):
        raise BadClip(Reason.SILENT, "The recording is empty or never rises above -60 dBFS.")
    if Reason.NOISE not in keep and quality.is_noise(samples, rate):
        raise BadClip(Reason.NOISE, "The recording is a steady sound or noise, not speech.")
    if Reason.CLIPPED not in keep and quality.is_clipped(samples):
        raise BadClip(Reason.CLIPPED, "Over 1% of the samples are cut off at the peak level.")


def check_text_fits(text: str, seconds: float, keep: Container[Reason]) -> None:
    if Reason.TEXT_LENGTH in keep:
        return
    letters = sum(map(str.isalpha, text))
    if letters > _SPARE_LETTERS + _MOST_LETTERS_PER_SECOND * seconds:
        raise BadClip(Reason.TEXT_LENGTH, f"{letters} letters cannot be said in {seconds:.1f} s.")
    # UTF-8 length gives a character that stands for a whole syllable its due weight.
    spoken = "".join(char for char in text if unicodedata.category(char)[0] in "LMS")
    weight = len(spoken.encode()) + _BYTES_PER_DIGIT * sum(map(str.isnumeric, text))
    if seconds > _SPARE_SECONDS + weight / _FEWEST_BYTES_PER_SECOND:
        raise BadClip(Reason.TEXT_LENGTH, f"The text is too short for {seconds:.1f} s of speech.")
