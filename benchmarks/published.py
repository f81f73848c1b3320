"""Time CSM and MOSS-TTS-Nano beside their reference code, on the same random weights.

    python benchmarks/published.py [--threads 2] [--runs 3] [--nano-code FOLDER]

Both sides get the same prompt and sampling settings, make the same number of frames as one stream,
and decode them to audio. The reference's model and codec each run in the faster of float32 and
bfloat16. Its first audio is one frame, generated and decoded.

Nano's reference is remote code, which this script runs and never downloads. Put the Python files
and config.json of OpenMOSS-Team's MOSS-TTS-Nano and MOSS-Audio-Tokenizer-Nano in subfolders of
those names, and give their folder as --nano-code or in NANO_CODE.

The limit is the time to read a frame's weights as bytes, the depth decoder's once for each of its
passes. It leaves out the prompt and the codec.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import published_peers
import random_models
import torch
from hardware import read_rate
from timing import OURS, in_turns, report, seconds_of

import timbrel
from timbrel.models.families.catalogue import read_family

SENTENCE = "The ferry left the harbor at dawn, and nobody on board said a word."
PARAGRAPH = (
    f"{SENTENCE} Gulls followed it as far as the lighthouse, and then turned back. By noon the "
    "coast had sunk below the waves."
)
TEXTS = {"one sentence": (SENTENCE, 50), "a paragraph": (PARAGRAPH, 150)}  # with their frames
FRAME_SECONDS, PROBE_FRAMES = 0.08, 8


def faster(build: Callable, argument: object) -> tuple[Callable, str]:
    """What `build` makes for the dtype in which it does `argument` sooner, and that dtype."""
    built = {name: build(getattr(torch, name)) for name in ("float32", "bfloat16")}
    trials = {name: partial(seconds_of, partial(run, argument)) for name, run in built.items()}
    seconds = in_turns(trials, runs=1)
    best = min(seconds, key=seconds.get)
    return built[best], best


def frame_floor(folder: Path) -> float:
    """Seconds. Either model scores each codebook by a matrix as wide as its depth decoder."""
    with torch.device("meta"):
        network = read_family(folder).build()
    head = network.head
    backbone, depth = (
        sum(weight.numel() for weight in part.parameters())
        for part in (network.backbone, head.depth)
    )
    once = backbone + head.drawn_codebooks * head.codebook_size * head.depth.config.width
    passes = head.drawn_codebooks - isinstance(getattr(head, "first", None), torch.nn.Linear)
    return once / read_rate("cpu", once) + passes * depth / read_rate("cpu", depth)


def compare(name: str, folder: Path, peer: object, threads: int, runs: int) -> None:
    tts = timbrel.load(folder, device="cpu", threads=threads)
    job_of = partial(random_models.held_job, tts)

    def speak(text: str, frames: int) -> None:
        chunks = list(tts.engine.generate([job_of(text, frames)]))
        assert sum(len(chunk.codes) for chunk in chunks) == frames

    def first_audio(text: str, frames: int) -> float:
        chunks = tts.engine.generate([job_of(text, frames)])
        seconds = seconds_of(partial(next, chunks))
        chunks.close()
        return seconds

    speakers = {OURS: speak}
    if peer:
        model, model_dtype = faster(peer.model, job_of(SENTENCE, PROBE_FRAMES))
        codec, codec_dtype = faster(peer.codec, torch.zeros(50, tts.config.codebooks).long())

        def speak_as_peer(text: str, frames: int) -> None:
            codes = model(job_of(text, frames))
            assert len(codes) == frames
            codec(codes)

        speakers[f"{peer.name} {model_dtype}/{codec_dtype}"] = speak_as_peer

    floor = FRAME_SECONDS / frame_floor(folder)
    speak(SENTENCE, TEXTS["one sentence"][1])
    for title, (text, frames) in TEXTS.items():
        wholes = {n: partial(seconds_of, partial(s, text, frames)) for n, s in speakers.items()}
        seconds = in_turns(wholes, runs, warm_ups=0)
        speeds = {who: frames * FRAME_SECONDS / taken for who, taken in seconds.items()}
        report(f"{name}, {title}, {frames} frames", speeds, "x real time", floor=floor)
        firsts = {n: partial(seconds_of, partial(s, text, 1)) for n, s in speakers.items()}
        seconds = in_turns(firsts | {OURS: partial(first_audio, text, frames)}, runs)
        waits = {who: 1000 * taken for who, taken in seconds.items()}
        report(f"{name}, {title}, first audio", waits, "ms", less_is_better=True)


@torch.inference_mode()
def run(name: str, folder: Path, arguments: argparse.Namespace) -> None:
    peer = None
    if name != "nano":
        peer = published_peers.Csm(folder)
    elif arguments.nano_code:
        peer = published_peers.Nano(folder, arguments.nano_code)
    else:
        print("SKIPPED: Nano's reference, which needs --nano-code. See --help.")
    compare(name, folder, peer, arguments.threads, arguments.runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nano-code", type=Path, default=os.environ.get("NANO_CODE"))
    parser.add_argument(
        "--models", nargs="+", choices=["csm-250m", "csm-1b", "nano"], default=["csm-250m", "nano"]
    )
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    for name in arguments.models:
        with TemporaryDirectory() as scratch:
            folder = random_models.write(name, scratch)
            timbrel.load(folder, device="cpu", threads=arguments.threads)  # exports, the first time
            run(name, folder, arguments)


if __name__ == "__main__":
    main()
