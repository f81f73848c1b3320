"""Embedder, backbone and frame head: the network that every family fills in."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from timbrel.models.code_space import CodeSpace
from timbrel.models.config import ModelConfig
from timbrel.models.embedder import RowEmbedder
from timbrel.models.heads.base import FrameHead
from timbrel.models.heads.delay import DelayHead
from timbrel.models.heads.depth import DepthHead
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer


class Batch(NamedTuple):
    """E lessons packed end to end into B lines of T rows, with N scored frames."""

    ids: Tensor  # [B, T, 1 + K]
    positions: Tensor  # [B, T]
    lesson: Tensor  # [B, T], the lesson of each row; E for padding
    two_way: Tensor  # [B, T], whether the row is seen by earlier rows of its lesson too
    controls: Tensor  # [E + 1, C]
    scored: Tensor  # [N], indices into the B * T rows, in random order
    frames: Tensor  # [N, the head's targets], what those rows should give
    ends: Tensor  # indices of the rows that should stop

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def visibility(two_way: Tensor) -> Tensor:
    """[B, T] -> [B, T, T]: a row sees itself, earlier rows, and the two-way rows."""
    order = torch.arange(two_way.shape[1], device=two_way.device)
    return (order[:, None] >= order) | two_way[:, None, :]


class SpeechModel(nn.Module):
    def __init__(self, config: ModelConfig, codebooks: Tensor) -> None:
        """`codebooks` [K, V, D] are the codec's code vectors."""
        super().__init__()
        self.config = config
        space = CodeSpace(codebooks[: config.codebooks])
        self.embedder = RowEmbedder(config, space)
        self.backbone = Transformer(config.backbone)
        kind = DelayHead if config.delay else DepthHead
        self.head: FrameHead = kind(config.head, config.backbone.width, space)

    def read(self, batch: Batch) -> Tensor:
        """Hidden states [B * T, width] of all rows, in one pass."""
        rows = self.embedder(batch.ids)
        lessons = torch.arange(batch.controls.shape[0], device=rows.device)[:, None]
        heard = (batch.lesson.flatten() == lessons) & (batch.positions.flatten() < 0)
        vectors = self.embedder.condition(batch.controls, rows.flatten(0, 1), heard)
        conditioning = nn.functional.embedding(batch.lesson, vectors.float())
        same_lesson = batch.lesson[:, :, None] == batch.lesson[:, None, :]
        visible = visibility(batch.two_way) & same_lesson
        hidden: Tensor = self.backbone(rows + conditioning, State(), batch.positions, visible)
        return hidden.flatten(0, 1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The head's losses, summed over the batch's targets."""
        hidden = self.read(batch)
        return self.head.losses(hidden[batch.scored], batch.frames, hidden[batch.ends])
