"""Tensor files, and strict loading of weights."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from timbrel.errors import TimbrelError


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.") from None


def write_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    path.touch()
    usual = path.stat().st_mode
    save_file(tensors, path)
    path.chmod(usual)  # safetensors leaves its files readable by their owner alone


def load_strictly(module: nn.Module, tensors: dict[str, Tensor], origin: Path) -> None:
    """Give `module` these very tensors. A missing, extra or misshapen one is an error by name."""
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
            f"{fault}: {', '.join(sorted(names)[:5])}" for fault, names in faults.items() if names
        )
        raise TimbrelError(f"The tensors in {origin} do not fit its config ({'; '.join(listed)}).")
    module.load_state_dict(tensors, assign=True)
