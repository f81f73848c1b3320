"""What the rest of Timbrel needs of a model, whatever its family. Nothing here imports torch.

A family is a config mapping, a table of tensor names and a prompt format, with the embedder and
frame head that go with it. The trainer, the generation loop and attention are shared.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from timbrel.errors import TimbrelError
from timbrel.models.config import ModelConfig, Sampling
from timbrel.models.delivery import Offer
from timbrel.models.prompting import Prompts
from timbrel.models.voice import find_base, read_voice
from timbrel.nn.names import Names

if TYPE_CHECKING:
    import torch

    from timbrel.codecs.base import Codec
    from timbrel.models.network import Network


@dataclass(frozen=True)
class HeadSize:
    drawn_codebooks: int


@dataclass(frozen=True)
class PublishedConfig:
    """The part of `ModelConfig` that the engine and the data path read."""

    codec: str
    codec_revision: str
    codebooks: int
    head: HeadSize
    sampling: Sampling
    delay: int
    draws: int


Config = ModelConfig | PublishedConfig


class Family(ABC):
    """A model's folder, or a tuned voice's, as its family reads it."""

    name: ClassVar[str]
    exports: ClassVar[bool] = False  # whether a CPU runs it exported, rather than from its files
    usual_licence: ClassVar[str] = "not stated"
    lora_scope: ClassVar[str]  # matches the start of the paths that a layer's bare name may mean
    says_words = True
    paths = Names({})  # of its modules in the publisher's code, which adapters go by

    def __init__(self, folder: Path, base: Path | None = None) -> None:
        """`base` spares finding a tuned voice's base again."""
        self.folder, self.voice = folder, read_voice(folder)
        self.base = base or (find_base(folder, self.voice) if self.voice else folder)

    @property
    @abstractmethod
    def config(self) -> Config: ...

    @property
    @abstractmethod
    def offer(self) -> Offer: ...

    @abstractmethod
    def prompts(self) -> Prompts: ...

    @abstractmethod
    def load(
        self, codec: "Codec", device: "torch.device", dtype: "torch.dtype | None"
    ) -> "Network":
        """The network, ready to speak. Without `dtype`, its weights stay as they are stored."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """For `info`: at least its `codec` and `sampling`."""

    def tuning(self, asked: dict[str, Any]) -> dict[str, Any]:
        """The settings of `tune` that differ from its defaults, given those that were asked for."""
        return {}

    def check_says_words(self) -> None:
        if not self.says_words:
            raise TimbrelError(
                f"{self.folder} makes sounds and says no words, so a recogniser cannot judge it. "
                "Listen to what `timbrel say` gives."
            )

    @property
    def licence(self) -> str:
        """As the header of its model card says, or else as its publisher does."""
        card = self.base / "README.md"
        text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
        header = text.split("---")[1] if text.startswith("---") else ""
        stated = dict(re.findall(r"^(license(?:_name)?): *(\S.*?)\s*$", header, re.MULTILINE))
        return str(stated.get("license_name") or stated.get("license") or self.usual_licence)
