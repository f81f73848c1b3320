"""The record that every reader yields. Nothing after the readers knows the source's layout."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Clip:
    id: str
    text: str
    speaker: str
    language: str
    origin: str  # file and line, for messages
    audio: Path | None = None
    codes: NDArray[np.integer] | None = None  # [frames, codebooks], in place of audio
    emotions: dict[str, float] = field(default_factory=dict)
    traits: dict[str, float] = field(default_factory=dict)
