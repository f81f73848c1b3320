"""Fixed-shape state for a number of streams, and a pool that lends it out."""

import threading

import numpy as np

from timbrel.engine.backend import Advance, Backend, HostArrays, Program
from timbrel.nn.state import RING, allocate, commit

CAPACITY_STEP = 64  # whole vector registers, so sums round the same at every capacity


class Slots:
    """The slots in use are always the first, so programs run on views and nothing is gathered."""

    def __init__(self, backend: Backend, program: Program, count: int, capacity: int) -> None:
        self.program, self.count, self.capacity = program, count, capacity
        self._backend = backend
        self._state = allocate(backend.layouts[program], count, capacity, backend.zeros)
        self._bound: dict[int, Advance] = {}

    def clear(self) -> None:
        """Rings need no clearing: their counts say that they are empty."""
        for name, array in self._state.items():
            if RING not in name:
                array[...] = 0

    def prefill(self, slot: int, prompt: HostArrays) -> None:
        backend = self._backend
        updates = backend.run(
            "prefill", {name: backend.put(value) for name, value in prompt.items()}
        )
        commit(self._state, updates, backend.put(np.array([[slot]])))

    def copy(self, other: "Slots", source: int, target: int) -> None:
        """Capacities may differ as long as the stream's rows fit in both without wrapping."""
        rows = min(self.capacity, other.capacity)
        for name, array in self._state.items():
            part = (slice(None), slice(rows)) if RING in name else ()
            array[target, *part] = other._state[name][source, *part]

    def advance(self, streams: int, inputs: HostArrays) -> HostArrays:
        if streams not in self._bound:
            self._bound[streams] = self._backend.bind(self.program, self._state, streams)
        return self._bound[streams](inputs)


class Pool:
    """Reusing state spares each request the page faults of new memory, and on CUDA a new graph."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._idle: list[Slots] = []
        self._lock = threading.RLock()  # Collecting an abandoned stream gives its slots back.

    def take(self, program: Program, streams: int, rows: int) -> Slots:
        count, capacity = self.backend.padded(streams), -(-rows // CAPACITY_STEP) * CAPACITY_STEP
        with self._lock:
            for slots in reversed(self._idle):
                if (slots.program, slots.count, slots.capacity) == (program, count, capacity):
                    self._idle.remove(slots)
                    slots.clear()
                    return slots
        return Slots(self.backend, program, count, capacity)

    def give_back(self, slots: Slots) -> None:
        with self._lock:
            self._idle.append(slots)
            alike = [idle for idle in self._idle if idle.program == slots.program]
            while sum(idle.count for idle in alike) > 2 * self.backend.batch_slots:
                self._idle.remove(alike.pop(0))
