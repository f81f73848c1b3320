"""Time a published model with full-size random weights on the CUDA path, codec included.

    python benchmarks/gpu_speaking.py lfm3-2b

The default path is timed, and then the same with TIMBREL_COMPILE=1. Either may meet a bar.
- First audio is from one sentence of text to its first samples on the host.
- A frame is the time from then to the stream's end, for each of its other 249 frames.
- Many streams is from 512 texts to all their samples. Each lasts 100 to 150 frames.
Graphs are captured, and kernels compiled, in a run that is timed apart.
"""

import argparse
import os
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from gpu import MISSED
from hardware import matrix_rate, read_rate
from random_models import held_job, write
from step_census import frame_costs
from timing import OURS, in_turns, report, seconds_of

import timbrel
from timbrel.engine.engine import Engine
from timbrel.engine.graph_backend import COMPILE_VARIABLE, GraphBackend
from timbrel.nn.devices import fast_dtype

FRAME, FIRST, MANY = "A frame of one stream", "First audio", "Many streams"
BARS = {
    "lfm3-2b": {FRAME: 2.5, FIRST: 9, MANY: 1500},
    "csm-1b": {FRAME: 8},
    "moss-8b": {FRAME: 8},
}
TEXT = "The old ferry crossed the river twice a day, in any weather."


class Trials:
    """Each gives one figure for an engine."""

    def __init__(self, tts: timbrel.Synthesiser, tiny: bool) -> None:
        self.tts = tts
        self.frames, self.streams = (6, 4) if tiny else (250, 512)

    def first_audio(self, engine: Engine) -> float:
        start = time.perf_counter()
        chunks = engine.generate([held_job(self.tts, TEXT, self.frames)])
        next(chunks)
        taken = time.perf_counter() - start
        chunks.close()
        return 1000 * taken

    def frame(self, engine: Engine) -> float:
        chunks = engine.generate([held_job(self.tts, TEXT, self.frames)])
        next(chunks)
        start = time.perf_counter()
        frames = sum(len(chunk.codes) for chunk in chunks)
        return 1000 * (time.perf_counter() - start) / frames

    def many(self, engine: Engine) -> float:
        start, shortest = time.perf_counter(), self.frames * 2 // 5
        jobs = [
            held_job(self.tts, TEXT, shortest + seed % (shortest // 2 + 1), seed)
            for seed in range(self.streams)
        ]
        samples = sum(len(chunk.samples) for chunk in engine.generate(jobs, self.streams))
        return samples / self.tts.sample_rate / (time.perf_counter() - start)


def transformers_frame(folder: Path, trials: Trials, device: str, dtype: torch.dtype):
    """Its prompt and its codec are shared among a tenth as many frames, as it is far slower."""
    from transformers import CsmForConditionalGeneration

    model = CsmForConditionalGeneration.from_pretrained(folder, dtype=dtype).to(device)
    job = held_job(trials.tts, TEXT, max(2, trials.frames // 10))
    ids = torch.from_numpy(job.rows.ids[None, :, 0]).to(device)
    rules = {"do_sample": True} | job.sampling.model_dump(include={"temperature", "top_k"})
    rules |= {f"depth_decoder_{name}": value for name, value in rules.items()}

    @torch.no_grad()
    def measure() -> float:
        start = time.perf_counter()
        codes = model.generate(ids, max_new_tokens=job.max_frames, **rules)
        highest = model.codec_model.config.codebook_size - 1  # A random model may draw above it.
        model.codec_model.decode(codes.mT.clamp(max=highest)).audio_values.cpu()
        return 1000 * (time.perf_counter() - start) / codes.shape[1]

    return measure


def missed_bars(name: str, folder: Path, device: str, tiny: bool, runs: int) -> set[str]:
    os.environ[COMPILE_VARIABLE] = "0"
    tts = timbrel.load(folder, device=device, fast=device != "cpu")
    loaded, trials, bars = tts.engine.backend, Trials(tts, tiny), BARS[name]
    dtype = torch.float32 if tiny else fast_dtype(loaded.device)
    weights, arithmetic = frame_costs(loaded, tts.config.draws)
    reading = 1000 * weights / read_rate(device, int(weights))
    ceiling = matrix_rate(device, dtype) / arithmetic / tts.models[0].codec.frame_rate
    print(f"A frame reads {weights / 1e9:.2f} GB. Batches hold {loaded.batch_slots} by default.")
    measures = {
        FRAME: (trials.frame, "ms", reading),
        FIRST: (trials.first_audio, "ms", None),
        **({MANY: (trials.many, "x real time", ceiling)} if MANY in bars else {}),
    }
    missed = set(bars)
    for path, setting in (("default", "0"), ("compiled", "1")):
        os.environ[COMPILE_VARIABLE] = setting
        backend = GraphBackend(loaded.step.model, loaded.decode.codec)
        backend.batch_slots = loaded.batch_slots
        engine = Engine(tts.config, backend)
        for title, (trial, unit, floor) in measures.items():
            contestants = {OURS: partial(trial, engine)}
            cold = seconds_of(contestants[OURS])
            if (name, title) == ("csm-1b", FRAME):
                contestants["transformers"] = transformers_frame(folder, trials, device, dtype)
            figures, less = in_turns(contestants, runs), title != MANY
            heading = f"{title}, {path} (the first run took {cold:.1f} s)"
            report(heading, figures, unit, less_is_better=less, floor=floor)
            if bar := bars.get(title):
                met = figures[OURS] <= bar if less else figures[OURS] >= bar
                missed -= {title} if met else set()
                verdict = "not judged" if tiny else "met" if met else "missed"
                print(f"  {'bar':36}{bar:10.4g} {unit:14}{verdict}")
    return set() if tiny else missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=BARS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, help="by default 5, and 1 with --tiny")
    parser.add_argument("--tiny", action="store_true", help="rehearse, tracing but not compiling")
    options = parser.parse_args()
    if options.tiny:
        torch.compiler.set_stance(force_backend="eager")
    runs = options.runs or (1 if options.tiny else 5)
    with TemporaryDirectory() as scratch:
        folder = write(options.model, scratch, options.tiny)
        missed = missed_bars(options.model, folder, options.device, options.tiny, runs)
    sys.exit(MISSED if missed else 0)


if __name__ == "__main__":
    main()
