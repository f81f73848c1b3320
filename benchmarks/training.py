"""Measure how `train`'s start-up time and memory depend on the size of its dataset.

    python benchmarks/training.py [--hours 1 1000]

The datasets hold made-up codes; 1,000 hours take 1.5 GB of disk.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from prepare import peak_mebibytes, write_made_up_dataset

import timbrel


def measure_train(dataset: Path, steps: int) -> tuple[float, float]:
    """Seconds taken and peak MiB. Run it in a process of its own."""
    start = time.perf_counter()
    output = dataset.with_name(f"{dataset.name}-model")
    timbrel.train(
        dataset, output, size="tiny", steps=steps, validate_every=steps, validation_share=0
    )
    return time.perf_counter() - start, peak_mebibytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 1000])
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for hours in arguments.hours:
            dataset = Path(scratch, f"{hours:g}")
            with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
                process.submit(write_made_up_dataset, dataset, hours).result()
                taken, peak = process.submit(measure_train, dataset, arguments.steps).result()
            print(f"{hours:g} hours: {arguments.steps} steps in {taken:.0f} s, peak {peak:.0f} MiB")


if __name__ == "__main__":
    main()
