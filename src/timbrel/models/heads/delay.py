"""The delay-pattern head: one pass draws codebook k of the frame that began k steps ago.

It is the depth decoder with its steps spread over time. A step costs one pass instead of S, and a
frame is whole S - 1 steps after it began. Shapes: B streams, N rows, S steps, K codebooks.
"""

import torch
from torch import Tensor

from timbrel.models.heads.base import Draw, Frame
from timbrel.models.heads.depth import DepthHead
from timbrel.models.rows import FORCED, NO_CODE
from timbrel.nn.state import State


class DelayHead(DepthHead):
    def _frames_at_later_steps(self, codes: Tensor, chosen: Tensor) -> Tensor:
        """A row's targets [N, S * K] are the S frames in progress, newest first."""
        later = torch.arange(1, self.steps, device=codes.device)[:, None]
        return codes.view(codes.shape[0], self.steps, -1)[chosen, later]

    def begin(self, hidden: Tensor, row: Tensor, state: State) -> None:
        state.write("pending", self._nothing(hidden, self.steps - 1))

    def sample(self, hidden: Tensor, draw: Draw, ending: Tensor, state: State) -> Frame:
        pending = state.read("pending")
        if pending is None:
            pending = self._nothing(hidden, self.steps - 1)
        frames = torch.cat([self._nothing(hidden, 1), pending], dim=1)  # [B, S, drawn]
        known = self.known_proj(self.space.embed(frames))
        features = self._think(self.hidden_proj(hidden)[:, None] + known + self.step_vectors)
        drawn = self.drawn_codebooks
        codes = torch.stack([draw(k, self._logits(k, features[:, k])) for k in range(drawn)], dim=1)
        stop = self._stops(hidden, ending)
        goes_on = ~stop & (ending != FORCED)
        begun = torch.cat([goes_on[:, None], frames[:, 1:drawn, 0] != NO_CODE], dim=1)
        codes = torch.where(begun, codes, NO_CODE)
        places = torch.arange(self.steps, device=hidden.device)
        frames = torch.where(places[:, None] == places[:drawn], codes[:, None], frames)
        state.write("pending", frames[:, :-1])
        semantic, acoustic = self.space.embed(frames[:, -1]).chunk(2, dim=-1)
        if self.steps > drawn:
            acoustic = acoustic + self._estimate(drawn, features[:, -1])
        return Frame(codes, frames[:, -1], self.space.to_latent(semantic, acoustic), stop)

    def _nothing(self, hidden: Tensor, frames: int) -> Tensor:
        shape = (hidden.shape[0], frames, self.drawn_codebooks)
        return hidden.new_full(shape, NO_CODE, dtype=torch.long)
