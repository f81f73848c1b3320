"""Time the starter beside pocket-tts and Piper, through Python, the command line and HTTP.

python benchmarks/speaking.py [--threads 2] [--runs 7] [--book FILE] [--only python command http]
"""

import argparse
import io
import os
import sys
import textwrap
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import hardware
import numpy as np
import peers
import soundfile
import torch
from processes import run_process
from soak import SPEECH, post, served
from timing import OURS, in_turns, report
from torch.utils.flop_counter import FlopCounterMode

import timbrel
from timbrel.server.limits import Limits

SENTENCES_FILE = Path(__file__).parent / "sentences.txt"
SENTENCES = SENTENCES_FILE.read_text("utf-8").splitlines()
SHORT = {
    "one word": "Hello.",
    "one sentence": "The ferry left the harbor at dawn, and nobody on board said a word.",
}
AUDIBLE = 0.01  # peak, or -40 dBFS
SPEED = "x real time"
TIMBREL = [sys.executable, "-m", "timbrel"]
Chunks = Callable[[], Iterable[np.ndarray]]


def speed(chunks: Chunks, rate: int) -> float:
    start = time.perf_counter()
    return sum(map(len, chunks())) / rate / (time.perf_counter() - start)


def first_audio(chunks: Chunks, _: int) -> float:
    """Milliseconds. The rest is heard out, so that none of it is made in the next one's turn."""
    start = time.perf_counter()
    audible = [time.perf_counter() for chunk in chunks() if np.abs(chunk).max(initial=0) > AUDIBLE]
    return 1000 * (audible[0] - start)


def highest_speed(threads: int) -> float:
    """If nothing took time but the matrix products, all at the CPU's best 8-bit rate."""
    plain = timbrel.load(device="cpu", threads=threads, fast=False)
    with FlopCounterMode(display=False) as counter:
        seconds = plain.say(SHORT["one sentence"], seed=0).seconds
    return hardware.matrix_rate("cpu", torch.int8) * seconds / counter.get_total_flops()


def in_python(book: str, threads: int, runs: int, scratch: Path) -> None:
    floor = highest_speed(threads)
    tts, piper = timbrel.load(device="cpu", threads=threads), peers.piper_stream(threads)
    others = {"Piper": (piper, peers.PIPER_RATE)}
    for name in peers.POCKET_MODELS:
        stream = peers.pocket_tts_stream(name, [*SENTENCES, *SHORT.values()], scratch)
        others[f"pocket-tts {name}"] = stream, peers.POCKET_RATE
    torch.set_num_threads(1)  # as pocket-tts sets it
    for title, text in SHORT.items():
        seconds = tts.say(text, seed=0).seconds
        streams = {OURS: (partial(tts.stream, text, seed=0), tts.sample_rate)}
        streams |= {name: (partial(s, text, seconds), rate) for name, (s, rate) in others.items()}
        speeds = in_turns({name: partial(speed, *s) for name, s in streams.items()}, runs)
        report(f"Python, {title}, streamed", speeds, SPEED, floor=floor)
        waits = in_turns({name: partial(first_audio, *s) for name, s in streams.items()}, runs)
        report(f"Python, {title}, first audio", waits, "ms", less_is_better=True)

    many = SENTENCES[:64]
    batches = {
        "say_many, 64 sentences": (lambda: tts.say_many(many), " ".join(many), 3),
        "say, the book": (lambda: [tts.say(book)], book, 1),
    }
    for title, (say, text, repeats) in batches.items():
        contestants = {
            OURS: partial(speed, lambda say=say: (s.samples for s in say()), tts.sample_rate),
            "Piper": partial(speed, partial(piper, text, 0), peers.PIPER_RATE),
        }
        report(f"Python, {title}", in_turns(contestants, repeats, 0), SPEED, floor=floor)


def as_commands(book: str, threads: int, runs: int, scratch: Path) -> None:
    source, output = scratch / "text.txt", scratch / "speech.wav"
    options = ["--file", str(source), "-o", str(output), "--threads", str(threads)]
    commands = {
        OURS: [*TIMBREL, "say", "--device", "cpu", *options],
        "Piper": peers.piper_command(source, output),
    }
    peaks: dict[str, float] = {}

    def run(name: str, per_audio: bool) -> float:
        seconds, peaks[name] = run_process(commands[name])
        return soundfile.info(output).duration / seconds if per_audio else seconds

    for title, text in (SHORT | {"the book": book}).items():
        source.write_text(text, "utf-8")
        long = title not in SHORT
        contestants = {name: partial(run, name, long) for name in commands}
        figures = in_turns(contestants, 1, 0) if long else in_turns(contestants, runs)
        report(f"Command, {title}", figures, SPEED if long else "s", less_is_better=not long)
        report(f"Command, {title}, peak memory", peaks, "MB", less_is_better=True)
    helps = {OURS: [*TIMBREL, "--help"], "Piper": [sys.executable, "-m", "piper", "--help"]}
    contestants = {name: lambda c=command: run_process(c)[0] for name, command in helps.items()}
    report("Command, --help", in_turns(contestants, runs), "s", less_is_better=True)


def over_http(book: str, threads: int, runs: int, _: Path) -> None:
    def ask(address: str, path: str, key: str, more: dict[str, str], texts: list[str]) -> float:
        start, seconds = time.perf_counter(), 0.0
        for text in texts:
            reply = post(address, path, {key: text} | more)
            samples, rate = soundfile.read(io.BytesIO(reply), dtype="int16")
            seconds += len(samples) / rate
        return seconds / (time.perf_counter() - start)

    pages = textwrap.wrap(book, Limits.characters, replace_whitespace=False)
    sizes = {title: ([text], runs, 1) for title, text in SHORT.items()}
    sizes["the book, a request at a time"] = pages, 1, 0
    with served(threads) as ours, peers.piper_served() as piper:
        for title, (texts, *repeats) in sizes.items():
            contestants = {
                OURS: partial(ask, ours, SPEECH, "input", {"response_format": "wav"}, texts),
                "Piper": partial(ask, piper, "/synthesize", "text", {}, texts),
            }
            report(f"HTTP, {title}", in_turns(contestants, *repeats), SPEED)


INTERFACES = {"python": in_python, "command": as_commands, "http": over_http}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--book", type=Path, default=SENTENCES_FILE)
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=INTERFACES)
    arguments = parser.parse_args()
    # Piper's command and server have no option for threads.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    book = arguments.book.read_text("utf-8-sig")
    with TemporaryDirectory() as scratch:
        for name in arguments.only:
            INTERFACES[name](book, arguments.threads, arguments.runs, Path(scratch))


if __name__ == "__main__":
    main()
