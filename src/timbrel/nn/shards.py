"""Which files of a published folder hold its weights. Nothing here imports torch."""

from pathlib import Path

from timbrel.errors import TimbrelError
from timbrel.nn.published import Published
from timbrel.storage import read_settings

SINGLE_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"


class _Index(Published):
    weight_map: dict[str, str]


def shard_names(index: Path) -> list[str]:
    return sorted(set(read_settings(_Index, index).weight_map.values()))


def weight_files(folder: Path) -> list[Path]:
    if (folder / SINGLE_FILE).is_file():
        return [folder / SINGLE_FILE]
    if not (folder / INDEX_FILE).is_file():
        pickled = any(folder.glob("pytorch_model*.bin"))
        raise TimbrelError(
            f"{folder} has neither {SINGLE_FILE} nor {INDEX_FILE}. "
            + (
                "Its .bin weights are a pickle, which can run code; convert them to safetensors."
                if pickled
                else "Copy or download it again."
            )
        )
    shards = shard_names(folder / INDEX_FILE)
    for shard in shards:
        if Path(shard).name != shard or not (folder / shard).is_file():
            raise TimbrelError(
                f"{folder / INDEX_FILE} lists {shard}, which is not a file beside it. "
                "Copy or download the folder again."
            )
    return [folder / shard for shard in shards]
