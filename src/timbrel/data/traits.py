"""The traits that `prepare` measures: a clip's pace and pitch, relative to its speaker's usual."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from timbrel.data.clip import Clip
from timbrel.data.parts import Encoded
from timbrel.models.prompt import PACE_STEP

# The ratio to the usual speaking rate, and to the usual F0, that a value of 1 stands for.
UNIT_RATIOS = {"pace": PACE_STEP, "pitch": 2 ** (4 / 12)}
LARGEST_MEASURED = 2.5


class TraitScale:
    """The medians of a dataset's clips, which turn each clip's measures into traits."""

    def __init__(self, clips: Iterable[Encoded]) -> None:
        given: set[str] = set()
        values: defaultdict[tuple[str, ...], array[float]] = defaultdict(lambda: array("d"))
        for encoded in clips:
            given.update(encoded.clip.traits)
            for name, value in encoded.measures.items():
                values[name, *_peers(encoded.clip)].append(value)
        # The user's scale may be another, so one clip with the trait makes all of it theirs.
        self.names = [name for name in UNIT_RATIOS if name not in given]
        self._medians = {key: float(np.median(group)) for key, group in values.items()}

    @property
    def levels(self) -> dict[str, dict[str, float]]:
        levels: dict[str, dict[str, float]] = {}
        for (name, speaker, emotion), median in self._medians.items():
            if name == "level":
                levels.setdefault(speaker, {})[emotion] = round(median, 1)
        return levels

    def apply(self, encoded: Encoded) -> Clip:
        traits = dict.fromkeys(self.names, 0.0)
        for name in traits.keys() & encoded.measures.keys():
            ratio = encoded.measures[name] / self._medians[name, *_peers(encoded.clip)]
            units = math.log(ratio, UNIT_RATIOS[name])
            traits[name] = max(-LARGEST_MEASURED, min(units, LARGEST_MEASURED))
        return replace(encoded.clip, traits=encoded.clip.traits | traits)


def _peers(clip: Clip) -> tuple[str, str]:
    """An emotion has its own medians, or the traits would explain its pace and pitch away."""
    felt = sorted(name for name, strength in clip.emotions.items() if strength)
    return clip.speaker, max(felt, key=clip.emotions.__getitem__, default="")
