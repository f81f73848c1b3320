"""The generation loop: jobs join and leave a batch between frames; audio comes in chunks."""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from timbrel.audio.signal import Samples
from timbrel.codecs.catalogue import find_codec
from timbrel.engine.backend import Backend, HostArrays
from timbrel.engine.slots import Pool, Slots
from timbrel.models.config import ModelConfig, Sampling
from timbrel.models.rows import ALLOWED, BARRED, FORCED, Rows
from timbrel.text.subtitles import FinishReason

# Frames per chunk: the first sounds at once, and long ones read the codec's weights less often.
CHUNK_FRAMES = (1, 4, 12, 32)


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


@dataclass
class _Stream:
    index: int
    job: Job
    rng: np.random.Generator
    decoder: Slots
    steps: int = 0
    frames: int = 0  # begun so far
    reason: FinishReason | None = None  # once set, only delayed frames are still to come
    chunks: int = 0
    latents: list[Samples] = field(default_factory=list)  # not yet decoded
    codes: list[NDArray[np.int64]] = field(default_factory=list)

    @property
    def ending(self) -> int:
        if self.reason or self.frames == self.job.max_frames:
            return FORCED
        return ALLOWED if self.frames >= self.job.min_frames else BARRED


class Engine:
    """Safe to share between threads: all that a call changes is in slots that it borrows."""

    def __init__(self, config: ModelConfig, backend: Backend) -> None:
        self.backend = backend
        self._codec, self._drawn = find_codec(config.codec), config.head.drawn_codebooks
        self._delay = config.delay
        self._pool = Pool(backend)

    def generate(
        self, jobs: Sequence[Job], max_streams: int | None = None
    ) -> Generator[Chunk, None, None]:
        """Each job's chunks in order. With `max_streams` 1, the jobs are in order too."""
        if not jobs:
            return
        room = min(len(jobs), max_streams or self.backend.batch_slots)
        slots = self._pool.take(
            "step", room, max(len(job.rows.ids) + job.max_frames for job in jobs) + self._delay
        )
        candidates = max(
            min(job.sampling.top_k, self._codec.codebook_size) or self._codec.codebook_size
            for job in jobs
        )
        ranks = np.arange(candidates, dtype=np.float32)
        waiting = deque(enumerate(jobs))
        active: list[_Stream] = []
        try:
            while waiting or active:
                while waiting and len(active) < room:
                    active.append(self._admit(*waiting.popleft(), slots, len(active)))
                uniforms = np.zeros((self.backend.padded(len(active)), self._drawn), np.float32)
                ending = np.zeros(len(uniforms), np.int64)
                for slot, stream in enumerate(active):
                    stream.rng.random(dtype=np.float32, out=uniforms[slot])
                    ending[slot] = stream.ending
                inputs: HostArrays = {"uniforms": uniforms, "ranks": ranks, "ending": ending}
                frame = slots.advance(len(uniforms), inputs)
                # Last to first, so that the stream which fills a gap has had its turn.
                for slot in reversed(range(len(active))):
                    if chunk := self._receive(active[slot], frame, slot):
                        if chunk.finish_reason:
                            self._release(active, slot, slots)
                        yield chunk
        finally:
            for borrowed in (*(stream.decoder for stream in active), slots):
                self._pool.give_back(borrowed)

    def _admit(self, index: int, job: Job, slots: Slots, slot: int) -> _Stream:
        rows = job.rows
        prompt: HostArrays = {
            "ids": rows.ids,
            "positions": rows.positions,
            "two_way": np.arange(len(rows.ids)) < rows.two_way,
            "controls": rows.controls,
            "settings": np.array([value for _, value in job.sampling], np.float32),
        }
        slots.prefill(slot, {name: value[None] for name, value in prompt.items()})
        primed = 0 if job.primer is None else len(job.primer)
        decoder = self._pool.take("decode", 1, self._codec.ring_rows(primed + job.max_frames))
        if job.primer is not None:
            decoder.advance(1, {"latent": job.primer[None]})
        return _Stream(index, job, np.random.default_rng(job.seed), decoder)

    def _receive(self, stream: _Stream, frame: HostArrays, slot: int) -> Chunk | None:
        """Add the slot's new frame to its stream, and decode if a chunk is due."""
        if not stream.reason:
            if frame["stop"][slot]:
                stream.reason = "stop"
            elif stream.ending == FORCED:
                stream.reason = "length"
            else:
                stream.frames += 1
        stream.steps += 1
        whole = stream.steps - self._delay  # frames that this step has brought to completion
        if 0 < whole <= stream.frames:
            stream.latents.append(frame["latent"][slot])
            stream.codes.append(frame["codes"][slot])
        reason = stream.reason if whole >= stream.frames else None
        due = CHUNK_FRAMES[min(stream.chunks, len(CHUNK_FRAMES) - 1)]
        if not reason and len(stream.latents) < due:
            return None
        samples = np.zeros(0, np.float32)
        if stream.latents:
            samples = stream.decoder.advance(1, {"latent": np.stack(stream.latents)[None]})[
                "samples"
            ][0]
        codes = np.array(stream.codes, np.int64).reshape(-1, self._drawn)
        stream.chunks, stream.latents, stream.codes = stream.chunks + 1, [], []
        return Chunk(stream.index, samples, codes, reason)

    def _release(self, active: list[_Stream], slot: int, slots: Slots) -> None:
        self._pool.give_back(active[slot].decoder)
        last = active.pop()
        if slot < len(active):
            active[slot] = last
            slots.move(len(active), slot)
