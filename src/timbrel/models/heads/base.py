"""What every frame head offers. Shapes: N scored rows, B streams, K codebooks, V codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from timbrel.nn.state import State

Draw = Callable[[int, Tensor], Tensor]  # (codebook, logits [B, V]) -> codes [B]


class Draws(Protocol):
    """One step's sampling, of which `Draw` is the part that most heads need."""

    @property
    def chances(self) -> Tensor:
        """[B, the head's `choices`], uniform in [0, 1)."""

    def __call__(self, codebook: int, logits: Tensor, /) -> Tensor: ...

    def every(self, logits: Tensor) -> Tensor:
        """Logits [B, K, V] -> codes [B, K]."""

    def decide(self, margin: Tensor) -> Tensor:
        """Yes or no [B], where `margin` [B] is the logit of yes."""


class Frame(NamedTuple):
    """One step's result. Under a delay pattern, the frame that it completes began earlier."""

    codes: Tensor  # [B, K], just drawn, which the backbone reads next
    whole: Tensor  # [B, K], the codes of the completed frame
    latent: Tensor | None  # [B, latent width], that frame for the codec, if not just its codes'
    stop: Tensor  # [B], whether the model chose to end before this step's new frame
    token: Tensor | None = None  # [B], the text id that the backbone reads with the codes


class FrameHead(nn.Module, ABC):
    """Hidden state -> one frame, or stop. A head owns its loss and its order of sampling."""

    drawn_codebooks: int
    codebook_size: int
    choices = 0  # the random numbers that a step takes besides one for each code
    # Whether the repetition penalty also counts the prompt, and codebooks 1 and up as one.
    pools_penalty = False
    scores_in_parts = False  # whether `losses` bounds its own memory

    @abstractmethod
    def losses(self, hidden: Tensor, codes: Tensor, at_ends: Tensor) -> dict[str, Tensor]:
        """Sums over the targets: `loss` to train on, its `audio_loss` and `text_loss`, and more.

        `hidden` [N, width] should give `codes` [N, K], and `at_ends` [E, width] should stop.
        """

    @abstractmethod
    def forced_logits(self, hidden: Tensor, codes: Tensor) -> Tensor:
        """The logits of all codebooks, when the head is made to draw the targets of `losses`."""

    def begin(self, hidden: Tensor, row: Tensor, state: State) -> None:
        """Write a new stream's state, if the head keeps any. `row` [B, 1 + K] ends its prompt."""

    @abstractmethod
    def sample(self, hidden: Tensor, draw: Draws, ending: Tensor, state: State) -> Frame:
        """One step for each of `hidden` [B, width], with no wait for the device.

        `ending` [B] says whether a stop is BARRED, ALLOWED or FORCED.
        """
