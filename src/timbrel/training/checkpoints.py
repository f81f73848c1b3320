"""A run's folder: its checkpoints, and the best weights at its top."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field
from safetensors import SafetensorError
from torch import Tensor, nn

from timbrel.errors import TimbrelError
from timbrel.models.config import CONFIG_FILE, WEIGHTS_FILE, ModelConfig
from timbrel.models.folder import TAUGHT_FILE, read_config
from timbrel.models.voice import Taught
from timbrel.models.weights import save_weights
from timbrel.nn.loading import read_tensors, write_tensors
from timbrel.nn.ranks import Ranks
from timbrel.storage import Settings, atomic, read_settings, write_settings
from timbrel.text.lexicon import Lexicon
from timbrel.training.ownership import own
from timbrel.training.sharding import shard_like, whole

PROGRESS_FILE, OPTIMISER_FILE = "progress.json", "optimiser.safetensors"


class Progress(Settings):
    """With weights and optimiser state, all that a run needs to go on: seeds derive from it."""

    format: Literal["timbrel-checkpoint/1"] = "timbrel-checkpoint/1"
    step: int = 0  # updates made
    epoch: int = 0
    batch: int = 0  # the next one of this epoch
    skips_in_a_row: int = 0
    best_step: int | None = None
    best_loss: float | None = None
    # Of this epoch: (guard, clip ids).
    incidents: list[tuple[str, list[str]]] = Field(default_factory=list)


class RunFolder:
    made_before_the_run: tuple[str, ...] = ()

    def __init__(self, folder: Path, ranks: Ranks) -> None:
        self.folder, self._ranks = folder, ranks
        self._checkpoints = folder / "checkpoints"

    @contextmanager
    def claimed(self, identity: Settings) -> Iterator[None]:
        """Lock the folder for this run. One that holds anything else is refused."""
        with ExitStack() as stack:
            with self._writing():
                if self._ranks.leads:
                    stack.enter_context(own(self.folder, identity, self.made_before_the_run))
            yield

    def clear_leftovers(self) -> None:
        """Remove what a kill left half written."""
        with self._writing():
            for folder in (self.folder, self._checkpoints) if self._ranks.leads else ():
                for left in folder.glob(".partial-*"):
                    shutil.rmtree(left) if left.is_dir() else left.unlink()

    def stored_config(self) -> ModelConfig | None:
        """That of the checkpoints, if there are any."""
        return read_config(self.folder) if self._last() else None

    def describe_model(self, config: ModelConfig | Taught, lexicon: Lexicon | None) -> None:
        with self._writing():
            if self._ranks.leads:
                if lexicon:
                    lexicon.save(self.folder)
                name = TAUGHT_FILE if isinstance(config, Taught) else CONFIG_FILE
                write_settings(config, self.folder / name)

    def publish(self, model: nn.Module, step: int) -> None:
        """Make these the weights that the folder speaks with."""
        weights = _trained_weights(model)
        with self._writing():
            if self._ranks.leads:
                self._write_weights(weights, step)

    def _write_weights(self, trained: dict[str, Tensor], step: int) -> None:
        save_weights(trained, self.folder)

    def save(
        self,
        model: nn.Module,
        optimisers: list[torch.optim.Optimizer],
        progress: Progress,
        keep: int,
    ) -> None:
        weights = _trained_weights(model)
        moments = {
            f"{name}/{key}": whole(value).cpu()
            for name, parameter, optimiser in _owners(model, optimisers)
            for key, value in optimiser.state.get(parameter, {}).items()
        }
        target = self._checkpoints / f"step-{progress.step:09d}"
        with self._writing():
            if self._ranks.leads and not target.exists():
                with atomic(target) as partial:
                    partial.mkdir()
                    write_tensors(weights, partial / WEIGHTS_FILE)
                    write_tensors(moments, partial / OPTIMISER_FILE)
                    write_settings(progress, partial / PROGRESS_FILE)
                for old in sorted(self._checkpoints.glob("step-*"))[:-keep]:
                    shutil.rmtree(old)

    def last_progress(self) -> Progress:
        last = self._last()
        return read_settings(Progress, last / PROGRESS_FILE) if last else Progress()

    @torch.no_grad()
    def restore(self, model: nn.Module, optimisers: list[torch.optim.Optimizer]) -> None:
        """Load the last checkpoint, if any. It holds whole tensors, so any number of ranks can."""
        if not (last := self._last()):
            return
        weights, moments = read_tensors(last / WEIGHTS_FILE), read_tensors(last / OPTIMISER_FILE)
        owners = {
            name: (parameter, optimiser)
            for name, parameter, optimiser in _owners(model, optimisers)
        }
        for name, (parameter, _) in owners.items():
            parameter.copy_(shard_like(weights[name], parameter))
        for label, value in moments.items():
            name, key = label.split("/")
            parameter, optimiser = owners[name]
            placed = shard_like(value, parameter) if value.dim() else value.to(parameter.device)
            optimiser.state[parameter][key] = placed.clone()

    def _last(self) -> Path | None:
        return max(self._checkpoints.glob("step-*"), default=None)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._ranks.together():
            try:
                yield
            except (OSError, SafetensorError) as error:
                raise cannot_write(self.folder, error) from None


def cannot_write(folder: Path, error: Exception) -> TimbrelError:
    return TimbrelError(
        f"Cannot write to {folder} ({error}). Earlier checkpoints are intact: "
        "free some space, then run the same command again."
    )


def _stored_names(model: nn.Module) -> dict[Tensor, str]:
    """Each tensor's first name. Unlike `named_parameters`, this has FSDP put its shards back."""
    names: dict[Tensor, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        names.setdefault(tensor, name)
    return names


def _trained_weights(model: nn.Module) -> dict[str, Tensor]:
    names = _stored_names(model)
    return {name: whole(p.detach()).cpu() for p, name in names.items() if p.requires_grad}


def _owners(
    model: nn.Module, optimisers: list[torch.optim.Optimizer]
) -> Iterator[tuple[str, Tensor, torch.optim.Optimizer]]:
    """Each trained parameter with its stored name and its optimiser."""
    names = _stored_names(model)
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            for parameter in group["params"]:
                yield names[parameter], parameter, optimiser
