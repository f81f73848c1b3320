"""Running the work of many streams, of any models, on a few threads.

A task is one move of a batch, the decoding of one chunk, or a listener's own work. Each takes one
*lane*, and a backend has as many lanes as it can run programs side by side.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from timbrel.engine.batch import Batch
from timbrel.engine.stream import CHUNK_FRAMES, Job, Listener, Stream
from timbrel.engine.urgency import Urgency

LINGER = 0.2  # seconds that an idle thread waits before it ends
TURN_MARGIN = 2  # Steps, encoding and short chunks take time too.


@dataclass(eq=False)
class _Task:
    due: float
    owner: Batch | Stream | Listener  # which has one task at a time
    run: Callable[[], None]
    streams: list[Stream] = field(default_factory=list)  # fail with it; a chore handles its own
    opens: bool = False  # it gives a listener its first audio
    lanes: int = 1


class Scheduler:
    def __init__(self, lanes: int, threads: int, *, steps_first: bool = False) -> None:
        """Up to `threads` of its own do the work, beside any that call `work`.

        `steps_first` is for when nobody is listening yet. Steps cannot run side by side, so
        giving them a lane at all times finishes soonest.
        """
        self._lanes, self._unstarted, self._steps_first = lanes, threads, steps_first
        self._streams: dict[Stream, Batch] = {}
        self._cancelled: set[Stream] = set()
        self._chores: dict[Listener, Callable[[], None]] = {}
        self._active: list[_Task] = []
        self._turn = 0.0  # a running mean of the seconds that a long chunk takes
        self._idle, self._closed = 0, False
        self._changed = threading.Condition()

    def submit(self, batch: Batch, job: Job, listener: Listener, index: int = 0) -> None:
        stream = batch.stream(index, job, listener)
        with self._changed:
            self._streams[stream] = batch

    def defer(self, listener: Listener, chore: Callable[[], None]) -> None:
        """Call `chore` on a lane, when it is the listener's turn."""
        with self._changed:
            self._chores[listener] = chore
            self.wake()

    def cancel(self, listener: Listener) -> None:
        """Its streams are gone as soon as the tasks in hand have ended."""
        with self._changed:
            self._chores.pop(listener, None)
            self._cancelled.update(s for s in self._streams if s.listener is listener)
            self._sweep()
            self.wake()

    def wake(self) -> None:
        """Look for work. Needed after a listener is let go, or a job is submitted from outside."""
        with self._changed:
            if not self._choose():
                return
            if self._idle:
                self._changed.notify_all()
            elif self._unstarted:
                self._unstarted -= 1
                threading.Thread(target=self._help, name="timbrel-lane", daemon=False).start()

    def work(self, until: Callable[[], bool], patience: float | None = None) -> None:
        """Run tasks on this thread until the condition holds, or none comes within `patience`."""
        with self._changed:
            while not until():
                if task := self._choose():
                    self._perform(task)
                    continue
                self._idle += 1
                try:
                    if not self._changed.wait(patience) and not self._choose():
                        return
                finally:
                    self._idle -= 1
            self.wake()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._cancelled.update(self._streams)
            self._sweep()
            self._changed.notify_all()

    def __len__(self) -> int:
        return len(self._streams)

    def _help(self) -> None:
        self.work(lambda: self._closed, LINGER)
        with self._changed:
            self._unstarted += 1
            self.wake()

    def _perform(self, task: _Task) -> None:
        """Called with the lock, which it lets go of meanwhile."""
        self._active.append(task)
        scope: AbstractContextManager[None] = nullcontext()
        if isinstance(task.owner, Stream):
            if self._has_every_lane(task.owner):
                task.lanes, scope = self._lanes, self._streams[task.owner].backend.all_lanes()
        elif not isinstance(task.owner, Batch):
            del self._chores[task.owner]
        failure = None
        try:
            self.wake()
            self._changed.release()
            try:
                with scope:
                    task.run()
            finally:
                self._changed.acquire()
        except Exception as error:
            failure = error
            self._cancelled.update(self._streams.keys() & task.streams)
        finally:
            self._active.remove(task)
            self._sweep()
        if failure:
            for stream in task.streams:
                stream.listener.fail(failure)
        if failure or isinstance(task.owner, Stream):
            self._changed.notify_all()  # a caller of `work` may be waiting for this news

    def _has_every_lane(self, stream: Stream) -> bool:
        """A chunk may use them all if they would be idle, or if it is a lone stream's first."""
        lone_opening = len(self._streams) == 1 and not stream.decoded_frames
        return len(self._active) == 1 and (lone_opening or not self._choose())

    def _choose(self) -> _Task | None:
        if self._closed or sum(task.lanes for task in self._active) >= self._lanes:
            return None
        return min(self._tasks(), key=lambda task: task.due, default=None)

    def _tasks(self) -> Iterator[_Task]:
        """Those that could begin now. Of two that are due together, the earlier goes first."""
        busy = {task.owner for task in self._active}
        streams = [stream for stream in self._streams if stream not in self._cancelled]
        batches = dict.fromkeys(self._streams.values())
        room = max((batch.room for batch in batches), default=0)
        urgency = Urgency(time.monotonic(), (stream.listener for stream in streams), room)
        # A newcomer waits rather than make a gap, in its own audio or in another's.
        at_risk = urgency.at_risk(self._turn / self._lanes)
        may_open = at_risk + sum(task.opens for task in self._active) < self._lanes
        for listener, chore in self._chores.items():
            if listener not in busy and not listener.held:
                yield _Task(urgency.due(listener), listener, chore)
        for stream in streams:
            listener, opens = stream.listener, stream.listener.dry_at is None
            ready = stream.undecoded and stream not in busy and not listener.held
            if ready and (may_open or not opens):
                decode = partial(self._decode, stream)
                yield _Task(urgency.due(listener), stream, decode, [stream], opens)
        for batch in batches:
            own = [stream for stream in streams if self._streams[stream] is batch]
            if batch not in busy and (move := urgency.next_move(batch, own)):
                due, run, touched = move
                yield _Task(0 if self._steps_first and len(own) > 1 else due, batch, run, touched)

    def _decode(self, stream: Stream) -> None:
        began = time.monotonic()
        chunk = stream.decode()
        if len(chunk.codes) == CHUNK_FRAMES[-1]:
            self._turn += ((time.monotonic() - began) * TURN_MARGIN - self._turn) / 4
        if chunk.finish_reason:
            with self._changed:
                self._cancelled.add(stream)
        stream.listener.hear(chunk)

    def _sweep(self) -> None:
        """Free the cancelled streams that no task is using."""
        busy = {task.owner for task in self._active}
        for stream in list(self._cancelled):
            batch = self._streams[stream]
            if batch not in busy and stream in batch.running:
                batch.leave(stream)
            if stream in busy or (batch in busy and not stream.stepped):
                continue
            stream.close()
            self._cancelled.remove(stream)
            del self._streams[stream]
