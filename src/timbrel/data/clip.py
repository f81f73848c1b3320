"""The records that every reader yields. Nothing after the readers knows the source's layout."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from timbrel.audio.reading import Recording
from timbrel.errors import TimbrelError

Codes = NDArray[np.integer]  # [frames, codebooks]


class Reason(StrEnum):
    """Why a clip is left out."""

    BAD_ROW = "bad-row"
    MISSING = "missing"
    UNREADABLE = "unreadable"
    BAD_CODES = "bad-codes"
    NO_TEXT = "no-text"
    SILENT = "silent"
    NOISE = "noise"
    CLIPPED = "clipped"
    DUPLICATE = "duplicate"
    TEXT_LENGTH = "text-length"
    UNALIGNED = "unaligned"
    SET_ASIDE = "set-aside"


class BadClip(TimbrelError):
    """A fault of one clip, which is listed and does not stop the run."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class Skip:
    id: str
    reason: Reason
    detail: str
    origin: str
    text: str = ""


@dataclass(frozen=True)
class Clip:
    """Text, speaker and language are "" where the source does not give them."""

    id: str
    text: str
    speaker: str
    language: str
    origin: str  # file and line, for messages
    audio: Recording | None = None
    codes: Codes | Path | None = None  # in place of audio
    emotions: dict[str, float] = field(default_factory=dict)
    traits: dict[str, float] = field(default_factory=dict)

    def skip(self, reason: Reason, detail: object) -> Skip:
        return Skip(self.id, reason, str(detail), self.origin, self.text)


Entry = Clip | Skip
