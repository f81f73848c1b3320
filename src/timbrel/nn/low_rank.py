"""Training a frozen matrix's low-rank adapter. Shapes: N rows, I inputs, O outputs, R rank."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional

STARTS, ALIGNMENT = 2**17, 8  # a mask begins at one of so many places, each fit for vector loads


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Independent zeros and ones, cut from a random place of one long sequence of them.

    On a CPU, drawing each mask afresh would take longer than the matrix product that it precedes.
    A cut is a view, so it also takes no memory.
    """
    length = 1 << (like.numel() + STARTS * ALIGNMENT - 1).bit_length()
    start = int(torch.randint(STARTS, (), device="cpu")) * ALIGNMENT
    draws = _draws(length, rate, like.dtype, like.device)
    return draws[start : start + like.numel()].view(like.shape)


@cache
def _draws(length: int, rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """They depend on nothing that came before, so a resumed run has the same."""
    generator = torch.Generator(device).manual_seed(length)
    return torch.empty(length, dtype=dtype, device=device).bernoulli_(1 - rate, generator=generator)


class AdaptedProduct(Function):
    """x [..., I] times `weight` [O, I], plus `scale` times dropout(x), `down` [R, I], `up` [O, R].

    All that it keeps is `x`, which its sibling projections share, and [N, R] numbers.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        down: Tensor,
        up: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        scale: float,
        dropout: float,
    ) -> Tensor:
        rows, down, up = x.flatten(0, -2), down.to(x.dtype), up.to(x.dtype)
        ctx.mask = mask = dropout_mask(rows, dropout) if dropout else None
        ctx.scale = scale / (1 - dropout)
        low = functional.linear(rows if mask is None else rows * mask, down).mul_(ctx.scale)
        ctx.save_for_backward(rows, low, down, up, weight)
        output = functional.linear(rows, weight, bias).addmm_(low, up.T)
        return output.view(*x.shape[:-1], len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, low, down, up, weight), mask = ctx.saved_tensors, ctx.mask
        by_output, by_x = gradient.flatten(0, -2), None
        by_up, by_low = by_output.T @ low, (by_output @ up).mul_(ctx.scale)
        by_down = by_low.T @ (rows if mask is None else rows * mask)
        if ctx.needs_input_grad[0]:
            by_x = by_output @ weight.to(rows.dtype)
            by_x = by_x.addmm_(by_low, down) if mask is None else by_x.addcmul_(by_low @ down, mask)
            by_x = by_x.view(*gradient.shape[:-1], rows.shape[1])
        return by_x, by_down, by_up, None, None, None, None
