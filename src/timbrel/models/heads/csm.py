"""CSM's head: the backbone gives code 0, and a causal transformer the others, one after another.

Shapes: N rows, K codebooks, V logits, of which the last few are no code of the codec.
"""

import torch
from torch import Tensor, nn

from timbrel.models.heads.base import Draws, Frame
from timbrel.models.heads.parts import sum_in_parts
from timbrel.models.rows import BARRED
from timbrel.models.table_network import TableHead, make_tables, report_losses, surprise
from timbrel.nn.config import TransformerConfig
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer, Unrolled


class CsmHead(TableHead):
    scores_in_parts = True

    def __init__(
        self,
        width: int,
        depth: TransformerConfig,
        *,
        codebooks: int,
        logits: int,
        codes: int,
        end_code: int,
        tied: bool,
    ) -> None:
        """If `tied`, the depth decoder reads codes through the backbone's tables."""
        super().__init__()
        self.drawn_codebooks, self.codebook_size, self.end_code = codebooks, codes, end_code
        self.first = nn.Linear(width, logits, bias=False)
        self.own_tables = None if tied else make_tables(codebooks, logits, width)
        self.in_proj = nn.Linear(width, depth.width, bias=False)
        self.depth = Transformer(depth)
        self.later = nn.Parameter(torch.empty(codebooks - 1, depth.width, logits))

    def forced_logits(self, hidden: Tensor, codes: Tensor) -> Tensor:
        """[N, K, V]"""
        later = self._later_logits(hidden, codes[:, 1:]).transpose(0, 1)
        return torch.cat([self.first(hidden)[:, None], later], dim=1)

    def _later_logits(self, hidden: Tensor, codes: Tensor) -> Tensor:
        """[K - 1, N, V], given the true `codes` [N, K]."""
        known = [self._embed(k, code) for k, code in enumerate(codes[:, :-1].unbind(dim=1))]
        rows = self.in_proj(torch.stack([hidden, *known], dim=1))
        features = self.depth(rows.to(hidden.dtype), State())  # autocast must spare the residual
        logits: Tensor = features[:, 1:].transpose(0, 1).contiguous() @ self.later
        return logits

    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        """The mean over code 0, plus the mean over the other codes."""
        (later,) = sum_in_parts(self._later_surprise, self.weights(), hidden, codes[:, 1:])
        audio = surprise(self.first(hidden), codes[:, 1]).sum() + later / len(self.later)
        stopping = self.first(at_ends).float().softmax(dim=-1)[:, self.end_code]
        return report_losses(audio, audio.new_zeros(()), stopping)

    def _later_surprise(self, hidden: Tensor, codes: Tensor) -> Tensor:
        return surprise(self._later_logits(hidden, codes), codes[:, 1:].T).sum()[None]

    def sample(self, hidden: Tensor, draw: Draws, ending: Tensor, state: State) -> Frame:
        depth, size = Unrolled(self.depth, self.drawn_codebooks, hidden.device), self.codebook_size
        codes, unread = [draw(0, self.first(hidden)[:, :size])], [hidden]
        for k in range(1, self.drawn_codebooks):
            rows = torch.stack([*unread, self._embed(k - 1, codes[-1])], dim=1)
            features, unread = depth(self.in_proj(rows))[:, -1], []
            codes.append(draw(k, (features @ self.later[k - 1])[:, :size]))
        drawn = torch.stack(codes, dim=1)
        ended = (drawn[:, :-1] == self.end_code).all(dim=1)  # transformers ignores the last too
        return Frame(drawn, drawn, None, ended & (ending != BARRED))

    def _embed(self, codebook: int, codes: Tensor) -> Tensor:
        vectors: Tensor = (self.own_tables or self.embedder.codes)[codebook](codes)
        return vectors
