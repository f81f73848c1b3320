"""Time `prepare` beside the usual loop, on ten clips and on hours, and open a huge dataset.

    python benchmarks/prepare.py [RECORDINGS] [--hours 0.25] [--threads 2] [--runs 3]

The clips are variations on those of RECORDINGS, or on two of LJ Speech. An hour takes 160 MB of
temporary disk. The usual loop needs librosa. Every time includes loading the codec.
"""

import argparse
import resource
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from hardware import matrix_rate
from recordings import TWO_CLIPS, run_python, write_recordings
from timing import OURS, in_turns, report, seconds_of

from timbrel.codecs.catalogue import MIMI, load_codec
from timbrel.data.clip import Clip
from timbrel.data.dataset import Dataset
from timbrel.data.prepare import prepare
from timbrel.data.writer import write_dataset
from timbrel.nn.devices import fast_dtype
from timbrel.threads import use_threads

MADE_UP_FRAMES = 125  # ten seconds
PEER, PEER_SECONDS = "librosa + transformers", 300  # of audio, which stand for the hours


def encoder_limit(device: str) -> float:
    """Times real time, if the encoder were only its matrix products, at the best rate measured."""
    mimi, frames, products = load_codec(MIMI.name), 24, []
    for layer in mimi.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(
                lambda layer, _, output: products.append(2 * output.numel() * layer.in_features)
            )
    mimi.encode(torch.zeros(1, frames * MIMI.frame_samples), MIMI.default_codebooks)
    search = 2 * frames * mimi.codebooks[: MIMI.default_codebooks].numel()
    seconds = sum(products) / matrix_rate(device, fast_dtype(torch.device(device)))
    return frames / MIMI.frame_rate / (seconds + search / matrix_rate(device, torch.float32))


def peak_mebibytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def write_made_up_dataset(folder: Path, hours: float) -> None:
    shape = (MADE_UP_FRAMES, MIMI.default_codebooks)
    codes = np.random.default_rng(0).integers(0, MIMI.codebook_size, shape)
    count = max(1, round(hours * 3600 * MIMI.frame_rate / MADE_UP_FRAMES))
    clips = (Clip(str(n), f"Sentence {n}.", "nobody", "en", "", codes=codes) for n in range(count))
    write_dataset(folder, clips, MIMI, MIMI.default_codebooks)


def time_opening(folder: Path, hours: float) -> float:
    """Seconds to open a dataset of made-up codes and read its last clip."""
    write_made_up_dataset(folder, hours)
    start = time.perf_counter()
    Dataset(folder)[-1].codes.sum()
    return time.perf_counter() - start


def compare(
    source: Path, scratch: Path, hours: float, device: str, threads: int, runs: int
) -> None:
    import usual_encoding

    outputs = (scratch / f"dataset-{number}" for number in count())

    def peer_arguments(folder: Path, dtype: str) -> tuple[str, ...]:
        return str(folder), MIMI.name, MIMI.revision, str(MIMI.default_codebooks), dtype, device

    def peer_in_python(folder: Path, dtype: str) -> float:
        return seconds_of(lambda: usual_encoding.encode(*peer_arguments(folder, dtype)))

    def as_process(folder: Path) -> tuple[float, float]:
        options = ("-o", output := next(outputs), "--device", device, "--threads", threads)
        figures = run_python("-m", "timbrel", "prepare", folder, *options)
        if skipped := Dataset(output).info.skipped_by_reason:
            sys.exit(f"Clips were left out ({skipped}), which would flatter the time.")
        return figures

    ten, sample, long = scratch / "ten", scratch / "sample", scratch / "long"
    audio = write_recordings(source, ten, clips=10)
    dtypes = dict.fromkeys(["float32", str(fast_dtype(torch.device(device))).split(".")[1]])
    contestants = {
        OURS: lambda: seconds_of(lambda: prepare(ten, next(outputs), device=device)),
        **{f"{PEER}, {dtype}": partial(peer_in_python, ten, dtype) for dtype in dtypes},
    }
    times, limit = in_turns(contestants, runs), encoder_limit(device)
    title = f"prepare, ten clips ({audio:.0f} s)"
    report(f"{title}, in Python", times, "s", less_is_better=True, floor=audio / limit)

    best = min(dtypes, key=lambda dtype: times[f"{PEER}, {dtype}"])
    peer, command = (
        f"{PEER}, {best}",
        (usual_encoding.__file__, *peer_arguments(ten, best), threads),
    )
    contestants = {OURS: lambda: as_process(ten)[0], peer: lambda: run_python(*command)[0]}
    times = in_turns(contestants, runs, warm_ups=0)
    report(f"{title}, whole process", times, "s", less_is_better=True)

    audio = write_recordings(source, long, seconds=3600 * hours, seed=1)
    sampled = write_recordings(source, sample, seconds=min(PEER_SECONDS, audio), seed=1)
    (seconds, peak), peer_speed = as_process(long), sampled / peer_in_python(sample, best)
    report(
        f"prepare, {audio / 3600:.3g} hours, whole process (the peer: {sampled:.0f} s, in Python)",
        {OURS: audio / seconds, peer: peer_speed},
        "x real time",
        floor=limit,
    )
    print(f"  peak memory: {peak:.0f} MB; for ten clips, {as_process(ten)[1]:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="?", type=Path, default=TWO_CLIPS)
    parser.add_argument("--hours", type=float, default=0.25)
    parser.add_argument("--opened-hours", type=float, default=100, help="1,000 take 1.5 GB of disk")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    use_threads(given.threads)
    with TemporaryDirectory() as scratch:
        compare(
            given.recordings, Path(scratch), given.hours, given.device, given.threads, given.runs
        )
        opening = time_opening(Path(scratch, "huge"), given.opened_hours)
    report(f"Opening a dataset of {given.opened_hours:g} hours", {OURS: 1000 * opening}, "ms")


if __name__ == "__main__":
    main()
