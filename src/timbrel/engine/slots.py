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

    def move(self, source: int, target: int) -> None:
        for array in self._state.values():
            array[target] = array[source]

    def advance(self, streams: int, inputs: HostArrays) -> HostArrays:
        if streams not in self._bound:
            self._bound[streams] = self._backend.bind(self.program, self._state, streams)
        return self._bound[streams](inputs)


class Pool:
    """Reusing state spares each request the page faults of new memory, and on CUDA a new graph."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: list[Slots] = []
        self._lock = threading.Lock()

    def take(self, program: Program, streams: int, rows: int) -> Slots:
        count, capacity = self._backend.padded(streams), -(-rows // CAPACITY_STEP) * CAPACITY_STEP
        with self._lock:
            for slots in reversed(self._idle):
                if (slots.program, slots.count, slots.capacity) == (program, count, capacity):
                    self._idle.remove(slots)
                    slots.clear()
                    return slots
        return Slots(self._backend, program, count, capacity)

    def give_back(self, slots: Slots) -> None:
        with self._lock:
            self._idle.append(slots)
            while sum(idle.count for idle in self._idle) > 2 * self._backend.batch_slots:
                del self._idle[0]
