"""What the rest of Timbrel knows of a codec without loading it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CodecSpec:
    name: str  # what `find_codec` finds it by again: a hub name, or the path of a folder
    revision: str  # a commit, or a digest of the files; codes mean nothing under other weights
    sample_rate: int
    frame_samples: int
    codebooks: int
    codebook_size: int
    default_codebooks: int  # how many a dataset stores
    rows_per_frame: int  # in its transformers; the most, if they differ
    window_rows: int  # how far back they look
    channels: int = 1  # that it can give; `Codec.decode` mixes them down
    lag_samples: int = 0  # by which decoded audio is late

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.frame_samples

    def ring_rows(self, frames: int) -> int:
        """The capacity that the state needs for a stream of at most `frames`."""
        return min(self.window_rows, frames * self.rows_per_frame)
