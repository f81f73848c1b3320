"""Our family's rows of ids, as vectors for the backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.models.code_space import CodeSpace
from timbrel.models.config import ModelConfig
from timbrel.models.rows import NO_CODE
from timbrel.nn.convolution import windows

TOKEN_WIDTH = 96
NEIGHBOURS = 2  # on each side; positions follow time, so they blur the order of close ids


class RowEmbedder(nn.Module):
    def __init__(self, config: ModelConfig, space: CodeSpace) -> None:
        super().__init__()
        width = config.backbone.width
        self.corruption = config.corruption
        self.space = space
        self.tokens = nn.Embedding(len(config.prompt.token_frames), TOKEN_WIDTH, padding_idx=0)
        self.text_proj = nn.Linear((2 * NEIGHBOURS + 1) * TOKEN_WIDTH, width, bias=False)
        self.frame_proj = nn.Linear(2 * space.width, width)
        # One row each for the voices, languages, emotions and traits, in that order.
        self.controls = nn.Parameter(torch.randn(config.prompt.control_width, width) * 0.2)

    def condition(self, controls: Tensor) -> Tensor:
        """Weights [..., C] -> the vector [..., width] that is added to every row."""
        return controls.to(self.controls.dtype) @ self.controls

    def forward(self, ids: Tensor) -> Tensor:
        """Rows [B, T, 1 + K] -> [B, T, width]."""
        text = ids[..., 0]
        around = self.tokens(functional.pad(text, (NEIGHBOURS, NEIGHBOURS)))
        read = self.text_proj(windows(around, 2 * NEIGHBOURS + 1))
        return torch.where(text[..., None] > 0, read, self.embed_frames(ids[..., 1:]))

    def embed_frames(self, codes: Tensor) -> Tensor:
        """Codes [B, T, K] -> [B, T, width]."""
        if not self.training:
            frames = self.space.embed(codes)
        else:
            blanked = (
                torch.rand(*codes.shape[:2], 1, device=codes.device)
                < self.corruption.blanked_frames
            )
            codes = codes.masked_fill(blanked, NO_CODE)
            frames = self.space.embed(codes)
            noise = (torch.rand_like(frames) - 0.5) * (12**0.5 * self.corruption.frame_noise)
            frames = frames + noise * (codes[..., :1] >= 0)
        vectors: Tensor = self.frame_proj(frames)
        return vectors
