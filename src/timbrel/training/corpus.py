"""Several datasets as one list of clips, split into training and validation by sentence."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from timbrel.codecs.catalogue import find_codec, same_codec
from timbrel.data.dataset import Dataset, Example
from timbrel.engine.options import read_weights
from timbrel.errors import TimbrelError
from timbrel.models.family import Config
from timbrel.text.normalise import normalise


@dataclass(frozen=True)
class HoldOut:
    share: float
    fewest_clips: int = 0
    most_clips: int = 200
    fewest_sentences: int = 50  # a smaller corpus can only be learnt by heart, and is not split


def holds_codes_of(dataset: Dataset, codec: str, revision: str) -> bool:
    """Names differ between copies of a codec, and revisions between the hub's and a copy."""
    info = dataset.info
    if info.codec_revision == revision:
        return True
    ours, theirs = find_codec(info.codec), find_codec(codec)
    unchanged = (ours.revision, theirs.revision) == (info.codec_revision, revision)
    return unchanged and same_codec(ours, theirs)


class Corpus:
    def __init__(
        self, folders: Sequence[Path], hold_out: HoldOut, renamed: Mapping[str, str] | None = None
    ) -> None:
        """`renamed` gives some speakers other names."""
        self._renamed = renamed or {}
        if not folders:
            raise TimbrelError("Name at least one dataset to train on.")
        self.datasets = [Dataset(folder) for folder in folders]
        first = self.datasets[0]
        for other in self.datasets:
            if not holds_codes_of(other, first.info.codec, first.info.codec_revision):
                raise TimbrelError(
                    f"{first.folder} and {other.folder} hold codes of different codecs. "
                    "Prepare both with one."
                )
        self.codec, self.codec_revision = first.info.codec, first.info.codec_revision
        self.codebooks = min(dataset.info.codebooks for dataset in self.datasets)
        self._starts = np.cumsum([0, *map(len, self.datasets)])
        self.frames = np.concatenate([d.index["frames"] for d in self.datasets]).astype(np.int64)
        self.speakers = np.concatenate(
            [
                np.array(self._rename(d.info.speakers), object)[d.index["speaker"]]
                for d in self.datasets
            ]
        )

        # Hashes are in random order, so the lowest are a fair sample, the same in every run.
        sentences = np.concatenate([dataset.index["sentence"] for dataset in self.datasets])
        distinct, takes = np.unique(sentences, return_counts=True)
        # Every speaker keeps a sentence, or its voice would be offered and never taught.
        last = dict(zip(self.speakers[order := sentences.argsort()], sentences[order], strict=True))
        spare = ~np.isin(distinct, list(last.values()))
        held = 0
        if hold_out.share and len(distinct) >= hold_out.fewest_sentences:
            wanted = np.clip(
                hold_out.share * len(sentences), hold_out.fewest_clips, hold_out.most_clips
            )
            held = min(int(np.searchsorted(takes[spare].cumsum(), wanted)) + 1, len(distinct) // 2)
        self.held_out: list[int] = distinct[spare][:held].tolist()
        is_held = np.isin(sentences, distinct[spare][:held])
        self.training, self.validation = np.flatnonzero(~is_held), np.flatnonzero(is_held)

    def __getitem__(self, number: int) -> Example:
        """The clip, with its text normalised."""
        example = self.example(number)
        text = normalise(example.text, example.language)
        return replace(example, text=text, speaker=self.speakers[number])

    def example(self, number: int) -> Example:
        """The clip as it is stored."""
        which = int(np.searchsorted(self._starts, number, side="right")) - 1
        return self.datasets[which][number - self._starts[which]]

    def check_suits(self, config: Config) -> None:
        drawn = config.head.drawn_codebooks
        if self.codebooks < drawn or not holds_codes_of(
            self.datasets[0], config.codec, config.codec_revision
        ):
            raise TimbrelError(
                f"The model needs at least {drawn} codebooks of {config.codec}, and the data has "
                f"{self.codebooks} of {self.codec}. Prepare it again with --model."
            )

    def names(self, kind: str) -> list[str]:
        """All `speakers`, `languages`, `emotions` or `traits`, in order of first appearance."""
        names = [name for dataset in self.datasets for name in getattr(dataset.info, kind)]
        return list(dict.fromkeys(self._rename(names) if kind == "speakers" else names))

    @property
    def levels(self) -> dict[str, dict[str, float]]:
        """See `DatasetInfo.levels`."""
        stored = {name: own for d in self.datasets for name, own in d.info.levels.items()}
        return dict(zip(self._rename(list(stored)), stored.values(), strict=True))

    @cached_property
    def voices(self) -> dict[str, dict[str, float]]:
        """Each speaker's weights. One named as a blend of others, `a:0.7,b:0.3`, teaches it."""
        names = self.names("speakers")
        ranges = dict.fromkeys(names, (0.0, 1.0))
        voices = {name: {name: 1.0} for name in names}
        for name in (name for name in names if "," in name):
            with suppress(TimbrelError):
                weights = read_weights("voice", name + " ", ranges)  # not as the name that it is
                if math.isclose(sum(weights.values()), 1, abs_tol=0.01):
                    voices[name] = weights
        return voices

    @property
    def own_voices(self) -> list[str]:
        return [name for name, weights in self.voices.items() if name in weights]

    def _rename(self, speakers: list[str]) -> list[str]:
        return [self._renamed.get(name, name) for name in speakers]
