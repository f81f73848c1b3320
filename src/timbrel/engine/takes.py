"""Making whole pieces in batches, and redoing those that went wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from timbrel.engine.engine import Chunk, Job
from timbrel.engine.plan import Piece

TAKES = 3
BATCHES_AT_ONCE = 4  # enough to keep the slots full, and a bound on the memory of a book
LATEST = 1.04  # times the length that was asked for
LOST_WORDS = 1000.0  # a flaw beyond any lateness


def record(pieces: Sequence[Piece]) -> Iterator[Chunk]:
    """Each piece's best take as one chunk, in order."""
    size = BATCHES_AT_ONCE * pieces[0].model.engine.backend.batch_slots if pieces else 1
    for start in range(0, len(pieces), size):
        best: dict[Piece, Chunk] = {}
        waiting = group = pieces[start : start + size]
        hurry = dict.fromkeys(group, 1.0)
        for take in range(TAKES):
            for piece, made in _make({piece: piece.job(take, hurry[piece]) for piece in waiting}):
                if 0 < (flaw := _flaw(piece, made)) < LOST_WORDS:
                    hurry[piece] *= flaw
                best[piece] = min(best.get(piece, made), made, key=lambda c: _flaw(piece, c))
            waiting = [piece for piece in waiting if _flaw(piece, best[piece])]
        yield from (best.pop(piece) for piece in group)


def _make(jobs: dict[Piece, Job]) -> Iterator[tuple[Piece, Chunk]]:
    for model in dict.fromkeys(piece.model for piece in jobs):
        own = [piece for piece in jobs if piece.model is model]
        chunks: dict[int, list[Chunk]] = {}
        for chunk in model.engine.generate([jobs[piece] for piece in own]):
            chunks.setdefault(chunk.job, []).append(chunk)
            if chunk.finish_reason:
                made = chunks.pop(chunk.job)
                samples = np.concatenate([part.samples for part in made])
                codes = np.concatenate([part.codes for part in made])
                yield own[chunk.job], replace(chunk, samples=samples, codes=codes)


def _flaw(piece: Piece, take: Chunk) -> float:
    """0 for a sound take. For a late one, its length as a share of what was asked for."""
    assert take.finish_reason
    peak = float(np.abs(take.samples).max(initial=0))
    share = len(take.samples) / piece.model.codec.sample_rate / piece.seconds
    if piece.judge(take.finish_reason, len(take.samples), peak) != "stop":
        return LOST_WORDS
    return share if piece.timed and share > LATEST else 0.0
