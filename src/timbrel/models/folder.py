"""Finding a model's folder and reading its config. Nothing here imports torch."""

import re
from pathlib import Path

from timbrel.codecs.catalogue import find_codec
from timbrel.errors import TimbrelError
from timbrel.models.config import CONFIG_FILE, WEIGHTS_FILE, ModelConfig
from timbrel.storage import read_settings
from timbrel.text.lexicon import LEXICON_FILE, Lexicon

STARTER = Path(__file__).parent.parent / "starter"
MODEL_FILES = (CONFIG_FILE, WEIGHTS_FILE, LEXICON_FILE)
VOICE_FILE = "voice.json"
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def find_model(model: str | Path | None) -> Path:
    """The folder of `model`: a model or a tuned voice by path, a hub name, or the starter."""
    if model is None or (model == "starter" and not Path(model, CONFIG_FILE).is_file()):
        return STARTER
    folder = Path(model).expanduser()
    if (
        not folder.exists()
        and isinstance(model, str)
        and HUB_NAME.fullmatch(model)
        and not folder.parent.exists()
    ):
        folder = download_model(model)
    for name in (CONFIG_FILE, VOICE_FILE if (folder / VOICE_FILE).is_file() else WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise TimbrelError(
                f"{model} is not a model: there is no {folder / name}. "
                "Name a folder that `timbrel train` or `tune` wrote, a hub model, or `starter`."
            )
    return folder


def download_model(name: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        # The config comes first, so that another kind of model is refused before its weights load.
        read_config(Path(hf_hub_download(name, CONFIG_FILE, revision=revision)).parent)
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(MODEL_FILES)))
    except (OSError, ValueError) as error:
        raise TimbrelError(
            f"{name} is no folder here, and it could not be fetched from the Hugging Face hub "
            f"({str(error).splitlines()[0]}). Check the name, or log in if the model is private."
        ) from None


def read_config(folder: Path) -> ModelConfig:
    config = read_settings(ModelConfig, folder / CONFIG_FILE)
    if config.codec_revision != find_codec(config.codec).revision:
        raise TimbrelError(
            f"{folder} was trained on revision {config.codec_revision} of {config.codec}, "
            "which this version of Timbrel does not use."
        )
    return config


def read_lexicon(folder: Path, config: ModelConfig) -> Lexicon | None:
    return Lexicon.load(folder) if config.prompt.phonemes else None
