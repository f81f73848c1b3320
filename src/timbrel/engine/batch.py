"""The streams that one model steps together. They join, leave, pause and resume between frames."""

import numpy as np

from timbrel.codecs.catalogue import find_codec
from timbrel.engine.backend import HostArrays
from timbrel.engine.decoder import Decoder
from timbrel.engine.slots import Pool, Slots
from timbrel.engine.stream import Job, Listener, Stream
from timbrel.models.family import Config


class Batch:
    """For one thread at a time, though others may use its `decoder` meanwhile."""

    def __init__(self, config: Config, pool: Pool, room: int, rows: int) -> None:
        """It has `room` slots of `rows` rows each, which grow if a stream needs more."""
        self.room, self.backend = room, pool.backend
        self.running: list[Stream] = []  # in the order of their slots
        self._config, self._codec = config, find_codec(config.codec)
        self.decoder = Decoder(pool, self._codec, room)
        self._pool, self._rows = pool, rows
        self._slots: Slots | None = None

    def stream(self, index: int, job: Job, listener: Listener) -> Stream:
        """A stream that may join."""
        return Stream(index, job, listener, self._codec, self._config.delay)

    def join(self, streams: list[Stream]) -> None:
        """Begin streams, or resume paused ones."""
        slots = self._slots_with(max(stream.rows for stream in streams))
        prompts: dict[int, HostArrays] = {}
        for slot, stream in enumerate(streams, len(self.running)):
            if stream.parked:
                slots.copy(stream.parked, [0], [slot])
                stream.parked = None
            else:
                prompts[slot] = _prompt(stream.job)
        slots.advance_each(list(prompts), list(prompts.values()))
        self.running += streams

    def pause(self, stream: Stream) -> None:
        """The stream gives up its slot, and takes its state with it."""
        assert self._slots
        stream.parked = Slots(self.backend, "step", 1, self._slots.capacity)
        stream.parked.copy(self._slots, [self.running.index(stream)], [0])
        self.leave({stream})

    def leave(self, streams: set[Stream]) -> None:
        """The last of those that stay move into the gaps."""
        assert self._slots
        running, staying = self.running, len(self.running) - len(streams)
        gaps = [slot for slot in range(staying) if running[slot] in streams]
        last = [slot for slot in range(staying, len(running)) if running[slot] not in streams]
        if gaps:
            self._slots.copy(self._slots, last, gaps)
        for gap, slot in zip(gaps, last, strict=True):
            running[gap] = running[slot]
        del running[staying:]
        if not running:
            self.clear()

    def step(self) -> None:
        """Draw a frame for each running stream. Those that it ends leave."""
        assert self._slots
        streams, padded, size = self.running, self.backend.padded, self._codec.codebook_size
        uniforms = np.zeros((padded(len(streams)), self._config.draws), np.float32)
        for stream, own in zip(streams, uniforms, strict=False):
            stream.rng.random(dtype=np.float32, out=own)
        ending = np.zeros(len(uniforms), np.int64)
        ending[: len(streams)] = [stream.ending for stream in streams]
        candidates = max(stream.job.sampling.top_k or size for stream in streams)
        ranks = np.arange(min(padded(candidates), size), dtype=np.float32)
        inputs: HostArrays = {"uniforms": uniforms, "ranks": ranks, "ending": ending}
        frame = self._slots.advance(len(uniforms), inputs)
        results = zip(streams, frame["latent"], frame["codes"], frame["stop"], strict=False)
        for stream, latent, codes, stop in results:
            stream.receive(latent, codes, stop)
        if ended := {stream for stream in streams if stream.stepped}:
            self.leave(ended)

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
                self._slots.copy(old, [slot], [slot])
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
