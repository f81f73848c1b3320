"""Fixed-shape state for a number of streams, and a pool that lends it out."""

import threading
from typing import Any

import numpy as np

from timbrel.engine.backend import Advance, Backend, HostArrays, Program
from timbrel.nn.state import RING, allocate

CAPACITY_STEP = 64  # whole vector registers, so sums round the same at every capacity


class Slots:
    """The slots that step are always the first, so a step runs on views and gathers nothing."""

    def __init__(self, backend: Backend, program: Program, count: int, capacity: int) -> None:
        self.program, self.count, self.capacity = program, count, capacity
        self._backend = backend
        self._state = allocate(backend.layouts[program], count, capacity, backend.zeros)
        self._bound: dict[int, Advance] = {}
        self.advance_each = backend.bind_each(
            "prefill" if program == "step" else program, self._state
        )

    def clear(self, slots: list[int]) -> None:
        """Rings need no clearing: their counts say that they are empty."""
        chosen = self._index(slots)
        for name, array in self._state.items():
            if RING not in name:
                array[chosen] = 0

    def copy(self, other: "Slots", sources: list[int], targets: list[int]) -> None:
        """Capacities may differ as long as the streams' rows fit in both without wrapping."""
        rows = min(self.capacity, other.capacity)
        source, target = self._index(sources), self._index(targets)
        for name, array in self._state.items():
            part = (slice(None), slice(rows)) if RING in name else ()
            array[target, *part] = other._state[name][source, *part]

    def advance(self, streams: int, inputs: HostArrays) -> HostArrays:
        if streams not in self._bound:
            self._bound[streams] = self._backend.bind(self.program, self._state, streams)
        return self._bound[streams](inputs)

    def _index(self, slots: list[int]) -> Any:
        """A lone slot is a view, which spares a copy."""
        return slots[0] if len(slots) == 1 else self._backend.put(np.array(slots))


class Pool:
    """Reusing state spares each request the page faults of new memory, and on CUDA a new graph."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._idle: list[Slots] = []
        self._lock = threading.RLock()  # Collecting an abandoned stream gives its slots back.

    def take(self, program: Program, streams: int, rows: int) -> Slots:
        """The slots hold whatever their last streams left."""
        count = self.backend.padded(streams)
        capacity = self.backend.padded(-(-rows // CAPACITY_STEP)) * CAPACITY_STEP
        with self._lock:
            for slots in reversed(self._idle):
                if (slots.program, slots.count, slots.capacity) == (program, count, capacity):
                    self._idle.remove(slots)
                    return slots
        return Slots(self.backend, program, count, capacity)

    def give_back(self, slots: Slots) -> None:
        with self._lock:
            self._idle.append(slots)
            alike = [idle for idle in self._idle if idle.program == slots.program]
            while sum(idle.count for idle in alike) > 2 * self.backend.batch_slots:
                self._idle.remove(alike.pop(0))
