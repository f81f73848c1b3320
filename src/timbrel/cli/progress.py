"""Progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS, LOG_SECONDS = 1.0, 15.0


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total). A terminal gets one line, a log one now and then."""
    began = shown = time.monotonic()
    in_terminal = sys.stderr.isatty()

    def show(done: int, total: int) -> None:
        nonlocal shown
        if done and (now := time.monotonic()) - shown > (
            QUIET_SECONDS if in_terminal else LOG_SECONDS
        ):
            shown, left = now, (now - began) * (total - done) / done
            line = f"{label}: {done} of {total} pieces, {left / 60:.1f} min left  "
            print(line, end="\r" if in_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if in_terminal and shown != began:
            print(file=sys.stderr)
