"""Send a server thousands of requests, with random disconnects and bad bodies.

    python benchmarks/soak.py [--requests 2000] [--clients 8] [--threads 2]

It fails on a 5xx, a request that hangs, anything left in the engine, or memory that grows.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

SPEECH = "/v1/audio/speech"
WORDS = ["No.", "Yes.", "Why?", "Go.", "Two.", "Hi."]
LONG = "Nobody stays to hear the end of this sentence, which goes on for a while. " * 3
FORMATS = ["mp3", "opus", "aac", "flac", "wav", "pcm"]
BAD_FIELDS = [
    {"input": "x" * 5000},
    {"input": "Δεν ήξερα"},
    {"input": None},
    {"voice": "nobody"},
    {"speed": 9},
    {"reference": "clip.wav"},
    {"reference": "AAAA"},
    {"traits": {"pace": 1e300}},
    {"unknown": [1, 2]},
]
ROUNDS, MOST_GROWTH = 10, 0.05  # of memory, from the first half's peak to the second's


@contextmanager
def served(threads: int) -> Iterator[str]:
    """The address of a new `timbrel serve` on a free port."""
    command = [sys.executable, "-m", "timbrel", "serve", "--port", "0", "--threads", str(threads)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)))
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield found[0]
        finally:
            server.terminate()


def connect(address: str) -> HTTPConnection:
    return HTTPConnection(address.removeprefix("http://"), timeout=120)


def post(address: str, path: str, fields: dict[str, object]) -> bytes:
    """The whole reply to a request that must succeed."""
    with closing(connect(address)) as connection:
        connection.request("POST", path, json.dumps(fields))
        with connection.getresponse() as reply:
            answer = reply.read()
            assert reply.status == 200, answer
            return answer


def metric(address: str, name: str) -> float:
    """The sum of the series that begin with a match of `name`."""
    with closing(connect(address)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return sum(map(float, re.findall(rf"^{name}\S* (\S+)$", text, re.MULTILINE)))


def _request(address: str, seed: int) -> str:
    rng = random.Random(seed)
    kind = rng.choice(["whole", "whole", "bad field", "broken", "mid-body", "unheard", "mid-reply"])
    fields = {
        "input": LONG if kind in ("unheard", "mid-reply") else rng.choice(WORDS),
        "voice": rng.choice(["alloy", "onyx"]),
        "response_format": rng.choice(FORMATS),
        "stream_format": rng.choice(["audio", "sse"]),
        "speed": rng.choice([1, 1, round(rng.uniform(0.25, 4), 2)]),
        "seed": seed,
    }
    body = json.dumps(fields | (rng.choice(BAD_FIELDS) if kind == "bad field" else {})).encode()
    half = body[: rng.randrange(len(body))]
    with closing(connect(address)) as connection:
        if kind == "mid-body":
            connection.request("POST", SPEECH, half, {"Content-Length": str(len(body))})
            return "left"
        connection.request("POST", SPEECH, half + rng.randbytes(3) if kind == "broken" else body)
        if kind == "unheard":
            time.sleep(rng.uniform(0, 0.02))
            return "left"
        with connection.getresponse() as reply:
            reply.read(1 if kind == "mid-reply" else None)
            return "left" if kind == "mid-reply" and reply.status == 200 else str(reply.status)


def soak(address: str, seeds: range, clients: int) -> Counter[str]:
    """How many requests ended in each status, or were left by their client."""
    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(lambda seed: _request(address, seed), seeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    outcomes, memory = Counter(), []
    with served(arguments.threads) as address:
        for number in range(ROUNDS):
            outcomes += soak(address, range(number, arguments.requests, ROUNDS), arguments.clients)
            memory.append(metric(address, "process_resident_memory_bytes") / 2**20)
            print(f"{outcomes.total():5} requests: {memory[-1]:.0f} MiB", flush=True)
        time.sleep(2)
        left = metric(address, "timbrel_(?:open_requests|streams)")
        faults = metric(address, r'timbrel_re\S*(?:status="5|outcome="error)')
    growth = max(memory[ROUNDS // 2 :]) / max(memory[: ROUNDS // 2]) - 1
    print(f"{dict(outcomes)}; {faults:.0f} faults; {left:.0f} left open; memory {growth:+.1%}")
    if faults or left or growth > MOST_GROWTH:
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main()
