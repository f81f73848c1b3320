"""What a run tells its owner: progress on standard error, `logs/metrics.jsonl` and TensorBoard."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeRemainingColumn

from timbrel.audio.signal import Samples
from timbrel.training.checkpoints import cannot_write
from timbrel.training.update import NON_FINITE_GRADIENTS, NON_FINITE_LOSS, OUT_OF_MEMORY

LISTED_CLIPS = 8


class Report:
    """Silent unless `active`, so that every rank can make the same calls."""

    def __init__(self, folder: Path, first_step: int, steps: int, active: bool) -> None:
        self._logs, self._active, self._steps = folder / "logs", active, steps
        self._console = Console(
            stderr=True, quiet=not active, markup=False, highlight=False, soft_wrap=True
        )
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeRemainingColumn())
        self._bar = Progress(
            *columns, console=self._console, speed_estimate_period=300, transient=True
        )
        self._task = self._bar.add_task("training", total=steps, completed=first_step)
        self._board: Any = None
        if active:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                self.say('For TensorBoard curves and audio samples: pip install ".[train]"')
            else:
                self._board = SummaryWriter(self._logs, purge_step=first_step + 1)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        if self._board:
            self._board.close()

    @property
    def takes_audio(self) -> bool:
        return self._board is not None

    def say(self, message: str) -> None:
        self._console.print(message)

    def advance(self, step: int, loss: float) -> None:
        self._bar.update(self._task, completed=step, description=f"loss {loss:.3f}")

    def scores(self, step: int, kind: str, values: dict[str, float], aloud: bool) -> None:
        self._log({"step": step, kind: values})
        for name, value in values.items() if self._board else ():
            self._board.add_scalar(f"{kind}/{name}", value, step)
        if aloud:
            left = self._bar.tasks[self._task].time_remaining
            listed = ", ".join(f"{name} {value:.3g}" for name, value in values.items())
            self.say(
                f"Step {step}/{self._steps}, {kind}: {listed}"
                + (f" ({left / 60:.0f} min left)" if left else "")
            )

    def audio(self, step: int, samples: Samples, sample_rate: int) -> None:
        self._board.add_audio("sample", samples.clip(-1, 1), step, sample_rate)

    def epoch(
        self, number: int, step: int, incidents: list[tuple[str, list[str]]], aloud: bool
    ) -> None:
        """The guards that fired in an epoch, with their clips."""
        if not (aloud or incidents):
            return
        counts = Counter(guard for guard, _ in incidents)
        self._log({"step": step, "epoch": number + 1, "incidents": incidents})
        parts = []
        for guard in (NON_FINITE_LOSS, NON_FINITE_GRADIENTS, OUT_OF_MEMORY):
            clips = list(
                dict.fromkeys(name for kind, names in incidents if kind == guard for name in names)
            )
            more = " and more in logs/metrics.jsonl" * (len(clips) > LISTED_CLIPS)
            parts.append(
                f"{guard} {counts[guard]}"
                + f" ({', '.join(clips[:LISTED_CLIPS])}{more})" * bool(clips)
            )
        self.say(f"Epoch {number + 1}: {'; '.join(parts)}")

    def _log(self, record: dict[str, Any]) -> None:
        if not self._active:
            return
        try:
            self._logs.mkdir(exist_ok=True)
            with (self._logs / "metrics.jsonl").open("a", encoding="utf-8") as log:
                print(json.dumps(record), file=log)
        except OSError as error:
            raise cannot_write(self._logs, error) from None
