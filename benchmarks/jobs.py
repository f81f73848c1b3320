"""Time `info`, `check`, `eval`, `tune` and `merge` on ten clips, and Whisper beside its pipeline.

    python benchmarks/jobs.py [RECORDINGS] [--jobs whisper check] [--threads 2] [--runs 1]

The clips are made as for benchmarks/prepare.py. Reports are on ten sentences. Only transcribing,
which is most of `check` and `eval`, has a peer that does the same work.
"""

import argparse
import os
import shutil
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from hardware import matrix_rate
from recordings import TWO_CLIPS, run_python, write_recordings
from timing import OURS, in_turns, report, seconds_of
from transformers import pipeline

import timbrel
from timbrel.audio.reading import read_audio
from timbrel.engine.graph_files import files_of
from timbrel.engine.loading import CACHE_VARIABLE, cache_folder, exported_graphs
from timbrel.evaluation.check import check
from timbrel.evaluation.recogniser import DEFAULT_RECOGNISER, SAMPLE_RATE, Recogniser
from timbrel.evaluation.sentences import built_in_sentences
from timbrel.models.families.catalogue import read_family
from timbrel.models.folder import STARTER
from timbrel.nn.devices import fast_dtype
from timbrel.threads import use_threads

JOBS = ("whisper", "info", "check", "eval", "tune")


def time_whisper(recordings: Path, runs: int) -> None:
    """With the models loaded, and both in the precision that is fastest here."""
    clips = [read_audio(file, SAMPLE_RATE) for file in sorted(recordings.glob("wavs/*"))]
    ours, dtype = Recogniser(device="cpu"), fast_dtype(torch.device("cpu"))
    usual = pipeline("automatic-speech-recognition", DEFAULT_RECOGNISER, device="cpu", dtype=dtype)
    greedy = {"language": "en", "task": "transcribe", "num_beams": 1}
    ways = {
        OURS: lambda some: ours.transcribe(some, "en"),
        "transformers' pipeline": lambda some: [usual(c, generate_kwargs=greedy) for c in some],
    }
    for way in ways.values():
        way(clips[:1])
    timed = {name: partial(seconds_of, partial(way, clips)) for name, way in ways.items()}
    config = usual.model.config
    width, rows = config.d_model, config.max_source_positions
    each_layer = 4 * width**2 + 2 * width * config.encoder_ffn_dim + 2 * rows * width
    products = config.encoder_layers * each_layer + config.decoder_layers * 2 * width**2
    floor = len(clips) * 2 * rows * products / matrix_rate("cpu", dtype)  # before the first word
    times = in_turns(timed, runs, warm_ups=0)
    report("Transcribing ten clips", times, "s", less_is_better=True, floor=floor)


def time_jobs(jobs: list[str], recordings: Path, scratch: Path, threads: int, runs: int) -> None:
    outputs = (scratch / f"output-{number}" for number in count())
    sentences = scratch / "sentences.txt"
    sentences.write_text("\n".join(built_in_sentences()[:10]))
    machine = {"device": "cpu", "threads": threads}
    flags = ("--device", "cpu", "--threads", threads)

    def show(title: str, command: Callable[[], tuple], call: Callable[[], object] | None) -> None:
        ways = {"whole process": lambda: run_python("-m", "timbrel", *command())[0]}
        ways |= {"in Python": partial(seconds_of, call)} if call else {}
        for way, seconds in in_turns(ways, runs, warm_ups=0).items():
            report(f"{title}, {way}", {OURS: seconds}, "s")

    if "info" in jobs:
        show("info", lambda: ("info",), timbrel.info)
    if "check" in jobs:
        show("check", lambda: ("check", *flags), partial(check, **machine))
    if "eval" in jobs:
        given = ("starter", "--recordings", recordings, "--sentences", sentences, *flags)
        evaluate = partial(timbrel.evaluate, "starter", recordings, sentences=sentences, **machine)
        show("eval", lambda: ("eval", *given, "-o", next(outputs)), lambda: evaluate(next(outputs)))
    if "tune" in jobs:  # once, as a second run would find its work done
        voice = scratch / "voice"
        tune = ("-m", "timbrel", "tune", recordings, "-o", voice, "--sentences", sentences, *flags)
        for title, more in [("to the trained voice", ["--no-eval"]), ("on to its report", [])]:
            seconds, peak = run_python(*tune, *more)
            report(f"tune, {title}, whole process (peak {peak:.0f} MB)", {OURS: seconds}, "s")
        show(
            "merge",
            lambda: ("merge", voice, "-o", next(outputs), "--threads", threads),
            lambda: timbrel.merge(voice, next(outputs)),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="?", type=Path, default=TWO_CLIPS)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, help="tune also merges")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=1)
    given = parser.parse_args()
    use_threads(given.threads)
    timbrel.load(device="cpu", threads=given.threads)  # The starter's export is no job's time.
    with TemporaryDirectory() as name:
        scratch = Path(name)
        # The new voice's export is, so it must neither be found in the cache nor be left there.
        cache = scratch / "cache"
        (cache / "weights").mkdir(parents=True)
        for graph in exported_graphs(read_family(STARTER)).values():
            for file in files_of(graph):
                shutil.copyfile(file, cache / file.relative_to(cache_folder()))
        os.environ[CACHE_VARIABLE] = str(cache)
        write_recordings(given.recordings, scratch / "ten", clips=10)
        if "whisper" in given.jobs:
            time_whisper(scratch / "ten", given.runs)
        time_jobs(given.jobs, scratch / "ten", scratch, given.threads, given.runs)


if __name__ == "__main__":
    main()
