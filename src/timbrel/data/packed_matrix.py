"""A frozen matrix in the layout of oneDNN's kernels, through the operators of torch's compiler."""

import torch
from torch import Tensor, nn

from timbrel.nn.devices import has_bfloat16


def can_pack() -> bool:
    """Only where it was measured to help: on CPUs with AVX-512's bfloat16."""
    return torch.backends.mkldnn.is_available() and has_bfloat16(torch.device("cpu"))


class PackedLinear(nn.Module):
    """`functional.linear` lays its matrix out anew at every call, and in float32 takes MKL, which
    is half as fast on AMD's CPUs."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.out_features = len(weight)
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(weight), bias

    def forward(self, x: Tensor) -> Tensor:
        """[..., inputs] -> [..., outputs]."""
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
        return y
