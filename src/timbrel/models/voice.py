"""A tuned voice's folder: what it was taught, and which base it needs. No torch here."""

import hashlib
import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from timbrel.errors import TimbrelError
from timbrel.models.folder import (
    MODEL_FILES,
    TAUGHT_FILE,
    VOICE_FILE,
    download_model,
    published_type,
)
from timbrel.nn.shards import PICKLE_FILE, sample_tensors, weight_files
from timbrel.storage import Settings, read_settings

BASE_COPY = "base"
ADAPTER_CONFIG_FILE = "adapter_config.json"
ADAPTER_FILE, ADDED_FILE = "adapter_model.safetensors", "added.safetensors"
IDENTIFYING_FILES = ("config.json", "tokenizer.json", "tokenizer.model", TAUGHT_FILE, PICKLE_FILE)


class Base(Settings):
    source: str  # `starter`, a hub name or a folder
    revision: str | None  # of a hub model
    digest: str


class Voice(Settings):
    format: Literal["timbrel-voice/1"] = "timbrel-voice/1"
    base: Base
    speakers: dict[str, str]  # each taught voice -> that speaker's name in the recordings
    language: str
    held_out: list[int]  # the hashes of the sentences that were kept out of training
    best_step: int = 0
    full: bool = False  # whether every weight was trained, so that there is no adapter


class Taught(Settings):
    """What a voice adds to a published model. A merged model keeps it beside its config."""

    format: Literal["timbrel-taught/1"] = "timbrel-taught/1"
    voices: list[str] = Field(default_factory=list)
    aliases: dict[str, str] = Field(default_factory=dict)  # second names of voices
    languages: list[str] = Field(default_factory=list)
    codec: str | None = None  # a hub codec with its commit, unless the model brings its own
    variant: str | None = None  # of its family, where only the base's name told that


def read_taught(folder: Path) -> Taught | None:
    path = folder / TAUGHT_FILE
    return read_settings(Taught, path) if path.is_file() else None


def read_voice(folder: Path) -> Voice | None:
    return read_settings(Voice, folder / VOICE_FILE) if (folder / VOICE_FILE).is_file() else None


def digest_model(folder: Path) -> str:
    """A published model's weights are too large to read at every load, and are only sampled."""
    digest, tuned = hashlib.sha256(), [folder / ADAPTER_FILE, folder / ADDED_FILE]
    whole, sampled = [*(folder / name for name in MODEL_FILES), *tuned], []
    whole.append(folder / ADAPTER_CONFIG_FILE)
    if (is_model := published_type(folder)) or (folder / TAUGHT_FILE).is_file():
        weights = weight_files(folder, pickled=True) if is_model else tuned
        sampled = [path for path in weights if path.name != PICKLE_FILE and path.is_file()]
        whole = [folder / name for name in (*IDENTIFYING_FILES, ADAPTER_CONFIG_FILE)]
    for path in whole:
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    for path in sampled:
        digest.update(json.dumps(sample_tensors(path), sort_keys=True).encode())
    return digest.hexdigest()


def find_base(folder: Path, voice: Voice) -> Path:
    """The folder of the very model that the voice in `folder` was tuned on."""
    base, found = voice.base, folder / BASE_COPY
    if not found.is_dir():
        found = download_model(base.source, base.revision) if base.revision else Path(base.source)
    if digest_model(found) != base.digest:
        fault = f"{found} holds another model" if found.is_dir() else "that is not there"
        raise TimbrelError(
            f"The voice {folder} was tuned on {base.source} (digest {base.digest[:12]}), but "
            f"{fault}. Copy that very model to {folder / BASE_COPY}, or tune again."
        )
    return found
