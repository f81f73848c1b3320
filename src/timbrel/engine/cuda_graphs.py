"""Recording work as CUDA graphs. All that the speaking path asks of `torch.cuda` is here."""

import gc
import threading
from collections.abc import Callable
from functools import cached_property

import torch

from timbrel.engine.backend import HostArrays
from timbrel.nn.state import Arrays

Work = Callable[[], Arrays]
_CAPTURING = threading.Lock()  # a process can capture only one graph at a time


class Recorder:
    """Records nothing, so that the logic around graphs runs on any device."""

    def record(self, work: Work) -> Work:
        """A function that does `work` again, on the same tensors. Recording does not do it."""
        return work

    def to_host(self, outputs: Arrays) -> HostArrays:
        return {name: value.numpy().copy() for name, value in outputs.items()}


class CudaRecorder(Recorder):
    """Its graphs share their scratch memory, so one's outputs must be read before another runs."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._first: torch.cuda.CUDAGraph | None = None  # a pool lasts only as long as a graph

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """For captures alone. Destroying a graph frees its stream's cuBLAS workspace, which is
        harmless to the other graphs only if that workspace lies in their pool."""
        return torch.cuda.Stream(self._device)

    def record(self, work: Work) -> Work:
        """This thread must have done `work` once, since libraries set up on their first call."""
        graph, pool = torch.cuda.CUDAGraph(), self._first.pool() if self._first else None
        with _CAPTURING, torch.cuda.device(self._device):
            collects = gc.isenabled()
            gc.disable()  # Collecting an old graph would spoil the capture.
            try:
                with torch.cuda.graph(graph, pool, self._stream, "thread_local"):
                    outputs = work()
            finally:
                if collects:
                    gc.enable()
        self._first = self._first or graph

        def replay() -> Arrays:
            with torch.cuda.device(self._device):
                graph.replay()
            return outputs

        return replay

    def to_host(self, outputs: Arrays) -> HostArrays:
        """One wait for them all. They arrive in pinned memory, which is too dear to keep."""
        arriving = {name: value.to("cpu", non_blocking=True) for name, value in outputs.items()}
        torch.cuda.current_stream(self._device).synchronize()
        return super().to_host(arriving)
