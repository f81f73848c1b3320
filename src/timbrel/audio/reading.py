"""Reading recordings. libsndfile decodes most formats, and PyAV the containers that it lacks."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from timbrel.audio.signal import Samples
from timbrel.errors import TimbrelError
from timbrel.extras import require

# Lossless first: of two files with one name, the earlier kind is read.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".aiff", ".aif"),
    *(".ogg", ".oga", ".opus", ".mp3", ".m4a", ".m4b", ".mp4", ".aac", ".webm"),
)
_BLOCK_FRAMES = 1 << 20

Recording = Path | bytes  # a file, or the contents of one


class UnreadableAudio(TimbrelError):
    pass


@dataclass(frozen=True)
class AudioStream:
    rate: int
    seconds: float | None  # as the header states it
    blocks: Iterator[Samples]  # mono


def read_audio(recording: Recording, sample_rate: int) -> Samples:
    """The recording as mono float32 at `sample_rate`."""
    return resample(*decode(recording), sample_rate)


def decode(recording: Recording) -> tuple[Samples, int]:
    """The recording as mono float32 at its own rate, and that rate."""
    with open_audio(recording) as stream:
        return np.concatenate([np.zeros(0, np.float32), *stream.blocks]), stream.rate


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def duration(recording: Recording) -> float:
    """Seconds, from the header if it says."""
    with open_audio(recording) as stream:
        return stream.seconds or sum(map(len, stream.blocks)) / stream.rate


@contextmanager
def open_audio(recording: Recording) -> Iterator[AudioStream]:
    """Decode block by block, so that a recording of any length fits in memory."""
    name = "The embedded recording" if isinstance(recording, bytes) else str(recording)
    with _reporting(name, OSError):
        file: BinaryIO = (
            io.BytesIO(recording) if isinstance(recording, bytes) else recording.open("rb")
        )
    with file:
        with _reporting(name, OSError):
            container = _container(file.read(12), name)
            file.seek(0)
        if container:
            with _open_container(file, container, name) as stream:
                yield stream
        else:
            # By path is faster, but libsndfile takes only names that are valid text.
            source = recording if isinstance(recording, Path) and name.isprintable() else file
            with _reporting(name, soundfile.SoundFileError), soundfile.SoundFile(source) as sound:
                seconds = sound.frames / sound.samplerate if sound.frames < 1 << 62 else None
                yield AudioStream(sound.samplerate, seconds, _sound_blocks(sound, name))


def _container(head: bytes, name: str) -> str | None:
    """FFmpeg's name for the format. It goes by contents, as browsers save WebM under any name."""
    if head[4:8] == b"ftyp":
        return "mp4"
    if head[:4] == b"\x1a\x45\xdf\xa3":
        return "matroska"
    return "aac" if name.lower().endswith(".aac") else None


def _sound_blocks(sound: soundfile.SoundFile, name: str) -> Iterator[Samples]:
    while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        yield _mono(block.T, name)


@contextmanager
def _open_container(file: BinaryIO, container: str, name: str) -> Iterator[AudioStream]:
    av = require("av", "data", f"Reading {name}")
    with _reporting(name, av.FFmpegError), av.open(file, "r", format=container) as media:
        if not media.streams.audio or not media.streams.audio[0].rate:
            raise UnreadableAudio(f"{name} has no sound track.")
        track = media.streams.audio[0]
        planar = av.AudioResampler("fltp", track.layout, track.rate, frame_size=1 << 16)

        def blocks() -> Iterator[Samples]:
            for frame in media.decode(track):
                yield from (_mono(part.to_ndarray(), name) for part in planar.resample(frame))
            yield from (_mono(part.to_ndarray(), name) for part in planar.resample(None))

        yield AudioStream(track.rate, media.duration and media.duration / av.time_base, blocks())


def _mono(channels: Samples, name: str) -> Samples:
    """Mix [channels, samples] down."""
    if not np.isfinite(channels).all():
        raise UnreadableAudio(f"{name} holds samples that are not numbers.")
    if len(channels) == 1:
        return np.ascontiguousarray(channels[0])
    channels = np.ascontiguousarray(channels)
    mixed: Samples = channels.mean(axis=0)
    levels = channels.std(axis=1)
    # A miswired cable inverts one channel, and the mix would cancel the speech.
    return channels[int(levels.argmax())] if mixed.std() < 0.1 * levels.max() else mixed


@contextmanager
def _reporting(name: str, kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        cause = getattr(error, "error_string", None) or getattr(error, "strerror", None) or error
        raise UnreadableAudio(
            f"{name} cannot be read as audio ({str(cause).rstrip('.')})."
        ) from None
