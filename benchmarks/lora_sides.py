"""The two contestants of `lora.py`: our learner, and transformers' Trainer with peft."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from stepping import Stepper, finished_at
from torch import nn

from timbrel.models.adapter import PREFIX, UP, save_tuned
from timbrel.models.families.catalogue import read_family
from timbrel.models.rows import NO_CODE, Lesson
from timbrel.nn.devices import fast_dtype
from timbrel.training.corpus import Corpus, HoldOut
from timbrel.training.enrolment import Course, enrol_published
from timbrel.training.packing import pack
from timbrel.training.tune_config import read_tuning_config
from timbrel.training.voice_folder import name_base

UNSCORED = -100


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
