"""Hand-written backward passes, which make fewer passes over memory and keep less than autograd's.

They serve eager training alone. Speaking, validation and the compiler see the plain formulas.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.nn import functional


def trains_eagerly(module: nn.Module) -> bool:
    return module.training and not torch.compiler.is_compiling() and torch.is_grad_enabled()


class SwiGlu(Function):
    """silu(gate) * up. Its two slopes are found while their inputs are still in the cache."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        opened = functional.silu(gate)
        ctx.save_for_backward(torch.ops.aten.silu_backward(up, gate), opened)
        return opened * up

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        by_gate, by_up = ctx.saved_tensors
        return gradient * by_gate, gradient * by_up


class _RmsNorm(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        wide = x.float()
        length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        shrink = (length.square() / x.shape[-1] + epsilon).rsqrt()
        normed: Tensor = (wide * shrink).to(x.dtype)
        ctx.save_for_backward(normed, shrink.to(x.dtype), weight)
        return normed * weight

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        normed, shrink, weight = ctx.saved_tensors
        by_weight = (gradient * normed).flatten(0, -2).sum(0) if ctx.needs_input_grad[1] else None
        scaled = gradient * weight
        along = (scaled * normed).sum(dim=-1, keepdim=True) / -normed.shape[-1]
        return scaled.addcmul_(normed, along).mul_(shrink), by_weight, None


class RmsNorm(nn.RMSNorm):
    """torch has one kernel for this on CUDA, but on a CPU a chain of a dozen in float32."""

    def forward(self, x: Tensor) -> Tensor:
        if not trains_eagerly(self):
            return super().forward(x)
        if not x.is_cpu:  # autocast would widen the result, and each reader narrow its own copy
            with torch.autocast(x.device.type, enabled=False):
                return super().forward(x)
        normed: Tensor = _RmsNorm.apply(x, self.weight, self.eps)
        return normed
