"""One job on its way: frames gather into chunks, which then wait for the codec."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from timbrel.audio.signal import Samples
from timbrel.codecs.spec import CodecSpec
from timbrel.engine.slots import Slots
from timbrel.models.config import Sampling
from timbrel.models.rows import ALLOWED, BARRED, FORCED, Rows
from timbrel.text.subtitles import FinishReason

# Frames per chunk: the first sounds at once, and long ones read the codec's weights less often.
# Longer ones are hardly cheaper, and keep a lane from urgent work.
# The cuts affect rounding, so they never depend on load.
CHUNK_FRAMES = (1, 4, 8, 12, 20)


@dataclass(frozen=True)
class Job:
    """One piece of speech to make."""

    rows: Rows
    sampling: Sampling
    seed: tuple[int, ...]
    min_frames: int  # at least 1
    max_frames: int
    primer: Samples | None = None  # the latent [F, width] of audio to follow on from, unheard
    chunk_frames: tuple[int, ...] = CHUNK_FRAMES  # the last is repeated, and is that of all jobs


@dataclass(frozen=True)
class Chunk:
    job: int  # its index among the jobs
    samples: Samples
    codes: NDArray[np.int64]  # [frames, K]
    finish_reason: FinishReason | None  # set on a job's last chunk, which may be empty


class Listener(Protocol):
    """Whoever a stream is for. It is called on the scheduler's threads."""

    dry_at: float | None  # on `time.monotonic`, when its audio runs out; None until it plays
    late: bool  # whether it had run out when its last audio came
    speed: float  # how many seconds of the model's audio it plays in one

    @property
    def held(self) -> bool:
        """It has more audio than it can take, so make none for now."""

    def hear(self, chunk: Chunk) -> None: ...

    def fail(self, error: Exception) -> None:
        """The stream is lost. The scheduler's lock is held, so this must wait for nothing."""


class Frames(NamedTuple):
    """A chunk before the codec."""

    latents: list[Samples]
    codes: NDArray[np.int64]
    finish_reason: FinishReason | None
    size: int  # one of CHUNK_FRAMES; only a stream's last chunk may hold fewer


class Stream:
    """One thread may call `receive` while another decodes its chunks."""

    def __init__(
        self, index: int, job: Job, listener: Listener, codec: CodecSpec, delay: int
    ) -> None:
        self.index, self.job, self.listener = index, job, listener
        self.rng = np.random.default_rng(job.seed)
        self.rows = len(job.rows.ids) + job.max_frames + delay  # the most that the model will hold
        self.parked: Slots | None = None  # its state while it is paused
        self.stepped = False  # the model has nothing more to do for it
        self.undecoded: deque[Frames] = deque()
        self.cut_frames = self.decoded_frames = 0
        self.ending = BARRED  # what its next step may do about stopping
        self._codec, self._delay = codec, delay
        self._steps = 0
        self._sizes = iter(job.chunk_frames)
        self._size = next(self._sizes)
        self._frames = 0  # begun so far
        self._reason: FinishReason | None = None  # once set, only delayed frames are still to come
        self._latents: list[Samples] = []
        self._codes: list[NDArray[np.int64]] = []

    @property
    def undecoded_seconds(self) -> float:
        return (self.cut_frames - self.decoded_frames) / self._codec.frame_rate

    def receive(self, latent: Samples, codes: NDArray[np.int64], stop: bool) -> None:
        """Add a step's results, and cut a chunk if one is due."""
        if not self._reason:
            if stop:
                self._reason = "stop"
            elif self.ending == FORCED:
                self._reason = "length"
            else:
                self._frames += 1
        if self._reason or self._frames == self.job.max_frames:
            self.ending = FORCED
        elif self._frames >= self.job.min_frames:
            self.ending = ALLOWED
        self._steps += 1
        whole = self._steps - self._delay  # frames that this step has brought to completion
        if 0 < whole <= self._frames:
            self._latents.append(latent)
            self._codes.append(codes)
        reason = self._reason if whole >= self._frames else None
        if reason or len(self._codes) == self._size:
            cut = np.array(self._codes, np.int64).reshape(-1, len(codes))
            self.cut_frames += len(cut)
            self.undecoded.append(Frames(self._latents, cut, reason, self._size))
            self._size, self._latents, self._codes = next(self._sizes, self._size), [], []
            self.stepped = reason is not None
