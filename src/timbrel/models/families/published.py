"""What the published families share. Nothing here imports torch until a model loads."""

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

from timbrel.codecs.catalogue import find_codec
from timbrel.errors import TimbrelError
from timbrel.models.config import CONFIG_FILE, Sampling
from timbrel.models.delivery import Offer
from timbrel.models.families.published_prompts import PublishedPrompts
from timbrel.models.family import Family, HeadSize, PublishedConfig
from timbrel.models.voice import Taught, read_taught
from timbrel.nn.names import Names, Table
from timbrel.nn.published import read_json
from timbrel.nn.shards import has_weights, tensor_sizes, weight_files

if TYPE_CHECKING:
    import torch

    from timbrel.codecs.base import Codec
    from timbrel.models.network import Network

GENERATION_FILE = "generation_config.json"
WHOLE_UTTERANCE = 1_000_000  # as a window of the repetition penalty
# The publishers tune on whole clips with transformers' optimiser. Smaller passes save memory.
TUNING: dict[str, Any] = {
    "window_frames": None,
    "optimiser": "adamw",
    "max_gradient_norm": 1.0,
    "piece_rows": 1024,
    "compile": False,
}
LORA_SETTINGS = {"rank", "alpha", "dropout", "targets"}


class PublishedFamily(Family):
    stock_voices: ClassVar[list[str]] = []
    languages: ClassVar[list[str]]

    full_by_default: ClassVar[bool] = False
    lora_recipe: ClassVar[dict[str, Any]]
    full_recipe: ClassVar[dict[str, Any]]

    # Set by `read`.
    codebooks: int
    codebook_size: int  # as the codec must have it
    codec: str | Path
    sampling: Sampling
    controls: list[str]
    names: Names  # of the tensors in its files
    tied: Table = MappingProxyType({})  # a name that repeats a tensor -> its first name
    choices, delay = 0, 0

    def __init__(self, folder: Path, base: Path | None = None) -> None:
        super().__init__(folder, base)
        self.taught = read_taught(folder) or Taught()
        self.read(read_json(self.base / CONFIG_FILE), self.base / CONFIG_FILE)

    @abstractmethod
    def read(self, values: dict[str, Any], origin: Path) -> None:
        """Map the published config. A value that we do not implement is an error by name."""

    @abstractmethod
    def build(self) -> "Network":
        """With weights yet to be loaded."""

    @abstractmethod
    def prompts(self) -> PublishedPrompts: ...

    @cached_property
    def config(self) -> PublishedConfig:
        pinned = self.taught.codec if isinstance(self.codec, str) else None
        spec = find_codec(pinned or self.codec)
        if spec.codebooks < self.codebooks or spec.codebook_size != self.codebook_size:
            raise TimbrelError(
                f"{self.base} needs {self.codebooks} codebooks of {self.codebook_size} codes, but "
                f"its codec {spec.name} has {spec.codebooks} of {spec.codebook_size}."
            )
        count = self.codebooks
        return PublishedConfig(
            spec.name,
            spec.revision,
            count,
            HeadSize(count),
            self.sampling,
            self.delay,
            count + self.choices,
        )

    @property
    def offer(self) -> Offer:
        """A voice leaves the base's own voices to the base. A merged model has lost them."""
        taught, inherited = self.taught, type(self)(self.base).offer if self.voice else None
        stock = inherited.voices if inherited else [] if taught.voices else self.stock_voices
        languages = dict.fromkeys([*taught.languages, *(inherited or self).languages])
        return Offer([*taught.aliases, *taught.voices, *stock], [*languages], [], {}, self.controls)

    def load(
        self, codec: "Codec", device: "torch.device", dtype: "torch.dtype | None"
    ) -> "Network":
        from timbrel.models.families.published_weights import load_network
        from timbrel.nn.devices import weight_bytes

        return load_network(self, device, dtype, beside=weight_bytes(codec))

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"codec": str(self.codec), "sampling": self.sampling.model_dump()}
        if not has_weights(self.base):  # a hub model's are not downloaded just to be described
            return facts
        repeats = Names(self.tied)
        sizes = {
            repeats.ours(name)[0]: size
            for path in weight_files(self.base, pickled=True)
            for name, size in tensor_sizes(path).items()
        }
        used = sum(size for name, size in sizes.items() if self.names.ours(name))
        return facts | {"parameters": used, "sample_rate": find_codec(self.codec).sample_rate}

    def tuning(self, asked: dict[str, Any]) -> dict[str, Any]:
        if asked.get("window_frames"):
            raise TimbrelError("This model learns from whole clips. Leave out window_frames.")
        full = asked.get("full", self.full_by_default and not LORA_SETTINGS & asked.keys())
        recipe = TUNING | self.lora_recipe | (self.full_recipe if full else {}) | {"full": full}
        return recipe | ({"batch_clips": None} if "batch_frames" in asked else {})

    def describe(self, voices: list[str], aliases: dict[str, str], languages: list[str]) -> Taught:
        """What a voice that is tuned on this model adds to it."""
        hub_codec = None if Path(self.config.codec).is_dir() else self.config.codec
        return Taught(voices=voices, aliases=aliases, languages=languages, codec=hub_codec)

    def generation_settings(self) -> dict[str, Any]:
        path = self.base / GENERATION_FILE
        values = read_json(path) if path.is_file() else {}
        return {name: value for name, value in values.items() if value is not None}


def split_rows(start: str, count: int) -> tuple[str, ...]:
    """Our names for a table that holds the rows of all codebooks."""
    return tuple(f"{start}.{index}" for index in range(count))
