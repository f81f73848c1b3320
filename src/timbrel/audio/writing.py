"""Writing speech to a file, in the format that its extension names."""

from collections.abc import Iterable
from pathlib import Path

import soundfile

from timbrel.audio.signal import Samples
from timbrel.errors import TimbrelError
from timbrel.storage import atomic

FORMATS = {
    ".wav": ("WAV", "PCM_16"),
    ".flac": ("FLAC", "PCM_16"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
}
MOST_WAV_SAMPLES = 0.8 * 2**31  # with room for speech that runs longer than expected
BLOCK = 1 << 16  # samples; libsndfile's Vorbis encoder keeps a whole block on the stack


def check_output(path: Path, expected_samples: float = 0) -> None:
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise TimbrelError(
            f"Cannot write audio to {path}. Name a file that ends in one of: {', '.join(FORMATS)}."
        )
    if path.suffix.lower() == ".wav" and expected_samples > MOST_WAV_SAMPLES:
        raise TimbrelError(f"{path} could pass the 4 GB that WAV allows. Use .flac, .mp3 or .opus.")


def write_audio(path: Path, chunks: Iterable[Samples], sample_rate: int) -> None:
    """Write mono chunks as they come. The file appears only when it is whole."""
    check_output(path)
    container, subtype = FORMATS[path.suffix.lower()]
    try:
        with (
            atomic(path) as partial,
            soundfile.SoundFile(partial, "w", sample_rate, 1, subtype, format=container) as file,
        ):
            for chunk in chunks:
                for start in range(0, len(chunk), BLOCK):
                    file.write(chunk[start : start + BLOCK])
    except (OSError, soundfile.LibsndfileError) as error:
        raise TimbrelError(
            f"Cannot write {path} ({error}). Check the folder and its free space."
        ) from None
