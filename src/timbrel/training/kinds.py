"""All that `tune` and `merge` do in one way for our own models, and in another for published."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from timbrel.models.config import ModelConfig
from timbrel.models.families.own import OwnFamily
from timbrel.models.families.published import PublishedFamily
from timbrel.models.family import Family
from timbrel.models.voice import Taught
from timbrel.training.enrolment import Course, enrol_own, enrol_published
from timbrel.training.merging import merge_own, merge_published
from timbrel.training.run import Pupil

LONGEST_PAUSE = 0.24  # seconds. Our models lay text evenly over time, which a long pause upsets.


@dataclass(frozen=True)
class Kind:
    enrol: Callable[[Course], tuple[Pupil, ModelConfig | Taught]]  # and its folder's description
    merge_into: Callable[[Path], None]
    longest_pause: float | None = None
    learns_slurring: bool = False  # so that its adapter may have to be turned down


def kind_of(family: Family) -> Kind:
    if isinstance(family, PublishedFamily):
        return Kind(partial(enrol_published, family), partial(merge_published, family))
    assert isinstance(family, OwnFamily)
    return Kind(
        partial(enrol_own, family), partial(merge_own, family), LONGEST_PAUSE, learns_slurring=True
    )
