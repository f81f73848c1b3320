"""Deriving the CPU path: the programs as ONNX graphs with 8-bit matrices."""

import json
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch.export import Dim

from timbrel.engine.backend import Program
from timbrel.engine.depth_export import DepthCall, DepthStep, depth_decoder_of, fill_in_calls
from timbrel.engine.graph_files import save_graph
from timbrel.engine.onnx_attention import use_onnx_attention
from timbrel.engine.quantise import quantise
from timbrel.engine.tiling import tile_frames
from timbrel.engine.torch_backend import TorchBackend
from timbrel.nn.attention import use_plain_attention
from timbrel.nn.state import RING, Arrays, allocate

OPSET = 23
MANY_ROWS = 8  # in a frame of a codec, from which ONNX's attention is the faster
Axes = dict[str, dict[int, Any]]


class _Positional(nn.Module):
    """ONNX has lists of inputs and outputs where a program has dictionaries."""

    def __init__(self, program: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.program, self.names = program, names

    def forward(self, values: list[Tensor]) -> list[Tensor]:
        return list(self.program(dict(zip(self.names, values, strict=True))).values())


def widen(model: nn.Module, folder: Path) -> None:
    """Make the weights float32 in a scratch file, whose pages the system can drop at need."""
    narrow = [weight for weight in model.parameters() if weight.dtype != torch.float32]
    if sizes := [weight.numel() for weight in narrow]:
        with tempfile.TemporaryFile(dir=folder) as file:
            for weight in narrow:  # A full disk is an error here, but a crash in a mapped write.
                file.write(weight.detach().float().contiguous().numpy().data)
            file.flush()
            mapped = np.memmap(file, np.float32, "c")
        for weight, wide in zip(narrow, np.split(mapped, np.cumsum(sizes[:-1])), strict=False):
            weight.data = torch.from_numpy(wide).view(weight.shape)
    model.float()


def export_program(backend: TorchBackend, program: Program, path: Path, signed: bool) -> None:
    """Write one of `backend`'s programs, with the layout of its state as metadata.

    `signed` matrices are faster, on the CPUs that can use them. The backend is changed, and is of
    no further use for speaking.
    """
    use_plain_attention(backend.prefill)
    head, codec = backend.step.model.head, backend.decode.codec
    inputs, axes = _example(backend, program)
    depth = depth_decoder_of(head) if program == "step" else None
    if depth:
        head.depth = DepthCall(depth)
    if program == "decode" and codec.spec.rows_per_frame >= MANY_ROWS:
        use_onnx_attention(codec)
    model = _trace(getattr(backend, program), inputs, axes)
    quantise(model, codec.eight_bit_part if program == "decode" else "", signed)
    if program == "decode" and codec.tiled_from:
        tile_frames(model.graph, codec.tiled_from)
    if depth:
        fill_in_calls(model, _trace_depth(DepthStep(depth), signed))
    model.metadata_props["layout"] = json.dumps(backend.layouts.get(program, {}))
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which slow every start
    save_graph(model, path)


def _trace_depth(step: DepthStep, signed: bool) -> ir.Model:
    inputs, varying = step.example()
    axes = {name: dict.fromkeys(own, Dim.DYNAMIC) for name, own in varying.items()}
    model = _trace(step, inputs, axes)
    quantise(model, "", signed)
    return model


def _trace(program: nn.Module, inputs: Arrays, axes: Axes) -> ir.Model:
    chatter = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in chatter]
    try:
        for logger in chatter:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            exported = torch.onnx.export(
                _Positional(program, list(inputs)).eval(),
                (list(inputs.values()),),
                input_names=list(inputs),
                output_names=[f"out.{name}" for name in program(inputs)],
                dynamic_shapes=([axes.get(name) for name in inputs],),
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        for logger, level in zip(chatter, levels, strict=True):
            logger.setLevel(level)
    assert exported is not None
    return exported.model


def _example(backend: TorchBackend, program: Program) -> tuple[Arrays, Axes]:
    """Inputs to trace with, and their axes that vary. Tracing takes sizes 0 and 1 as fixed."""
    if program == "prefill":
        rows = Dim("rows")
        return backend.prefill.example(), {
            name: {1: rows} for name in ("ids", "positions", "two_way")
        }
    streams = Dim("streams")
    state = allocate(backend.layouts[program], 2 if program == "step" else 1, 64, backend.zeros)
    # Each transformer's rings have a capacity of their own.
    scopes = {name: name.partition(RING)[0] for name in state if RING in name}
    capacity = {scope: Dim(f"capacity{at}") for at, scope in enumerate(scopes.values())}
    axes: Axes = {name: {2: capacity[scopes[name]]} if name in scopes else {} for name in state}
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
