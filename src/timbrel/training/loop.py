"""The training loop: update, validate, save, and stop cleanly when asked."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from timbrel.errors import TimbrelError
from timbrel.memory import trim_heap
from timbrel.training.checkpoints import Progress, RunFolder
from timbrel.training.config import Machine, Schedule
from timbrel.training.learner import Learner
from timbrel.training.optimiser import learning_rate_share, make_optimisers
from timbrel.training.report import Report
from timbrel.training.sampler import Items, Sampler
from timbrel.training.update import guarded_update
from timbrel.training.validation import validate

LOG_EVERY = 10  # steps
WARM_UP_BATCHES = 4
MOST_STEPS_BETWEEN_VALIDATIONS = 2000


@dataclass
class Loop:
    learner: Learner
    sampler: Sampler
    folder: RunFolder
    report: Report
    recipe: Schedule
    machine: Machine
    steps: int
    progress: Progress
    on_published: Callable[[int], None]  # called with the step, once the folder has new weights

    def __post_init__(self) -> None:
        self._optimisers = make_optimisers(self.learner.model, self.recipe, self.learner.dtype)
        tenth = min(MOST_STEPS_BETWEEN_VALIDATIONS, max(1, self.steps // 10))
        self._validate_every = self.machine.validate_every or tenth
        self._saved_at = time.monotonic()

    def run(self, score_first: bool = False) -> Progress:
        """Train to the last step. After Ctrl-C or SIGTERM, save and raise `KeyboardInterrupt`."""
        self.folder.restore(self.learner.model, self._optimisers)
        with _stop_requests() as stop:
            self._warm_up()
            if score_first and not self.progress.step and len(self.sampler.validation):
                self._score()
            while self.progress.step < self.steps:
                batches = self.sampler.epoch(self.progress.epoch)
                for items in batches[self.progress.batch :]:
                    self._take_step(items, stop)
                    if self.progress.step == self.steps:
                        break
                # A tiny corpus has thousands of epochs, of which only the eventful are reported.
                aloud = len(batches) >= LOG_EVERY or self.progress.step == self.steps
                self.report.epoch(
                    self.progress.epoch, self.progress.step, self.progress.incidents, aloud
                )
                self._note(epoch=self.progress.epoch + 1, batch=0, incidents=[])
        return self.progress

    def _warm_up(self) -> None:
        """Compile on the same batches at every start, so a resumed run has the same kernels."""
        if self.learner.compiled:
            self.report.say("Compiling the model, which takes a minute or two.")
            batches = self.sampler.epoch(0)[:WARM_UP_BATCHES]
            self.learner.warm_up_on(self.sampler.lessons(self._share(items)) for items in batches)

    def _take_step(self, items: Items, stop: threading.Event) -> None:
        updated = self._update(items)
        step = self.progress.step
        due = updated and (step % self._validate_every == 0 or step == self.steps)
        if due:
            self._validate()
        overdue = time.monotonic() - self._saved_at > 60 * self.machine.checkpoint_minutes
        stopping, overdue = map(
            any, zip(*self.learner.ranks.gather((stop.is_set(), overdue)), strict=True)
        )
        if due or overdue or stopping:
            self.folder.save(
                self.learner.model, self._optimisers, self.progress, self.machine.keep_checkpoints
            )
            self._saved_at = time.monotonic()
        if stopping and step < self.steps:
            self.report.say(
                f"Stopped and saved at step {step}. Run the same command again to go on."
            )
            raise KeyboardInterrupt

    def _update(self, items: Items) -> bool:
        before = self.progress
        rate = self.recipe.learning_rate * learning_rate_share(before.step, self.steps, self.recipe)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group.get("boost", 1)
        lessons = self.sampler.lessons(self._share(items), before.epoch)
        seed = [self.recipe.seed, before.epoch, before.batch]
        outcome = guarded_update(
            self.learner, self._optimisers, lessons, seed, self.recipe.max_gradient_norm
        )
        self._note(
            step=before.step + outcome.updated,
            batch=before.batch + 1,
            skips_in_a_row=0 if outcome.updated else before.skips_in_a_row + 1,
            incidents=before.incidents + outcome.incidents,
        )
        if self.progress.skips_in_a_row >= self.machine.max_skips_in_a_row:
            guard, clips = outcome.incidents[-1]
            self.report.epoch(before.epoch, before.step, self.progress.incidents, aloud=True)
            raise TimbrelError(
                f"{self.progress.skips_in_a_row} updates in a row were skipped at step "
                f"{before.step}, the last for {guard} (clips {', '.join(clips[:5])}). "
                "Check those clips, or lower learning_rate."
            )
        if outcome.updated:
            self.report.advance(self.progress.step, outcome.loss)
            if self.progress.step % LOG_EVERY == 0:
                trim_heap()  # Kernels that are cached for each shape break the heap into pieces.
                values = {
                    "loss": outcome.loss,
                    "audio_loss": outcome.loss - outcome.text_loss,
                    "text_loss": outcome.text_loss,
                    "gradient_norm": outcome.gradient_norm,
                    "learning_rate": rate,
                }
                aloud = (
                    not len(self.sampler.validation)
                    and self.progress.step % self._validate_every < LOG_EVERY
                )
                with self.learner.ranks.together():
                    self.report.scores(self.progress.step, "training", values, aloud)
        return outcome.updated

    def _validate(self) -> None:
        """Publish the best weights so far; with nothing held out, those are the latest."""
        step, loss = self.progress.step, self._score() if len(self.sampler.validation) else None
        best = math.inf if self.progress.best_loss is None else self.progress.best_loss
        if loss is None or loss < best:
            self.folder.publish(self.learner.model, step)
            self._note(best_step=step, best_loss=loss)
            self.on_published(step)

    def _score(self) -> float:
        scores = validate(self.learner, self.sampler.lessons(self._share(self.sampler.validation)))
        with self.learner.ranks.together():
            self.report.scores(self.progress.step, "validation", scores, aloud=True)
        # The loss can go on falling while a model unlearns how to stop.
        return scores["loss"] + (1 - scores["stop_at_ends"])

    def _share(self, items: Items) -> Items:
        return items[self.learner.ranks.rank :: self.learner.ranks.count]

    def _note(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update=changes)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that no update is cut in half."""
    stop = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
