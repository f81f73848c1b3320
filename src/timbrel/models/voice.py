"""A tuned voice's folder: what it was taught, and which base it needs. No torch here."""

import hashlib
from pathlib import Path
from typing import Literal

from timbrel.errors import TimbrelError
from timbrel.models.folder import MODEL_FILES, VOICE_FILE, download_model
from timbrel.storage import Settings, read_settings

BASE_COPY = "base"
ADAPTER_FILE, ADDED_FILE = "adapter_model.safetensors", "added.safetensors"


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


def read_voice(folder: Path) -> Voice | None:
    return read_settings(Voice, folder / VOICE_FILE) if (folder / VOICE_FILE).is_file() else None


def digest_model(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in (folder / name for name in (*MODEL_FILES, ADAPTER_FILE, ADDED_FILE)):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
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
