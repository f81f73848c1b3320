"""MOSS's residual quantiser, which looks each code up by cosine in a narrow space of its own."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.codecs.moss_config import QuantiserConfig


class NormedProjection(nn.Module):
    """A linear layer, stored as a weight-normed convolution of one tap."""

    weight: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.empty(outputs, 1, 1))
        self.direction = nn.Parameter(torch.empty(outputs, inputs, 1))
        self.bias = nn.Parameter(torch.empty(outputs))

    def derive_weight(self) -> None:
        weight = self.gain * functional.normalize(self.direction, dim=1)
        self.register_buffer("weight", weight[..., 0], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class CosineQuantiser(nn.Module):
    def __init__(self, config: QuantiserConfig) -> None:
        super().__init__()
        wide, narrow, books = config.rvq_dim, config.codebook_dim, range(config.num_quantizers)
        self.input_proj = NormedProjection(config.input_dim, wide)
        self.queries = nn.ModuleList(NormedProjection(wide, narrow) for _ in books)
        self.entries = nn.ParameterList(torch.empty(config.codebook_size, narrow) for _ in books)
        self.answers = nn.ModuleList(NormedProjection(narrow, wide) for _ in books)
        self.output_proj = NormedProjection(wide, config.output_dim)

    @torch.no_grad()
    def derive_vectors(self) -> Tensor:
        """Once the weights are loaded: ready the projections, and give each code's wide vector."""
        for module in self.modules():
            if isinstance(module, NormedProjection):
                module.derive_weight()
        pairs = zip(self.answers, self.entries, strict=True)
        return torch.stack([answer(entries) for answer, entries in pairs])

    def search(self, x: Tensor, vectors: Tensor) -> Tensor:
        """[B, F, width] -> codes [B, F, K], given the `vectors` [K, V, D] of the first K books."""
        residual, codes = self.input_proj(x.float()), []
        for query, entries, book in zip(self.queries, self.entries, vectors, strict=False):
            codes.append((query(residual) @ functional.normalize(entries).T).argmax(dim=-1))
            residual = residual - book[codes[-1]]
        return torch.stack(codes, dim=-1)
