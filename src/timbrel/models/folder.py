"""Finding a model's folder and reading its config. Nothing here imports torch."""

import re
from pathlib import Path

from timbrel.codecs.catalogue import find_codec
from timbrel.codecs.folder import BUNDLED
from timbrel.errors import TimbrelError
from timbrel.models.config import CONFIG_FILE, WEIGHTS_FILE, ModelConfig
from timbrel.nn.published import read_json
from timbrel.nn.shards import PICKLE_FILE, SINGLE_FILE, find_index, has_weights, shard_names
from timbrel.storage import read_settings
from timbrel.text.lexicon import LEXICON_FILE, Lexicon

STARTER = Path(__file__).parent.parent / "starter"
MODEL_FILES = (CONFIG_FILE, WEIGHTS_FILE, LEXICON_FILE)
VOICE_FILE = "voice.json"
TAUGHT_FILE = "timbrel.json"  # what tuning has added to a published model
# The `model_type` of each published family, and its module in `families`.
PUBLISHED = {
    "lfm3_audio": "lfm3",
    "moss_tts_delay": "moss_delay",
    "moss_tts_nano": "nano",
    "csm": "csm",
}
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def find_model(model: str | Path | None, weights: bool = True) -> Path:
    """The folder of `model`: a model or a tuned voice by path, a hub name, or the starter.

    Without `weights`, those of a published hub model are not downloaded.
    """
    if model is None or (model == "starter" and not Path(model, CONFIG_FILE).is_file()):
        return STARTER
    folder = Path(model).expanduser()
    if (
        not folder.exists()
        and isinstance(model, str)
        and HUB_NAME.fullmatch(model)
        and not folder.parent.exists()
    ):
        folder = download_model(model, weights=weights)
    if (folder / TAUGHT_FILE).is_file() or published_type(folder):
        return folder
    for name in (CONFIG_FILE, VOICE_FILE if (folder / VOICE_FILE).is_file() else WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise TimbrelError(
                f"{model} is not a model: there is no {folder / name}. "
                "Name a folder that `timbrel train` or `tune` wrote, a hub model, or `starter`."
            )
    return folder


def published_type(folder: Path) -> str | None:
    """The `model_type` of a published model, or None for any other folder."""
    values = read_json(folder / CONFIG_FILE) if (folder / CONFIG_FILE).is_file() else {}
    if "model_type" not in values:
        return None
    # MOSS-TTS-Local-Transformer calls itself a delay model, which it is not.
    model_type = "moss_tts_local" if "local_num_layers" in values else str(values["model_type"])
    if model_type not in PUBLISHED:
        raise TimbrelError(
            f"{folder} holds a model of type {model_type!r}, which Timbrel cannot run. It runs "
            "LFM3-Audio, MOSS-TTS (with TTSD, VoiceGenerator and SoundEffect), MOSS-TTS-Nano, CSM "
            "and its own models."
        )
    return model_type


def download_model(name: str, revision: str | None = None, weights: bool = True) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import GatedRepoError

    def fetch(*patterns: str) -> Path:
        return Path(snapshot_download(name, revision=folder.name, allow_patterns=list(patterns)))

    try:
        # The config comes first, so that another kind of model is refused before its weights load.
        folder = Path(hf_hub_download(name, CONFIG_FILE, revision=revision)).parent
        if not published_type(folder):
            read_config(folder)
            return fetch(*MODEL_FILES)
        fetch("*.json", "*.model", "*.jinja", "*.py", "*.txt", "README.md", "*LICENSE*")
        if weights:
            index = find_index(folder)
            fetch(BUNDLED + "*.safetensors", *(shard_names(index) if index else [SINGLE_FILE]))
        return fetch(PICKLE_FILE) if weights and not has_weights(folder) else folder
    except GatedRepoError:
        raise TimbrelError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, "
            "run `hf auth login`, and try again."
        ) from None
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
