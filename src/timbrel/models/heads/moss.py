"""The heads of MOSS-TTS. Each row has a text id, by which the model goes on or ends.

Shapes: B streams, N rows, K codebooks, V codes.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.models.heads.base import Draws, Frame
from timbrel.models.rows import ALLOWED, BARRED, FORCED, NO_CODE
from timbrel.models.table_network import TableHead, look_up, report_losses, surprise
from timbrel.nn.config import TransformerConfig
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer, Unrolled

AUDIO_WEIGHT = 32  # of all codebooks together, against 1 for the text
DELAY_TEXT_TEMPERATURE = 1.5


class _MossHead(TableHead):
    choices = 1

    def __init__(self, codebooks: int, size: int, go_token: int, end_token: int) -> None:
        super().__init__()
        self.drawn_codebooks, self.codebook_size = codebooks, size
        self.go_token, self.end_token = go_token, end_token

    @abstractmethod
    def teach(self, hidden: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the text id [N, vocabulary] and of the codes [N, K, V] of next `rows`."""

    @abstractmethod
    def margin(self, hidden: Tensor) -> Tensor:
        """By how much the end token's logit exceeds that of going on, [N]."""

    def forced_logits(self, hidden: Tensor, codes: Tensor) -> Tensor:
        return self.teach(hidden, codes)[1]

    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        """Each channel is averaged over its own targets, and then the channels by weight."""
        words, sounds = self.teach(hidden, codes)
        counts = (codes[:, 1:] != NO_CODE).sum(dim=0)
        audio = (surprise(sounds, codes[:, 1:]).sum(dim=0) * len(codes) / counts).mean()
        text = surprise(words, codes[:, 0]).sum()
        total = 1 + AUDIO_WEIGHT
        stopping = self.margin(at_ends).sigmoid()
        return report_losses(audio * (AUDIO_WEIGHT / total), text / total, stopping)

    def _between_tokens(self, features: Tensor, table: Tensor) -> Tensor:
        """Two rows of the text head are all that speaking reads of it."""
        towards_end = table[self.end_token].float() - table[self.go_token].float()
        return (features.float() * towards_end).sum(dim=-1)


class NanoHead(_MossHead):
    """A small causal transformer gives the text id and then each code, by the embedder's tables."""

    def __init__(
        self, depth: TransformerConfig, codebooks: int, size: int, go_token: int, end_token: int
    ) -> None:
        super().__init__(codebooks, size, go_token, end_token)
        self.depth = Transformer(depth)

    def teach(self, hidden: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        tables = [self.embedder.tokens, *self.embedder.codes]
        known = map(look_up, tables[:-1], rows.unbind(dim=1))
        features = self.depth(torch.stack([hidden, *known], dim=1), State())
        words, *sounds = map(_score, features.unbind(dim=1), tables)
        return words, torch.stack(sounds, dim=1)

    def margin(self, hidden: Tensor) -> Tensor:
        features = self.depth(hidden[:, None], State())[:, 0]
        return self._between_tokens(features, self.embedder.tokens.weight)

    def sample(self, hidden: Tensor, draw: Draws, ending: Tensor, state: State) -> Frame:
        tokens, tables = self.embedder.tokens, self.embedder.codes
        depth = Unrolled(self.depth, 1 + self.drawn_codebooks, hidden.device)
        # Codes matter only if the model goes on, so that token is read in the same pass.
        token = torch.full_like(ending, self.go_token)
        first, features = depth(torch.stack([hidden, tokens(token)], dim=1)).unbind(dim=1)
        codes = [draw(0, _score(features, tables[0]))]
        for k in range(1, self.drawn_codebooks):
            features = depth(tables[k - 1](codes[-1])[:, None])[:, 0]
            codes.append(draw(k, _score(features, tables[k])))
        stop = draw.decide(self._between_tokens(first, tokens.weight)) & (ending != BARRED)
        drawn = torch.stack(codes, dim=1)
        return Frame(drawn, drawn, None, stop, token)


def _score(features: Tensor, table: nn.Module) -> Tensor:
    return functional.linear(features, table.get_parameter("weight"))


class MossDelayHead(_MossHead):
    """One pass draws codebook k of the frame that began k steps ago.

    The step that draws the end token still begins a frame, so the next step reports the stop.
    """

    pools_penalty = True

    def __init__(
        self, width: int, vocabulary: int, codebooks: int, size: int, go_token: int, end_token: int
    ) -> None:
        super().__init__(codebooks, size, go_token, end_token)
        self.text = nn.Linear(width, vocabulary, bias=False)
        # The last logit is the pad code's, which is neither drawn nor scored.
        self.audio = nn.ModuleList(nn.Linear(width, size + 1, False) for _ in range(codebooks))

    def teach(self, hidden: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.text(hidden), self._sounds(hidden)

    def margin(self, hidden: Tensor) -> Tensor:
        return self._between_tokens(hidden, self.text.weight)

    def begin(self, hidden: Tensor, row: Tensor, state: State) -> None:
        """Of a prompt's unfinished frames, only which codebooks they still lack matters."""
        state.write("rows", row[:, None, 1:].repeat(1, self.drawn_codebooks - 1, 1))
        state.write("ended", torch.zeros_like(row[:, 0], dtype=torch.bool))

    def sample(self, hidden: Tensor, draw: Draws, ending: Tensor, state: State) -> Frame:
        earlier, ended = state.read("rows"), state.read("ended")
        begins = ~ended & (ending != FORCED)
        is_last = draw.decide(self.margin(hidden) / DELAY_TEXT_TEMPERATURE) & (ending == ALLOWED)
        due = torch.cat([begins[:, None], earlier[:, -1, :-1] != NO_CODE], dim=1)
        codes = torch.where(due, draw.every(self._sounds(hidden)), NO_CODE)
        rows = torch.cat([earlier, codes[:, None]], dim=1)  # [B, K, K]
        state.write("rows", rows[:, 1:])
        state.write("ended", ended | is_last)
        token = torch.where(begins & ~is_last, self.go_token, self.end_token)
        # The state is overwritten in place before the stop is read.
        return Frame(codes, rows.diagonal(dim1=1, dim2=2).clamp(min=0), None, ended.clone(), token)

    def _sounds(self, hidden: Tensor) -> Tensor:
        return torch.stack([head(hidden) for head in self.audio], dim=1)[..., :-1]
