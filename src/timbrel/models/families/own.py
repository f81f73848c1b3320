"""Timbrel's own family, which `train` makes. Nothing here imports torch until a model loads."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from timbrel.codecs.catalogue import find_codec
from timbrel.models.config import SCALE, WEIGHTS_FILE, ModelConfig
from timbrel.models.delivery import Offer
from timbrel.models.family import Family
from timbrel.models.folder import STARTER, read_config, read_lexicon
from timbrel.models.prompt import PromptFormat, offer_of
from timbrel.nn.shards import tensor_sizes
from timbrel.text.lexicon import Lexicon

if TYPE_CHECKING:
    import torch

    from timbrel.codecs.base import Codec
    from timbrel.models.speech_model import SpeechModel


class OwnFamily(Family):
    name, exports, lora_scope = "timbrel", True, "(backbone|head)"

    @cached_property
    def config(self) -> ModelConfig:
        return read_config(self.folder)

    @property
    def offer(self) -> Offer:
        return offer_of(self.config)

    @cached_property
    def lexicon(self) -> Lexicon | None:
        return read_lexicon(self.base, self.config)

    @property
    def licence(self) -> str:
        return "apache-2.0" if self.base == STARTER else super().licence

    def prompts(self) -> PromptFormat:
        return PromptFormat(self.config, self.lexicon)

    def load(
        self, codec: "Codec", device: "torch.device", dtype: "torch.dtype | None"
    ) -> "SpeechModel":
        from timbrel.models.weights import load_model

        model = load_model(self.folder, self.config, codec.codebooks)
        model.embedder.space.keep(self.config.head.drawn_codebooks)
        return model.to(device, dtype)

    def facts(self) -> dict[str, Any]:
        config, sizes = self.config, tensor_sizes(self.base / WEIGHTS_FILE)
        return {
            "format": config.format,
            "parameters": sum(size for name, size in sizes.items() if not name.endswith(SCALE)),
            "codec": config.codec,
            "sample_rate": find_codec(config.codec).sample_rate,
            "alphabet": config.prompt.alphabet,
            "sampling": config.sampling.model_dump(),
        }
