"""The codec's own code vectors, through which our models read and write frames.

Similar codes have similar vectors, so a model needs no code tables and learns from far less data.
Codebook 0 is semantic; the others are acoustic and are summed. Each of the two is whitened, because
two directions hold most of the acoustic variance. Shapes: K codebooks, V codes, D vector width.
"""

import torch
from torch import Tensor, nn


def _whiten(codebooks: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors [K, V, D] whose sum has unit variance, and the matrix [D, D] that undoes it."""
    centred = (codebooks - codebooks.mean(dim=1, keepdim=True)).double()
    covariance = torch.einsum("kvi,kvj->ij", centred, centred) / codebooks.shape[1]
    floor = 0.5 * covariance.diagonal().mean()  # keeps empty directions from being blown up
    root = torch.linalg.cholesky(covariance + floor * torch.eye(len(covariance))).T
    white = centred @ root.inverse()
    scale = white.square().mean(dim=(1, 2)).sum().sqrt()
    return (white / scale).float(), (root * scale).float()


class CodeSpace(nn.Module):
    """Frozen, and derived from the codec at every load, so it is not stored with a model."""

    vectors: Tensor
    semantic_root: Tensor
    acoustic_root: Tensor
    means: Tensor

    def __init__(self, codebooks: Tensor) -> None:
        super().__init__()
        self.count, self.size, self.width = codebooks.shape
        (semantic, semantic_root), (acoustic, acoustic_root) = (
            _whiten(codebooks[:1]),
            _whiten(codebooks[1:]),
        )
        means = codebooks.mean(dim=1)
        buffers = {
            "vectors": torch.cat([semantic, acoustic]).flatten(0, 1),  # [K * V, D]
            "semantic_root": semantic_root,
            "acoustic_root": acoustic_root,
            "means": torch.cat([means[0], means[1:].sum(dim=0)]),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def keep(self, codebooks: int) -> None:
        """Forget the vectors of later codebooks, which only training needs."""
        self.vectors = self.vectors[: codebooks * self.size].clone()

    def variances(self) -> Tensor:
        """Of each codebook's white vectors, [K]."""
        return self.vectors.view(self.count, -1).square().mean(dim=1)

    def look_up(self, codes: Tensor) -> Tensor:
        """Leading codes [..., k] -> [..., k, D], zero for no code."""
        offsets = torch.arange(codes.shape[-1], device=codes.device) * self.size
        vectors = nn.functional.embedding(codes.clamp(min=0) + offsets, self.vectors)
        return vectors * (codes >= 0)[..., None]

    def embed(self, codes: Tensor) -> Tensor:
        """A frame's leading codes [..., k] -> its semantic vector and acoustic sum [..., 2 D]."""
        semantic, *acoustic = self.look_up(codes).unbind(dim=-2)
        # One by one: a reduction may choose its order, and so its rounding, by the batch size.
        return torch.cat([semantic, sum(acoustic, torch.zeros_like(semantic))], dim=-1)

    def to_latent(self, semantic: Tensor, acoustic: Tensor) -> Tensor:
        """White vectors [B, D] -> the codec's latent [B, 2 D]."""
        return (
            torch.cat([semantic @ self.semantic_root, acoustic @ self.acoustic_root], dim=-1)
            + self.means
        )
