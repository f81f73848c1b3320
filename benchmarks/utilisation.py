"""Measure the share of the hardware's matrix rate that `train`'s steps reach.

    python benchmarks/utilisation.py [--tiny]       # small, the starter's size
    python benchmarks/utilisation.py --device cuda  # xlarge, 706 M

The time is that of whole updates in a long run, which is compiled. The operations are only those of
the model's forward and backward passes: padding and the optimiser earn nothing.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from hardware import matrix_rate
from stepping import SECONDS, Stepper, finished_at, write_clips
from timing import OURS, in_turns, report
from torch.utils.flop_counter import FlopCounterMode

from timbrel.codecs.catalogue import MIMI
from timbrel.models.config import SIZES
from timbrel.models.prompt import PromptFormat
from timbrel.models.rows import Lesson
from timbrel.models.speech_model import SpeechModel
from timbrel.nn.devices import choose_device
from timbrel.training.config import read_training_config
from timbrel.training.corpus import Corpus, HoldOut
from timbrel.training.loop import WARM_UP_BATCHES
from timbrel.training.new_model import configure_model
from timbrel.training.run import Pupil, _training_mode

LETTERS_A_SECOND, VECTOR_WIDTH, LONG_RUN = 15, 256, 20_000
# On xlarge, Muon takes as many operations as 2,500 frames do, so its batches are larger.
USUAL = {"cpu": {"size": "small"}, "cuda": {"size": "xlarge", "batch_frames": 32_000}}


def operations(model: SpeechModel, lessons: list[Lesson]) -> float:
    rows = np.array([len(lesson.rows.ids) for lesson in lessons])
    config, device = model.config.backbone, model.head.keys.device
    weights = sum(weight.numel() for weight in model.backbone.parameters())
    attention = 6 * config.layers * config.heads * config.head_width * (rows**2).sum()  # causal
    codes = torch.from_numpy(np.concatenate([lesson.frames for lesson in lessons])[:64]).to(device)
    hidden = torch.randn(len(codes), config.width, device=device, requires_grad=True)
    with FlopCounterMode(display=False) as counter:
        model.head.train().losses(hidden, codes, hidden[:1])["loss"].backward()
    head = counter.get_total_flops() / len(codes) * sum(len(one.frames) for one in lessons)
    return float(6 * weights * rows.sum() + attention + head)


def measure(folder: Path, settings: dict, device: torch.device, steps: int, runs: int) -> None:
    recipe, machine = read_training_config(None, settings)
    count = max(steps * (1 + runs), WARM_UP_BATCHES) + 1
    clips = round(count * recipe.batch_frames / (np.mean(SECONDS) * MIMI.frame_rate))
    write_clips(folder, clips, MIMI, MIMI.default_codebooks, LETTERS_A_SECOND)
    corpus = Corpus([folder], HoldOut(0))
    config = configure_model(recipe.model, corpus, None)
    model = SpeechModel(config, torch.randn(config.codebooks, MIMI.codebook_size, VECTOR_WIDTH))
    stepper = Stepper(Pupil(model, PromptFormat(config, None)), corpus, recipe, machine, device)
    batches = [stepper.sampler.lessons(items, 0) for items in stepper.batches]
    if stepper.learner.compiled:
        start = finished_at(device)
        with _training_mode(device):
            stepper.learner.warm_up_on(batches[:WARM_UP_BATCHES])
        print(f"Compiling and warming up took {finished_at(device) - start:.0f} s.")
    turns = iter(range(0, len(batches), steps))

    def frames_a_second() -> float:
        numbers = range(first := next(turns), first + steps)
        frames = sum(len(lesson.frames) for n in numbers for lesson in batches[n])
        return frames / stepper.seconds(numbers)

    speeds = in_turns({OURS: frames_a_second}, runs)
    timed = [lesson for batch in batches[steps : steps * (1 + runs)] for lesson in batch]
    a_frame = operations(model, timed) / sum(len(lesson.frames) for lesson in timed)
    dtype, way = stepper.learner.dtype, "compiled" if stepper.learner.compiled else "eager"
    title = f"Training {settings['size']} on {device} in {dtype}, {way}"
    limit = matrix_rate(str(device), dtype) / a_frame
    report(f"{title}, {recipe.batch_frames} frames a step", speeds, "frames/s", floor=limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=3, help="in a run")
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--batch-frames", type=int)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction)
    parser.add_argument("--tiny", action="store_true", help="rehearse with a tiny model")
    options = parser.parse_args()
    device = choose_device(options.device)
    torch.set_num_threads(options.threads)
    settings = USUAL[device.type] | {"steps": LONG_RUN}
    if options.tiny:
        settings |= {"size": "tiny", "batch_frames": 400, "compile": False}
    given = {name: getattr(options, name) for name in ("size", "batch_frames", "compile")}
    settings |= {name: value for name, value in given.items() if value is not None}
    with TemporaryDirectory() as scratch:
        measure(Path(scratch, "data"), settings, device, options.steps, options.runs)


if __name__ == "__main__":
    main()
