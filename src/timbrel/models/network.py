"""Embedder, backbone and frame head: the network that every family fills in."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from timbrel.models.heads.base import Frame, FrameHead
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
        # A copy from pageable memory may wait for the GPU.
        tensors = (tensor.pin_memory() if device.type == "cuda" else tensor for tensor in self)
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in tensors))


def visibility(two_way: Tensor) -> Tensor:
    """[B, T] -> [B, T, T]: a row sees itself, earlier rows, and the two-way rows."""
    order = torch.arange(two_way.shape[1], device=two_way.device)
    return (order[:, None] >= order) | two_way[:, None, :]


class Network(nn.Module, ABC):
    backbone: Transformer
    head: FrameHead
    control_count = 1  # the length of `Rows.controls`
    marks_text = False  # whether its two-way rows are its text, which validation can then garble

    @abstractmethod
    def embed_batch(self, batch: Batch) -> Tensor:
        """[B, T, width]"""

    @abstractmethod
    def embed_prompt(
        self, ids: Tensor, positions: Tensor, controls: Tensor, state: State
    ) -> Tensor:
        """One stream's rows [1, T, 1 + K] -> [1, T, width]. `state` keeps what later rows need."""

    @abstractmethod
    def embed_frame(self, frame: Frame, state: State) -> Tensor:
        """The row [B, 1, width] that follows a step."""

    def narrow_frozen_weights(self, dtype: torch.dtype) -> None:
        """Keep them in the precision of training, if the network can run wholly in that."""

    def read(self, batch: Batch) -> Tensor:
        """Hidden states [B * T, width] of all rows, in one pass."""
        rows = self.embed_batch(batch)
        same_lesson = batch.lesson[:, :, None] == batch.lesson[:, None, :]
        visible = visibility(batch.two_way) & same_lesson
        hidden: Tensor = self.backbone(rows, State(), batch.positions, visible)
        return hidden.flatten(0, 1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The head's losses, summed over the batch's targets."""
        hidden = self.read(batch)
        return self.head.losses(hidden[batch.scored], batch.frames, hidden[batch.ends])
