"""`merge`: a tuned voice as a model that stands alone."""

from pathlib import Path

from safetensors import SafetensorError

from timbrel.errors import TimbrelError
from timbrel.models.families.catalogue import read_family
from timbrel.models.folder import find_model
from timbrel.storage import atomic
from timbrel.threads import use_threads
from timbrel.training.kinds import kind_of


def merge(voice: str | Path, output: str | Path, *, threads: int | None = None) -> Path:
    """Write the tuned `voice` as a model in the new folder `output`, if it computes the same."""
    use_threads(threads)
    family, output = read_family(find_model(voice)), Path(output).expanduser()
    if not family.voice:
        raise TimbrelError(
            f"{family.folder} is a whole model already. Name a folder that `tune` wrote."
        )
    if output.is_file() or any(output.glob("*")):
        raise TimbrelError(f"{output} exists. Give a new or empty folder to -o.")
    try:
        with atomic(output.resolve()) as partial:
            kind_of(family).merge_into(partial)
    except (OSError, SafetensorError) as error:
        raise TimbrelError(f"Cannot write {output} ({error}). Check its free space.") from None
    return output
