"""A model on a backend, which turns jobs into chunks of audio."""

from collections import deque
from collections.abc import Generator, Sequence
from itertools import islice

from timbrel.engine.backend import Backend
from timbrel.engine.batch import Batch
from timbrel.engine.scheduler import Scheduler
from timbrel.engine.slots import Pool
from timbrel.engine.stream import Chunk, Job
from timbrel.models.family import Config

__all__ = ["Chunk", "Engine", "Job"]


class _Inbox:
    """A listener that plays nothing."""

    dry_at: float | None = None
    late = held = False
    speed = 1.0

    def __init__(self) -> None:
        self.news: deque[Chunk | Exception] = deque()

    def hear(self, chunk: Chunk) -> None:
        self.news.append(chunk)

    def fail(self, error: Exception) -> None:
        self.news.append(error)


class Engine:
    """Safe to share between threads: all that a call changes is in slots that it borrows."""

    def __init__(self, config: Config, backend: Backend) -> None:
        self.backend = backend
        self._config, self._pool = config, Pool(backend)

    def batch(self, room: int, rows: int) -> Batch:
        """For a scheduler of the caller's own."""
        return Batch(self._config, self._pool, room, rows)

    def generate(
        self, jobs: Sequence[Job], max_streams: int | None = None
    ) -> Generator[Chunk, None, None]:
        """Each job's chunks in order. With `max_streams` 1, the jobs are in order too."""
        if not jobs:
            return
        lanes, room = self.backend.lanes, min(len(jobs), max_streams or self.backend.batch_slots)
        rows = max(len(job.rows.ids) + job.max_frames for job in jobs) + self._config.delay
        batch, inbox, waiting = self.batch(room, rows), _Inbox(), enumerate(jobs)
        scheduler = Scheduler(lanes, threads=lanes - 1)
        # Steps run ahead of the codec, and jobs go in by the batchful, so that they step together.
        most = max_streams or 2 * lanes * room
        begun = finished = 0
        try:
            while finished < len(jobs):
                if (free := most - begun + finished) >= (1 if max_streams else room):
                    for index, job in islice(waiting, free):
                        scheduler.submit(batch, job, inbox, index)
                        begun += 1
                scheduler.work(until=lambda: bool(inbox.news))
                if isinstance(chunk := inbox.news.popleft(), Exception):
                    raise chunk
                finished += chunk.finish_reason is not None
                yield chunk
        finally:
            scheduler.close()
