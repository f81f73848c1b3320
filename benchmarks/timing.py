"""Timing contestants in turns, and printing how they compare."""

import statistics
import time
from collections.abc import Callable, Mapping

OURS = "timbrel"  # ratios are taken against the contestant of this name


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(
    contestants: Mapping[str, Callable[[], float]], runs: int, warm_ups: int = 1
) -> dict[str, float]:
    """The median of each contestant's figure. Taking turns shares the machine's moods fairly."""
    figures: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(warm_ups + runs):
        for name, measure in contestants.items():
            time.sleep(0.1)  # lets the threads of the last contestant go idle
            figures[name].append(measure())
    return {name: statistics.median(values[warm_ups:]) for name, values in figures.items()}


def report(
    title: str,
    figures: Mapping[str, float],
    unit: str,
    *,
    less_is_better: bool = False,
    floor: float | None = None,
) -> None:
    """Print each figure, and how many times better ours is. `floor` is the hardware's limit."""
    ours = figures[OURS]

    def lead(other: float) -> float:
        return other / ours if less_is_better else ours / other

    print(title)
    for name, figure in figures.items():
        ratio = "" if name == OURS else f"ratio {lead(figure):.2f}"
        print(f"  {name:36}{figure:10.4g} {unit:14}{ratio}".rstrip(), flush=True)
    if floor is not None:
        print(
            f"  {'hardware limit':36}{floor:10.4g} {unit:14}reached {lead(floor):.0%}", flush=True
        )
