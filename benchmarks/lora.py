"""Time LoRA steps on a random CSM: `tune`'s against those of transformers' Trainer with peft.

    python benchmarks/lora.py [--tiny]
    python benchmarks/lora.py --device cuda --model csm-1b

Both sides start from the same weights and adapter, and get the same batches of ready-made codes:
8 clips of 2 to 10 s in random order, which the Trainer pads to the longest. Each side has a process
of its own, and so its own peak of memory. It fails unless their losses and gradients agree.

On a CPU the peer takes 5 GB with --clips 3, and more with all 8.
"""

import argparse
import importlib.util
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from hardware import matrix_rate
from prepare import peak_mebibytes
from random_models import write
from stepping import Stepper, finished_at, write_clips
from timing import OURS, in_turns, report
from torch import nn

from timbrel.codecs.catalogue import find_codec
from timbrel.models.adapter import PREFIX, UP, save_tuned
from timbrel.models.families.catalogue import read_family
from timbrel.models.rows import NO_CODE, Lesson
from timbrel.nn.devices import choose_device, fast_dtype
from timbrel.training.corpus import Corpus, HoldOut
from timbrel.training.enrolment import Course, enrol_published
from timbrel.training.packing import pack
from timbrel.training.tune_config import read_tuning_config
from timbrel.training.voice_folder import name_base

PEER = "transformers' Trainer with peft"
UNSCORED = -100
TOKENS_A_SECOND = 3.5  # as a real tokenizer gives; the stand-in has one for each letter
# Random weights give almost any model the same loss, so the gradients are the sharper test.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 0.05
spawn = partial(ProcessPoolExecutor, 1, get_context("spawn"))


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    """The two sides draw different masks. All else stays as in training."""
    rates = {module: module.p for module in model.modules() if isinstance(module, nn.Dropout)}
    for module in rates:
        module.p = 0.0
    yield
    for module, rate in rates.items():
        module.p = rate
    model.zero_grad()


class Ours(Stepper):
    def __init__(self, folder: Path, device: torch.device, settings: dict) -> None:
        """`settings` are `tune`'s. It leaves its first adapter in `folder` for the peer."""
        self.family = family = read_family(folder / "model")
        recipe, machine = read_tuning_config(None, settings, family)
        corpus = Corpus([folder / "data"], HoldOut(0))
        course = Course(corpus, corpus.own_voices, {}, recipe, machine, device)
        pupil, _ = enrol_published(family, course)
        super().__init__(pupil, corpus, recipe, machine, device)
        self.trained = {n: p for n, p in pupil.model.named_parameters() if p.requires_grad}
        torch.manual_seed(0)
        for name, weight in self.trained.items():
            if name.endswith(UP):  # a new adapter is zero, and half its gradients with it
                nn.init.normal_(weight, std=0.01)
        weights = {name: weight.detach().cpu() for name, weight in self.trained.items()}
        base, lora = name_base(None, family.folder), recipe.lora(family.lora_scope)
        save_tuned(weights, lora, base, folder / "adapter", family.paths)

    def lessons(self) -> list[list[Lesson]]:
        return [self.sampler.lessons(items) for items in self.batches]

    def loss_and_gradients(self, lessons: list[Lesson]) -> tuple[float, dict[str, np.ndarray]]:
        frames = sum(len(lesson.frames) for lesson in lessons)
        pieces = pack(lessons, self.learner.piece_rows, np.random.default_rng(0))
        with without_dropout(self.learner.model):
            losses = self.learner.run([batch for batch, _ in pieces], 1 / frames)
            gradients = {
                PREFIX + self.family.paths.published(name): weight.grad.cpu().numpy()
                for name, weight in self.trained.items()
            }
        return sum(piece["loss"].item() for piece in losses) / frames, gradients

    def operations(self, lessons: list[Lesson]) -> float:
        """In the frozen matrices' products, forwards and backwards, with no padding."""
        model, head = self.learner.model, self.learner.model.head

        def size(*parts: nn.Module) -> int:
            weights = (p for part in parts for p in part.parameters() if not p.requires_grad)
            return sum(weight.numel() for weight in weights)

        frame = head.drawn_codebooks * size(head.in_proj, head.depth)
        frame += size(head.first) + head.later.numel()
        row = size(model.backbone)
        return 4 * sum(len(one.rows.ids) * row + len(one.frames) * frame for one in lessons)


class FromCodes(nn.Module):
    """transformers' CSM would encode audio in each step. This embeds ready-made codes instead."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids, attention_mask, labels):
        words = self.model.embed_text_tokens(ids[..., 0].clamp(min=0))
        is_frame = ids[..., 1] != NO_CODE
        words[is_frame] = self.model.backbone_model.embed_tokens(ids[is_frame][None, :, 1:])[0]
        given = {"inputs_embeds": words, "attention_mask": attention_mask, "labels": labels}
        return {"loss": self.model(**given, use_cache=False).loss}


def padded(lessons: list[Lesson]) -> dict[str, torch.Tensor]:
    """transformers shifts the labels itself, so each clip's last frame is an input too."""
    rows = [torch.from_numpy(np.concatenate([one.rows.ids, one.frames[-1:]])) for one in lessons]
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=NO_CODE)
    codes = ids[..., 1:]
    labels = codes.masked_fill(codes == NO_CODE, UNSCORED)
    return {"ids": ids, "attention_mask": (ids != NO_CODE).any(dim=2).long(), "labels": labels}


class Peer:
    def __init__(self, folder: Path, device: torch.device, batches: list[list[Lesson]]) -> None:
        import peft
        import transformers

        self.device, self.batches, dtype = device, batches, fast_dtype(device)
        base = transformers.CsmForConditionalGeneration.from_pretrained(
            folder / "model", dtype=dtype
        )
        del base.codec_model  # which would only count against its memory
        self.model = peft.PeftModel.from_pretrained(base, folder / "adapter", is_trainable=True)
        settings = transformers.TrainingArguments(
            folder / "trainer",
            per_device_train_batch_size=len(batches[0]),
            num_train_epochs=1,
            learning_rate=2e-5,
            bf16=dtype == torch.bfloat16,
            use_cpu=device.type == "cpu",
            train_sampling_strategy="sequential",  # the clips are shuffled already
            remove_unused_columns=False,
            dataloader_pin_memory=device.type == "cuda",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        self.trainer = transformers.Trainer(FromCodes(self.model), settings, data_collator=padded)
        self.trainer.remove_callback(transformers.PrinterCallback)
        self.times = times = []

        class Clock(transformers.TrainerCallback):
            def on_epoch_begin(self, *_, **__) -> None:
                times.append(finished_at(device))

            on_epoch_end = on_epoch_begin

        self.trainer.add_callback(Clock)

    def loss_and_gradients(self, lessons: list[Lesson]) -> tuple[float, dict[str, np.ndarray]]:
        model = self.trainer.model.train()
        with without_dropout(model):
            with torch.autocast(self.device.type, torch.bfloat16, self.trainer.args.bf16):
                loss = model(**{n: t.to(self.device) for n, t in padded(lessons).items()})["loss"]
            loss.backward()
            gradients = {
                name.replace(".default.", "."): weight.grad.cpu().numpy()
                for name, weight in self.model.named_parameters()
                if weight.requires_grad
            }
        return loss.item(), gradients

    def seconds(self, numbers: range) -> float:
        """From its first batch to its last update, and so without setting up."""
        self.trainer.train_dataset = [lesson for n in numbers for lesson in self.batches[n]]
        self.trainer.train()
        return self.times[-1] - self.times[-2]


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
