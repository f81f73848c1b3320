"""Made-up clips, and the updates that `train` and `tune` make on them, one at a time."""

import time
from pathlib import Path

import numpy as np
import torch

from timbrel.codecs.catalogue import CodecSpec
from timbrel.data.clip import Clip
from timbrel.data.writer import write_dataset
from timbrel.nn.ranks import Ranks
from timbrel.training.config import Machine, Schedule
from timbrel.training.corpus import Corpus
from timbrel.training.learner import Learner
from timbrel.training.optimiser import make_optimisers
from timbrel.training.run import Pupil, _training_mode
from timbrel.training.sampler import Sampler
from timbrel.training.update import guarded_update

SECONDS = (2, 10)
WORDS = "the old man said that he would not go home until all of them had seen his boat "


def write_clips(
    folder: Path, count: int, codec: CodecSpec, codebooks: int, letters_a_second: float
) -> Path:
    """A dataset of random codes, with lengths spread evenly over `SECONDS`."""
    rng = np.random.default_rng(0)

    def clip(number: int) -> Clip:
        seconds = rng.uniform(*SECONDS)
        codes = rng.integers(codec.codebook_size, size=(int(seconds * codec.frame_rate), codebooks))
        text = (WORDS * 3)[rng.integers(len(WORDS)) :][: round(seconds * letters_a_second)]
        return Clip(str(number), text.strip(), "anna", "en", "", codes=codes)

    write_dataset(folder, map(clip, range(count)), codec, codebooks)
    return folder


def finished_at(device: torch.device) -> float:
    """The time, once the device has done all that it was given."""
    torch.get_device_module(device).synchronize()
    return time.perf_counter()


class Stepper:
    def __init__(
        self, pupil: Pupil, corpus: Corpus, recipe: Schedule, machine: Machine, device: torch.device
    ) -> None:
        self.device, self.recipe = device, recipe
        self.sampler = Sampler(corpus, pupil.prompts, recipe)
        self.batches = self.sampler.epoch(0)
        filler = self.sampler.lessons(self.batches[0][:1])[0]
        steps = recipe.steps or len(self.batches)
        self.learner = Learner(pupil.model, machine, Ranks(0, 1, device), steps, filler)
        self._optimisers = make_optimisers(pupil.model, recipe, self.learner.dtype)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = recipe.learning_rate / 10  # as early in the warm-up

    def seconds(self, numbers: range) -> float:
        """For the numbered batches, from the dataset's files to the new weights."""
        with _training_mode(self.device):
            start = finished_at(self.device)
            for number in numbers:
                self._step(number)
            return finished_at(self.device) - start

    def _step(self, number: int) -> None:
        lessons, limit = (
            self.sampler.lessons(self.batches[number], 0),
            self.recipe.max_gradient_norm,
        )
        outcome = guarded_update(self.learner, self._optimisers, lessons, [number], limit)
        if outcome.incidents:
            raise SystemExit(f"A step met a guard: {outcome.incidents[0][0]}.")
