"""Deriving the CPU path: the programs as ONNX graphs with 8-bit matrices."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from timbrel.engine.backend import Program
from timbrel.engine.quantise import quantise
from timbrel.engine.torch_backend import TorchBackend
from timbrel.nn.attention import use_plain_attention
from timbrel.nn.state import RING, Arrays, allocate

OPSET = 23
Axes = dict[str, dict[int, Any]]


class _Positional(nn.Module):
    """ONNX has lists of inputs and outputs where a program has dictionaries."""

    def __init__(self, program: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.program, self.names = program, names

    def forward(self, values: list[Tensor]) -> list[Tensor]:
        return list(self.program(dict(zip(self.names, values, strict=True))).values())


def export_program(backend: TorchBackend, program: Program, path: Path, signed: bool) -> None:
    """Write one of `backend`'s programs, with the layout of its state as metadata.

    `signed` matrices are faster, on the CPUs that can use them.
    """
    use_plain_attention(backend.prefill)
    inputs, axes = _example(backend, program)
    outputs = list(backend.run(program, inputs))
    chatter = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in chatter]
    try:
        for logger in chatter:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            exported = torch.onnx.export(
                _Positional(getattr(backend, program), list(inputs)).eval(),
                (list(inputs.values()),),
                input_names=list(inputs),
                output_names=[f"out.{name}" for name in outputs],
                dynamic_shapes=([axes.get(name) for name in inputs],),
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        for logger, level in zip(chatter, levels, strict=True):
            logger.setLevel(level)
    assert exported is not None
    quantise(
        exported.model, backend.decode.codec.eight_bit_part if program == "decode" else "", signed
    )
    exported.model.metadata_props["layout"] = json.dumps(backend.layouts.get(program, {}))
    for node in exported.model.graph:
        node.metadata_props.clear()  # stack traces, which slow every start
    onnx.save(exported.model_proto, path)


def _example(backend: TorchBackend, program: Program) -> tuple[Arrays, Axes]:
    """Inputs to trace with, and their axes that vary. Tracing takes sizes 0 and 1 as fixed."""
    if program == "prefill":
        rows = Dim("rows")
        return backend.prefill.example(), {
            name: {1: rows} for name in ("ids", "positions", "two_way")
        }
    streams, capacity = Dim("streams"), Dim("capacity")
    state = allocate(backend.layouts[program], 2 if program == "step" else 1, 64, backend.zeros)
    axes: Axes = {name: {2: capacity} if RING in name else {} for name in state}
    if program == "decode":
        return state | backend.decode.example(), axes | {"latent": {1: Dim("frames")}}
    head = backend.step.model.head
    inputs = {
        "uniforms": torch.zeros(2, head.drawn_codebooks + head.choices),
        "ranks": torch.arange(7.0),
        "ending": torch.zeros(2, dtype=torch.long),
    }
    axes = {name: varying | {0: streams} for name, varying in axes.items()}
    return state | inputs, axes | {
        "uniforms": {0: streams},
        "ending": {0: streams},
        "ranks": {0: Dim.DYNAMIC},
    }
