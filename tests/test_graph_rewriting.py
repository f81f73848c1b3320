"""The rewrites of exported graphs, each against the graph that it started from."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import torch
from test_mimi import decibels
from torch import nn

from timbrel.codecs.mimi import Chain, Elu
from timbrel.engine import quantise
from timbrel.engine.export import _trace
from timbrel.engine.tiling import tile_frames
from timbrel.nn.convolution import CausalConv
from timbrel.nn.state import State


def run(model, inputs):
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    return session.run(None, {name: value.numpy() for name, value in inputs.items()})


class Siblings(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(256, 256), nn.Linear(256, 320, bias=False)

    def forward(self, inputs):
        return {"first": self.first(inputs["x"]), "second": self.second(inputs["x"])}


def test_spreading_saves_the_quiet_channels_beside_a_loud_one():
    torch.manual_seed(0)
    layers, x = Siblings().requires_grad_(False), torch.randn(5, 256)
    x[:, 7] = 100
    layers.first.weight[:, 7] = layers.second.weight[:, 7] = 0
    wanted, scores = layers({"x": x}).values(), {}
    for part in ("", "program"):  # A codec's part is spread at any size.
        model = _trace(layers, {"x": x}, {})
        quantise.quantise(model, part, signed=False)
        assert [node.op_type for node in model.graph].count("MatMulIntegerToFloat") == 1
        pairs = zip(wanted, run(model, {"x": x}), strict=True)
        scores[part] = min(decibels(one.numpy(), other) for one, other in pairs)
    assert scores[""] < 15
    assert scores["program"] > 33


class Upsampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.chain = Chain(CausalConv(4, 6, 2, up=3), Elu(), CausalConv(6, 1, 3))

    def forward(self, inputs):
        state = State(inputs)
        return {"samples": self.chain(inputs["latent"], state).flatten(1)} | state.updates


def test_a_tiled_graph_gives_the_same_audio_and_state():
    torch.manual_seed(0)
    shapes = {"latent": (1, 5, 4), "0.history": (1, 1, 4), "2.history": (1, 2, 3)}
    inputs = {name: torch.randn(shape) for name, shape in shapes.items()}
    model = _trace(Upsampler(), inputs, {"latent": {1: torch.export.Dim("frames")}})
    wanted = run(model, inputs)
    tile_frames(model.graph, "chain.layers.1")
    assert "Elu" not in [node.op_type for node in model.graph]
    for got, one in zip(run(model, inputs), wanted, strict=True):
        np.testing.assert_allclose(got, one, atol=1e-6)
