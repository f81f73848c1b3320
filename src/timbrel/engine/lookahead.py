"""Making a live stream's next pieces as a batch, once it is so far ahead that they are in time."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence

from timbrel.engine.engine import Chunk
from timbrel.engine.joining import Joiner
from timbrel.engine.plan import Piece

BATCHES_AHEAD = 2  # keeps the slots full, and bounds the work lost if the listener leaves
MARGIN = 4  # A batch is in time even if it is made this many times as slowly as the last one.


class Lookahead:
    """Deals out pieces in order, as many at a time as can be made before the listener runs dry."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.dealt, self._pieces = 0, pieces
        self._dealt_at = self._dealt_seconds = 0.0  # of the last batch

    def next_batch(self, lead: float) -> Sequence[Piece]:
        """One piece at least. The listener has `lead` seconds of audio left to play."""
        now, start, count = time.monotonic(), self.dealt, 0
        model = self._pieces[start].model
        backend = model.engine.backend
        # A seed must give the same audio however quickly it is read.
        if start and backend.batches_exactly:
            cost = MARGIN * (now - self._dealt_at) / self._dealt_seconds
            for piece in self._pieces[start : start + BATCHES_AHEAD * backend.batch_slots]:
                lead -= cost * piece.seconds
                if lead < 0 or piece.model is not model:
                    break
                count += 1
        batch = self._pieces[start : start + max(count, 1)]
        self.dealt += len(batch)
        self._dealt_at, self._dealt_seconds = now, sum(piece.seconds for piece in batch)
        return batch


def chunks_by_piece(joiner: Joiner) -> Generator[Iterator[Chunk], None, None]:
    """Each piece's chunks, which must be used up before the next piece's are asked for."""
    lookahead, began = Lookahead(joiner.plan.pieces), time.monotonic()
    while True:
        batch = lookahead.next_batch(lead=joiner.seconds - (time.monotonic() - began))
        made = batch[0].model.engine.generate([piece.job() for piece in batch])
        early: defaultdict[int, deque[Chunk]] = defaultdict(deque)
        try:
            for job in range(len(batch)):
                yield _chunks_of(job, made, early)
        finally:
            made.close()


def _chunks_of(
    job: int, made: Iterator[Chunk], early: defaultdict[int, deque[Chunk]]
) -> Iterator[Chunk]:
    """Other jobs' chunks wait in `early`."""
    while True:
        while not early[job]:
            chunk = next(made)
            early[chunk.job].append(chunk)
        yield (chunk := early[job].popleft())
        if chunk.finish_reason:
            return
