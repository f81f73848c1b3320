"""What synthesis returns: finished speech, or a stream of it."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from timbrel.audio.signal import Samples
from timbrel.audio.writing import write_audio
from timbrel.engine.engine import Chunk, FinishReason


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples  # mono float32
    sample_rate: int
    finish_reason: FinishReason  # "length" if any piece was cut off at its budget

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: str | Path) -> None:
        """Write WAV, FLAC, MP3, Ogg Vorbis or Opus, as the extension says."""
        write_audio(Path(path), [self.samples], self.sample_rate)


class SpeechStream(Iterator[Samples]):
    """Arrays of samples as they are made. `finish_reason` is None until the last has been read."""

    def __init__(self, chunks: Generator[Chunk, None, None], sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self.finish_reason: FinishReason | None = None
        self._chunks = chunks
        self._so_far: FinishReason | None = "stop"

    def __next__(self) -> Samples:
        for chunk in self._chunks:
            if chunk.finish_reason == "length":
                self._so_far = "length"
            if len(chunk.samples):
                return chunk.samples
        self.finish_reason = self._so_far
        raise StopIteration

    def close(self) -> None:
        """Give up the rest, and free the stream's state at once."""
        self._so_far = self.finish_reason
        self._chunks.close()
