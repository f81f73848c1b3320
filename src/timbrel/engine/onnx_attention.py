"""Attention as ONNX's own operators, to stand in for the usual layer in an export.

They take a tenth of the nodes and fewer passes over the scores, but copy the earlier rows at each
call. That suits a depth decoder, which has few, and a codec that reads many new rows at a time.
Shapes: B streams, T new rows, P earlier rows, G key/value heads, D head width.
"""

from typing import TypeGuard

import torch
from torch import Tensor, nn

from timbrel.nn.attention import Attention
from timbrel.nn.geometry import Geometry
from timbrel.nn.state import CallState, State
from timbrel.nn.transformer import Layer


class OnnxAttention(nn.Module):
    def __init__(self, usual: Attention) -> None:
        super().__init__()
        self.usual = usual

    def forward(self, x: Tensor, geometry: Geometry, state: State) -> Tensor:
        """The state holds the earlier rows as [B, G, P, D], even if it is a `CallState`."""
        usual = self.usual
        query = self._turned(usual.q_proj(x), usual.heads, geometry)
        key, value = self._turned(usual.k_proj(x), usual.kv_heads, geometry), usual.v_proj(x)
        mixed, keys, values, _ = torch.onnx.ops.attention(
            query,
            key,
            value,
            geometry.bias,
            state.read(usual.key_ring),
            state.read(usual.value_ring),
            q_num_heads=usual.heads,
            kv_num_heads=usual.kv_heads,
        )
        if not isinstance(state, CallState):
            # A ring takes only the new rows. ONNX Runtime fails unless these outputs are used.
            earlier = state.read(usual.key_ring).shape[2]
            keys, values = (rows[:, :, earlier:].transpose(1, 2) for rows in (keys, values))
        state.write(usual.key_ring, keys)
        state.write(usual.value_ring, values)
        output: Tensor = usual.o_proj(mixed)
        return output

    def _turned(self, x: Tensor, heads: int, geometry: Geometry) -> Tensor:
        """The operator takes each pair's angle once, as the second of the pair has it."""
        neighbours, half = self.usual.neighbours, self.usual.head_width // 2
        second = slice(1, None, 2) if neighbours else slice(half, None)
        cos, sin = (
            part[:, :, 0, second].expand(x.shape[0], -1, -1)
            for part in (geometry.cos, geometry.sin)
        )
        return torch.onnx.ops.rotary_embedding(x, cos, sin, interleaved=neighbours, num_heads=heads)


def is_replaceable(mixer: nn.Module) -> TypeGuard[Attention]:
    return isinstance(mixer, Attention) and mixer.q_norm is None and mixer.gate_proj is None


def use_onnx_attention(model: nn.Module) -> None:
    for layer in [module for module in model.modules() if isinstance(module, Layer)]:
        if is_replaceable(mixer := layer.mixer):
            layer.add_module("mixer", OnnxAttention(mixer))
