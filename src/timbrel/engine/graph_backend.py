"""The CUDA path: a graph replays a whole frame, a group of prompts or a group of chunks.

Each graph includes its writes to the state. Sizes are rounded up, so that a few graphs serve.
"""

import os
import threading
from collections.abc import Callable

import numpy as np
import torch

from timbrel.codecs.base import Codec
from timbrel.engine.backend import Advance, AdvanceEach, HostArrays, Program
from timbrel.engine.cuda_graphs import CudaRecorder, Recorder, Work
from timbrel.engine.padded_prompts import pad_prompt, prefill_padded
from timbrel.engine.programs import Step
from timbrel.engine.torch_backend import TorchBackend
from timbrel.models.network import Network
from timbrel.nn.state import Arrays

COMPILE_VARIABLE = "TIMBREL_COMPILE"
FEWEST_ROWS = 32  # Reading fewer takes as long, as the weights are the cost.
MOST_ROWS = 4096  # of all the prompts in one call, which is enough to fill the device


class GraphBackend(TorchBackend):
    batch_slots, together = 512, 64

    def __init__(self, model: Network, codec: Codec) -> None:
        super().__init__(model, codec)
        self.recorder = CudaRecorder(self.device) if self.device.type == "cuda" else Recorder()
        self._replaying = threading.Lock()
        if os.environ.get(COMPILE_VARIABLE) == "1":
            from timbrel.engine.compiling import compile_for_steps

            self.step = Step(compile_for_steps(model), codec)

    def padded(self, streams: int) -> int:
        return 1 << (streams - 1).bit_length()

    @torch.no_grad()
    def run(self, program: Program, inputs: Arrays) -> Arrays:
        if "real" in inputs:
            return prefill_padded(self.prefill.model, inputs)
        return super().run(program, inputs)

    def bind_each(self, program: Program, state: Arrays) -> AdvanceEach:
        def advance(inputs: Arrays) -> Arrays:
            slots, read = inputs["slots"], {} if program == "prefill" else state
            held = {name: array.index_select(0, slots[:, 0]) for name, array in read.items()}
            return self._commit(program, held | inputs, state, slots)

        replay = self._from_host(advance)

        def at_once(slots: list[int], inputs: list[HostArrays]) -> list[HostArrays]:
            """Spare places repeat the last stream, and so write what it writes."""
            order = np.arange(self.padded(len(slots))).clip(max=len(slots) - 1)
            given = {name: np.concatenate([inputs[at][name] for at in order]) for name in inputs[0]}
            outputs = replay(given | {"slots": np.array(slots)[order, None]})
            return [{n: v[at : at + 1] for n, v in outputs.items()} for at in range(len(slots))]

        def by_length(slots: list[int], prompts: list[HostArrays]) -> list[HostArrays]:
            waiting = sorted(zip(slots, prompts, strict=True), key=lambda p: -p[1]["ids"].shape[1])
            while waiting:
                rows = max(FEWEST_ROWS, self.padded(waiting[0][1]["ids"].shape[1]))
                count = max(1, MOST_ROWS // rows)
                group, waiting = dict(waiting[:count]), waiting[count:]
                at_once(list(group), [pad_prompt(prompt, rows) for prompt in group.values()])
            return [{} for _ in slots]

        return by_length if program == "prefill" else at_once

    def _from_host(self, advance: Callable[[Arrays], Arrays]) -> Advance:
        graphs: dict[tuple[tuple[int, ...], ...], tuple[Arrays, Work]] = {}

        def replay(inputs: HostArrays) -> HostArrays:
            shapes = tuple(value.shape for value in inputs.values())
            with self._replaying:
                if shapes not in graphs:  # The first call is eager, which is also the warm-up.
                    fixed = {name: self.put(value) for name, value in inputs.items()}
                    outputs = self.recorder.to_host(advance(fixed))
                    graphs[shapes] = fixed, self.recorder.record(lambda: advance(fixed))
                    return outputs
                fixed, graph = graphs[shapes]
                for name, value in inputs.items():
                    fixed[name].copy_(torch.from_numpy(value), non_blocking=True)
                return self.recorder.to_host(graph())

        return replay
