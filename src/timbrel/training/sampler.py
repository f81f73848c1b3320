"""Which clips each update learns from: a pure function of the seed and the epoch."""

import random
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from timbrel.models.delivery import Delivery, Reference
from timbrel.models.prompt import REFERENCE_FRAMES
from timbrel.models.prompting import Prompts, Window
from timbrel.models.rows import Lesson
from timbrel.training.config import Schedule
from timbrel.training.corpus import Corpus

Items = NDArray[np.int64]  # [N, 4]: a clip's number, then its window
SHORTEST_REFERENCE = 10  # frames
NAMELESS_SHARE = 0.8  # of the lessons with a reference, those in which it alone gives the voice


def cut_windows(frames: int, longest: int, overlap: int, shortest_tail: int) -> list[Window]:
    """Windows of at most `longest` frames that score each of a clip's frames exactly once."""
    ends = [*range(longest, frames, longest - overlap), frames]
    if len(ends) > 1:
        ends[-2] = min(ends[-2], frames - shortest_tail)
    return [
        Window(max(0, first - overlap), first, end)
        for first, end in zip([0, *ends], ends, strict=False)
    ]


class Sampler:
    def __init__(self, corpus: Corpus, prompts: Prompts, recipe: Schedule) -> None:
        self._corpus, self._prompts, self._recipe = corpus, prompts, recipe
        self.training, self.validation = (
            self._items(corpus.training),
            self._items(corpus.validation),
        )

    def _items(self, clips: NDArray[np.intp]) -> Items:
        recipe, frames = self._recipe, self._corpus.frames[clips]
        window = recipe.window_frames
        longest = min(window, recipe.batch_frames) if window else int(frames.max(initial=0))
        entire = np.stack([clips, 0 * clips, 0 * clips, frames], axis=1)[frames <= longest]
        cut = [
            (clip, window.start, window.first_scored, window.end)
            for clip in clips[frames > longest]
            for window in cut_windows(
                self._corpus.frames[clip], longest, recipe.window_overlap, recipe.shortest_tail
            )
        ]
        return np.concatenate([entire, np.array(cut, np.int64).reshape(-1, 4)])

    def epoch(self, number: int) -> list[Items]:
        """The epoch's batches, of about equal size and on average within the frame budget."""
        items = np.random.default_rng([self._recipe.seed, number]).permutation(self.training)
        if clips := self._recipe.batch_clips:
            return np.split(items, range(clips, len(items), clips))
        reached = np.cumsum(items[:, 3] - items[:, 2])
        count = -(-reached[-1] // self._recipe.batch_frames)
        batch_of = (reached - 1) * count // reached[-1]
        return np.split(items, np.flatnonzero(np.diff(batch_of)) + 1)

    def lessons(self, items: Items, epoch: int | None = None) -> list[Lesson]:
        """With `epoch`, lessons carry training noise that no rank or batch has a say in."""
        lessons = []
        for clip, *window in items.tolist():
            example = self._corpus[clip]
            text = example.text
            if self._prompts.reads_raw_text:
                text = self._prompts.spoken(self._corpus.example(clip).text, example.language)
            delivery = Delivery(
                self._corpus.voices[example.speaker],
                example.language,
                example.emotions,
                example.traits,
            )
            rng = None if epoch is None else random.Random(f"{self._recipe.seed} {epoch} {clip}")
            share = self._prompts.reference_share
            if rng and share and rng.random() < share:
                delivery = self._with_reference(delivery, clip, rng)
            lessons.append(
                self._prompts.lesson(
                    example.id, text, delivery, example.codes, Window(*window), rng
                )
            )
        return lessons

    def _with_reference(self, delivery: Delivery, clip: int, rng: random.Random) -> Delivery:
        """Put the end of another clip of the same speaker before this one."""
        others = self._clips_by_speaker[self._corpus.speakers[clip]]
        if (other := rng.choice(others)) == clip:
            return delivery
        codes = self._corpus.example(other).codes
        reference = Reference(codes[-rng.randint(SHORTEST_REFERENCE, REFERENCE_FRAMES) :])
        voices = {} if rng.random() < NAMELESS_SHARE else delivery.voices
        return replace(delivery, voices=voices, reference=reference)

    @cached_property
    def _clips_by_speaker(self) -> dict[str, list[int]]:
        clips: dict[str, list[int]] = {}
        for clip in self._corpus.training.tolist():
            clips.setdefault(self._corpus.speakers[clip], []).append(clip)
        return clips
