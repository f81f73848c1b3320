"""A codec in its published layout: its config, and a digest of it. Nothing here imports torch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timbrel.codecs.configs import LiquidConfig, MimiConfig
from timbrel.codecs.moss_config import MossCodecConfig
from timbrel.errors import TimbrelError
from timbrel.nn.published import read_json
from timbrel.nn.shards import sample_tensors, weight_files
from timbrel.storage import parse_settings

CONFIG_FILE, BUNDLED = "config.json", "audio_tokenizer/"
# The settings of Mimi that the shapes of its tensors do not tell.
MIMI_IDENTITY = {"sampling_rate", "num_attention_heads", "sliding_window", "norm_eps"}
CodecConfig = MimiConfig | LiquidConfig | MossCodecConfig
KINDS: dict[str, type[CodecConfig]] = {
    "mimi": MimiConfig,
    "liquid_codec": LiquidConfig,
    "moss-audio-tokenizer": MossCodecConfig,
    "speech_tokenizer": MossCodecConfig,  # as version 1 calls itself
}


@dataclass(frozen=True)
class CodecFolder:
    path: Path
    config: CodecConfig
    values: dict[str, Any]  # the config as it was written
    prefix: str = ""  # of its tensors' names, in files that it shares with a model

    def digest(self) -> str:
        """Of the config and the tensors, whatever their prefix, shards and neighbours."""
        samples: dict[str, str] = {}
        for file in weight_files(self.path):
            samples |= sample_tensors(file, self.prefix)
        # Each release of transformers writes Mimi's config in its own way.
        config, settings = self.config, self.values
        if isinstance(config, MimiConfig):
            settings = config.model_dump(include=MIMI_IDENTITY)
        described = json.dumps([settings, samples], sort_keys=True)
        return "files-" + hashlib.sha256(described.encode()).hexdigest()[:32]


def read_folder(path: Path) -> CodecFolder:
    """`path` is a codec's folder, or that of a model which brings its codec along."""
    if (path / BUNDLED / CONFIG_FILE).is_file():
        path = path / BUNDLED
    values, prefix = read_json(path / CONFIG_FILE), ""
    if values.get("model_type") == "csm":
        values, prefix = {"model_type": "mimi"} | (values.get("codec_config") or {}), "codec_model."
    if (kind := KINDS.get(str(values.get("model_type")))) is None:
        raise TimbrelError(
            f"{path} holds no codec that Timbrel has: its model_type is "
            f"{values.get('model_type')!r}, not one of {', '.join(KINDS)}."
        )
    config: CodecConfig = parse_settings(kind, values, path / CONFIG_FILE)
    return CodecFolder(path, config, values, prefix)
