"""Time LoRA steps on a random CSM: `tune`'s against those of transformers' Trainer with peft.

    python benchmarks/lora.py [--tiny]
    python benchmarks/lora.py --device cuda --model csm-1b

Both sides start from the same weights and adapter, and get the same batches of ready-made codes:
8 clips of 2 to 10 s in random order, which the Trainer pads to the longest. Each side has a process
of its own, and so its own peak of memory. It fails unless their losses and gradients agree.

On a CPU the peer takes 10 GB, or 5 GB with --clips 3.
"""

import argparse
import importlib.util
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from hardware import matrix_rate
from lora_sides import Ours, Peer
from prepare import peak_mebibytes
from random_models import write
from stepping import write_clips
from timing import OURS, in_turns, report

from timbrel.codecs.catalogue import find_codec
from timbrel.models.families.catalogue import read_family
from timbrel.nn.devices import choose_device, fast_dtype

PEER = "transformers' Trainer with peft"
TOKENS_A_SECOND = 3.5  # as a real tokenizer gives; the stand-in has one for each letter
# Random weights give almost any model the same loss, so the gradients are the sharper test.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 0.05
spawn = partial(ProcessPoolExecutor, 1, get_context("spawn"))


_side: Ours | Peer  # the one that this process holds


def begin(kind: type, threads: int, *arguments: object) -> None:
    global _side
    torch.set_num_threads(threads)
    _side = kind(*arguments)


def ask(method: str, *arguments: object) -> object:
    return getattr(_side, method)(*arguments)


def peak_gigabytes() -> float:
    if _side.device.type == "cuda":
        return torch.cuda.max_memory_allocated(_side.device) / 1e9
    return peak_mebibytes() * 2**20 / 1e9


def check_agreement(ours: tuple[float, dict], theirs: tuple[float, dict]) -> None:
    if ours[1].keys() != theirs[1].keys():
        raise SystemExit("The two sides adapt different layers.")
    first, second = (np.concatenate([s[1][n].ravel() for n in ours[1]]) for s in (ours, theirs))
    apart = np.linalg.norm(first - second) / np.linalg.norm(second)
    print(f"Loss {ours[0]:.4f}, and the peer's {theirs[0]:.4f}. Gradients differ by {apart:.1%}.")
    if not (abs(ours[0] / theirs[0] - 1) < LOSS_TOLERANCE and apart < GRADIENT_TOLERANCE):
        raise SystemExit("The two sides do not learn the same thing.")


def compare(folder: Path, device: torch.device, steps: int, options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        sides = {name: stack.enter_context(spawn()) for name in (OURS, PEER)}

        def call(name: str, *job: object):
            return sides[name].submit(*job).result()

        settings = {"batch_clips": options.clips, "dropout": options.dropout}
        call(OURS, begin, Ours, options.threads, folder, device, settings)
        batches = call(OURS, ask, "lessons")
        call(PEER, begin, Peer, options.threads, folder, device, batches)
        check_agreement(*(call(name, ask, "loss_and_gradients", batches[0]) for name in sides))
        turns = {name: iter(range(0, len(batches), steps)) for name in sides}

        def frames_a_second(name: str) -> float:
            numbers = range(first := next(turns[name]), first + steps)
            frames = sum(len(lesson.frames) for n in numbers for lesson in batches[n])
            return frames / call(name, ask, "seconds", numbers)

        speeds = in_turns({name: partial(frames_a_second, name) for name in sides}, options.runs)
        peaks = {name: call(name, peak_gigabytes) for name in sides}
        timed = [lesson for batch in batches[steps:] for lesson in batch]
        a_frame = call(OURS, ask, "operations", timed) / sum(len(one.frames) for one in timed)
    dtype = fast_dtype(device)
    limit = matrix_rate(str(device), dtype) / a_frame
    report(f"LoRA steps of {options.model} on {device} in {dtype}", speeds, "frames/s", floor=limit)
    report("Peak memory", peaks, "GB", less_is_better=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["csm-250m", "csm-1b"], default="csm-250m")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, help="in a run; by default 1 on a CPU and 20 on a GPU")
    parser.add_argument("--clips", type=int, default=8, help="in a batch; fewer save memory")
    parser.add_argument("--dropout", type=float, help="in place of the recipe's 0.05")
    parser.add_argument("--tiny", action="store_true", help="rehearse with a tiny model")
    options = parser.parse_args()
    needed = ("transformers", "peft", "accelerate")
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise SystemExit(f"The peer needs more packages: pip install {' '.join(missing)}")
    device = choose_device(options.device)
    steps = options.steps or (1 if device.type == "cpu" else 20)
    torch.set_num_threads(options.threads)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with spawn() as writer:  # a process begins with the peak memory of its parent
            writer.submit(write, options.model, folder / "model", options.tiny).result()
        config = read_family(folder / "model").config
        clips, codec = options.clips * steps * (1 + options.runs), find_codec(config.codec)
        write_clips(folder / "data", clips, codec, config.codebooks, TOKENS_A_SECOND)
        compare(folder, device, steps, options)


if __name__ == "__main__":
    main()
