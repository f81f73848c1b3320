"""LFM3-Audio's head: a two-way transformer over a frame's codebooks, some of them hidden.

A frame takes a few passes, each of which reveals more codebooks, in random order. The last code of
every codebook ends the speech. Shapes: N rows, K codebooks, V codes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.models.heads.base import Draws, Frame
from timbrel.models.heads.parts import sum_in_parts
from timbrel.models.rows import BARRED, NO_CODE
from timbrel.models.table_network import TableHead, make_tables, report_losses, surprise
from timbrel.nn.config import TransformerConfig
from timbrel.nn.state import State
from timbrel.nn.transformer import Scale, Transformer


class MaskedHead(TableHead):
    scores_in_parts = True

    def __init__(
        self, width: int, depth: TransformerConfig, size: int, schedule: Sequence[int]
    ) -> None:
        """`schedule` says how many codebooks each pass reveals."""
        super().__init__()
        self.drawn_codebooks = self.choices = count = sum(schedule)
        self.codebook_size, self.end_code, self.schedule = size, size - 1, schedule
        self.slots = nn.Linear(width, count * depth.width)
        self.mask = nn.Parameter(torch.empty(depth.width))
        self.depth = Transformer(depth)
        self.tables = make_tables(count, size, depth.width)
        self.norms = nn.ModuleList(Scale(depth.width) for _ in range(count))

    def logits(self, slots: Tensor, known: Tensor) -> Tensor:
        """[N, K, V] from the output of `self.slots` and the codes [N, K] that are not hidden."""
        vectors = [table(known[:, k].clamp(min=0)) for k, table in enumerate(self.tables)]
        inputs = torch.where(known[..., None] == NO_CODE, self.mask, torch.stack(vectors, dim=1))
        x = self.depth(slots.view(inputs.shape) + inputs, State())
        # Unlike the backbone's norms, these were trained to round once, after the scale.
        normed = functional.rms_norm(x.float(), x.shape[-1:], eps=self.depth.config.norm_epsilon)
        scores = [
            functional.linear(norm(normed[:, k]).to(x.dtype), table.get_parameter("weight"))
            for k, (norm, table) in enumerate(zip(self.norms, self.tables, strict=True))
        ]
        return torch.stack(scores, dim=1)

    def forced_logits(self, hidden: Tensor, codes: Tensor) -> Tensor:
        return self.logits(self.slots(hidden), codes[:, 1:])

    def choose_hidden(self, codes: Tensor) -> Tensor:
        """Which of the codes [N, K] to hide and score. In validation, the same ones each time."""
        seeded = None if self.training else torch.Generator(codes.device).manual_seed(0)
        share = torch.rand(len(codes), 1, device=codes.device, generator=seeded)
        hide = torch.rand(codes.shape, device=codes.device, generator=seeded) < share
        return hide | ~hide.any(dim=1, keepdim=True) | (codes == self.end_code).all(1, keepdim=True)

    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        """Each text token counts once, and each frame as the mean over all hidden codes."""
        is_text = codes[:, 0] != NO_CODE
        words = functional.linear(hidden[is_text], self.embedder.tokens.weight)
        frames = codes[~is_text, 1:]
        hide = self.choose_hidden(frames)
        audio, stopping = sum_in_parts(self._score, self.weights(), hidden[~is_text], frames, hide)
        audio = audio * (len(frames) / hide.sum())
        return report_losses(audio, surprise(words, codes[is_text, 0]).sum(), stopping)

    def _score(self, hidden: Tensor, frames: Tensor, hide: Tensor) -> Tensor:
        """The sums of the surprise at hidden codes, and of the chances to stop at end frames."""
        each = surprise(self.logits(self.slots(hidden), frames.masked_fill(hide, NO_CODE)), frames)
        # All codes of an end frame are the end code, and drawing any one of them stops.
        stopping = 1 - (1 - (-each.detach()).exp()).prod(dim=1)
        at_ends = stopping * (frames[:, 0] == self.end_code)
        return torch.stack([(each * hide).sum(), at_ends.sum()])

    def sample(self, hidden: Tensor, draw: Draws, ending: Tensor, state: State) -> Frame:
        slots, chances = self.slots(hidden), draw.chances
        turns = (chances[:, None, :] < chances[:, :, None]).sum(dim=2)  # a random permutation
        is_end = torch.arange(self.codebook_size, device=hidden.device) == self.end_code
        barred = is_end & (ending == BARRED)[:, None, None]
        codes, revealed = torch.full_like(turns, NO_CODE), 0
        for count in self.schedule:
            drawn = draw.every(self.logits(slots, codes).masked_fill(barred, -torch.inf))
            codes = torch.where((turns >= revealed) & (turns < revealed + count), drawn, codes)
            revealed += count
        stop = (codes == self.end_code).any(dim=1)
        return Frame(codes, codes.clamp(max=self.end_code - 1), None, stop)
