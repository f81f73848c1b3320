"""Choosing a speaker encoder, and comparing voices by its vectors."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from timbrel.audio.signal import Samples
from timbrel.evaluation.ecapa import ECAPA_NAME, load_ecapa
from timbrel.evaluation.ge2e import GE2E_NAME, load_ge2e
from timbrel.nn.devices import choose_device

Vector = NDArray[np.float32]


class SpeakerEncoder(Protocol):
    name: str

    def embed(self, samples: Samples, rate: int) -> Vector:
        """A unit vector for the voice in one clip. The product of two is their similarity."""


def load_speaker_encoder(name: str | None = None, device: str | None = None) -> SpeakerEncoder:
    """`name` is `ge2e` (the default), `ecapa`, or an ECAPA model's hub name or folder."""
    place = choose_device(device)
    if name is None or name.lower() == GE2E_NAME:
        return load_ge2e().to(place)
    return load_ecapa(ECAPA_NAME if name.lower() == "ecapa" else name).to(place)


class SpeakerProfile:
    """A speaker, as the centroids that leave out each of their recordings in turn.

    No recording is compared with itself, and other clips meet centroids of just as many
    recordings, so the scores are comparable even when there are few.
    """

    def __init__(self, recordings: Sequence[Vector]) -> None:
        vectors = np.stack(recordings)
        sums = vectors.sum(axis=0) - vectors if len(vectors) > 1 else vectors
        self._centroids = sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def similarity(self, vector: Vector) -> float:
        return float(np.mean(self._centroids @ vector))

    def similarity_to_others(self, vector: Vector, recording: int) -> float | None:
        """For that recording or a version of it. None if it is the only one."""
        return float(self._centroids[recording] @ vector) if len(self._centroids) > 1 else None
