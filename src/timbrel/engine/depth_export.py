"""Exporting a depth decoder once, though a frame calls it for each codebook.

Tracing takes about a second a layer, and CSM's frame passes through 124. So the frame is traced
with one node for each call, and copies of the decoder's own graph, which share its weights, then
replace those nodes.
Shapes: B streams, T new rows, P earlier rows, G key/value heads, D head width.
"""

import onnx_ir as ir
import torch
from onnx_ir.passes.common import InlinePass
from torch import Tensor, nn

from timbrel.engine.onnx_attention import is_replaceable, use_onnx_attention
from timbrel.nn.config import TransformerConfig
from timbrel.nn.geometry import Geometry, Placement
from timbrel.nn.state import Arrays, CallState, State
from timbrel.nn.transformer import Transformer

DOMAIN, OPERATOR = "timbrel", "Depth"


def depth_decoder_of(head: nn.Module) -> Transformer | None:
    """The transformer that `head` feeds through `Unrolled`, if `DepthStep` can run it."""
    depth = getattr(head, "depth", None)
    if not (isinstance(depth, Transformer) and depth.config.causal and len(depth.kinds) == 1):
        return None
    return depth if all(is_replaceable(mixer) for mixer in _mixers(depth)) else None


def _mixers(depth: Transformer) -> list[nn.Module]:
    return [layer.get_submodule("mixer") for layer in depth.layers]


class DepthStep(nn.Module):
    """One call as a program: new rows and all earlier keys and values -> the same after it."""

    def __init__(self, depth: Transformer) -> None:
        super().__init__()
        self.depth = depth
        self._kept = [str(name) for m in _mixers(depth) for name in (m.key_ring, m.value_ring)]
        use_onnx_attention(depth)

    def forward(self, inputs: Arrays) -> Arrays:
        state = CallState()
        state.updates.update({name: inputs[name] for name in self._kept})
        geometry = Geometry(inputs["cos"], inputs["sin"], inputs["bias"])
        return {"rows": self.depth.run_layers(inputs["rows"], [geometry], state)} | state.updates

    def example(self) -> tuple[Arrays, dict[str, list[int]]]:
        """Inputs in the order that `DepthCall` gives them, and the axes of each that vary."""
        config, streams, new, earlier = self.depth.config, 2, 3, 5
        inputs = {
            "rows": torch.zeros(streams, new, config.width),
            "cos": torch.zeros(1, new, 1, config.head_width),
            "sin": torch.zeros(1, new, 1, config.head_width),
            "bias": torch.zeros(1, 1, new, earlier + new),
        }
        axes = {"rows": [0, 1], "cos": [1], "sin": [1], "bias": [2, 3]}
        kept = {name: torch.zeros(_kept_shape(config, streams, earlier)) for name in self._kept}
        return inputs | kept, axes | {name: [0, 2] for name in kept}


class DepthCall(nn.Module):
    """What `Unrolled` needs of a transformer. It only marks the calls, and computes nothing."""

    def __init__(self, depth: Transformer) -> None:
        super().__init__()
        self.config, self.kinds = depth.config, depth.kinds

    def run_layers(self, x: Tensor, placements: list[Placement], state: State) -> Tensor:
        (geometry,), count = placements, 2 * self.config.layers
        assert isinstance(geometry, Geometry)
        kept = state.read("kept") or [x.new_zeros(_kept_shape(self.config, x.shape[0], 0))] * count
        grown = _kept_shape(self.config, x.shape[0], kept[0].shape[2] + x.shape[1])
        rows, *kept = torch.onnx.ops.symbolic_multi_out(
            f"{DOMAIN}::{OPERATOR}",
            [x, geometry.cos, geometry.sin, geometry.bias, *kept],
            dtypes=[x.dtype] * (1 + count),
            shapes=[x.shape, *[grown] * count],
            version=1,
        )
        state.write("kept", kept)
        return rows


def _kept_shape(config: TransformerConfig, streams: int, rows: int) -> list[int]:
    return [streams, config.kv_heads or config.heads, rows, config.head_width]


def fill_in_calls(frame: ir.Model, step: ir.Model) -> None:
    """Replace each `DepthCall` in `frame` by the graph of a `DepthStep`."""
    body, weights = step.graph, []
    # A function holds no weights, so they become the frame's and enter as further inputs.
    for name in list(body.initializers):
        inner = body.initializers.pop(name)
        weights.append(ir.val(f"depth/{name}", const_value=inner.const_value))
        frame.graph.register_initializer(weights[-1])
        inner.const_value = None
        body.inputs.append(inner)
    for node in body:
        for value in node.outputs:
            value.shape = None  # T and P differ from call to call
    for call in [node for node in frame.graph if node.domain == DOMAIN]:
        whole = ir.node(
            OPERATOR, [*call.inputs, *weights], domain=DOMAIN, num_outputs=len(call.outputs)
        )
        ir.convenience.replace_nodes_and_values(
            frame.graph, call, [call], [whole], call.outputs, whole.outputs
        )
    function = ir.Function(DOMAIN, OPERATOR, graph=body, attributes=[])
    frame.functions[function.identifier()] = function
    InlinePass()(frame)
    frame.opset_imports.pop(DOMAIN, None)
