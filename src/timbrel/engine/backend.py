"""What the engine needs from a way of running the programs. Nothing here imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from timbrel.nn.state import Arrays, Layout, commit

STATE = "state."
Program = Literal["prefill", "step", "decode"]
HostArrays = dict[str, NDArray[Any]]
Advance = Callable[[HostArrays], HostArrays]
# Slot numbers and each one's inputs -> each one's outputs. Every array is that of a batch of one.
AdvanceEach = Callable[[list[int], list[HostArrays]], list[HostArrays]]


class Backend(ABC):
    layouts: dict[str, Layout]  # of the state that `step` and `decode` each carry on
    batch_slots: int  # streams worth generating at once
    batches_exactly = False  # whether a stream is the same to the bit whatever shares its batch
    lanes = 1  # programs that may run side by side
    together = 1  # prompts, or chunks of audio, that are worth taking in one call

    @abstractmethod
    def run(self, program: Program, inputs: Arrays) -> Arrays:
        """Call a program on the backend's own arrays."""

    @abstractmethod
    def zeros(self, shape: list[int], dtype: str) -> Any: ...

    @abstractmethod
    def put(self, array: NDArray[Any]) -> Any: ...

    @abstractmethod
    def get(self, array: Any) -> NDArray[Any]: ...

    def padded(self, streams: int) -> int:
        """How many slots to run when `streams` are in use."""
        return streams

    def bind(self, program: Program, state: Arrays, streams: int) -> Advance:
        """A function that advances the first `streams` slots of `state` by `program`."""
        views = {name: array[:streams] for name, array in state.items()}
        slots = self.put(np.arange(streams)[:, None])
        return self._from_host(lambda inputs: self._commit(program, views | inputs, views, slots))

    def bind_each(self, program: Program, state: Arrays) -> AdvanceEach:
        """A function that advances any slots of `state`: "prefill" begins them anew."""

        def advance(slot: int, inputs: HostArrays) -> HostArrays:
            own = {name: array[slot : slot + 1] for name, array in state.items()}
            held, first = {} if program == "prefill" else own, self.put(np.array([[0]]))
            return self._call(lambda given: self._commit(program, held | given, own, first), inputs)

        return lambda slots, inputs: list(map(advance, slots, inputs))

    def _commit(self, program: Program, inputs: Arrays, state: Arrays, slots: Any) -> Arrays:
        """Run a program, write its updates to `slots` [B, 1], and give its other outputs."""
        results = self.run(program, inputs)
        commit(state, results, slots)
        return {name: value for name, value in results.items() if not name.startswith(STATE)}

    def _from_host(self, advance: Callable[[Arrays], Arrays]) -> Advance:
        return partial(self._call, advance)

    def _call(self, advance: Callable[[Arrays], Arrays], inputs: HostArrays) -> HostArrays:
        outputs = advance({name: self.put(value) for name, value in inputs.items()})
        return {name: self.get(value) for name, value in outputs.items()}
