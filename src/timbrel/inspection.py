"""`info`: what a model or a dataset holds, read without loading it."""

import math
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from timbrel.codecs.catalogue import find_codec
from timbrel.data.dataset import INFO_FILE, Dataset
from timbrel.errors import TimbrelError
from timbrel.models.config import SCALE, WEIGHTS_FILE
from timbrel.models.folder import find_model, read_config
from timbrel.models.prompt import offer_of
from timbrel.models.voice import find_base, read_voice


def info(thing: str | Path | None = None) -> dict[str, Any]:
    """Describe a prepared dataset, a voice or a model (by default the starter), in JSON values."""
    if thing is not None and Path(thing, INFO_FILE).is_file():
        return {"kind": "dataset", "path": str(thing)} | Dataset(Path(thing)).info.model_dump(
            mode="json"
        )
    try:
        folder = find_model(thing)
    except TimbrelError as error:
        raise TimbrelError(f"{error} A dataset is a folder that `timbrel prepare` wrote.") from None
    config, voice = read_config(folder), read_voice(folder)
    offer = offer_of(config)
    tuned = {"base": voice.base.source, "taught": list(voice.speakers)} if voice else {}
    return {
        "kind": "voice" if voice else "model",
        "path": str(folder),
        "format": config.format,
        "family": config.family,
        "parameters": _count_parameters(
            (find_base(folder, voice) if voice else folder) / WEIGHTS_FILE
        ),
        **tuned,
        "codec": config.codec,
        "sample_rate": find_codec(config.codec).sample_rate,
        "voices": offer.voices,
        "languages": offer.languages,
        "emotions": offer.emotions,
        "traits": list(offer.traits),
        "controls": offer.controls,
        "alphabet": config.prompt.alphabet,
        "sampling": config.sampling.model_dump(),
    }


def _count_parameters(path: Path) -> int:
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return sum(
                math.prod(file.get_slice(n).get_shape()) for n in names if not n.endswith(SCALE)
            )
    except SafetensorError as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.") from None
