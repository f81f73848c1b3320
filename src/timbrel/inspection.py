"""`info`: what a model or a dataset holds, read without loading it."""

from pathlib import Path
from typing import Any

from timbrel.data.dataset import INFO_FILE, Dataset
from timbrel.errors import TimbrelError
from timbrel.models.families.catalogue import read_family
from timbrel.models.folder import find_model


def info(thing: str | Path | None = None) -> dict[str, Any]:
    """Describe a prepared dataset, a voice or a model (by default the starter), in JSON values."""
    if thing is not None and Path(thing, INFO_FILE).is_file():
        return {"kind": "dataset", "path": str(thing)} | Dataset(Path(thing)).info.model_dump(
            mode="json"
        )
    try:
        folder = find_model(thing, weights=False)
    except TimbrelError as error:
        raise TimbrelError(f"{error} A dataset is a folder that `timbrel prepare` wrote.") from None
    family = read_family(folder)
    offer, voice = family.offer, family.voice
    return {
        "kind": "voice" if voice else "model",
        "path": str(folder),
        "family": family.name,
        "licence": family.licence,
        **({"base": voice.base.source, "taught": list(voice.speakers)} if voice else {}),
        "voices": offer.voices,
        "languages": offer.languages,
        "emotions": offer.emotions,
        "traits": list(offer.traits),
        "controls": offer.controls,
        **family.facts(),
    }
