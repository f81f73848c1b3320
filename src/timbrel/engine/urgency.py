"""Which work goes first: that of the listener who is closest to running dry."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from heapq import nsmallest
from itertools import islice

from timbrel.engine.batch import Batch
from timbrel.engine.stream import Listener, Stream

# Seconds. One who has heard nothing cannot run dry, and ranks with one who has this much left.
HEADROOM = 0.25
# Pausing copies a stream's state, so a slot changes hands only for a need this much nearer.
WORTH_A_PAUSE = 0.5


class Urgency:
    """The needs of all the listeners at one moment."""

    def __init__(self, now: float, listeners: Iterable[Listener], room: int) -> None:
        self.now = now
        self._playing = [one for one in listeners if one.dry_at is not None and not one.held]
        self._has_room = len(self._playing) < room

    def due(self, listener: Listener) -> float:
        if listener.dry_at is None:
            return self.now + HEADROOM
        # A model that is slower than real time is always late, and must still fill its batch.
        if listener.late and self._has_room:
            return max(listener.dry_at, self.now + HEADROOM)
        return listener.dry_at

    def at_risk(self, turn: float) -> int:
        """How many would have no headroom left if each, in order of need, took `turn` seconds."""
        return sum(
            self.due(one) < self.now + HEADROOM + place * turn
            for place, one in enumerate(sorted(self._playing, key=self.due))
            if not (one.late and self._has_room)
        )

    def frame_due(self, stream: Stream) -> float:
        if stream.listener.held:
            return math.inf
        return self.due(stream.listener) + stream.undecoded_seconds / stream.listener.speed

    def next_chunks(self, ready: list[Stream], most: int) -> list[Stream]:
        """The stream whose chunk is due first, and up to `most` in all whose chunks are as long."""
        ready = sorted(ready, key=lambda stream: self.due(stream.listener))
        size = ready[0].undecoded[0].size
        return list(islice((one for one in ready if one.undecoded[0].size == size), most))

    def next_move(
        self, batch: Batch, streams: list[Stream]
    ) -> tuple[float, Callable[[], None], list[Stream]] | None:
        """When the batch's next move is due, the move, and the streams that it touches."""
        running = {stream: self.frame_due(stream) for stream in batch.running}
        due = min(running.values(), default=math.inf)
        outside = (s for s in streams if not (s.stepped or s.listener.held or s in running))
        free = batch.room - len(running)
        joining = nsmallest(max(1, min(free, batch.backend.together)), outside, self.frame_due)
        first = joining[0] if joining else None
        # Unless someone is short of frames, a fuller batch makes every step cheaper.
        if first and due >= min(wanted := self.frame_due(first), self.now + HEADROOM):
            if free:
                return min(wanted, due), partial(batch.join, joining), joining
            last = max(running, key=running.__getitem__)
            # Between two who have heard nothing, it is first come, first served.
            unheard = first.listener.dry_at is None and last.listener.dry_at is None
            if running[last] > wanted + WORTH_A_PAUSE and (last.listener.held or not unheard):
                return min(wanted, due), partial(batch.pause, last), [last]
            if wanted < due:  # Only steps can free it a slot, or put another far enough ahead.
                due = wanted
        return (due, batch.step, list(running)) if due < math.inf else None
