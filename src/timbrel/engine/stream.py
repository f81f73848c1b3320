"""One job on its way: frames gather into chunks, which then wait for the codec."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from timbrel.audio.signal import Samples
from timbrel.codecs.spec import CodecSpec
from timbrel.engine.backend import HostArrays
from timbrel.engine.slots import Pool, Slots
from timbrel.models.config import Sampling
from timbrel.models.rows import ALLOWED, BARRED, FORCED, Rows
from timbrel.text.subtitles import FinishReason

# Frames per chunk: the first sounds at once, and long ones read the codec's weights less often.
# Longer ones are hardly cheaper, and keep a lane from urgent work.
# The cuts affect rounding, so they never depend on load.
CHUNK_FRAMES = (1, 4, 12, 20)


@dataclass(frozen=True)
class Job:
    """One piece of speech to make."""

    rows: Rows
    sampling: Sampling
    seed: tuple[int, ...]
    min_frames: int  # at least 1
    max_frames: int
    primer: Samples | None = None  # the latent [F, width] of audio to follow on from, unheard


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


@dataclass(frozen=True)
class _Frames:
    latents: list[Samples]
    codes: NDArray[np.int64]
    finish_reason: FinishReason | None


class Stream:
    """One thread may call `receive` while another calls `decode`."""

    def __init__(
        self, index: int, job: Job, listener: Listener, pool: Pool, codec: CodecSpec, delay: int
    ) -> None:
        self.index, self.job, self.listener = index, job, listener
        self.rng = np.random.default_rng(job.seed)
        self.rows = len(job.rows.ids) + job.max_frames + delay  # the most that the model will hold
        self.parked: Slots | None = None  # its state while it is paused
        self.stepped = False  # the model has nothing more to do for it
        self.undecoded: deque[_Frames] = deque()
        self.cut_frames = self.decoded_frames = 0
        self._pool, self._codec, self._delay = pool, codec, delay
        self._decoder: Slots | None = None
        self._steps = self._chunks = 0
        self._frames = 0  # begun so far
        self._reason: FinishReason | None = None  # once set, only delayed frames are still to come
        self._latents: list[Samples] = []
        self._codes: list[NDArray[np.int64]] = []

    @property
    def ending(self) -> int:
        if self._reason or self._frames == self.job.max_frames:
            return FORCED
        return ALLOWED if self._frames >= self.job.min_frames else BARRED

    @property
    def undecoded_seconds(self) -> float:
        return (self.cut_frames - self.decoded_frames) / self._codec.frame_rate

    def receive(self, frame: HostArrays, slot: int) -> None:
        """Add the slot's new frame, and cut a chunk if one is due."""
        if not self._reason:
            if frame["stop"][slot]:
                self._reason = "stop"
            elif self.ending == FORCED:
                self._reason = "length"
            else:
                self._frames += 1
        self._steps += 1
        whole = self._steps - self._delay  # frames that this step has brought to completion
        if 0 < whole <= self._frames:
            self._latents.append(frame["latent"][slot])
            self._codes.append(frame["codes"][slot])
        reason = self._reason if whole >= self._frames else None
        if reason or len(self._codes) == CHUNK_FRAMES[min(self._chunks, len(CHUNK_FRAMES) - 1)]:
            codes = np.array(self._codes, np.int64).reshape(-1, frame["codes"].shape[1])
            self.cut_frames += len(codes)
            self.undecoded.append(_Frames(self._latents, codes, reason))
            self._chunks, self._latents, self._codes = self._chunks + 1, [], []
            self.stepped = reason is not None

    def decode(self) -> Chunk:
        """The oldest chunk that waits."""
        frames, primer = self.undecoded.popleft(), self.job.primer
        if self._decoder is None:
            most = self.job.max_frames + (0 if primer is None else len(primer))
            self._decoder = self._pool.take("decode", 1, self._codec.ring_rows(most))
            if primer is not None:
                self._decoder.advance(1, {"latent": primer[None]})
        samples = np.zeros(0, np.float32)
        if frames.latents:
            samples = self._decoder.advance(1, {"latent": np.stack(frames.latents)[None]})[
                "samples"
            ][0]
        self.decoded_frames += len(frames.codes)
        return Chunk(self.index, samples, frames.codes, frames.finish_reason)

    def close(self) -> None:
        if self._decoder:
            self._pool.give_back(self._decoder)
        self._decoder = None
