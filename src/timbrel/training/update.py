"""One guarded update: whatever goes wrong, the weights take a sound step or none."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from timbrel.errors import TimbrelError
from timbrel.models.rows import Lesson
from timbrel.nn.devices import is_out_of_memory
from timbrel.training.learner import Learner
from timbrel.training.packing import pack
from timbrel.training.sharding import whole

NON_FINITE_LOSS, NON_FINITE_GRADIENTS, OUT_OF_MEMORY = (
    "non-finite loss",
    "non-finite gradients",
    "out of memory",
)
MEMORY_REMEDY = (
    "Lower piece_rows or window_frames, set checkpoint_activations, or choose a smaller size."
)


@dataclass
class Outcome:
    """The same on every rank."""

    updated: bool = False
    loss: float = math.nan  # per frame
    text_loss: float = math.nan  # its part that is not audio
    gradient_norm: float = math.nan
    incidents: list[tuple[str, list[str]]] = field(default_factory=list)  # (guard, clip ids)


@dataclass
class _Attempt:
    losses: tuple[float, float] = (0.0, 0.0)  # in all, and of text
    out_of_memory: bool = False
    culprits: list[Lesson] = field(default_factory=list)


def guarded_update(
    learner: Learner,
    optimisers: list[torch.optim.Optimizer],
    lessons: list[Lesson],
    seed: list[int],
    max_norm: float,
) -> Outcome:
    """Learn from this rank's `lessons`. All randomness derives from `seed`."""
    outcome, ranks = Outcome(), learner.ranks
    while True:
        learner.model.zero_grad()
        frames = sum(ranks.gather(sum(len(lesson.frames) for lesson in lessons)))
        if not frames:
            return outcome
        attempt = _accumulate(
            learner, lessons, 1 / frames, np.random.default_rng([*seed, ranks.rank])
        )
        failed = lessons if attempt.out_of_memory else attempt.culprits
        reports = ranks.gather(
            (attempt.losses, attempt.out_of_memory, [lesson.name for lesson in failed])
        )
        incidents = [
            (OUT_OF_MEMORY if full else NON_FINITE_LOSS, names)
            for _, full, names in reports
            if names
        ]
        if not incidents:
            break
        # The gradients are spoilt or partial: redo the step smaller, or without the culprits.
        outcome.incidents += incidents
        dropped = set(map(id, attempt.culprits))
        lessons = [lesson for lesson in lessons if id(lesson) not in dropped]
        with ranks.together():
            if attempt.out_of_memory:
                _shrink_pieces(learner, lessons)

    learner.average_gradients()
    outcome.loss, outcome.text_loss = (sum(own[0][at] for own in reports) / frames for at in (0, 1))
    norm: Tensor = torch.nn.utils.clip_grad_norm_(learner.model.parameters(), max_norm)
    outcome.gradient_norm = whole(norm).item()
    if not math.isfinite(outcome.gradient_norm):
        names = ranks.gather([lesson.name for lesson in lessons])
        outcome.incidents.append((NON_FINITE_GRADIENTS, [name for own in names for name in own]))
        return outcome
    try:
        for optimiser in optimisers:
            optimiser.step()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        # Half an update cannot be undone, so the run goes back to its last checkpoint.
        raise TimbrelError(f"The optimiser ran out of memory. {MEMORY_REMEDY}") from None
    outcome.updated = True
    return outcome


def _accumulate(
    learner: Learner, lessons: list[Lesson], weight: float, rng: np.random.Generator
) -> _Attempt:
    torch.manual_seed(rng.integers(2**63))
    pieces = pack(lessons, learner.piece_rows, rng)
    try:
        results = learner.run([batch for batch, _ in pieces], weight)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if learner.sharded:  # the other ranks wait inside a collective and cannot be told
            raise TimbrelError(f"Out of memory under FSDP. {MEMORY_REMEDY}") from None
        return _Attempt(out_of_memory=True)
    # The step's only wait for the device, besides the gradient norm.
    parts = [result[name] for name in ("loss", "text_loss") for result in results]
    values = torch.stack(parts).tolist() if results else []
    losses, text_losses = values[: len(results)], values[len(results) :]
    spoilt = [
        held for loss, (_, held) in zip(losses, pieces, strict=True) if not math.isfinite(loss)
    ]
    return _Attempt(
        (sum(losses), sum(text_losses)), culprits=[lesson for held in spoilt for lesson in held]
    )


def _shrink_pieces(learner: Learner, lessons: list[Lesson]) -> None:
    longest = max(lessons, key=lambda lesson: len(lesson.rows.ids))
    if learner.piece_rows <= len(longest.rows.ids):
        raise TimbrelError(f"Out of memory even on the single clip {longest.name}. {MEMORY_REMEDY}")
    learner.piece_rows = (
        min(learner.piece_rows, sum(len(lesson.rows.ids) for lesson in lessons)) // 2
    )
    torch.cuda.empty_cache()
