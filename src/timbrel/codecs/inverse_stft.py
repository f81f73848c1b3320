"""A streaming inverse STFT, as one matrix product, so that it exports like any other layer.

A window is centred on its hop, and so reaches (size - hop) / 2 samples back into the hops before
it. A sample is final only when the last such window has come. Each hop in gives one hop out, so
the audio is that many samples late: it begins with as much silence, and its very end never comes.
"""

import math

import torch
from torch import Tensor, nn

from timbrel.nn.convolution import with_history
from timbrel.nn.state import State


class InverseStft(nn.Module):
    window: Tensor
    basis: Tensor  # [2 * bins, size]: the windowed wave of each real, then each imaginary part
    gains: Tensor  # [overlap, hop]: for each of a stream's first hops; the last holds from then on

    def __init__(self, size: int, hop: int) -> None:
        super().__init__()
        self.size, self.hop, self.overlap = size, hop, size // hop
        self.register_buffer("window", torch.hann_window(size))

    def derive_tables(self) -> None:
        """Call this once the window is loaded."""
        window, bins = self.window.double(), torch.arange(self.size // 2 + 1)[:, None]
        angles = (bins * torch.arange(self.size)).double() * (math.tau / self.size)
        mirrored = torch.where((bins == 0) | (bins == self.size // 2), 1, 2)
        basis = torch.cat([angles.cos() * mirrored, -angles.sin() * mirrored]) * window / self.size
        gains = 1 / window.square().view(self.overlap, self.hop).cumsum(0)
        gains.view(-1)[: (self.size - self.hop) // 2] = 0
        self.register_buffer("basis", basis.float(), persistent=False)
        self.register_buffer("gains", gains.float(), persistent=False)

    def forward(self, log_levels: Tensor, phases: Tensor, state: State) -> Tensor:
        """Two of [B, T, bins] -> audio [B, T * hop]."""
        levels, last = log_levels.exp(), self.overlap - 1
        waves = torch.cat([levels * phases.cos(), levels * phases.sin()], dim=-1) @ self.basis
        parts = with_history(waves, last, state).chunk(self.overlap, dim=-1)
        first, *others = (part[:, last - age : -age or None] for age, part in enumerate(parts))

        count = state.read("count")
        if count is None:
            count = torch.zeros(waves.shape[0], 1, dtype=torch.long, device=waves.device)
        hops = count + torch.arange(waves.shape[1], device=waves.device)
        state.write("count", hops[:, -1:] + 1)
        return (sum(others, first) * self.gains[hops.clamp(max=last)]).flatten(1)
