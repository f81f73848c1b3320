"""Several datasets as one list of clips, split into training and validation by sentence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from timbrel.data.dataset import Dataset, Example
from timbrel.errors import TimbrelError
from timbrel.text.normalise import normalise

MAX_VALIDATION_CLIPS = 200
FEWEST_SENTENCES_TO_SPLIT = 50  # a smaller corpus can only be learnt by heart


class Corpus:
    def __init__(self, folders: Sequence[Path], validation_share: float) -> None:
        if not folders:
            raise TimbrelError("Name at least one dataset to train on.")
        self.datasets = [Dataset(folder) for folder in folders]
        first = self.datasets[0]
        for other in self.datasets:
            if (other.info.codec, other.info.codec_revision) != (
                first.info.codec,
                first.info.codec_revision,
            ):
                raise TimbrelError(
                    f"{first.folder} and {other.folder} hold codes of different codecs. "
                    "Prepare both with one."
                )
        self.codec, self.codec_revision = first.info.codec, first.info.codec_revision
        self.codebooks = min(dataset.info.codebooks for dataset in self.datasets)
        self._starts = np.cumsum([0, *map(len, self.datasets)])
        self.frames = np.concatenate([d.index["frames"] for d in self.datasets]).astype(np.int64)
        self.speakers = np.concatenate(
            [np.array(d.info.speakers, object)[d.index["speaker"]] for d in self.datasets]
        )

        # Hashes are in random order, so the lowest are a fair sample, the same in every run.
        sentences = np.concatenate([dataset.index["sentence"] for dataset in self.datasets])
        distinct, takes = np.unique(sentences, return_counts=True)
        held = 0
        if validation_share and len(distinct) >= FEWEST_SENTENCES_TO_SPLIT:
            wanted = min(MAX_VALIDATION_CLIPS, validation_share * len(sentences))
            held = min(int(np.searchsorted(takes.cumsum(), wanted)) + 1, len(distinct) // 2)
        is_held = sentences < distinct[held]
        self.training, self.validation = np.flatnonzero(~is_held), np.flatnonzero(is_held)

    def __getitem__(self, number: int) -> Example:
        """The clip, with its text normalised."""
        which = int(np.searchsorted(self._starts, number, side="right")) - 1
        example = self.datasets[which][number - self._starts[which]]
        return replace(example, text=normalise(example.text, example.language))

    def names(self, kind: str) -> list[str]:
        """All `speakers`, `languages`, `emotions` or `traits`, in order of first appearance."""
        return list(dict.fromkeys(name for d in self.datasets for name in getattr(d.info, kind)))
