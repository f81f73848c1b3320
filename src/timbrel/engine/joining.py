"""Joining a plan's parts into one signal: gaps, timing, no clicks, and a cue for each piece."""

from collections.abc import Callable, Generator, Iterable

import numpy as np

from timbrel.audio.signal import Samples
from timbrel.engine.engine import Chunk
from timbrel.engine.plan import Piece, Plan, Recording
from timbrel.text.subtitles import Cue, FinishReason

BRIDGE_SECONDS = 0.004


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
        due = 0.0
        for part in self.plan.parts:
            start, due = self._position, due + part.seconds
            if isinstance(part, Piece):
                reason, peak = None, 0.0
                for chunk in make(part):
                    reason = chunk.finish_reason
                    peak = max(peak, float(np.abs(chunk.samples).max(initial=0)))
                    yield self._add(chunk.samples * part.gain, opens=self._position == start)
                assert reason
                self._cue(start, part.caption, part.judge(reason, self._position - start, peak))
                if part.timed:
                    yield self._silence(due - self.seconds)
            elif isinstance(part, Recording):
                yield self._add(part.samples.copy(), opens=True)
                self._cue(start, part.caption, "stop")
            else:
                yield self._silence(part.seconds)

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
