"""The CUDA path: one graph replays a whole frame, with its sampling and its writes to the state."""

import threading
from collections.abc import Callable

import numpy as np
import torch

from timbrel.engine.backend import Advance, HostArrays, Program
from timbrel.engine.torch_backend import TorchBackend
from timbrel.nn.state import Arrays

_CAPTURING = threading.Lock()  # a process can capture only one graph at a time


class GraphBackend(TorchBackend):
    batch_slots = 256

    def padded(self, streams: int) -> int:
        """Powers of two, so that a few graphs serve every batch size."""
        return 1 << (streams - 1).bit_length()

    def bind(self, program: Program, state: Arrays, streams: int) -> Advance:
        if program != "step":
            return super().bind(program, state, streams)
        state = {name: array[:streams] for name, array in state.items()}
        slots = self.put(np.arange(streams)[:, None])

        def advance(inputs: Arrays) -> Arrays:
            return self._commit(program, state | inputs, state, slots)

        graphs: dict[tuple[tuple[int, ...], ...], tuple[Arrays, Callable[[], Arrays]]] = {}

        def replay(inputs: HostArrays) -> HostArrays:
            shapes = tuple(value.shape for value in inputs.values())
            if shapes not in graphs:
                fixed = {name: self.put(value) for name, value in inputs.items()}
                # The rehearsal commits nothing, and a capture runs nothing: no frame is lost.
                graph = self.capture(
                    lambda: self.run(program, state | fixed), lambda: advance(fixed)
                )
                graphs[shapes] = fixed, graph
            fixed, graph = graphs[shapes]
            for name, value in inputs.items():
                fixed[name].copy_(torch.from_numpy(value))
            return {name: self.get(value) for name, value in graph().items()}

        return replay

    def capture(
        self, rehearse: Callable[[], Arrays], work: Callable[[], Arrays]
    ) -> Callable[[], Arrays]:
        """Record `work`. The result replays it and returns the same output tensors each time."""
        with _CAPTURING, torch.cuda.device(self.device):
            # Libraries set themselves up on their first call, which must be on a side stream.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(3):
                    rehearse()
            torch.cuda.current_stream().wait_stream(side)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                outputs = work()

        def replay() -> Arrays:
            with torch.cuda.device(self.device):
                graph.replay()
            return outputs

        return replay
