"""A model's weights on disk: float32, or 8 bits a weight with one scale per row."""

from pathlib import Path

import torch
from torch import Tensor

from timbrel.models.adapter import fold_in
from timbrel.models.config import SCALE, WEIGHTS_FILE, ModelConfig, PromptConfig
from timbrel.models.speech_model import SpeechModel
from timbrel.models.voice import ADDED_FILE, find_base, read_voice
from timbrel.nn.loading import load_strictly, read_tensors, write_tensors
from timbrel.storage import atomic

CONTROLS, TOKENS = "embedder.controls", "embedder.tokens.weight"


def save_weights(tensors: dict[str, Tensor], folder: Path, eight_bit: bool = False) -> None:
    stored = dict(tensors)
    for name, tensor in tensors.items():
        if eight_bit and name.endswith(".weight") and tensor.dim() == 2 and len(tensor) > 1:
            scale = tensor.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127
            stored[name], stored[name + SCALE] = (tensor / scale).round().to(torch.int8), scale
    with atomic(folder / WEIGHTS_FILE) as partial:
        write_tensors(stored, partial)


def read_weights(folder: Path, adapted: bool = True) -> dict[str, Tensor]:
    """In float32. A tuned voice's are its base's with its changes, and LoRA's if `adapted`."""
    if voice := read_voice(folder):
        tensors = read_weights(find_base(folder, voice)) | read_tensors(folder / ADDED_FILE)
        if adapted and not voice.full:
            fold_in(tensors, folder)
        return tensors
    tensors = read_tensors(folder / WEIGHTS_FILE)
    for name in [name for name in tensors if name + SCALE in tensors]:
        tensors[name] = tensors[name] * tensors.pop(name + SCALE)
    return {name: tensor.float() for name, tensor in tensors.items()}


def build_model(
    tensors: dict[str, Tensor], config: ModelConfig, codebooks: Tensor, origin: Path
) -> SpeechModel:
    """The model in float32 on the CPU, ready to speak. `codebooks` are its codec's."""
    with torch.random.fork_rng(devices=[]):  # building a model must not use up the caller's seed
        model = SpeechModel(config, codebooks)
    load_strictly(model, tensors, origin)
    return model.eval()


def load_model(folder: Path, config: ModelConfig, codebooks: Tensor) -> SpeechModel:
    return build_model(read_weights(folder), config, codebooks, folder)


def carry_controls(table: Tensor, old: PromptConfig, new: PromptConfig) -> Tensor:
    """The conditioning vectors [C, width] of `old`, laid out for `new`.

    A new voice or language starts as the mean of the known ones, and an emotion or trait as none.
    """
    rows = dict(zip(old.controls, table, strict=True))
    starts = {
        kind: torch.stack([row for (own, _), row in rows.items() if own == kind]).mean(dim=0)
        for kind in ("voice", "language")
    }
    return torch.stack([rows.get(c, starts.get(c[0], 0 * table[0])) for c in new.controls])
