"""Causal convolutions as matrix products over time-major rows [B, T, channels].

On a CPU this is several times faster than channel-major convolution, and it quantises like any
other linear layer.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.nn.state import State


def with_history(x: Tensor, rows: int, state: State) -> Tensor:
    """Put the last `rows` rows of earlier calls, or zeros, before `x` [B, T, channels]."""
    history = state.read("history")
    if history is None:
        history = x.new_zeros(x.shape[0], rows, x.shape[2])
    joined = torch.cat([history, x], dim=1)
    state.write("history", joined[:, -rows:])
    return joined


def _shifted(x: Tensor, tap: int, taps: int) -> Tensor:
    return x[:, tap : tap - taps + 1 or None]


def windows(x: Tensor, taps: int) -> Tensor:
    """[B, T + taps - 1, channels] -> [B, T, taps * channels], oldest row first."""
    return torch.cat([_shifted(x, tap, taps) for tap in range(taps)], dim=-1)


class CausalConv(nn.Module):
    """Folds `down` rows into one, mixes `taps` such rows, and unfolds the result into `up` rows.

    A strided or transposed convolution whose kernel is twice its stride has two taps.
    """

    def __init__(
        self, inputs: int, outputs: int, taps: int, *, down: int = 1, up: int = 1, bias: bool = True
    ) -> None:
        super().__init__()
        self.taps, self.down, self.up = taps, down, up
        self.folded_inputs, self.outputs = down * inputs, outputs
        self.linear = nn.Linear(taps * down * inputs, up * outputs, bias=bias)

    def forward(self, x: Tensor, state: State) -> Tensor:
        """[B, T, inputs] -> [B, T * up / down, outputs]."""
        if self.down > 1:
            x = x.reshape(x.shape[0], -1, self.folded_inputs)
        if self.linear.out_features == 1 < self.taps:
            return self._sum_taps(x, state)
        if self.taps > 1:
            x = with_history(x, self.taps - 1, state)
            if self.linear.out_features < self.folded_inputs and self.down == 1:
                return self._slide(x)
            x = windows(x, self.taps)
        y: Tensor = self.linear(x)
        return y.reshape(y.shape[0], -1, self.outputs) if self.up > 1 else y

    def _slide(self, x: Tensor) -> Tensor:
        """With few outputs, copying each row once per tap would cost more than the product."""
        kernel = self.linear.weight.view(-1, 1, self.taps, self.folded_inputs).permute(0, 3, 1, 2)
        y = functional.conv2d(x[:, None].permute(0, 3, 1, 2), kernel, self.linear.bias)
        return y.permute(0, 2, 3, 1).reshape(x.shape[0], -1, self.outputs)

    def _sum_taps(self, x: Tensor, state: State) -> Tensor:
        """For a single output, where a convolution's kernel would leave most of a vector idle."""
        terms = functional.linear(x, self.linear.weight.view(self.taps, -1))
        terms = with_history(terms, self.taps - 1, state).mT.contiguous()[..., None]
        shifted = [_shifted(terms[:, tap], tap, self.taps) for tap in range(self.taps)]
        return sum(shifted, 0 if self.linear.bias is None else self.linear.bias)

    def convert(self, weight: Tensor, bias: Tensor | None) -> dict[str, Tensor]:
        """Our tensors, from those of a `Conv1d` or (if `up` > 1) a `ConvTranspose1d`."""
        if self.up == 1:
            weight = weight.permute(0, 2, 1).flatten(1)
        else:
            # The kernel's second half is what the previous row adds to this row's output.
            weight = weight.unflatten(2, (self.taps, self.up)).flip(2).permute(3, 1, 2, 0)
            weight = weight.reshape(self.up * self.outputs, -1)
        converted = {"linear.weight": weight.contiguous()}
        if bias is not None:
            converted["linear.bias"] = bias.repeat(self.up)
        return converted


class GatedConv(nn.Module):
    """LFM's mixer: a short causal filter on each channel, with a gate before and after it."""

    def __init__(self, width: int, taps: int, index: int) -> None:
        super().__init__()
        self.width, self.taps, self.scope = width, taps, f"conv{index}"
        self.in_proj = nn.Linear(width, 3 * width, bias=False)
        self.conv = nn.Conv1d(width, width, taps, groups=width, bias=False)  # holds the filter
        self.out_proj = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, usable: Tensor | None, state: State) -> Tensor:
        """[B, T, width] -> [B, T, width]. A tap that is not `usable` [B, T, taps] reads zero."""
        before, after, x = self.in_proj(x).chunk(3, dim=-1)
        rows = with_history(before * x, self.taps - 1, state.scope(self.scope))
        rows = windows(rows, self.taps).unflatten(-1, (self.taps, self.width))
        if usable is not None:
            rows = rows * usable[..., None]
        filtered = (rows * self.conv.weight[:, 0].T.contiguous().float()).sum(dim=2)
        output: Tensor = self.out_proj(after * filtered.to(x.dtype))
        return output
