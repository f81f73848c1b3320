"""What synthesis returns: finished speech, a stream of it, or word of a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timbrel.audio.signal import Samples
from timbrel.audio.writing import write_audio
from timbrel.engine.joining import Joiner
from timbrel.engine.lookahead import chunks_by_piece
from timbrel.text.subtitles import Cue, FinishReason


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples  # mono float32
    sample_rate: int
    finish_reason: FinishReason  # of the first piece that went wrong, or "stop"
    cues: tuple[Cue, ...] = ()

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: str | Path) -> None:
        """Write WAV, FLAC, MP3, Ogg Vorbis or Opus, as the extension says."""
        write_audio(Path(path), [self.samples], self.sample_rate)


@dataclass(frozen=True)
class SavedSpeech:
    seconds: float
    finish_reason: FinishReason
    cues: tuple[Cue, ...]


class SpeechStream(Iterator[Samples]):
    """Arrays of samples as they are made. `finish_reason` is None until the last has been read."""

    def __init__(self, joiner: Joiner) -> None:
        self.sample_rate = joiner.sample_rate
        self.finish_reason: FinishReason | None = None
        self.cues = joiner.cues  # grows as pieces end
        self._joiner: Joiner | None = joiner
        self._pieces = pieces = chunks_by_piece(joiner)
        self._chunks = joiner.join(lambda _: next(pieces))

    def __next__(self) -> Samples:
        for samples in self._chunks:
            if len(samples):
                return samples
        self._pieces.close()
        if self._joiner:
            self.finish_reason = self._joiner.finish_reason
        raise StopIteration

    def close(self) -> None:
        """Give up the rest, and free the stream's state at once."""
        self._joiner = None
        self._chunks.close()
        self._pieces.close()
