"""Encoding speech as it is made, into bytes that can be sent at once and never revised."""

import struct
from dataclasses import dataclass, field
from typing import Literal, cast

import av
import numpy as np
import soxr

from timbrel.audio.signal import Samples
from timbrel.audio.stretch import Stretcher

Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
MEDIA_TYPES: dict[Format, str] = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
LOOK_AHEAD_A_FRAME = ("mp3", "opus")  # They hold back 78 and 87 ms. AAC holds back more.
UNKNOWN_SIZE = 0xFFFFFFFF


@dataclass(frozen=True)
class _Compression:
    container: str
    codec: str
    bits_per_sample: float
    codec_options: dict[str, str]
    container_options: dict[str, str] = field(default_factory=dict)
    held_seconds: float = 0  # that the container keeps back


# The settings favour short delay and little CPU, and the bit rates are generous to make up for it.
_COMPRESSIONS = {
    "mp3": _Compression(
        "mp3",
        "libmp3lame",
        8 / 3,
        {"reservoir": "0", "compression_level": "7"},
        {"id3v2_version": "0", "write_xing": "0"},
    ),
    "opus": _Compression(
        "ogg", "libopus", 2, {"compression_level": "3"}, {"page_duration": "40000"}, 0.08
    ),
    "aac": _Compression("adts", "aac", 8 / 3, {"aac_coder": "fast"}),
    "flac": _Compression(
        "flac", "flac", 0, {"frame_size": "960"}, {"metadata_header_padding": "0"}
    ),
}


class _Sink:
    """It cannot seek, so FFmpeg never goes back to a header."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self.parts.append(data)
        return len(data)


class StreamEncoder:
    """Mono samples at `model_rate` -> `speed` times as fast, at `rate`, in `format`."""

    def __init__(self, format: Format, model_rate: int, rate: int, speed: float = 1.0) -> None:
        self.seconds = 0.0  # that a player can get from the bytes so far
        self.holds_a_frame = format in LOOK_AHEAD_A_FRAME
        self._rate, self._position, self._sink = rate, 0, _Sink()
        self._stretcher = Stretcher(speed, model_rate) if speed != 1 else None
        self._resampler = soxr.ResampleStream(model_rate, rate, 1) if rate != model_rate else None
        self._compression = how = _COMPRESSIONS.get(format)
        if format == "wav":
            self._sink.write(_wav_header(rate))
        if how:
            options = how.container_options | {"flush_packets": "1"}
            self._container = av.open(self._sink, "w", how.container, container_options=options)
            track = self._container.add_stream(how.codec, rate, dict(how.codec_options))
            self._track = cast(av.AudioStream, track)
            self._track.layout = "mono"
            self._track.bit_rate = round(how.bits_per_sample * rate)

    def encode(self, samples: Samples, last: bool = False) -> bytes:
        if self._stretcher:
            samples = self._stretcher.stretch(samples, last)
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        pcm = np.rint(samples.clip(-1, 1) * 32767).astype("<i2")
        if self._compression and len(pcm):
            frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
            frame.sample_rate, frame.pts = self._rate, self._position
            self._compress(frame, self._compression.held_seconds)
        elif len(pcm):
            self._sink.write(pcm.tobytes())
        self._position += len(pcm)
        if last and self._compression:
            self._compress(None, 0)
            self.close()
        if last or not self._compression:
            self.seconds = self._position / self._rate
        data, self._sink.parts = b"".join(self._sink.parts), []
        return data

    def close(self) -> None:
        if self._compression:
            self._container.close()

    def _compress(self, frame: av.AudioFrame | None, held_seconds: float) -> None:
        for packet in self._track.encode(frame):
            end = (packet.pts or 0) + (packet.duration or 0)
            self.seconds = max(self.seconds, end / self._rate - held_seconds)
            self._container.mux(packet)


def _wav_header(rate: int) -> bytes:
    """One channel of 16-bit samples, of a length that is not yet known."""
    riff = struct.pack("<4sI4s", b"RIFF", UNKNOWN_SIZE, b"WAVE")
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
    return riff + layout + struct.pack("<4sI", b"data", UNKNOWN_SIZE)
