"""Making a live stream's next pieces as a batch, once it is so far ahead that no gap can come."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence

from timbrel.engine.engine import Chunk
from timbrel.engine.joining import Joiner
from timbrel.engine.plan import Piece

BATCHES_AHEAD = 2  # keeps the slots full, and bounds the work lost if the listener leaves


def next_batch(pieces: Sequence[Piece], start: int, lead: float) -> Sequence[Piece]:
    """The piece at `start`, and those after it that last no longer than `lead` seconds in all.

    Only a model that is quicker than real time has a lead, and it makes them before that is used.
    """
    model, count = pieces[start].model, 0
    backend = model.engine.backend
    if backend.batches_exactly:  # A seed must give the same audio however quickly it is read.
        for piece in pieces[start : start + BATCHES_AHEAD * backend.batch_slots]:
            lead -= piece.seconds
            if lead < 0 or piece.model is not model:
                break
            count += 1
    return pieces[start : start + max(count, 1)]


def chunks_by_piece(joiner: Joiner) -> Generator[Iterator[Chunk], None, None]:
    """Each piece's chunks, which must be used up before the next piece's are asked for."""
    pieces, start, began = joiner.plan.pieces, 0, time.monotonic()
    while start < len(pieces):
        batch = next_batch(pieces, start, lead=joiner.seconds - (time.monotonic() - began))
        made = batch[0].model.engine.generate([piece.job() for piece in batch])
        early: defaultdict[int, deque[Chunk]] = defaultdict(deque)
        try:
            for job in range(len(batch)):
                yield _chunks_of(job, made, early)
        finally:
            made.close()
        start += len(batch)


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
