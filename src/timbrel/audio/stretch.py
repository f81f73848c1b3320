"""Changing the speed of a stream of speech without changing its pitch."""

import math
from collections.abc import Iterator
from contextlib import suppress

import av
import av.filter
import numpy as np

from timbrel.audio.signal import Samples

# FFmpeg's `atempo` overlaps windows where their waveforms agree. Past a factor of 2 it would skip
# samples, and below 1/2 it refuses, so larger changes take several stages.
MOST_PER_STAGE = 2
BLOCK = 480  # samples; a stage keeps back as much as it was last given
FLUSH_SECONDS = 0.5  # of silence, which pushes out all that the stages hold


class Stretcher:
    def __init__(self, speed: float, sample_rate: int) -> None:
        self._speed, self._rate = speed, sample_rate
        self._taken = self._given = 0
        stages = max(1, math.ceil(abs(math.log(speed, MOST_PER_STAGE))))
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add("abuffer", f"sample_rate={sample_rate}:sample_fmt=flt:channel_layout=mono"),
            *(graph.add("atempo", f"{speed ** (1 / stages):.9f}") for _ in range(stages)),
            graph.add("abuffersink"),
        ).configure()

    def stretch(self, samples: Samples, last: bool = False) -> Samples:
        """What is ready so far. After the `last` call, the length is the input's over the speed."""
        self._taken += len(samples)
        if last:
            samples = np.pad(samples, (0, round(FLUSH_SECONDS * self._rate)))
        for start in range(0, len(samples), BLOCK):
            frame = av.AudioFrame.from_ndarray(samples[None, start : start + BLOCK], "flt", "mono")
            frame.sample_rate = self._rate
            self._graph.push(frame)
        ready = np.concatenate([np.zeros(0, np.float32), *self._pull()])
        if last:
            ready = ready[: max(0, round(self._taken / self._speed) - self._given)]
        self._given += len(ready)
        return ready

    def _pull(self) -> Iterator[Samples]:
        with suppress(BlockingIOError):
            while isinstance(frame := self._graph.pull(), av.AudioFrame):
                yield np.asarray(frame.to_ndarray()[0], np.float32)
