"""Low-rank adapters (LoRA), stored as peft stores them.

`paths` are the names that a publisher's code has for our modules. Where it fuses several layers
into one, they share their `lora_A`, and their `lora_B` are the rows of its one.
"""

import json
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from timbrel.errors import TimbrelError
from timbrel.models.voice import ADAPTER_CONFIG_FILE, ADAPTER_FILE, ADDED_FILE, Base
from timbrel.nn.gradients import trains_eagerly
from timbrel.nn.loading import read_tensors, write_tensors
from timbrel.nn.low_rank import AdaptedProduct
from timbrel.nn.names import Names
from timbrel.storage import Settings, atomic, parse_settings

PREFIX, DOWN, UP = "base_model.model.", ".lora_A.weight", ".lora_B.weight"
OUR_PATHS = Names({})


class Lora(Settings):
    r: PositiveInt
    lora_alpha: PositiveFloat
    lora_dropout: float = Field(ge=0, lt=1)
    target_modules: str  # matches whole module paths


class LoraLinear(nn.Module):
    """A linear layer plus its adapter. The layer's own tensors keep their names."""

    def __init__(self, base: nn.Linear, lora: Lora) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.scale, self.dropout = lora.lora_alpha / lora.r, nn.Dropout(lora.lora_dropout)
        self.lora_A = nn.Linear(base.in_features, lora.r, bias=False, device=base.weight.device)
        self.lora_B = nn.Linear(lora.r, base.out_features, bias=False, device=base.weight.device)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, x: Tensor) -> Tensor:
        if trains_eagerly(self) and not self.weight.requires_grad:
            if torch.is_autocast_enabled(x.device.type):
                x = x.to(torch.get_autocast_dtype(x.device.type))
            matrices = (self.lora_A.weight, self.lora_B.weight, self.weight, self.bias)
            output: Tensor = AdaptedProduct.apply(x, *matrices, self.scale, self.dropout.p)
            return output
        change: Tensor = self.lora_B(self.lora_A(self.dropout(x)) * self.scale)
        return functional.linear(x, self.weight, self.bias) + change


def add_lora(model: nn.Module, lora: Lora, paths: Names = OUR_PATHS) -> None:
    linear = {name: part for name, part in model.named_modules() if isinstance(part, nn.Linear)}
    layers = dict.fromkeys(map(paths.published, linear))
    if not (chosen := [name for name in layers if re.fullmatch(lora.target_modules, name)]):
        kinds = dict.fromkeys(re.sub(r".*\.(?!\d)|\.\d+$", "", name) for name in layers)
        raise TimbrelError(f"The targets match no layer. Choose from: {', '.join(kinds)}.")
    for name in chosen:
        parts = {ours: LoraLinear(linear[ours], lora) for ours in paths.ours(name)}
        for ours, part in parts.items():
            part.lora_A = next(iter(parts.values())).lora_A
            model.set_submodule(ours, part)


def save_tuned(
    trained: dict[str, Tensor],
    lora: Lora | None,
    base: Base,
    folder: Path,
    paths: Names = OUR_PATHS,
) -> None:
    """The adapter's tensors go into peft's files, and the tensors trained whole beside them."""
    downs = {paths.published(name): t for name, t in trained.items() if name.endswith(DOWN)}
    ups = paths.to_published({name: t for name, t in trained.items() if name.endswith(UP)})
    adapter = {PREFIX + name: tensor for name, tensor in (downs | ups).items()}
    with atomic(folder / ADDED_FILE) as partial:
        write_tensors({n: t for n, t in trained.items() if not n.endswith((DOWN, UP))}, partial)
    if lora:
        with atomic(folder / ADAPTER_FILE) as partial:
            write_tensors(adapter, partial)
        origin = {"base_model_name_or_path": base.source, "revision": base.revision}
        config = {"peft_type": "LORA", "task_type": None, "bias": "none", **origin, **dict(lora)}
        _write_config(folder, config)


def set_alpha(folder: Path, alpha: float) -> None:
    """Scale a stored adapter, in the way that peft reads too."""
    _write_config(folder, _read_config(folder) | {"lora_alpha": alpha})


def _write_config(folder: Path, config: dict[str, Any]) -> None:
    with atomic(folder / ADAPTER_CONFIG_FILE) as partial:
        partial.write_text(json.dumps(config, indent=1) + "\n")


def _read_config(folder: Path) -> dict[str, Any]:
    path = folder / ADAPTER_CONFIG_FILE
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy the voice again.") from None


def read_adapter(folder: Path, paths: Names = OUR_PATHS) -> tuple[Lora, dict[str, Tensor]]:
    """The tensors come under our names."""
    stored = {name: v for name, v in _read_config(folder).items() if name in Lora.model_fields}
    lora = parse_settings(Lora, stored, folder / ADAPTER_CONFIG_FILE)
    adapter = {n.removeprefix(PREFIX): t for n, t in read_tensors(folder / ADAPTER_FILE).items()}
    downs = {ours: t for n, t in adapter.items() if n.endswith(DOWN) for ours in paths.ours(n)}
    return lora, paths.to_ours(adapter) | downs


def fold_in(
    tensors: dict[str, Tensor],
    folder: Path,
    paths: Names = OUR_PATHS,
    dtype: torch.dtype | None = None,
    only: Container[str] | None = None,
) -> None:
    """Add the adapter in `folder` to the matrices that it adapts, or to `only` those named.

    The sums are made in float32, and kept in `dtype` or else in that of each matrix.
    """
    lora, adapter = read_adapter(folder, paths)
    for layer in {name.removesuffix(DOWN).removesuffix(UP) for name in adapter}:
        if only is not None and layer + ".weight" not in only:
            continue
        try:
            weight, change = tensors[layer + ".weight"], adapter[layer + UP] @ adapter[layer + DOWN]
            merged = weight.float() + change.view(weight.shape) * (lora.lora_alpha / lora.r)
        except (KeyError, RuntimeError):
            raise TimbrelError(
                f"{folder / ADAPTER_FILE} does not fit its base at {layer}. Copy the voice again."
            ) from None
        tensors[layer + ".weight"] = merged.to(dtype or weight.dtype)
