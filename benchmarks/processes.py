"""Timing a whole process."""

import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil


def run_process(command: Sequence[object]) -> tuple[float, float]:
    """Its seconds and peak megabytes. Memory is sampled, as the system's own figure would start
    from this process's."""
    words, peak, start = [*map(str, command)], 0, time.perf_counter()

    def watch() -> None:
        nonlocal peak
        with suppress(psutil.NoSuchProcess):
            while process.returncode is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)

    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        threading.Thread(target=watch).start()
        output = process.communicate()[0]
    if process.returncode:
        raise subprocess.SubprocessError(f"{' '.join(words)} failed:\n{output.decode()[-2000:]}")
    return time.perf_counter() - start, peak / 1e6
