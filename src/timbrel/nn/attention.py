"""Rotary self-attention over the rows of one call and the rows that the state remembers.

Shapes: B streams, T new rows, C ring capacity, H heads, G key/value heads, D head width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.nn.config import TransformerConfig
from timbrel.nn.state import State

HIDDEN = -1e9  # finite, so that a padding row that sees nothing gives no NaN
FARTHEST = 64.0  # the distance bias grows no further, which keeps weights out of the denormals


@dataclass
class Geometry:
    """Where rows lie and what they see. All layers of a transformer share it."""

    cos: Tensor  # [B, T, 1, D]
    sin: Tensor  # [B, T, 1, D]
    bias: Tensor  # [B, H or 1, T, C + T], added to the scores; C is 0 without state


def locate_rows(
    config: TransformerConfig,
    x: Tensor,
    positions: Tensor | None,
    visible: Tensor | None,
    state: State,
) -> Geometry:
    """Place the rows `x` [B, T, width] after those in `state`, and record that they were added.

    `positions` [B, T] default to the row count, and `visible` [B, T, T] to causal order.
    """
    streams, device = x.shape[0], x.device
    count = state.read("count")
    before = torch.zeros(streams, 1, dtype=torch.long, device=device) if count is None else count
    rows = before + torch.arange(x.shape[1], device=device)
    state.write("count", rows[:, -1:] + 1)
    state.write("cursor", rows)
    positions = rows.float() if positions is None else positions
    state.write("ring/positions", positions[:, :, None, None])

    if visible is None:
        visible = rows[:, :, None] >= rows[:, None, :]
    key_rows, key_positions = rows, positions
    if count is not None:
        past_positions = state.read("ring/positions")[:, 0, :, 0]
        capacity = past_positions.shape[1]
        # The newest row that was written to each place of the ring; negative if none was.
        places = torch.arange(capacity, device=device)
        laps = (count - 1 - places + capacity) // capacity - 1
        past_rows = places + laps * capacity
        filled = (past_rows >= 0)[:, None, :].expand(-1, x.shape[1], -1)
        visible = torch.cat([filled, visible], dim=2)
        key_rows = torch.cat([past_rows, rows], dim=1)
        key_positions = torch.cat([past_positions, positions], dim=1)
    if config.window:
        visible = visible & (rows[:, :, None] - key_rows[:, None, :] < config.window)

    bias = torch.where(visible, 0.0, HIDDEN)[:, None]
    if config.distance_bias:
        distance = (positions[:, :, None] - key_positions[:, None, :]).abs().clamp(max=FARTHEST)
        steepness = torch.arange(config.heads, device=device) / config.heads
        bias = bias - (0.4 * 0.03**steepness)[:, None, None] * distance[:, None]

    exponents = torch.arange(0, config.head_width, 2, device=device) / config.head_width
    angles = positions[:, :, None, None] * config.rotary_base**-exponents
    cos, sin = angles.cos(), angles.sin()
    return Geometry(torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1), bias)


def rotate(x: Tensor, geometry: Geometry) -> Tensor:
    """Split-half rotary embedding of `x` [B, T, H, D]."""
    first, second = x.chunk(2, dim=-1)
    return (x * geometry.cos + torch.cat([second, first], dim=-1) * geometry.sin).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, config: TransformerConfig, index: int) -> None:
        super().__init__()
        self.heads, self.kv_heads = config.heads, config.kv_heads or config.heads
        self.head_width = config.head_width
        self.fused = True  # whether a single pass uses torch's attention kernels
        self.key_ring, self.value_ring = f"ring/key{index}", f"ring/value{index}"
        self.q_proj = nn.Linear(config.width, self.heads * self.head_width, bias=False)
        self.k_proj = nn.Linear(config.width, self.kv_heads * self.head_width, bias=False)
        self.v_proj = nn.Linear(config.width, self.kv_heads * self.head_width, bias=False)
        self.o_proj = nn.Linear(self.heads * self.head_width, config.width, bias=False)

    def forward(self, x: Tensor, geometry: Geometry, state: State) -> Tensor:
        """[B, T, width] -> [B, T, width]."""
        query = rotate(self.q_proj(x).unflatten(-1, (self.heads, self.head_width)), geometry)
        key = rotate(self.k_proj(x).unflatten(-1, (self.kv_heads, self.head_width)), geometry)
        value = self.v_proj(x).unflatten(-1, (self.kv_heads, self.head_width))
        state.write(self.key_ring, key)
        state.write(self.value_ring, value)
        query, key, value = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
        past_key, past_value = state.read(self.key_ring), state.read(self.value_ring)
        if past_key is not None:
            mixed = self._attend(query, [past_key, key], [past_value, value], geometry.bias)
        elif not self.fused:
            mixed = self._attend(query, [key], [value], geometry.bias)
        else:
            bias, grouped = geometry.bias.to(query.dtype), self.heads != self.kv_heads
            mixed = functional.scaled_dot_product_attention(
                query, key, value, bias, enable_gqa=grouped
            )
        output: Tensor = self.o_proj(mixed.transpose(1, 2).flatten(2))
        return output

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


def use_plain_attention(model: nn.Module) -> None:
    """Attend by plain matrix products, which compile and export better for a CPU."""
    for module in model.modules():
        if isinstance(module, Attention):
            module.fused = False
