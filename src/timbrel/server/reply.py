"""One request's audio, from the engine's chunks to encoded bytes that wait for the client."""

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from timbrel.audio.encoding import StreamEncoder
from timbrel.audio.signal import Samples
from timbrel.engine.batch import Batch
from timbrel.engine.engine import Chunk
from timbrel.engine.joining import Joiner
from timbrel.engine.loaded import LoadedModel
from timbrel.engine.lookahead import Lookahead
from timbrel.engine.plan import Piece
from timbrel.engine.scheduler import Scheduler

# All in seconds of the reply's audio.
OPENING = 0.07  # is gathered before any is sent, so that it outlasts the making of what follows
CROWDED_OPENING = 0.2  # the same, when other streams could delay that
MOST_UNREAD = 10.0
LONGEST_TURN = 2.0  # is encoded at a time, so that a long pause keeps no lane from others
_NOTHING_YET = Chunk(0, np.zeros(0, np.float32), np.zeros((0, 0), np.int64), None)


class Reply:
    """A scheduler's listener. `take` and `close` are for the event loop; the rest runs on lanes."""

    def __init__(
        self,
        joiner: Joiner,
        new_encoder: Callable[[], StreamEncoder],
        speed: float,
        scheduler: Scheduler,
        batches: Mapping[LoadedModel, Batch],
    ) -> None:
        self.joiner, self.speed = joiner, speed
        self.dry_at: float | None = None
        self.late = self.ever_late = False
        self.prompt_rows = self.frames = 0
        self.taken_seconds = self._posted_seconds = 0.0
        self._scheduler, self._batches, self._new_encoder = scheduler, batches, new_encoder
        self._lookahead, self._begun = Lookahead(joiner.plan.pieces), 0
        self._chunks: defaultdict[int, deque[Chunk]] = defaultdict(deque)  # of each piece
        self._waiting = self._closed = False
        self._work, self._working = self._encode(), threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._posts: asyncio.Queue[tuple[bytes, float] | Exception | None] = asyncio.Queue()
        scheduler.defer(self, self._advance)

    @property
    def held(self) -> bool:
        return self._posted_seconds - self.taken_seconds > MOST_UNREAD

    async def take(self) -> bytes | None:
        """The next bytes, or None after the last."""
        post = await self._posts.get()
        if isinstance(post, Exception):
            raise post
        if post is None:
            return None
        was_held = self.held
        data, self.taken_seconds = post
        if was_held:  # A client that stopped reading has stopped playing too.
            unread = self._posted_seconds - self.taken_seconds
            self.dry_at = max(self.dry_at or 0, time.monotonic() + unread)
        self._scheduler.wake()
        return data

    def close(self) -> None:
        self._closed = True
        self._scheduler.cancel(self)
        if self._working.acquire(blocking=False):  # Otherwise the lane that has it tidies up.
            self._work.close()
            self._working.release()

    def hear(self, chunk: Chunk) -> None:
        self._chunks[chunk.job].append(chunk)
        self._advance()

    def fail(self, error: Exception) -> None:
        self._post(error)

    @property
    def _opening(self) -> float:
        if self.dry_at is not None:
            return 0
        return (CROWDED_OPENING if len(self._scheduler) > 1 else OPENING) * max(1, self.speed)

    def _advance(self) -> None:
        with self._working:
            try:
                if next(self._work, False):
                    self._scheduler.defer(self, self._advance)
            except Exception as error:
                self.fail(error)
            if self._closed:  # perhaps before a piece that was submitted just now
                self._scheduler.cancel(self)
                self._work.close()

    def _encode(self) -> Generator[bool, None, None]:
        """Yields False to wait for a chunk, and True to give others a turn."""
        encoder, unsent, turn = self._new_encoder(), b"", 0
        longest = round(LONGEST_TURN * min(1, self.speed) * self.joiner.sample_rate)
        try:
            for samples in self.joiner.join(partial(self._make, encoder)):
                if self._waiting:
                    turn = 0
                    yield False
                for part in _slices(samples, longest):
                    if turn >= longest:
                        turn = 0
                        yield True
                    unsent += encoder.encode(part)
                    turn += len(part)
                    if unsent and encoder.seconds >= self._opening:
                        self._send(unsent, encoder.seconds)
                        unsent = b""
            unsent += encoder.encode(_NOTHING_YET.samples, last=True)
            self._send(unsent, encoder.seconds)
            self._post(None)
        finally:
            encoder.close()

    def _make(self, encoder: StreamEncoder, _: Piece) -> Iterator[Chunk]:
        """The chunks of the plan's next piece."""
        if self._begun == self._lookahead.dealt:
            self._submit(encoder)
        own, chunk = self._chunks[self._begun], _NOTHING_YET
        while not chunk.finish_reason:
            self._waiting = not own
            chunk = _NOTHING_YET if self._waiting else own.popleft()
            self.frames += len(chunk.codes)
            yield chunk
        self._begun += 1

    def _submit(self, encoder: StreamEncoder) -> None:
        """The next piece, and more of them if the server would otherwise have spare slots."""
        lead = 0.0
        if self.dry_at is not None and len(self._scheduler) <= 1:
            lead = self.dry_at - time.monotonic()
        for index, piece in enumerate(self._lookahead.next_batch(lead), self._begun):
            job = piece.job()
            if encoder.holds_a_frame and self.dry_at is None:
                # The second frame pushes the first through, sooner than the next chunk would.
                job = replace(job, chunk_frames=(2, *job.chunk_frames[1:]))
            self.prompt_rows += len(job.rows.ids)
            self._scheduler.submit(self._batches[piece.model], job, self, index)

    def _send(self, data: bytes, seconds: float) -> None:
        """The client is taken to play from its first byte on, and to wait whenever it runs dry."""
        now = time.monotonic()
        self.late = self.dry_at is not None and self.dry_at < now and not self.held
        self.ever_late |= self.late
        self.dry_at = max(self.dry_at or now, now) + seconds - self._posted_seconds
        self._posted_seconds = seconds
        if data:
            self._post((data, seconds))

    def _post(self, post: tuple[bytes, float] | Exception | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._posts.put_nowait, post)


def _slices(samples: Samples, longest: int) -> Iterator[Samples]:
    return (samples[start : start + longest] for start in range(0, len(samples), longest))
