"""The settings of a tuning run, and their defaults."""

import math
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from timbrel.errors import TimbrelError
from timbrel.models.adapter import Lora
from timbrel.models.family import Family
from timbrel.storage import Settings
from timbrel.training.config import Machine, Schedule, read_options, split_settings

FEWEST_STEPS, ENOUGH_STEPS = 60, 150
FULL_LEARNING_RATE = 5e-4


class TuneRecipe(Schedule):
    epochs: PositiveFloat = 9.0
    batch_frames: PositiveInt = 1200
    learning_rate: PositiveFloat = 1.5e-3
    vector_boost: PositiveFloat = 8.0
    decay_share: float = Field(0.8, ge=0, le=1)
    weight_decay: float = Field(0.0, ge=0)
    validation_share: float = Field(0.06, ge=0, le=0.5)
    rank: PositiveInt = 32
    alpha: PositiveFloat | None = None  # by default, twice the rank
    dropout: float = Field(0.0, ge=0, lt=1)
    # Layer names such as q_proj, or one regular expression over whole module paths.
    targets: list[str] | str = r"(backbone|head)\..*(_proj|queries\.\d+|remainder)"
    full: bool = False

    def default_steps(self, frames: int) -> int:
        """`epochs` passes over minutes of speech. Hours need fewer: steps grow with their root."""
        wanted = self.epochs * frames / self.batch_frames
        if "epochs" in self.model_fields_set:
            return math.ceil(wanted)
        return math.ceil(max(FEWEST_STEPS, min(wanted, math.sqrt(wanted * ENOUGH_STEPS))))

    def lora(self, scope: str) -> Lora | None:
        """`scope` matches the start of the paths in which a layer's bare name counts."""
        pattern = self.targets
        if isinstance(pattern, list) or re.fullmatch(r"[\w, ]+", pattern):
            names = pattern if isinstance(pattern, list) else pattern.replace(",", " ").split()
            pattern = rf"{scope}\.(.*\.)?({'|'.join(map(re.escape, names))})(\.\d+)?"
        try:
            re.compile(pattern)
        except re.error as error:
            raise TimbrelError(f"The targets are not a regular expression ({error}).") from None
        alpha = self.alpha or 2 * self.rank
        lora = Lora(
            r=self.rank, lora_alpha=alpha, lora_dropout=self.dropout, target_modules=pattern
        )
        return None if self.full else lora


class TuneIdentity(Settings):
    format: Literal["timbrel-tuning/1"] = "timbrel-tuning/1"
    recipe: TuneRecipe
    datasets: list[str]  # their digests
    base: str  # its digest
    name: str | None


def read_tuning_config(
    file: Path | None, options: dict[str, Any], family: Family
) -> tuple[TuneRecipe, Machine]:
    values = {"keep_checkpoints": 1} | read_options(file, options)
    values = family.tuning(values) | values
    if values.get("full"):
        values.setdefault("learning_rate", FULL_LEARNING_RATE)
    return split_settings(TuneRecipe, values, file or "Tuning settings")
