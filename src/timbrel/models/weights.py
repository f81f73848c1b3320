"""A model's weights on disk: float32, or 8 bits a weight with one scale per row."""

from pathlib import Path

import torch
from torch import Tensor

from timbrel.models.config import SCALE, WEIGHTS_FILE, ModelConfig
from timbrel.models.speech_model import SpeechModel
from timbrel.nn.loading import load_strictly, read_tensors, write_tensors
from timbrel.storage import atomic


def save_weights(tensors: dict[str, Tensor], folder: Path, eight_bit: bool = False) -> None:
    stored = dict(tensors)
    for name, tensor in tensors.items():
        if eight_bit and name.endswith(".weight") and tensor.dim() == 2 and len(tensor) > 1:
            scale = tensor.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127
            stored[name], stored[name + SCALE] = (tensor / scale).round().to(torch.int8), scale
    with atomic(folder / WEIGHTS_FILE) as partial:
        write_tensors(stored, partial)


def load_model(folder: Path, config: ModelConfig, codebooks: Tensor) -> SpeechModel:
    """The model in float32 on the CPU, ready to speak. `codebooks` are its codec's."""
    tensors = read_tensors(folder / WEIGHTS_FILE)
    for name in [name for name in tensors if name + SCALE in tensors]:
        tensors[name] = tensors[name] * tensors.pop(name + SCALE)
    with torch.random.fork_rng(devices=[]):  # building a model must not use up the caller's seed
        model = SpeechModel(config, codebooks)
    load_strictly(
        model, {name: tensor.float() for name, tensor in tensors.items()}, folder / WEIGHTS_FILE
    )
    return model.eval()
