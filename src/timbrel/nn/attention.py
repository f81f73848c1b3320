"""Rotary self-attention over the rows of one call and the rows that the state remembers.

Shapes: B streams, T new rows, G key/value heads, D head width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.nn.config import TransformerConfig
from timbrel.nn.geometry import Geometry, rotate
from timbrel.nn.gradients import RmsNorm
from timbrel.nn.state import CallState, State


class Attention(nn.Module):
    def __init__(self, config: TransformerConfig, index: int) -> None:
        super().__init__()
        self.heads, self.kv_heads = config.heads, config.kv_heads or config.heads
        self.head_width = config.head_width
        self.neighbours = config.rotary_pairs == "neighbours"
        self.fused = True  # whether a single pass uses torch's attention kernels
        self.plain_rows = 0  # and the most rows for which it does without them even so
        self.key_ring, self.value_ring = f"ring/key{index}", f"ring/value{index}"
        self.q_proj = nn.Linear(config.width, self.heads * self.head_width, config.bias)
        self.k_proj = nn.Linear(config.width, self.kv_heads * self.head_width, config.bias)
        self.v_proj = nn.Linear(config.width, self.kv_heads * self.head_width, config.bias)
        self.o_proj = nn.Linear(self.heads * self.head_width, config.width, config.bias)
        self.q_norm = RmsNorm(self.head_width, config.norm_epsilon) if config.qk_norm else None
        self.k_norm = RmsNorm(self.head_width, config.norm_epsilon) if config.qk_norm else None
        self.gate_proj = nn.Linear(config.width, self.heads, False) if config.head_gate else None

    def forward(self, x: Tensor, geometry: Geometry, state: State) -> Tensor:
        """[B, T, width] -> [B, T, width]."""
        query = self._turned(self.q_proj(x), self.heads, self.q_norm, geometry)
        key = self._turned(self.k_proj(x), self.kv_heads, self.k_norm, geometry)
        value = self.v_proj(x).unflatten(-1, (self.kv_heads, self.head_width))
        past_key, past_value = state.read(self.key_ring), state.read(self.value_ring)
        if isinstance(state, CallState) and past_key is not None:
            key, value = torch.cat([past_key, key], dim=1), torch.cat([past_value, value], dim=1)
            past_key = None
        state.write(self.key_ring, key)
        state.write(self.value_ring, value)
        query, key, value = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
        if past_key is not None:
            mixed = self._attend(query, [past_key, key], [past_value, value], geometry.bias)
        elif not self.fused or (self.plain_rows and x.shape[1] <= self.plain_rows):
            mixed = self._attend(query, [key], [value], geometry.bias)
        else:
            bias, grouped = geometry.bias.to(query.dtype), self.heads != self.kv_heads
            if grouped and self.training:  # CUDA's efficient kernel takes a mask, but no groups
                copies, grouped = self.heads // self.kv_heads, False
                key, value = (part.repeat_interleave(copies, dim=1) for part in (key, value))
            mixed = functional.scaled_dot_product_attention(
                query, key, value, bias, enable_gqa=grouped
            )
        mixed = mixed.transpose(1, 2)
        if self.gate_proj is not None:
            mixed = mixed * self.gate_proj(x).sigmoid()[..., None]
        output: Tensor = self.o_proj(mixed.flatten(2))
        return output

    def _turned(self, x: Tensor, heads: int, norm: nn.RMSNorm | None, geometry: Geometry) -> Tensor:
        x = x.unflatten(-1, (heads, self.head_width))
        if norm is not None:  # under autocast, the weight is wider than `x`
            x = norm(x.to(norm.weight.dtype)).to(x.dtype)
        return rotate(x, geometry, self.neighbours)

    def _attend(
        self, query: Tensor, keys: list[Tensor], values: list[Tensor], bias: Tensor
    ) -> Tensor:
        """Keys and values come in parts [B, G, rows, D], scored apart so that no ring is copied."""
        query = self._regroup(query, self.kv_heads)
        scores = torch.cat([query @ part.mT for part in keys], dim=-1)
        scores = self._regroup(scores, self.heads).float() * self.head_width**-0.5 + bias
        weights = self._regroup(scores.softmax(dim=-1).to(query.dtype), self.kv_heads)
        shares = weights.split_with_sizes([part.shape[2] for part in keys], dim=-1)
        first, *others = (share @ part for share, part in zip(shares, values, strict=True))
        return self._regroup(sum(others, first), self.heads)

    @staticmethod
    def _regroup(x: Tensor, heads: int) -> Tensor:
        """Fold the query heads that share a key head into the row axis, or unfold them."""
        return x if x.shape[1] == heads else x.reshape(x.shape[0], heads, -1, x.shape[3])


def use_plain_attention(model: nn.Module, most_rows: int = 0) -> None:
    """Attend by plain matrix products, which compile and export better for a CPU.

    With `most_rows`, longer passes keep to torch's kernels, which do not store their scores.
    """
    for module in model.modules():
        if isinstance(module, Attention):
            module.fused, module.plain_rows = bool(most_rows), most_rows
