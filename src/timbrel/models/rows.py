"""What a prompt format hands to a model: rows of ids, and which of them are scored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_CODE = -1
BARRED, ALLOWED, FORCED = 0, 1, 2  # what a step may do about stopping


@dataclass(frozen=True)
class Rows:
    """One sequence of T rows. Each row's hidden state gives the next frame, or stop."""

    ids: NDArray[np.int64]  # [T, 1 + K]: a text id (0 for none), then codes (or NO_CODE)
    positions: NDArray[np.float32]  # [T]
    two_way: int  # this many leading rows see each other in both directions
    controls: NDArray[np.float32]  # [C], the conditioning of the whole sequence


@dataclass(frozen=True)
class Lesson:
    """Rows with their targets: the last rows give `frames` in order and then, if `ends`, stop.

    Under a delay pattern, the row that stops is the first of `drain` that finish earlier frames.
    """

    name: str
    rows: Rows
    frames: NDArray[np.int64]  # [F, the head's targets]
    ends: bool
    drain: int = 0
