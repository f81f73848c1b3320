"""Which family a folder belongs to. Nothing here imports torch, or a family that is not needed."""

from importlib import import_module
from pathlib import Path

from timbrel.models.families.own import OwnFamily
from timbrel.models.family import Family
from timbrel.models.folder import PUBLISHED, published_type
from timbrel.models.voice import find_base, read_voice


def read_family(folder: Path) -> Family:
    """`folder` holds a model or a tuned voice."""
    voice = read_voice(folder)
    base = find_base(folder, voice) if voice else folder
    if (model_type := published_type(base)) is None:
        return OwnFamily(folder, base)
    family: Family = import_module(f"{__package__}.{PUBLISHED[model_type]}").FAMILY(folder, base)
    return family
