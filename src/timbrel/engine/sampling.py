"""Drawing codes inside the frame graph, each stream with its own settings and random numbers.

Shapes: B streams, K codebooks, V codes, C candidates.
"""

import torch
from torch import Tensor
from torch.nn import functional

from timbrel.nn.state import State

GREEDY = 1e-6  # the lowest temperature


def begin_sampling(
    settings: Tensor, codebooks: int, codebook_size: int, state: State, heard: Tensor | None = None
) -> None:
    """`settings` [B, 5] are the fields of `Sampling`, in order.

    The codes `heard` [B, T, K] count as just drawn. A negative one is no code.
    """
    state.write("settings", settings.clone())
    state.write("frames", settings.new_zeros(settings.shape[0], 1))
    last_drawn = settings.new_full((settings.shape[0], codebooks, codebook_size), -torch.inf)
    if heard is not None:  # No code goes to a spare place at the start.
        last_drawn = functional.pad(last_drawn, (1, 0)).scatter(2, heard.mT + 1, 0.0)[:, :, 1:]
    state.write("last_drawn", last_drawn)


class Sampler:
    """One frame's draws: repetition penalty, temperature, top-k, then top-p."""

    def __init__(self, uniforms: Tensor, ranks: Tensor, state: State, pooled: bool = False) -> None:
        """`uniforms` [B, K or more] are in [0, 1). `ranks` counts up to the batch's largest top-k.

        If `pooled`, a code of any codebook but the first is penalised in all of those.
        """
        self._uniforms, self._state = uniforms, state
        temperature, top_k, top_p, penalty, window = state.read("settings").split(1, dim=1)
        allowed = ((ranks < top_k) | (top_k == 0)).float()  # [B, C]
        self._rules = [temperature.clamp(min=GREEDY), allowed, top_p, penalty]
        self._recent = state.read("last_drawn") >= (state.read("frames") - window)[:, :, None]
        if pooled:
            first, later = self._recent[:, :1], self._recent[:, 1:]
            self._recent = torch.cat([first, later.any(1, keepdim=True).expand_as(later)], dim=1)

    @property
    def chances(self) -> Tensor:
        return self._uniforms[:, self._recent.shape[1] :]

    def __call__(self, codebook: int, logits: Tensor) -> Tensor:
        """Logits [B, V] -> codes [B]."""
        uniforms = self._uniforms[:, codebook, None]
        return _draw(logits, self._recent[:, codebook], uniforms, *self._rules)

    def every(self, logits: Tensor) -> Tensor:
        """Logits [B, K, V] -> codes [B, K]."""
        uniforms = self._uniforms[:, : logits.shape[1], None]
        return _draw(logits, self._recent, uniforms, *(rule[:, None] for rule in self._rules))

    def decide(self, margin: Tensor) -> Tensor:
        """Yes or no [B], by the logit of yes. The temperature matters only if it is 0."""
        needed = torch.where(self._rules[0][:, 0] > GREEDY, self.chances[:, 0], 0.5)
        return margin.sigmoid() > needed

    def remember(self, codes: Tensor) -> None:
        """Record the frame's codes [B, K] for the penalty. A negative one is no code."""
        frames = self._state.read("frames")
        last_drawn, places = self._state.read("last_drawn"), codes.clamp(min=0)[:, :, None]
        now = torch.where(codes[:, :, None] < 0, last_drawn[:, :, :1], frames[:, :, None])
        self._state.write("last_drawn", last_drawn.scatter(2, places, now))
        self._state.write("frames", frames + 1)


def _draw(
    logits: Tensor,
    recent: Tensor,
    uniforms: Tensor,
    temperature: Tensor,
    allowed: Tensor,
    top_p: Tensor,
    penalty: Tensor,
) -> Tensor:
    """Logits [..., V] -> codes [...]."""
    logits = logits.float()
    logits = torch.where(recent, logits * torch.where(logits > 0, 1 / penalty, penalty), logits)
    best, codes = logits.topk(allowed.shape[-1], dim=-1)
    weights = ((best - best[..., :1]) / temperature).exp() * allowed
    # Running sums, unlike plain ones, round the same however many candidates follow.
    reached = weights.cumsum(dim=-1)
    in_nucleus = reached - weights < top_p * reached[..., -1:]
    total = torch.where(in_nucleus, reached, 0.0).amax(dim=-1, keepdim=True)
    choice = (reached < uniforms * total).sum(dim=-1, keepdim=True)
    return codes.gather(-1, choice)[..., 0]
