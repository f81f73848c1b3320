"""A published model's weights: mapped into its network, and written back under their own names."""

import shutil
from pathlib import Path

import torch
from torch import Tensor

from timbrel.codecs.folder import BUNDLED
from timbrel.models.adapter import add_lora, fold_in, read_adapter
from timbrel.models.families.published import PublishedFamily
from timbrel.models.network import Network
from timbrel.models.voice import ADDED_FILE
from timbrel.nn.devices import check_memory
from timbrel.nn.loading import load_strictly, read_checkpoint, read_tensors, write_tensors
from timbrel.nn.names import Names
from timbrel.nn.shards import SINGLE_FILE, weight_files

CPU = torch.device("cpu")
WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")


def load_network(
    family: PublishedFamily,
    device: torch.device = CPU,
    dtype: torch.dtype | None = None,
    *,
    folded: bool = True,
    copies: int = 1,
    beside: int = 0,
) -> Network:
    """On a CPU and in their stored dtype, the tensors are the mapped files themselves.

    Unless `folded`, a voice's adapter stands beside the matrices, as in training. `copies` is how
    many times the weights must fit in memory, `beside` so many other bytes.
    """
    repeats, stored = Names(family.tied), read_checkpoint(family.base, pickled=True)
    once = {repeats.ours(name)[0]: tensor for name, tensor in stored.items()}
    once |= {name: stored[name] for name in once.keys() & stored.keys()}
    with torch.device("meta"):
        network = family.build()
    load_strictly(network, once, family.base, family.names)
    tensors = network.state_dict()
    dtype = dtype or max(tensors.values(), key=Tensor.numel).dtype
    weights = sum(tensor.numel() for tensor in tensors.values())
    check_memory(copies * weights * dtype.itemsize + beside, device, family.folder)
    if voice := family.voice:
        tensors |= read_tensors(family.folder / ADDED_FILE)
        if folded and not voice.full:
            fold_in(tensors, family.folder, family.paths, dtype)
        load_strictly(network, tensors, family.folder)
    network.to(device, dtype)
    if voice and not (folded or voice.full):
        lora, adapter = read_adapter(family.folder, family.paths)
        add_lora(network, lora, family.paths)
        load_strictly(network, network.state_dict() | adapter, family.folder)
        network.to(device, dtype)
    return network.eval()


def write_merged(voice: PublishedFamily, output: Path) -> None:
    """The base's files with the voice's changes, one shard at a time, in the base's dtypes."""
    assert voice.voice
    output.mkdir()
    repeats, trained = Names(voice.tied), read_tensors(voice.folder / ADDED_FILE)
    for path in weight_files(voice.base, pickled=True):
        stored = read_tensors(path)
        parts = {name: voice.names.ours(repeats.ours(name)[0]) for name in stored}
        before: dict[str, Tensor] = {}
        for name, ours in parts.items():
            before.update(zip(ours, stored[name].tensor_split(len(ours) or 1), strict=False))
        after = before | trained
        if not voice.voice.full:
            fold_in(after, voice.folder, voice.paths, only=before.keys())
        for name, ours in parts.items():
            # A pickle's tied tensors share memory, which safetensors refuses.
            if any(after[part] is not before[part] for part in ours) or path.suffix == ".bin":
                changed = [after[part] for part in ours] or [stored[name]]
                stored[name] = torch.cat(changed).to(stored[name].dtype)
        name = SINGLE_FILE if path.suffix == ".bin" else path.name
        write_tensors(stored, output / name, {"format": "pt"})  # which transformers 4 asks for
    for path in (*voice.base.iterdir(), *voice.base.glob(BUNDLED + "*")):
        is_weights = path.parent == voice.base and path.suffix in WEIGHT_SUFFIXES
        if path.is_file() and not is_weights and not path.name.startswith("."):
            target = output / path.relative_to(voice.base)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
