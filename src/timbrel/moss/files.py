"""Finding the files that a processor is made from. It needs none of the model's weights."""

from pathlib import Path

from timbrel.codecs.folder import BUNDLED, CONFIG_FILE
from timbrel.codecs.hub import fetch, fetch_optional
from timbrel.errors import TimbrelError
from timbrel.models.families.moss_prompt import PROCESSOR_FILE, TOKENIZER_FILE
from timbrel.nn.published import read_json

CODEC, SETTINGS_FILE = "OpenMOSS-Team/MOSS-Audio-Tokenizer", "processor_config.json"


def find_folder(name: str, revision: str | None) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if name.count("/") != 1 or folder.parent.exists():
        raise TimbrelError(f"{name} is neither a folder nor the name of a model on the hub.")
    folder = fetch(name, CONFIG_FILE, revision).parent  # named after its commit
    fetch(name, TOKENIZER_FILE, folder.name)
    fetch_optional(name, PROCESSOR_FILE, folder.name)
    fetch_optional(name, SETTINGS_FILE, folder.name)
    return folder


def codec_of(folder: Path) -> str | Path:
    if (folder / BUNDLED).is_dir():
        return folder / BUNDLED
    settings = read_json(folder / SETTINGS_FILE) if (folder / SETTINGS_FILE).is_file() else {}
    key = "audio_tokenizer_name_or_path"
    return (settings.get("audio_tokenizer") or {}).get(key) or settings.get(key) or CODEC
