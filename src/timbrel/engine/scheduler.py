"""Running the work of many streams, of any models, on a few threads.

A task is one move of a batch, the decoding of as many chunks as its backend takes together, or a
listener's own work. Each takes one *lane*, and a backend has as many lanes as it can run programs
side by side.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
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
    owner: Batch | Stream | Listener  # which has one task at a time, as has each stream it decodes
    run: Callable[[], None]
    streams: list[Stream] = field(default_factory=list)  # fail with it; a chore handles its own
    opens: bool = False  # it gives a listener its first audio


class Scheduler:
    def __init__(self, lanes: int, threads: int) -> None:
        """Up to `threads` of its own do the work, beside any that call `work`."""
        self._lanes, self._unstarted = lanes, threads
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
            if not (self._idle or self._unstarted) or not self._choose():
                return
            if self._idle:
                self._changed.notify_all()
            else:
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
        if not isinstance(task.owner, Stream | Batch):
            del self._chores[task.owner]
        failure = None
        try:
            self.wake()
            self._changed.release()
            try:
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

    def _choose(self) -> _Task | None:
        if self._closed or len(self._active) >= self._lanes:
            return None
        return min(self._tasks(), key=lambda task: task.due, default=None)

    def _tasks(self) -> Iterator[_Task]:
        """Those that could begin now. Of two that are due together, the earlier goes first."""
        busy = self._busy()
        batches: defaultdict[Batch, list[Stream]] = defaultdict(list)
        for stream, batch in self._streams.items():
            if stream not in self._cancelled:
                batches[batch].append(stream)
        room = max((batch.room for batch in batches), default=0)
        listeners = dict.fromkeys(stream.listener for own in batches.values() for stream in own)
        urgency = Urgency(time.monotonic(), listeners, room)
        for listener, chore in self._chores.items():
            if listener not in busy and not listener.held:
                yield _Task(urgency.due(listener), listener, chore)
        for batch, own in batches.items():
            if ready := self._decodable([s for s in own if s.undecoded and s not in busy], urgency):
                group = urgency.next_chunks(ready, batch.backend.together)
                opens = any(stream.listener.dry_at is None for stream in group)
                decode = partial(self._decode, batch, group)
                yield _Task(urgency.due(group[0].listener), group[0], decode, group, opens)
        # Steps cannot run side by side, so one listener's many streams finish soonest if steps have
        # a lane at all times.
        steps_first = self._lanes > 1 and len(listeners) == 1
        for batch, own in batches.items():
            if batch not in busy and (move := urgency.next_move(batch, own)):
                due, run, touched = move
                yield _Task(0 if steps_first and len(own) > 1 else due, batch, run, touched)

    def _decodable(self, streams: list[Stream], urgency: Urgency) -> list[Stream]:
        """A newcomer waits rather than make a gap, in its own audio or in another's."""
        ready = [stream for stream in streams if not stream.listener.held]
        playing = [stream for stream in ready if stream.listener.dry_at is not None]
        if len(playing) == len(ready):
            return ready
        opening = sum(task.opens for task in self._active)
        may_open = urgency.at_risk(self._turn / self._lanes) + opening < self._lanes
        return ready if may_open else playing

    def _decode(self, batch: Batch, streams: list[Stream]) -> None:
        began = time.monotonic()
        chunks = batch.decoder.decode(streams)
        if len(chunks[0].codes) == CHUNK_FRAMES[-1]:
            each = (time.monotonic() - began) / len(chunks)
            self._turn += (each * TURN_MARGIN - self._turn) / 4
        for stream, chunk in zip(streams, chunks, strict=True):
            if chunk.finish_reason:
                with self._changed:
                    self._cancelled.add(stream)
            stream.listener.hear(chunk)

    def _busy(self) -> set[Batch | Stream | Listener]:
        decoding = (task.streams for task in self._active if isinstance(task.owner, Stream))
        return {task.owner for task in self._active}.union(*decoding)

    def _sweep(self) -> None:
        """Free the cancelled streams that no task is using."""
        busy = self._busy()
        for batch in {self._streams[stream] for stream in self._cancelled}:
            if batch not in busy and (leaving := self._cancelled.intersection(batch.running)):
                batch.leave(leaving)
        for stream in self._cancelled - busy:
            batch = self._streams[stream]
            if batch not in busy or stream.stepped:
                batch.decoder.release(stream)
                self._cancelled.remove(stream)
                del self._streams[stream]
