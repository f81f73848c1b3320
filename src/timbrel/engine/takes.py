"""Making whole pieces in batches, and redoing those that went wrong."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from timbrel.engine.engine import Chunk
from timbrel.engine.plan import Piece
from timbrel.text.subtitles import FinishReason

TAKES = 3
BATCHES_AT_ONCE = 4  # enough to keep the slots full, and a bound on the memory of a book


def record(pieces: Sequence[Piece]) -> Generator[Chunk, None, None]:
    """Each piece's first sound take, or else its last, as one chunk, in order.

    Each comes as soon as it can, so that the other lanes work on while the caller writes it.
    """
    size = BATCHES_AT_ONCE * pieces[0].model.engine.backend.batch_slots if pieces else 1
    for start in range(0, len(pieces), size):
        kept: dict[Piece, Chunk] = {}
        due = deque(pieces[start : start + size])
        for take in range(TAKES):
            for piece, chunk in _make([piece for piece in due if piece not in kept], take):
                if take == TAKES - 1 or Judge(piece).hear(chunk) == "stop":
                    kept[piece] = chunk
                while due and due[0] in kept:
                    yield kept.pop(due.popleft())


def _make(pieces: Sequence[Piece], take: int) -> Iterator[tuple[Piece, Chunk]]:
    for model in dict.fromkeys(piece.model for piece in pieces):
        own = [piece for piece in pieces if piece.model is model]
        chunks: dict[int, list[Chunk]] = {}
        for chunk in model.engine.generate([piece.job(take) for piece in own]):
            chunks.setdefault(chunk.job, []).append(chunk)
            if chunk.finish_reason:
                made = chunks.pop(chunk.job)
                samples = np.concatenate([part.samples for part in made])
                codes = np.concatenate([part.codes for part in made])
                yield own[chunk.job], replace(chunk, samples=samples, codes=codes)


class Judge:
    """Follows one take of a piece, chunk by chunk, without keeping its audio."""

    def __init__(self, piece: Piece) -> None:
        self._piece, self._samples, self._peak = piece, 0, 0.0

    def hear(self, chunk: Chunk) -> FinishReason | None:
        """At the take's last chunk, how it went."""
        self._samples += len(chunk.samples)
        self._peak = max(self._peak, float(np.abs(chunk.samples).max(initial=0)))
        reason = chunk.finish_reason
        return reason and self._piece.judge(reason, self._samples, self._peak)
