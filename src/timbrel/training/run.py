"""What `train` and `tune` share: one run of the loop, from a built model to its best weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from timbrel.models.network import Network
from timbrel.models.prompting import Prompts
from timbrel.nn.ranks import Ranks
from timbrel.training.checkpoints import Progress, RunFolder
from timbrel.training.config import Machine, Schedule
from timbrel.training.corpus import Corpus
from timbrel.training.learner import Learner
from timbrel.training.loop import Loop
from timbrel.training.report import Report
from timbrel.training.sampler import Sampler
from timbrel.training.validation import check_text_is_wired


@dataclass(frozen=True)
class Pupil:
    model: Network
    prompts: Prompts
    on_published: Callable[[int, Report], None] = lambda step, report: None
    starts_trained: bool = False  # so that its first weights are worth a score


def run(
    enrol: Callable[[], Pupil],
    corpus: Corpus,
    schedule: Schedule,
    machine: Machine,
    folder: RunFolder,
    ranks: Ranks,
) -> Progress:
    """Train the model that `enrol` builds, from the folder's last checkpoint if it has one."""
    frames = int(corpus.frames[corpus.training].sum())
    steps = schedule.count_steps(frames, len(corpus.training))
    progress = folder.last_progress()
    with (
        _training_mode(ranks.device),
        Report(folder.folder, progress.step, steps, ranks.leads) as report,
    ):
        if progress.step >= steps:
            report.say(f"{folder.folder} is already finished, at step {progress.step}.")
            return progress
        folder.clear_leftovers()
        pupil = enrol()
        model, sampler = pupil.model.to(ranks.device), Sampler(corpus, pupil.prompts, schedule)
        if model.marks_text:
            check_text_is_wired(model, sampler.lessons(sampler.epoch(0)[0]))
        shortest = sampler.training[[(sampler.training[:, 3] - sampler.training[:, 1]).argmin()]]
        learner = Learner(model, machine, ranks, steps, filler=sampler.lessons(shortest)[0])
        parameters = sum(p.numel() for p in model.parameters() if p.requires_grad)
        report.say(
            f"Training {parameters / 1e6:.1f} M parameters for {steps} steps on "
            f"{len(corpus.training)} clips, with {len(corpus.validation)} held out."
            + f" Resuming from step {progress.step}."
            * (progress.step > 0)
        )
        loop = Loop(
            learner,
            sampler,
            folder,
            report,
            schedule,
            machine,
            steps,
            progress,
            lambda step: pupil.on_published(step, report),
        )
        progress = loop.run(score_first=pupil.starts_trained)
        report.say(f"Done. {folder.folder} speaks with the weights of step {progress.best_step}.")
        return progress


@contextmanager
def _training_mode(device: torch.device) -> Iterator[None]:
    """Set torch's process-wide switches for a run, and put them back after it."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    switches: Any = torch.utils.deterministic
    fills = switches.fill_uninitialized_memory
    if device.type == "cpu":
        torch.use_deterministic_algorithms(True)  # a resumed run must repeat bit for bit
        switches.fill_uninitialized_memory = False
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        torch.use_deterministic_algorithms(deterministic)
        switches.fill_uninitialized_memory = fills
