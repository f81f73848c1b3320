"""The delay pattern: codebook k of a frame is written k rows after its first."""

import numpy as np
from numpy.typing import NDArray


def apply_delay(codes: NDArray[np.integer], pad: int) -> NDArray[np.int64]:
    """Frames [F, K, ...] -> rows [F + K - 1, K, ...], with `pad` where no frame reaches."""
    frames, codebooks = codes.shape[:2]
    rows = np.full((frames + codebooks - 1, *codes.shape[1:]), pad, np.int64)
    for codebook in range(codebooks):
        rows[codebook : codebook + frames, codebook] = codes[:, codebook]
    return rows


def remove_delay(rows: NDArray[np.integer]) -> NDArray[np.integer]:
    """Rows [T, K] -> the frames that they hold whole, [max(0, T - K + 1), K]."""
    codebooks = np.arange(rows.shape[1])
    places = np.arange(len(rows) - len(codebooks) + 1)[:, None] + codebooks
    return np.take_along_axis(rows, places, axis=0)
