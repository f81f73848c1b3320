"""What every frame head offers. Shapes: N scored rows, B streams, K codebooks, V codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from timbrel.nn.state import State

Draw = Callable[[int, Tensor], Tensor]  # (codebook, logits [B, V]) -> codes [B]


class Frame(NamedTuple):
    codes: Tensor  # [B, K], which the backbone reads next
    latent: Tensor  # [B, latent width], which the codec decodes
    stop: Tensor  # [B], the probability that speech ended before this frame


class FrameHead(nn.Module, ABC):
    """Hidden state -> one frame, or stop. A head owns its loss and its order of sampling."""

    drawn_codebooks: int
    codebook_size: int

    @abstractmethod
    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        """Sums over the targets: `loss` to train on, and parts of it to report.

        `hidden` [N, width] should give `codes` [N, K], and `at_ends` [E, width] should stop.
        """

    @abstractmethod
    def sample(self, hidden: Tensor, draw: Draw, state: State) -> Frame:
        """One frame for each of `hidden` [B, width], with no wait for the device."""
