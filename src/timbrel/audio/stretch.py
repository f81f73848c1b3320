"""Changing the speed of a stream of speech without changing its pitch.

Each hop of the output fades from where the last one would go on, into the place near the due one
whose waveform agrees with it best (WSOLA; Verhelst and Roelands, 1993).
"""

import numpy as np

from timbrel.audio.signal import Samples

HOP_SECONDS = 0.0125
REACH_SECONDS = 0.009  # each way, which covers a period of the lowest voices


class Stretcher:
    def __init__(self, speed: float, sample_rate: int) -> None:
        self._speed = speed
        self._hop, self._reach = (
            round(HOP_SECONDS * sample_rate),
            round(REACH_SECONDS * sample_rate),
        )
        self._fade = np.sin(np.linspace(0, np.pi / 2, self._hop, dtype=np.float32)) ** 2
        self._held = np.zeros(0, np.float32)
        # Places in the input: of the first held sample, and of what follows the last hop.
        self._start = self._next = 0
        self._taken = self._given = 0

    def stretch(self, samples: Samples, last: bool = False) -> Samples:
        """What is ready so far. After the `last` call, the length is the input's over the speed."""
        self._taken += len(samples)
        hop, span = self._hop, 2 * self._hop
        flush = np.zeros((2 * self._reach + 2 * span) * last, np.float32)
        held = np.concatenate([self._held, samples, flush])
        hops, wanted = [samples[:0]], round(self._taken / self._speed) - self._given
        while True:
            due = round(self._given * self._speed) - self._start
            first, follows = max(0, due - self._reach), self._next - self._start
            if max(due + self._reach, follows) + span > len(held):
                break
            candidates = held[first : due + self._reach + span]
            energy = np.r_[0, np.square(candidates, dtype=np.float64).cumsum()]
            agreement = np.correlate(candidates, held[follows:][:span])
            best = first + int(
                (agreement / np.sqrt(energy[span:] - energy[:-span] + 1e-9)).argmax()
            )
            old, new = held[follows:][:hop], held[best:][:hop]
            hops.append(old + (new - old) * self._fade)
            self._next, self._given = self._start + best + hop, self._given + hop
        used = min(first, follows)
        self._held, self._start = held[used:], self._start + used
        ready = np.concatenate(hops)
        return np.pad(ready, (0, max(0, wanted - len(ready))))[:wanted] if last else ready
