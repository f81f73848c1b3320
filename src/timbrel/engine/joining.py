"""Joining a plan's parts into one signal: gaps, timing, no clicks, and a cue for each piece."""

from collections.abc import Callable, Generator, Iterable, Iterator

import numpy as np

from timbrel.audio.signal import Samples
from timbrel.audio.stretch import Stretcher
from timbrel.engine.engine import Chunk
from timbrel.engine.plan import Piece, Plan, Recording
from timbrel.engine.takes import Judge
from timbrel.text.subtitles import Cue, FinishReason

BRIDGE_SECONDS = 0.004
MOST_SPEED = 2.0  # past this, a piece is better late than garbled


class Joiner:
    def __init__(self, plan: Plan, sample_rate: int) -> None:
        self.plan, self.sample_rate = plan, sample_rate
        self.cues: list[Cue] = []
        self._position, self._last = 0, 0.0

    @property
    def seconds(self) -> float:
        """Of what has been joined so far."""
        return self._position / self.sample_rate

    @property
    def finish_reason(self) -> FinishReason:
        """That of the first piece that went wrong, if one did."""
        return next((cue.finish_reason for cue in self.cues if cue.finish_reason != "stop"), "stop")

    def join(self, make: Callable[[Piece], Iterable[Chunk]]) -> Generator[Samples, None, None]:
        """The audio of the plan. `make` gives a piece's chunks; empty ones pass through."""
        for part in self.plan.parts:
            start = self._position
            if isinstance(part, Piece):
                yield from self._speak(part, make(part))
            elif isinstance(part, Recording):
                yield self._add(part.samples.copy(), opens=True)
                self._cue(start, part.caption, "stop")
            else:
                yield self._silence(part.seconds)

    def _speak(self, piece: Piece, chunks: Iterable[Chunk]) -> Iterator[Samples]:
        """A timed piece is held back until it is whole, and then fitted to its time."""
        start, judge, reason = self._position, Judge(piece), None
        held: list[Samples] = []
        for chunk in chunks:
            reason = judge.hear(chunk)
            samples = chunk.samples * piece.gain
            if piece.lasts:
                held.append(samples)
                samples = self._fit(np.concatenate(held), piece.lasts) if reason else samples[:0]
            yield self._add(samples, opens=self._position == start)
        assert reason
        self._cue(start, piece.caption, reason)
        if piece.lasts:
            yield self._silence(piece.lasts - (self._position - start) / self.sample_rate)

    def _fit(self, samples: Samples, seconds: float) -> Samples:
        """Speech that is early is left as it is, since silence can fill its time."""
        speed = min(len(samples) / self.sample_rate / seconds, MOST_SPEED)
        return (
            Stretcher(speed, self.sample_rate).stretch(samples, last=True) if speed > 1 else samples
        )

    def _cue(self, start: int, caption: str, reason: FinishReason) -> None:
        self.cues.append(Cue(start / self.sample_rate, self.seconds, caption, reason))

    def _silence(self, seconds: float) -> Samples:
        count = max(0, round(seconds * self.sample_rate))
        return self._add(np.zeros(count, np.float32), opens=True)

    def _add(self, samples: Samples, opens: bool) -> Samples:
        if not len(samples):
            return samples
        if opens and self._position:
            # What went before has been sent, so the new sound starts from where that ended.
            bridge = samples[: round(BRIDGE_SECONDS * self.sample_rate)]
            bridge += (self._last - bridge) * np.linspace(1, 0, len(bridge), dtype=np.float32)
        self._position, self._last = self._position + len(samples), float(samples[-1])
        return samples.clip(-1, 1)
