"""What the engine needs from a way of running the programs. Nothing here imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from timbrel.nn.state import Arrays, Layout, commit

STATE = "state."
Program = Literal["prefill", "step", "decode"]
HostArrays = dict[str, NDArray[Any]]
Advance = Callable[[HostArrays], HostArrays]


class Backend(ABC):
    layouts: dict[str, Layout]  # of the state that `step` and `decode` each carry on
    batch_slots: int  # streams worth generating at once
    lanes = 1  # programs that may run side by side

    @abstractmethod
    def run(self, program: Program, inputs: Arrays) -> Arrays:
        """Call a program on the backend's own arrays."""

    @abstractmethod
    def zeros(self, shape: list[int], dtype: str) -> Any: ...

    @abstractmethod
    def put(self, array: NDArray[Any]) -> Any: ...

    @abstractmethod
    def get(self, array: Any) -> NDArray[Any]: ...

    def all_lanes(self) -> AbstractContextManager[None]:
        """Within this, what this thread decodes may use the cores of every lane."""
        return nullcontext()

    def padded(self, streams: int) -> int:
        """How many slots to run when `streams` are in use."""
        return streams

    def bind(self, program: Program, state: Arrays, streams: int) -> Advance:
        """A function that advances the first `streams` slots of `state` by `program`."""
        views = {name: array[:streams] for name, array in state.items()}
        slots = self.put(np.arange(streams)[:, None])

        def advance(inputs: Arrays) -> Arrays:
            results = self.run(program, views | inputs)
            commit(views, results, slots)
            return {name: value for name, value in results.items() if not name.startswith(STATE)}

        return self._from_host(program, views, advance)

    def _from_host(
        self, program: Program, state: Arrays, advance: Callable[[Arrays], Arrays]
    ) -> Advance:
        def on_host(inputs: HostArrays) -> HostArrays:
            outputs = advance({name: self.put(value) for name, value in inputs.items()})
            return {name: self.get(value) for name, value in outputs.items()}

        return on_host
