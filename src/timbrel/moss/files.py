"""Finding the files that a processor is made from. It needs none of the model's weights."""

from pathlib import Path

from timbrel.codecs.folder import CONFIG_FILE
from timbrel.codecs.hub import fetch, fetch_optional
from timbrel.errors import TimbrelError
from timbrel.models.families.moss_delay import SETTINGS_FILE
from timbrel.models.families.moss_template import PROCESSOR_FILE
from timbrel.models.families.plain_text import TOKENIZER_FILE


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
