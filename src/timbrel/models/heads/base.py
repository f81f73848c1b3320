"""What every frame head offers. Shapes: N scored rows, B streams, K codebooks, V codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from timbrel.nn.state import State

Draw = Callable[[int, Tensor], Tensor]  # (codebook, logits [B, V]) -> codes [B]


class Frame(NamedTuple):
    """One step's result. Under a delay pattern, the frame that it completes began earlier."""

    codes: Tensor  # [B, K], just drawn, which the backbone reads next
    whole: Tensor  # [B, K], the codes of the completed frame
    latent: Tensor  # [B, latent width], that frame for the codec
    stop: Tensor  # [B], whether the model chose to end before this step's new frame


class FrameHead(nn.Module, ABC):
    """Hidden state -> one frame, or stop. A head owns its loss and its order of sampling."""

    drawn_codebooks: int
    codebook_size: int

    @abstractmethod
    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        """Sums over the targets: `loss` to train on, its `audio_loss` and `text_loss`, and more.

        `hidden` [N, width] should give `codes` [N, K], and `at_ends` [E, width] should stop.
        """

    def begin(self, hidden: Tensor, state: State) -> None:
        """Write what a new stream's state holds, if the head keeps any."""

    @abstractmethod
    def sample(self, hidden: Tensor, draw: Draw, ending: Tensor, state: State) -> Frame:
        """One step for each of `hidden` [B, width], with no wait for the device.

        `ending` [B] says whether a stop is BARRED, ALLOWED or FORCED.
        """
