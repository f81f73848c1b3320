"""Muon for the hidden matrices and AdamW for the rest, under one schedule."""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from timbrel.models.weights import CONTROLS
from timbrel.training.config import Schedule
from timbrel.training.sharding import shard_like, whole

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al., 2024


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of each of [N, rows, columns], rows <= columns, close to 1."""
    a, b, c = NEWTON_SCHULZ
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Unlike torch's, it batches matrices of one shape and needs no bfloat16 from the device."""

    def __init__(
        self, matrices: list[nn.Parameter], weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[min(matrix.shape), max(matrix.shape)].append(matrix)
        for (_, columns), matrices in by_shape.items():
            updates = orthogonalise(
                torch.stack([_wide(whole(self._look_ahead(m))) for m in matrices]), self._dtype
            )
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                update = update if update.shape == matrix.shape else update.T
                # This scale gives the update AdamW's usual size, so both take one learning rate.
                matrix.add_(shard_like(update, matrix), alpha=-group["lr"] * 0.2 * columns**0.5)

    def _look_ahead(self, matrix: Tensor) -> Tensor:
        assert matrix.grad is not None
        if not (state := self.state[matrix]):
            state["momentum"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)


def _wide(matrix: Tensor) -> Tensor:
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T


def make_optimisers(
    model: nn.Module, recipe: Schedule, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Weight decay acts on Muon's matrices or, without Muon, on all matrices."""
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    adam = partial(torch.optim.AdamW, lr=0.0, betas=recipe.betas, weight_decay=0.0, fused=True)
    if recipe.optimiser == "adamw":
        matrices = [p for p in trained.values() if p.dim() > 1]
        vectors = [p for p in trained.values() if p.dim() <= 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": recipe.weight_decay},
            {"params": vectors},
        ]
        return [adam([group for group in groups if group["params"]])]
    hidden = [p for name, p in trained.items() if name.endswith("_proj.weight")]
    boosted = [trained.pop(CONTROLS)] if CONTROLS in trained else []
    plain = [p for name, p in trained.items() if not name.endswith("_proj.weight")]
    groups = [{"params": plain}, {"params": boosted, "boost": recipe.vector_boost}]
    others = adam(groups)
    return [Muon(hidden, recipe.weight_decay, dtype), others] if hidden else [others]


def learning_rate_share(step: int, steps: int, recipe: Schedule) -> float:
    """Warm up, and fall to 0: in a straight line over the last `decay_share`, or all the way."""
    warm_up = min(100, steps // 20) if recipe.warm_up is None else recipe.warm_up
    warm_up = max(1, math.ceil(warm_up * steps if warm_up < 1 else warm_up))
    falling = recipe.decay_share * steps if recipe.decay == "late" else steps - warm_up
    left = min(1.0, (steps - step) / max(1.0, falling))
    fall = (1 - math.cos(math.pi * left)) / 2 if recipe.decay == "cosine" else left
    return min((step + 1) / warm_up, fall)
