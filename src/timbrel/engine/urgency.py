"""Which work goes first: that of the listener who is closest to running dry."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from timbrel.engine.batch import Batch
from timbrel.engine.stream import Listener, Stream

# Seconds. One who has heard nothing cannot run dry, and ranks with one who has this much left.
HEADROOM = 0.25
# Pausing copies a stream's state, so a slot changes hands only for a need this much nearer.
WORTH_A_PAUSE = 1.0


@dataclass(frozen=True)
class Urgency:
    now: float

    def due(self, listener: Listener) -> float:
        return self.now + HEADROOM if listener.dry_at is None else listener.dry_at

    def at_risk(self, listeners: Iterable[Listener]) -> int:
        """One who has run dry is not counted, or a slow model would never fill its batch."""
        near = self.now + HEADROOM
        return sum(self.due(one) < near and not (one.starved or one.held) for one in listeners)

    def frame_due(self, stream: Stream) -> float:
        if stream.listener.held:
            return float("inf")
        return self.due(stream.listener) + stream.undecoded_seconds / stream.listener.speed

    def next_move(
        self, batch: Batch, streams: list[Stream]
    ) -> tuple[float, Callable[[], None], list[Stream]] | None:
        """When the batch's next move is due, the move, and the streams that it touches."""
        running = batch.running
        outside = [s for s in streams if not (s.stepped or s.listener.held or s in running)]
        due = min(map(self.frame_due, running), default=float("inf"))
        first = min(outside, key=self.frame_due, default=None)
        # Unless someone is short of frames, a fuller batch makes every step cheaper.
        if first and due >= min(wanted := self.frame_due(first), self.now + HEADROOM):
            if len(running) < batch.room:
                return min(wanted, due), partial(batch.join, first), [first]
            last = max(running, key=self.frame_due)
            playing = last.listener.dry_at is not None or last.listener.held
            if playing and self.frame_due(last) > wanted + WORTH_A_PAUSE:
                return min(wanted, due), partial(batch.pause, last), [last]
        return (due, batch.step, list(running)) if due < float("inf") else None
