"""Packing lessons end to end, so that almost no work is spent on padding."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from timbrel.models.network import Batch
from timbrel.models.rows import NO_CODE, Lesson

# Attention costs the square of a line's length, so lines are no longer than their lessons need.
SHORTEST_LINE, LINE_STEP = 224, 32


def pack(
    lessons: Sequence[Lesson], max_rows: int, rng: np.random.Generator
) -> list[tuple[Batch, list[Lesson]]]:
    """Batches of at most `max_rows` rows (or one line), each with the lessons that it holds."""
    waiting = _longest_first(lessons)
    batches = []
    while waiting:
        longest = len(waiting[0].rows.ids)
        length = _whole_steps(max(longest, min(SHORTEST_LINE, max_rows)))
        lines: list[list[Lesson]] = []
        while waiting and (not lines or (len(lines) + 1) * length <= max_rows):
            # Once the long lessons are placed, the others are cheaper in shorter lines.
            if len(lines) > 1 and length > 1.4 * max(SHORTEST_LINE, len(waiting[0].rows.ids)):
                break
            line, left, room = [], [], length
            for lesson in waiting:
                if len(lesson.rows.ids) <= room:
                    line.append(lesson)
                    room -= len(lesson.rows.ids)
                else:
                    left.append(lesson)
            lines.append(line)
            waiting = left
        lines = min(lines, _levelled(lines), key=_length)
        batch = _collate(lines, _length(lines), rng)
        batches.append((batch, [lesson for line in lines for lesson in line]))
    return batches


def _levelled(lines: list[list[Lesson]]) -> list[list[Lesson]]:
    """As many lines, filled evenly. Where the last was half empty, they can all be shorter."""
    level: list[list[Lesson]] = [[] for _ in lines]
    filled = np.zeros(len(lines), np.int64)
    for lesson in _longest_first(lesson for line in lines for lesson in line):
        emptiest = filled.argmin()
        level[emptiest].append(lesson)
        filled[emptiest] += len(lesson.rows.ids)
    return level


def _longest_first(lessons: Iterable[Lesson]) -> list[Lesson]:
    return sorted(lessons, key=lambda lesson: -len(lesson.rows.ids))


def _length(lines: list[list[Lesson]]) -> int:
    return _whole_steps(max(sum(len(lesson.rows.ids) for lesson in line) for line in lines))


def _whole_steps(rows: int) -> int:
    return -(-rows // LINE_STEP) * LINE_STEP


def _collate(lines: list[list[Lesson]], length: int, rng: np.random.Generator) -> Batch:
    lessons = [lesson for line in lines for lesson in line]
    total = len(lines) * length
    ids = np.full((total, lessons[0].rows.ids.shape[1]), NO_CODE, np.int64)
    ids[:, 0] = 0
    positions, two_way = np.zeros(total, np.float32), np.zeros(total, bool)
    owner = np.full(total, len(lessons), np.int64)
    scored: list[np.ndarray] = []
    ends: list[int] = []
    for line_number, line in enumerate(lines):
        end = line_number * length
        for lesson in line:
            start, end = end, end + len(lesson.rows.ids)
            ids[start:end], positions[start:end] = lesson.rows.ids, lesson.rows.positions
            owner[start:end] = len(scored)
            two_way[start : start + lesson.rows.two_way] = True
            scored.append(
                np.arange(-len(lesson.frames), 0) + end - (lesson.ends and not lesson.drain)
            )
            ends += [end - max(1, lesson.drain)] * lesson.ends
    controls = [lesson.rows.controls for lesson in lessons]
    frames = np.concatenate([lesson.frames for lesson in lessons])
    order = rng.permutation(len(frames))
    by_line = (
        array.reshape(len(lines), length, *array.shape[1:])
        for array in (ids, positions, owner, two_way)
    )
    arrays = (
        *by_line,
        np.stack([*controls, 0 * controls[0]]),
        np.concatenate(scored)[order],
        frames[order],
        np.array(ends, np.int64),
    )
    return Batch(*(torch.from_numpy(array) for array in arrays))
