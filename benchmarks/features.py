"""Time each control and file format of the starter, through Python, the command line and HTTP.

python benchmarks/features.py [--threads 2] [--runs 3] [--sentences 20]

The peers have few of these, so each is to be read beside plain speech in the first row.
"""

import argparse
import base64
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from processes import run_process
from soak import SPEECH, post, served
from timing import in_turns, seconds_of

import timbrel

SENTENCES = (Path(__file__).parent / "sentences.txt").read_text("utf-8").splitlines()
Feature = tuple[str, str, dict[str, Any]]  # text, format and options


def features(sentences: list[str], seconds: float, clip: Path) -> dict[str, Feature]:
    text = " ".join(sentences)
    script = " ".join(f"[S{1 + at % 2}] {line} [pause 0.2s]" for at, line in enumerate(sentences))
    return {
        "plain": (text, "wav", {}),
        "blend": (text, "wav", {"voice": "linda:2,john:1"}),
        "traits": (text, "wav", {"traits": "pace=0.5,pitch=-0.5"}),
        "duration": (text, "wav", {"duration": 0.8 * seconds}),
        "reference": (text, "wav", {"reference": clip}),
        "script": (script, "wav", {}),
        **{format: (text, format, {}) for format in ("flac", "mp3", "opus")},
    }


def command_for(text: str, output: Path, options: dict[str, Any]) -> list[object]:
    flags = [f"--{'trait' if name == 'traits' else name}={v}" for name, v in options.items()]
    return [sys.executable, "-m", "timbrel", "say", text, "-o", output, *flags]


def ask(address: str, text: str, format: str, options: dict[str, Any]) -> None:
    body = {"input": text, "response_format": format} | {
        name: base64.b64encode(value.read_bytes()).decode() if isinstance(value, Path) else value
        for name, value in options.items()
    }
    post(address, SPEECH, body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--sentences", type=int, default=20)
    arguments = parser.parse_args()
    sentences, threads = SENTENCES[: arguments.sentences], arguments.threads
    tts = timbrel.load(threads=threads)
    with TemporaryDirectory() as folder, served(threads) as address:
        clip = Path(folder) / "reference.wav"
        tts.say(SENTENCES[-1], seed=0).save(clip)
        natural = tts.plan(" ".join(sentences)).seconds
        print(f"{len(sentences)} sentences, x real time    Python   Command      HTTP")
        for title, (text, format, options) in features(sentences, natural, clip).items():
            output, options = Path(folder) / f"speech.{format}", options | {"seed": 0}
            seconds = tts.say_to_file(text, output, **options).seconds
            ways = {
                "Python": partial(tts.say_to_file, text, output, **options),
                "Command": partial(
                    run_process, command_for(text, output, options | {"threads": threads})
                ),
                "HTTP": partial(ask, address, text, format, options),
            }
            timed = {name: partial(seconds_of, way) for name, way in ways.items()}
            taken = in_turns(timed, arguments.runs, warm_ups=0)
            print(f"  {title:25}", *(f"{seconds / one:9.1f}" for one in taken.values()), flush=True)


if __name__ == "__main__":
    main()
