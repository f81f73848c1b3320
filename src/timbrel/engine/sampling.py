"""Drawing codes inside the frame graph, each stream with its own settings and random numbers.

Shapes: B streams, K codebooks, V codes, C candidates.
"""

import torch
from torch import Tensor

from timbrel.nn.state import State


def begin_sampling(settings: Tensor, codebooks: int, codebook_size: int, state: State) -> None:
    """`settings` [B, 5] are the fields of `Sampling`, in order."""
    state.write("settings", settings.clone())
    state.write("frames", settings.new_zeros(settings.shape[0], 1))
    state.write(
        "last_drawn", settings.new_full((settings.shape[0], codebooks, codebook_size), -torch.inf)
    )


class Sampler:
    """One frame's draws: repetition penalty, temperature, top-k, then top-p."""

    def __init__(self, uniforms: Tensor, ranks: Tensor, state: State) -> None:
        """`uniforms` [B, K] are in [0, 1). `ranks` counts up to the batch's largest top-k."""
        self._uniforms, self._state = uniforms, state
        temperature, top_k, self._top_p, self._penalty, window = state.read("settings").split(
            1, dim=1
        )
        self._temperature = temperature.clamp(min=1e-6)
        self._allowed = ((ranks < top_k) | (top_k == 0)).float()  # [B, C]
        self._recent = state.read("last_drawn") >= (state.read("frames") - window)[:, :, None]

    def __call__(self, codebook: int, logits: Tensor) -> Tensor:
        """Logits [B, V] -> codes [B]."""
        logits = logits.float()
        penalised = logits * torch.where(logits > 0, 1 / self._penalty, self._penalty)
        logits = torch.where(self._recent[:, codebook], penalised, logits)
        best, codes = logits.topk(self._allowed.shape[1], dim=1)
        weights = ((best - best[:, :1]) / self._temperature).exp() * self._allowed
        # Running sums, unlike plain ones, round the same however many candidates follow.
        reached = weights.cumsum(dim=1)
        in_nucleus = reached - weights < self._top_p * reached[:, -1:]
        total = torch.where(in_nucleus, reached, 0.0).amax(dim=1, keepdim=True)
        choice = (reached < self._uniforms[:, codebook, None] * total).sum(dim=1, keepdim=True)
        return codes.gather(1, choice)[:, 0]

    def remember(self, codes: Tensor) -> None:
        """Record the frame's codes [B, K] for the penalty. A negative one is no code."""
        frames = self._state.read("frames")
        last_drawn, places = self._state.read("last_drawn"), codes.clamp(min=0)[:, :, None]
        now = torch.where(codes[:, :, None] < 0, last_drawn[:, :, :1], frames[:, :, None])
        self._state.write("last_drawn", last_drawn.scatter(2, places, now))
        self._state.write("frames", frames + 1)
