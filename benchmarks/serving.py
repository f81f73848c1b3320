"""Time `timbrel serve`: first audio against Python's, and many streams that begin together.

    python benchmarks/serving.py [--threads 2] [--streams 20] [--runs 30] [--bursts 2]

Each stream has a player that starts on the first audio, with no buffer. *Slack* is the audio that
it has left when more arrives, and a *gap* is slack below zero. Clients share the server's cores.
"""

import argparse
import json
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from soak import SPEECH, connect, metric, served

import timbrel

SENTENCES = (Path(__file__).parent / "sentences.txt").read_text("utf-8").splitlines()
BYTES_PER_SECOND = {"pcm": 48_000, "mp3": 8000}  # the MP3 has a constant bit rate
SENTENCES_PER_STREAM = 4


def arrivals(address: str, text: str, format: str, whole: bool = True) -> list[tuple[float, int]]:
    """When each part of a reply came, counted from before the connection was made, and its size."""
    body, parts = json.dumps({"input": text, "response_format": format, "seed": 0}), []
    began = time.perf_counter()
    with closing(connect(address)) as connection:
        connection.request("POST", SPEECH, body.encode())
        with connection.getresponse() as reply:
            assert reply.status == 200, reply.read()
            while (whole or not parts) and (part := reply.read1(1 << 20)):
                parts.append((time.perf_counter() - began, len(part)))
    return parts


def first_audio(address: str, threads: int, runs: int) -> None:
    tts = timbrel.load(threads=threads)

    def in_python(text: str) -> float:
        began = time.perf_counter()
        with closing(tts.stream(text, seed=0)) as stream:
            next(stream)
            return time.perf_counter() - began

    times = {"Python": [], "pcm": [], "mp3": []}
    for text in SENTENCES[: runs + 1]:
        for way, taken in times.items():
            time.sleep(0.05)  # for what the last turn began to end
            first = (
                in_python(text) if way == "Python" else arrivals(address, text, way, False)[0][0]
            )
            taken.append(1000 * first)
    medians = {way: statistics.median(taken[1:]) for way, taken in times.items()}
    for way, median in medians.items():
        print(f"First audio, {way}: {median:.1f} ms ({median - medians['Python']:+.1f})")


def play(parts: list[tuple[float, int]], format: str) -> list[float]:
    """The slack at each arrival after the first. A player that has run dry goes on from there."""
    dry_at = accumulate(
        parts, lambda dry, part: max(dry, part[0]) + part[1] / BYTES_PER_SECOND[format], initial=0
    )
    return [dry - at for dry, (at, _) in zip(dry_at, parts, strict=False)][1:]


def burst(address: str, streams: int, format: str) -> None:
    together = threading.Barrier(streams)

    def listen(number: int) -> list[tuple[float, int]]:
        own = (SENTENCES * streams)[number * SENTENCES_PER_STREAM :][:SENTENCES_PER_STREAM]
        together.wait()
        return arrivals(address, " ".join(own), format)

    cpu = metric(address, "process_cpu_seconds_total")
    with ThreadPoolExecutor(streams) as pool:
        replies = list(pool.map(listen, range(streams)))
    cpu = metric(address, "process_cpu_seconds_total") - cpu
    slack = [one for parts in replies for one in play(parts, format)]
    firsts = [1000 * parts[0][0] for parts in replies]
    audio = sum(size for parts in replies for _, size in parts) / BYTES_PER_SECOND[format]
    print(
        f"{streams} streams of {format}: {sum(one < 0 for one in slack)} gaps, least slack "
        f"{1000 * min(slack):.0f} ms; first audio {statistics.median(firsts):.0f} ms, at worst "
        f"{max(firsts):.0f} ms; {audio / max(parts[-1][0] for parts in replies):.1f}x in all, "
        f"{audio / cpu:.1f} s per CPU second"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--streams", type=int, default=20)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--bursts", type=int, default=2)
    arguments = parser.parse_args()
    with served(arguments.threads) as address:
        first_audio(address, arguments.threads, arguments.runs)
        for format in [*BYTES_PER_SECOND] * arguments.bursts:
            burst(address, arguments.streams, format)


if __name__ == "__main__":
    main()
