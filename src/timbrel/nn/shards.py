"""Which files of a published folder hold its weights. Nothing here imports torch."""

import hashlib
import json
import math
from pathlib import Path

from safetensors import SafetensorError, safe_open

from timbrel.errors import TimbrelError
from timbrel.nn.published import Published
from timbrel.storage import read_settings

SINGLE_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
# Beside this, CSM's repository has a model.safetensors in another layout, with another rotation.
PREFERRED_INDEX_FILE = "transformers.safetensors.index.json"
PICKLE_FILE = "pytorch_model.bin"  # all that MOSS-TTS-Nano comes in
SAMPLE_BYTES = 1024


class _Index(Published):
    weight_map: dict[str, str]


def shard_names(index: Path) -> list[str]:
    return sorted(set(read_settings(_Index, index).weight_map.values()))


def find_index(folder: Path) -> Path | None:
    """That of the shards to read, unless the weights are one file."""
    names = [PREFERRED_INDEX_FILE, *[INDEX_FILE] * (not (folder / SINGLE_FILE).is_file())]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def has_weights(folder: Path) -> bool:
    index = find_index(folder)
    if index:
        return all((folder / shard).is_file() for shard in shard_names(index))
    return (folder / SINGLE_FILE).is_file() or (folder / PICKLE_FILE).is_file()


def weight_files(folder: Path, pickled: bool = False) -> list[Path]:
    """If `pickled`, a file of tensors that torch saved will do."""
    if not (index := find_index(folder)):
        for name in (SINGLE_FILE, *[PICKLE_FILE] * pickled):
            if (folder / name).is_file():
                return [folder / name]
        raise TimbrelError(
            f"{folder} has neither {SINGLE_FILE} nor {INDEX_FILE}. "
            + (
                "Its .bin weights are a pickle, which can run code; convert them to safetensors."
                if any(folder.glob("pytorch_model*.bin"))
                else "Copy or download it again."
            )
        )
    shards = shard_names(index)
    for shard in shards:
        if Path(shard).name != shard or not (folder / shard).is_file():
            raise TimbrelError(
                f"{index} lists {shard}, which is not a file beside it. "
                "Copy or download the folder again."
            )
    return [folder / shard for shard in shards]


def tensor_sizes(path: Path) -> dict[str, int]:
    if path.name == PICKLE_FILE:
        from timbrel.nn.loading import read_tensors

        return {name: tensor.numel() for name, tensor in read_tensors(path).items()}
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: math.prod(file.get_slice(name).get_shape()) for name in names}
    except SafetensorError as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.") from None


def sample_tensors(path: Path, prefix: str = "") -> dict[str, str]:
    """A digest of each tensor's type, shape, start, middle and end.

    Training changes those, and it takes milliseconds however large the file is.
    """
    try:
        return _sample_tensors(path, prefix)
    except (OSError, ValueError, KeyError) as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.") from None


def _sample_tensors(path: Path, prefix: str) -> dict[str, str]:
    samples, size = {}, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        data_start = 8 + int.from_bytes(file.read(8), "little")
        if data_start > size:
            raise ValueError("it is no safetensors file")
        for name, entry in json.loads(file.read(data_start - 8)).items():
            if name == "__metadata__" or not name.startswith(prefix):
                continue
            start, end = entry["data_offsets"]
            if data_start + end > size:
                raise ValueError("it is cut short")
            digest = hashlib.sha256(f"{entry['dtype']}{entry['shape']}".encode())
            length = min(SAMPLE_BYTES, end - start)
            for offset in (start, (start + end - length) // 2, end - length):
                file.seek(data_start + offset)
                digest.update(file.read(length))
            samples[name.removeprefix(prefix)] = digest.hexdigest()
    return samples
