"""Where rows lie and what they see, worked out once for all the layers that share it.

Shapes: B streams, T new rows, C ring capacity, H heads, D head width.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from timbrel.nn.config import AttentionMixer, ConvMixer, Mixer, TransformerConfig
from timbrel.nn.state import State

HIDDEN = -1e9  # finite, so that a padding row that sees nothing gives no NaN
FARTHEST = 64.0  # the distance bias grows no further, which keeps weights out of the denormals


@dataclass
class Geometry:
    """What an attention layer needs."""

    cos: Tensor  # [B, T, 1, D]
    sin: Tensor  # [B, T, 1, D]
    bias: Tensor  # [B, H or 1, T, C + T], added to the scores; C is 0 without state


# A convolution needs only which of its taps each row may use, [B, T, taps]; None allows all.
Placement = Geometry | Tensor | None


def locate_rows(
    config: TransformerConfig,
    mixers: list[Mixer],
    x: Tensor,
    positions: Tensor | None,
    visible: Tensor | None,
    state: State,
) -> list[Placement]:
    """Place the rows `x` [B, T, width] after those in `state`, and record that they were added.

    `positions` [B, T] default to the row count, and `visible` [B, T, T] to causal order. A
    convolution too reads only visible rows, so packed examples and padding stay apart.
    """
    streams, device = x.shape[0], x.device
    count = state.read("count")
    before = torch.zeros(streams, 1, dtype=torch.long, device=device) if count is None else count
    rows = before + torch.arange(x.shape[1], device=device)
    state.write("count", rows[:, -1:] + 1)
    state.write("cursor", rows)
    positions = rows.float() if positions is None else positions.float()
    state.write("ring/positions", positions[:, :, None, None])

    seen = visible
    if seen is None:
        seen = rows[:, :, None] >= rows[:, None, :]
        seen = seen if config.causal else torch.ones_like(seen)
    key_rows, key_positions = rows, positions
    if count is not None:
        past_positions = state.read("ring/positions")[:, 0, :, 0]
        capacity = past_positions.shape[1]
        # The newest row that was written to each place of the ring; negative if none was.
        places = torch.arange(capacity, device=device)
        laps = (count - 1 - places + capacity) // capacity - 1
        past_rows = places + laps * capacity
        filled = (past_rows >= 0)[:, None, :].expand(-1, x.shape[1], -1)
        seen = torch.cat([filled, seen], dim=2)
        key_rows = torch.cat([past_rows, rows], dim=1)
        key_positions = torch.cat([past_positions, positions], dim=1)

    def place(mixer: Mixer, seen: Tensor) -> Placement:
        if isinstance(mixer, ConvMixer):
            return None if visible is None else _usable_taps(visible, mixer.taps)
        if mixer.window:
            seen = seen & (rows[:, :, None] - key_rows[:, None, :] < mixer.window)
        bias = torch.where(seen, 0.0, HIDDEN)[:, None]
        if config.distance_bias:
            distance = (positions[:, :, None] - key_positions[:, None, :]).abs().clamp(max=FARTHEST)
            steepness = torch.arange(config.heads, device=device) / config.heads
            bias = bias - (0.4 * 0.03**steepness)[:, None, None] * distance[:, None]
        return Geometry(*_rotation(config, mixer, positions), bias)

    return [place(mixer, seen) for mixer in mixers]


def _usable_taps(visible: Tensor, taps: int) -> Tensor:
    """A tap that reaches into earlier calls is usable if this call's first row is."""
    rows = torch.arange(visible.shape[1], device=visible.device)
    sources = (rows[:, None] + torch.arange(1 - taps, 1, device=visible.device)).clamp(min=0)
    return visible.gather(2, sources.expand(visible.shape[0], -1, -1))


def _rotation(
    config: TransformerConfig, mixer: AttentionMixer, positions: Tensor
) -> tuple[Tensor, Tensor]:
    dimensions = torch.arange(0, config.head_width, 2, device=positions.device)
    speeds = mixer.rotary_base ** -(dimensions / config.head_width)
    if mixer.rotary_share < 1:
        speeds = speeds * (dimensions < mixer.rotary_share * config.head_width // 2 * 2)
    if stretch := config.rotary_stretch:
        turns = speeds * (stretch.context / math.tau)
        kept = (turns - stretch.slow_turns) / (stretch.fast_turns - stretch.slow_turns)
        kept = kept.clamp(0, 1)
        speeds = speeds * (kept + (1 - kept) / stretch.factor)
    angles = positions[:, :, None, None] * speeds
    cos, sin = angles.cos(), angles.sin()
    if config.rotary_pairs == "halves":
        return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
    return torch.stack([cos, cos], -1).flatten(3), torch.stack([-sin, sin], -1).flatten(3)


def rotate(x: Tensor, geometry: Geometry, neighbours: bool) -> Tensor:
    """Rotary embedding of `x` [B, T, H, D], in float32."""
    if neighbours:
        first, second = x.unflatten(-1, (-1, 2)).chunk(2, dim=-1)
        partners = torch.cat([second, first], dim=-1).flatten(3)
    else:
        first, second = x.chunk(2, dim=-1)
        partners = torch.cat([second, first], dim=-1)
    return (x * geometry.cos + partners * geometry.sin).to(x.dtype)
