"""The plain path: the programs in eager PyTorch. Every fast path is tested against it."""

import math
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from timbrel.codecs.base import Codec
from timbrel.engine.backend import STATE, Backend, Program
from timbrel.engine.programs import Decode, Prefill, Step
from timbrel.models.network import Network
from timbrel.nn.state import RING, Arrays, layout_of


class TorchBackend(Backend):
    batch_slots = 32

    def __init__(self, model: Network, codec: Codec) -> None:
        """Both are in evaluation mode and on one device."""
        self.device = codec.codebooks.device
        self.prefill, self.step, self.decode = Prefill(model), Step(model, codec), Decode(codec)
        prompt = {name: value.to(self.device) for name, value in self.prefill.example().items()}
        decoded = self.run("decode", self.decode.example())
        self.layouts = {
            "step": layout_of(self.run("prefill", prompt)),
            "decode": layout_of(
                {name: value for name, value in decoded.items() if name.startswith(STATE)}
            ),
        }

    def fit_slots(self, rows: dict[Program, int], memory: int) -> None:
        """Batch no more streams than fit in `memory`, when each program's rings hold its `rows`."""
        each = sum(
            count * math.prod(shape[1:]) * getattr(torch, dtype).itemsize
            for program, count in rows.items()
            for name, (shape, dtype) in self.layouts[program].items()
            if RING in name
        )
        fitting = 1 << max(1, memory // each).bit_length() - 1  # as padded batches are
        self.batch_slots = min(self.batch_slots, fitting)

    @torch.no_grad()
    def run(self, program: Program, inputs: Arrays) -> Arrays:
        outputs: Arrays = getattr(self, program)(inputs)
        return outputs

    def zeros(self, shape: list[int], dtype: str) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, dtype), device=self.device)

    def put(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array, device=self.device)

    def get(self, array: Tensor) -> NDArray[Any]:
        return array.to("cpu", copy=True).numpy()
