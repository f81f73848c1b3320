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
        self.controls = nn.Parameter(torch.randn(len(config.prompt.controls), width) * 0.2)
        self.reference_proj = None
        if config.reference_share:
            self.reference_proj = nn.Linear(width, width, bias=False)
            nn.init.zeros_(self.reference_proj.weight)

    def learn_only(self, new_bytes: set[int]) -> None:
        """For tuning: let the controls train, and the embeddings of these bytes but no others."""
        self.controls.requires_grad_(True)
        if new_bytes:
            is_new = torch.zeros(self.tokens.num_embeddings, 1)
            is_new[[byte + 1 for byte in new_bytes]] = 1
            self.tokens.weight.requires_grad_(True).register_hook(lambda g: g * is_new.to(g.device))

    def condition(self, controls: Tensor, rows: Tensor, heard: Tensor) -> Tensor:
        """The vector [E, width] that is added to every row of each of E sequences.

        `controls` [E, C] are weights. `heard` [E, T] marks the `rows` [T, width] that are a
        sequence's reference clip, whose mean keeps the voice in reach long after it.
        """
        vectors = controls.to(self.controls.dtype) @ self.controls
        if self.reference_proj:
            shares = heard / heard.sum(dim=1, keepdim=True).clamp(min=1)
            vectors = vectors + self.reference_proj(shares.to(rows.dtype) @ rows)
        return vectors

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
