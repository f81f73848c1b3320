"""Our family's network."""

import torch
from torch import Tensor, nn

from timbrel.models.code_space import CodeSpace
from timbrel.models.config import ModelConfig
from timbrel.models.embedder import RowEmbedder
from timbrel.models.heads.base import Frame
from timbrel.models.heads.delay import DelayHead
from timbrel.models.heads.depth import DepthHead
from timbrel.models.network import Batch, Network
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer


class SpeechModel(Network):
    marks_text = True

    def __init__(self, config: ModelConfig, codebooks: Tensor) -> None:
        """`codebooks` [K, V, D] are the codec's code vectors."""
        super().__init__()
        self.config, self.control_count = config, len(config.prompt.controls)
        space = CodeSpace(codebooks[: config.codebooks])
        self.embedder = RowEmbedder(config, space)
        self.backbone = Transformer(config.backbone)
        kind = DelayHead if config.delay else DepthHead
        self.head = kind(config.head, config.backbone.width, space)

    def embed_batch(self, batch: Batch) -> Tensor:
        rows: Tensor = self.embedder(batch.ids)
        lessons = torch.arange(batch.controls.shape[0], device=rows.device)[:, None]
        heard = (batch.lesson.flatten() == lessons) & (batch.positions.flatten() < 0)
        vectors = self.embedder.condition(batch.controls, rows.flatten(0, 1), heard)
        return rows + nn.functional.embedding(batch.lesson, vectors.float())

    def embed_prompt(
        self, ids: Tensor, positions: Tensor, controls: Tensor, state: State
    ) -> Tensor:
        rows: Tensor = self.embedder(ids)
        conditioning = self.embedder.condition(controls, rows[0], positions < 0)[:, None]
        state.write("conditioning", conditioning)
        return rows + conditioning

    def embed_frame(self, frame: Frame, state: State) -> Tensor:
        conditioning: Tensor = state.read("conditioning")
        return self.embedder.embed_frames(frame.codes[:, None]) + conditioning
