"""The streams that one model steps together. They join, leave, pause and resume between frames."""

import numpy as np

from timbrel.codecs.catalogue import find_codec
from timbrel.engine.backend import HostArrays
from timbrel.engine.slots import Pool, Slots
from timbrel.engine.stream import Job, Listener, Stream
from timbrel.models.family import Config


class Batch:
    """For one thread at a time."""

    def __init__(self, config: Config, pool: Pool, room: int, rows: int) -> None:
        """It has `room` slots of `rows` rows each, which grow if a stream needs more."""
        self.room, self.backend = room, pool.backend
        self.running: list[Stream] = []  # in the order of their slots
        self._config, self._codec = config, find_codec(config.codec)
        self._pool, self._rows = pool, rows
        self._slots: Slots | None = None

    def stream(self, index: int, job: Job, listener: Listener) -> Stream:
        """A stream that may join."""
        return Stream(index, job, listener, self._pool, self._codec, self._config.delay)

    def join(self, stream: Stream) -> None:
        """Begin a stream, or resume a paused one."""
        slots, slot = self._slots_with(stream.rows), len(self.running)
        if stream.parked:
            slots.copy(stream.parked, 0, slot)
            stream.parked = None
        else:
            slots.prefill(slot, _prompt(stream.job))
        self.running.append(stream)

    def pause(self, stream: Stream) -> None:
        """The stream gives up its slot, and takes its state with it."""
        assert self._slots
        stream.parked = Slots(self.backend, "step", 1, self._slots.capacity)
        stream.parked.copy(self._slots, self.running.index(stream), 0)
        self.leave(stream)

    def leave(self, stream: Stream) -> None:
        assert self._slots
        slot, last = self.running.index(stream), self.running.pop()
        if slot < len(self.running):
            self.running[slot] = last
            self._slots.copy(self._slots, len(self.running), slot)
        if not self.running:
            self.clear()

    def step(self) -> None:
        """Draw a frame for each running stream. Those that it ends leave."""
        assert self._slots
        streams, padded, size = list(self.running), self.backend.padded, self._codec.codebook_size
        uniforms = np.zeros((padded(len(streams)), self._config.draws), np.float32)
        ending = np.zeros(len(uniforms), np.int64)
        for slot, stream in enumerate(streams):
            stream.rng.random(dtype=np.float32, out=uniforms[slot])
            ending[slot] = stream.ending
        candidates = max(stream.job.sampling.top_k or size for stream in streams)
        ranks = np.arange(min(padded(candidates), size), dtype=np.float32)
        inputs: HostArrays = {"uniforms": uniforms, "ranks": ranks, "ending": ending}
        frame = self._slots.advance(len(uniforms), inputs)
        # Last to first, so that no stream is moved only to leave.
        for slot, stream in reversed(list(enumerate(streams))):
            stream.receive(frame, slot)
            if stream.stepped:
                self.leave(stream)

    def clear(self) -> None:
        if self._slots:
            self._pool.give_back(self._slots)
        self._slots, self.running = None, []

    def _slots_with(self, rows: int) -> Slots:
        old = self._slots
        if old and old.capacity >= rows:
            return old
        self._slots = self._pool.take("step", self.room, max(rows, self._rows))
        if old:
            for slot in range(len(self.running)):
                self._slots.copy(old, slot, slot)
            self._pool.give_back(old)
        return self._slots


def _prompt(job: Job) -> HostArrays:
    rows = job.rows
    prompt: HostArrays = {
        "ids": rows.ids,
        "positions": rows.positions,
        "two_way": np.arange(len(rows.ids)) < rows.two_way,
        "controls": rows.controls,
        "settings": np.array([value for _, value in job.sampling], np.float32),
    }
    return {name: value[None] for name, value in prompt.items()}
