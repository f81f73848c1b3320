"""What the machine can do at best, measured on torch's current threads."""

from collections.abc import Callable

import torch
from timing import seconds_of


def matrix_rate(device: str, dtype: torch.dtype) -> float:
    """Operations a second in a large matrix product. A multiplication and an addition are two."""
    size = 2048 if device == "cpu" else 8192
    left, right = (torch.randn(size, size, device=device).to(dtype) for _ in range(2))
    product = torch._int_mm if dtype == torch.int8 else torch.mm
    return 2 * size**3 / _best_seconds(lambda: product(left, right.T), device)


def read_rate(device: str, size: int) -> float:
    """Bytes a second when `size` bytes are read again and again, so from a cache if they fit."""
    values = torch.ones(size // 4, device=device)
    return values.nbytes / _best_seconds(values.sum, device)


def _best_seconds(work: Callable[[], object], device: str) -> float:
    def finished() -> None:
        work()
        torch.get_device_module(device).synchronize()

    return min(seconds_of(finished) for _ in range(8))
