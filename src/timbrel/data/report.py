"""What `prepare` tells the user, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from timbrel.data.dataset import DatasetInfo
from timbrel.data.options import KEEPABLE
from timbrel.data.workspace import SKIPPED_FILE, Workspace

_SECONDS_BETWEEN_LOG_LINES = 30
_NAMES_SHOWN = 8


class Report:
    def __init__(self, quiet: bool) -> None:
        # Names and texts are the user's, so nothing in them is markup.
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
        )

    def say(self, line: str) -> None:
        self._console.print(line)

    @contextmanager
    def progress(self, activity: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Yield a function that counts finished work: a bar on a terminal, and lines in a log."""
        live = self._console.is_terminal
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=self._console, transient=True, disable=not live) as bar:
            task = bar.add_task(activity, total=total)
            logged = time.monotonic()

            def advance(count: int) -> None:
                nonlocal logged
                bar.advance(task, count)
                if not live and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
                    logged = time.monotonic()
                    done = f"{activity}: {bar.tasks[0].completed:,.0f}"
                    self.say(f"{done} of {total:,}" if total else done)

            yield advance

    def summarise(self, info: DatasetInfo, workspace: Workspace, guessed_language: bool) -> None:
        self.say(f"{workspace.folder}: {_count(info.clips, 'clip')}, {_length(info.seconds)}.")
        self.say(f"  Codec: {info.codec}, {info.codebooks} codebooks")
        for kind in ("speakers", "languages", "emotions", "traits"):
            if names := getattr(info, kind):
                more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
                self.say(f"  {kind.title()}: {', '.join(names[:_NAMES_SHOWN])}{more}")
        if guessed_language and "und" in info.languages:
            self.say(
                'Texts with no language that are not evidently English are marked "und", and their '
                "numbers are not read out. To name it, prepare a new folder with --language."
            )
        elif guessed_language:
            self.say('Texts with no language read as English, so they are marked "en".')
        if info.skipped:
            reasons = ", ".join(f"{n} {reason}" for reason, n in info.skipped_by_reason.items())
            self.say(f"Left out {_count(info.skipped, 'clip')}: {reasons}.")
            self.say(f"  Each is listed with its cause in {workspace.folder / SKIPPED_FILE}")
            if keepable := [reason for reason in info.skipped_by_reason if reason in KEEPABLE]:
                self.say(
                    f"  To keep such clips, prepare a new folder with --keep {','.join(keepable)}"
                )
        if workspace.cut_manifest.exists():
            self.say(
                f"Recordings were cut into the clips in {workspace.cut_manifest}. "
                "Correct their text there, then run this command again."
            )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _length(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} seconds"
    return f"{seconds / 60:.1f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
