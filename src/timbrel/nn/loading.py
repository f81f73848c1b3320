"""Tensor files, and strict loading of weights."""

from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from timbrel.errors import TimbrelError
from timbrel.nn.names import Names
from timbrel.nn.shards import PICKLE_FILE, weight_files


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Memory-mapped in their stored dtype, so a tensor takes memory only once it is used."""
    try:
        if path.name == PICKLE_FILE:  # `weights_only` builds tensors, and refuses to run anything
            return dict(torch.load(path, "cpu", weights_only=True, mmap=True))
        return load_file(path)
    except UnpicklingError:
        raise TimbrelError(f"{path} holds more than tensors, so it is not safe to load.") from None
    except (SafetensorError, OSError, RuntimeError) as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.") from None


def read_checkpoint(folder: Path, pickled: bool = False) -> dict[str, Tensor]:
    """The tensors of a published folder, whether they are in one file or in shards."""
    tensors: dict[str, Tensor] = {}
    for path in weight_files(folder, pickled):
        shard = read_tensors(path)
        if repeated := shard.keys() & tensors.keys():
            raise TimbrelError(f"{path} repeats the tensor {min(repeated)}. Download it again.")
        tensors |= shard
    return tensors


def write_tensors(
    tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    path.touch()
    usual = path.stat().st_mode
    save_file(tensors, path, metadata)
    path.chmod(usual)  # safetensors leaves its files readable by their owner alone


def load_strictly(
    module: nn.Module, tensors: dict[str, Tensor], origin: Path, names: Names | None = None
) -> None:
    """Give `module` these very tensors. A missing, extra or misshapen one is an error by name.

    With `names`, the tensors come under their published names, which errors then use too.
    """
    names = names or Names({})
    tensors = names.to_ours(tensors)
    wanted = module.state_dict()
    faults = {
        "missing": wanted.keys() - tensors.keys(),
        "unexpected": tensors.keys() - wanted.keys(),
        "wrong shape": {
            n for n in wanted.keys() & tensors.keys() if wanted[n].shape != tensors[n].shape
        },
    }
    if any(faults.values()):
        listed = (
            f"{fault}: {', '.join(sorted(set(map(names.published, ours)))[:5])}"
            for fault, ours in faults.items()
            if ours
        )
        raise TimbrelError(f"The tensors in {origin} do not fit its config ({'; '.join(listed)}).")
    module.load_state_dict(tensors, assign=True)
