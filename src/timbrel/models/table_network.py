"""The network of every published family: a row is the sum of its ids' learnt vectors."""

import torch
from torch import Tensor, nn

from timbrel.models.heads.base import Frame, FrameHead
from timbrel.models.network import Batch, Network
from timbrel.models.rows import NO_CODE
from timbrel.nn.config import TransformerConfig
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer


def look_up(table: nn.Module, ids: Tensor) -> Tensor:
    """Ids [...] -> [..., width], zero for NO_CODE."""
    vectors: Tensor = table(ids.clamp(min=0))
    return vectors * (ids != NO_CODE)[..., None]


def make_tables(count: int, size: int, width: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Embedding(size, width) for _ in range(count))


class TableEmbedder(nn.Module):
    def __init__(
        self, vocabulary: int, codebooks: int, size: int, width: int, pad_code: int = NO_CODE
    ) -> None:
        """`pad_code` is read where a row has no code."""
        super().__init__()
        self.pad_code = pad_code
        self.tokens = nn.Embedding(vocabulary, width)
        self.codes = make_tables(codebooks, size, width)

    def forward(self, text: Tensor | None, codes: Tensor) -> Tensor:
        """Text ids [...] and codes [..., K] -> [..., width]."""
        codes = torch.where(codes == NO_CODE, self.pad_code, codes)
        vectors = [] if text is None else [look_up(self.tokens, text)]
        vectors += map(look_up, self.codes, codes.unbind(dim=-1))
        # One by one: a reduction may choose its order, and so its rounding, by the batch size.
        return sum(vectors[1:], vectors[0].float()).to(vectors[0].dtype)


class TableHead(FrameHead):
    """Its targets [N, 1 + K] are the next rows, with NO_CODE for what is not scored."""

    def tie(self, embedder: TableEmbedder) -> None:
        self._tied = (embedder,)  # not as a submodule, whose tensors would get second names

    @property
    def embedder(self) -> TableEmbedder:
        return self._tied[0]

    def weights(self) -> list[Tensor]:
        """Its own, and the tables of codes, which it may read too."""
        return [*self.parameters(), *self.embedder.codes.parameters()]


def surprise(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of logits [..., V] at each target [...], and 0 where there is none."""
    return nn.functional.cross_entropy(
        logits.flatten(0, -2).float(), targets.flatten(), ignore_index=NO_CODE, reduction="none"
    ).view(targets.shape)


def report_losses(audio: Tensor, text: Tensor, stopping: Tensor) -> dict[str, Tensor]:
    """`stopping` [E] is the probability of a stop at each true end."""
    return {
        "loss": audio + text,
        "audio_loss": audio,
        "text_loss": text,
        "stop_at_ends": stopping.detach().sum(),
    }


class TableNetwork(Network):
    def __init__(
        self, embedder: TableEmbedder, backbone: TransformerConfig, head: TableHead
    ) -> None:
        super().__init__()
        self.embedder, self.backbone, self.head = embedder, Transformer(backbone), head
        head.tie(embedder)

    def narrow_frozen_weights(self, dtype: torch.dtype) -> None:
        for weight in self.parameters():
            if not weight.requires_grad:
                weight.data = weight.data.to(dtype)

    def embed_batch(self, batch: Batch) -> Tensor:
        return self._embed(batch.ids)

    def embed_prompt(
        self, ids: Tensor, positions: Tensor, controls: Tensor, state: State
    ) -> Tensor:
        return self._embed(ids)

    def embed_frame(self, frame: Frame, state: State) -> Tensor:
        row: Tensor = self.embedder(frame.token, frame.codes)
        return row[:, None]

    def _embed(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.embedder(ids[..., 0], ids[..., 1:])
        return rows
