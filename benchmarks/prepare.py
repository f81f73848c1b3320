"""Measure `prepare`: its speed against the usual loop, its memory, and opening a huge dataset.

    python benchmarks/prepare.py RECORDINGS [--threads 2] [--hours 1000]

RECORDINGS is a source of short transcribed audio files. The usual loop needs librosa.
"""

import argparse
import json
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from timbrel.codecs.catalogue import MIMI, load_codec
from timbrel.data.clip import Clip
from timbrel.data.dataset import Dataset
from timbrel.data.prepare import prepare
from timbrel.data.sources.layout import open_source
from timbrel.data.writer import write_dataset

MADE_UP_FRAMES = 125  # ten seconds


def time_usual_loop(files: list[Path], device: str) -> float:
    """Seconds to load transformers' Mimi and encode each file, as most recipes do."""
    import librosa
    from transformers import MimiModel

    def load() -> MimiModel:
        return MimiModel.from_pretrained(MIMI.name, revision=MIMI.revision).to(device)

    # Downloads and librosa's first-call compilation are not its speed.
    load()
    librosa.load(files[0], sr=MIMI.sample_rate)
    start = time.perf_counter()
    mimi = load()
    for file in files:
        samples = torch.from_numpy(librosa.load(file, sr=MIMI.sample_rate)[0]).to(device)
        with torch.inference_mode():
            mimi.encode(samples[None, None], num_quantizers=MIMI.default_codebooks)[0].cpu()
    return time.perf_counter() - start


def measure_prepare(
    clips: list[Clip], folder: Path, device: str, threads: int
) -> tuple[float, float, float]:
    """Seconds of audio, seconds taken and peak MiB. Run it in a process of its own."""
    folder.mkdir()
    lines = [json.dumps({"audio": str(clip.audio), "text": clip.text}) + "\n" for clip in clips]
    (folder / "clips.jsonl").write_text("".join(lines))
    load_codec(MIMI.name)  # The same warm-up as the usual loop has. The timed run loads it again.
    start = time.perf_counter()
    info = prepare(folder, folder / "dataset", keep="duplicate", device=device, threads=threads)
    taken = time.perf_counter() - start
    return info.seconds, taken, peak_mebibytes()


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=4, help="of the audio, to compare memory")
    parser.add_argument("--hours", type=float, default=1000, help="1,000 take 1.5 GB of disk")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    clips = [e for e in open_source(arguments.recordings).entries() if isinstance(e, Clip)]

    with TemporaryDirectory() as scratch:
        runs = []
        for name, repeats in (("once", 1), ("repeated", arguments.repeats)):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                job = (clips * repeats, Path(scratch, name), arguments.device, arguments.threads)
                runs.append(process.submit(measure_prepare, *job).result())
        audio, ours, _ = runs[0]
        usual = time_usual_loop([clip.audio for clip in clips], arguments.device)
        opening = time_opening(Path(scratch, "huge"), arguments.hours)

    print(f"librosa and transformers: {usual:.1f} s, {audio / usual:.1f}x real time")
    print(f"prepare: {ours:.1f} s, {audio / ours:.1f}x real time, {usual / ours:.2f}x as fast")
    for seconds, _, peak in runs:
        print(f"peak memory for {seconds / 60:.1f} minutes of audio: {peak:.0f} MiB")
    print(f"opening {arguments.hours:g} hours: {1000 * opening:.1f} ms")


if __name__ == "__main__":
    main()
