"""Held-out scores, and the tests that a model uses its text."""

import math
from collections import Counter

import numpy as np
import torch
from torch import Tensor

from timbrel.errors import TimbrelError
from timbrel.models.network import Batch, Network
from timbrel.models.rows import Lesson
from timbrel.training.learner import Learner
from timbrel.training.packing import pack


def with_other_text(batch: Batch) -> Batch:
    """The same lengths, positions and audio, but each text id moved to another text row."""
    ids = batch.ids.clone()
    text = ids[..., 0][batch.two_way]
    ids[..., 0][batch.two_way] = text.roll(len(text) // 2).flip(0)
    return batch._replace(ids=ids)


def forced_logits(model: Network, batch: Batch) -> Tensor:
    """The logits that the head meets when it is made to draw the batch's targets."""
    return model.head.forced_logits(model.read(batch)[batch.scored], batch.frames)


@torch.no_grad()
def check_text_is_wired(model: Network, lessons: list[Lesson]) -> None:
    """Other text must move the scored logits far more than running the same text again does."""
    model.eval()
    batch = pack(lessons, 1024, np.random.default_rng(0))[0][0].to(next(model.parameters()).device)

    first = forced_logits(model, batch)
    repeated, changed = (
        (forced_logits(model, b) - first).abs().mean().item()
        for b in (batch, with_other_text(batch))
    )
    if not (math.isfinite(changed) and changed > 10 * repeated + 1e-6):
        raise TimbrelError(
            f"The model does not use its text: other text moves its logits by {changed:.2g}, "
            f"and the same text by {repeated:.2g}. It would only babble; check its config."
        )


def validate(learner: Learner, lessons: list[Lesson]) -> dict[str, float]:
    """Losses per frame over all ranks' `lessons`, with two figures that a loss hides.

    `text_gain` is how much worse the first codebook is predicted from wrong text, in nats.
    `stop_at_ends` is the mean probability of stopping where a clip truly ends.
    """
    pieces = [
        batch for batch, _ in pack(lessons, learner.piece_rows // 2, np.random.default_rng(0))
    ]
    own: Counter[str] = Counter(
        frames=sum(len(lesson.frames) for lesson in lessons),
        ends=sum(lesson.ends for lesson in lessons),
    )
    for losses in learner.run(pieces, None):
        own.update({name: value.item() for name, value in losses.items()})
    if learner.model.marks_text:
        own["text_gain"] -= own["semantic"]
        for losses in learner.run([with_other_text(batch) for batch in pieces], None):
            own.update({"text_gain": losses["semantic"].item()})
    totals: Counter[str] = Counter()
    for part in learner.ranks.gather(own):
        totals.update(part)
    frames, ends = totals.pop("frames"), totals.pop("ends")
    return {
        name: total / (ends if name == "stop_at_ends" else frames) for name, total in totals.items()
    }
