"""The settings of a training run, from a TOML file and from options."""

import math
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from timbrel.errors import TimbrelError
from timbrel.models.config import SIZES, Architecture
from timbrel.storage import Settings, parse_settings

ATTENTION_VARIABLE = "TIMBREL_ATTENTION"
Beta = Annotated[float, Field(ge=0, lt=1)]
FEWEST_DEFAULT_STEPS = 200


class Schedule(Settings):
    """What decides the weights that a run ends with. A resumed run must have the same."""

    steps: PositiveInt | None = None  # by default, enough for `epochs`
    epochs: PositiveFloat = 12.0
    seed: int = Field(0, ge=0, lt=2**63)
    batch_frames: PositiveInt = 3200  # per update, over all ranks
    batch_clips: PositiveInt | None = None  # in place of `batch_frames`
    learning_rate: PositiveFloat = 3e-3
    vector_boost: PositiveFloat = 1.0  # times that rate for the conditioning vectors
    decay_share: float = Field(0.6, ge=0, le=1)
    warm_up: float | None = Field(None, ge=0)  # steps, or below 1 a share of them
    decay: Literal["late", "linear", "cosine"] = "late"  # only `late` holds the peak for a while
    optimiser: Literal["muon", "adamw"] = "muon"  # for the hidden matrices
    betas: tuple[Beta, Beta] = (0.9, 0.98)
    weight_decay: float = Field(0.1, ge=0)
    max_gradient_norm: PositiveFloat = 2.0
    validation_share: float = Field(0.02, ge=0, le=0.5)
    window_frames: PositiveInt | None = 500  # a longer clip is cut into windows
    window_overlap: NonNegativeInt = 25
    shortest_tail: NonNegativeInt = 25

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        if self.window_frames and self.window_overlap + self.shortest_tail >= min(
            self.window_frames, self.batch_frames
        ):
            raise ValueError(
                "window_overlap + shortest_tail must be below window_frames and batch_frames"
            )
        return self

    def count_steps(self, frames: int, clips: int) -> int:
        if self.batch_clips:
            return self.steps or math.ceil(self.epochs * math.ceil(clips / self.batch_clips))
        return self.steps or self.default_steps(frames)

    def default_steps(self, frames: int) -> int:
        return max(FEWEST_DEFAULT_STEPS, math.ceil(self.epochs * frames / self.batch_frames))


class Recipe(Schedule):
    model: Architecture
    lexicon: Path | None = None


ScheduleT = TypeVar("ScheduleT", bound=Schedule)


class Machine(Settings):
    """How a run is carried out. These may change when it is resumed."""

    piece_rows: int = Field(8192, ge=32)  # rows in one forward pass; lower it to save memory
    attention: Literal["auto", "flash", "efficient", "cudnn", "math"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    compile: bool | None = None  # by default, when the run is long enough to repay it
    checkpoint_activations: bool = False
    parallel: Literal["ddp", "fsdp"] = "ddp"
    validate_every: PositiveInt | None = None  # steps; by default a tenth of the run, at most 2000
    checkpoint_minutes: PositiveFloat = 10.0
    keep_checkpoints: PositiveInt = 3
    max_skips_in_a_row: PositiveInt = 10


def read_training_config(file: Path | None, options: dict[str, Any]) -> tuple[Recipe, Machine]:
    values = read_options(file, options)
    size = str(values.pop("size", "small"))
    if size not in SIZES:
        raise TimbrelError(f"There is no size {size!r}. Choose from: {', '.join(SIZES)}.")
    values = _merge({"model": SIZES[size]}, values)
    if head := values.pop("head", None):
        values = _merge(values, {"model": {"head": {"kind": head}}})
    return split_settings(Recipe, values, file or "Training settings")


def read_options(file: Path | None, options: dict[str, Any]) -> dict[str, Any]:
    """Options that are not None win over the environment, and that over the file."""
    values: dict[str, Any] = {}
    if file:
        try:
            values = tomllib.loads(file.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise TimbrelError(f"{file} cannot be read as a TOML config: {error}") from None
        if isinstance(values.get("lexicon"), str):
            values["lexicon"] = file.parent / values["lexicon"]
    if kernel := os.environ.get(ATTENTION_VARIABLE):
        values["attention"] = kernel
    return _merge(values, {name: value for name, value in options.items() if value is not None})


def split_settings(
    kind: type[ScheduleT], values: dict[str, Any], origin: object
) -> tuple[ScheduleT, Machine]:
    machine = {name: values.pop(name) for name in Machine.model_fields if name in values}
    return parse_settings(kind, values, origin), parse_settings(Machine, machine, origin)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _merge(base[name], value) if nested else value
    return merged
