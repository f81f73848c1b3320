"""How long text takes to say, fitted from the lengths of whole clips with no alignment."""

from collections.abc import Sequence

import numpy as np

SHORTEST = 0.3  # frames; even a space keeps its neighbours apart


def fit_timing(
    texts: Sequence[list[int]], frames: Sequence[int], speakers: Sequence[str], vocabulary: int
) -> tuple[list[float], dict[str, float]]:
    """Frames per text id, and each speaker's stretch of them, by alternating least squares."""
    counts = np.stack([np.bincount(ids, minlength=vocabulary) for ids in texts]).astype(np.float64)
    lengths = np.asarray(frames, np.float64)
    names, speaker_of = np.unique(speakers, return_inverse=True)
    average = lengths.sum() / counts.sum()
    durations = np.full(vocabulary, average)
    weighted = counts / lengths[:, None]  # the error of a sum grows with its length
    # Seldom seen ids are pulled towards the average; less so in a corpus to be learnt by heart.
    pull = np.eye(vocabulary) * min(5.0, len(texts) / 100)
    for _ in range(3):
        stretch = np.bincount(speaker_of, lengths) / np.bincount(speaker_of, counts @ durations)
        target = weighted.T @ (lengths / stretch[speaker_of]) + pull.sum(axis=1) * average
        durations = np.linalg.solve(weighted.T @ counts + pull, target).clip(min=SHORTEST)
    stretch = np.bincount(speaker_of, lengths) / np.bincount(speaker_of, counts @ durations)
    return durations.round(4).tolist(), dict(
        zip(names.tolist(), stretch.round(4).tolist(), strict=True)
    )
