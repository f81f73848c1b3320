"""Scoring frames a part at a time, where a depth decoder makes many rows of each.

A part's backward pass follows its forward pass at once. Only one part's activations then exist at
any time, and nothing is computed twice.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

# Rows of the depth decoder in a part. A CPU wants them in its cache, and a GPU wants few launches.
PART_ROWS = {"cpu": 2048, "cuda": 8000}


def sum_in_parts(
    score: Callable[..., Tensor], weights: Iterable[Tensor], hidden: Tensor, *targets: Tensor
) -> Tensor:
    """`score(hidden, *targets)` [figures], which must be a sum over frames.

    `hidden` is [N, width] and `targets` are [N, K], with a row of the depth decoder for each
    codebook. Only the first figure has gradients, for `hidden` and for `weights`.
    """
    count = -(-targets[0].numel() // PART_ROWS[hidden.device.type])
    if torch.compiler.is_compiling() or count <= 1:
        return score(hidden, *targets)
    parts = zip(*(whole.tensor_split(count) for whole in (hidden.detach(), *targets)), strict=True)
    if not torch.is_grad_enabled():
        return torch.stack([score(*part) for part in parts]).sum(dim=0)
    trained = [weight for weight in dict.fromkeys(weights) if weight.requires_grad]
    figures, by_hidden = [], []
    by_weights = [torch.zeros_like(weight) for weight in trained]
    for own, *wanted in parts:
        scores = score(own.requires_grad_(), *wanted)
        with torch.autocast(hidden.device.type, enabled=False):
            first, *others = torch.autograd.grad(scores[0], [own, *trained], materialize_grads=True)
        figures.append(scores.detach())
        by_hidden.append(first)
        if trained:
            torch._foreach_add_(by_weights, others)
    gradients = [torch.cat(by_hidden), *by_weights]
    summed: Tensor = _Known.apply(torch.stack(figures).sum(dim=0), gradients, hidden, *trained)
    return summed


class _Known(Function):
    """Hands gradients that are already known to autograd, where DDP and FSDP expect them."""

    @staticmethod
    def forward(ctx: Any, figures: Tensor, gradients: list[Tensor], *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*gradients)
        return figures.clone()

    @staticmethod
    def backward(ctx: Any, by_figures: Tensor) -> tuple[Tensor | None, ...]:
        by_hidden, *by_weights = ctx.saved_tensors
        scaled = torch._foreach_mul(by_weights, by_figures[0]) if by_weights else ()
        return None, None, by_hidden * by_figures[0], *scaled
