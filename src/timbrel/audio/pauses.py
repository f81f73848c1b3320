"""Finding where a long recording can be cut, with Silero's voice activity detector."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch

from timbrel.audio.reading import resample
from timbrel.audio.signal import Samples
from timbrel.extras import require

Span = tuple[float, float]  # start and end in seconds

_RATE, _FRAME = 16_000, 512
_BLOCK_SECONDS, _LEAD_IN_SECONDS = 64, 4  # both are whole numbers of frames
_LONGEST_INNER_PAUSE = 1.0
_SHORTEST_PIECE = 1.0
_MARGIN = 0.2  # the detector misses soft beginnings and endings


class SpeechDetector:
    def __init__(self) -> None:
        threads = torch.get_num_threads()
        self._silero = require("silero_vad", "data", "Cutting recordings at pauses")
        torch.set_num_threads(threads)  # Importing that package sets it to one.
        self._model = self._silero.load_silero_vad(sequence=True)

    def find_speech(
        self, read: Callable[[Span], Samples], rate: int, seconds: float, longest: float
    ) -> list[Span]:
        """Stretches of speech, none over `longest`. `read` gives a span of the recording."""
        chances = []
        for start in range(0, int(np.ceil(seconds)), _BLOCK_SECONDS):
            lead_in = min(start, _LEAD_IN_SECONDS)
            block = resample(read((start - lead_in, start + _BLOCK_SECONDS)), rate, _RATE)
            chances += self._model.audio_forward(block)[lead_in * _RATE // _FRAME :].tolist()
        stretches = self._silero.get_speech_timestamps_from_probs(
            chances,
            min_speech_duration_ms=60,
            min_silence_duration_ms=100,
            max_speech_duration_s=longest - 2 * _MARGIN,
            speech_pad_ms=0,
        )
        return [(found["start"] / _RATE, min(found["end"] / _RATE, seconds)) for found in stretches]


def cut_at_pauses(speech: list[Span], seconds: float, longest: float) -> list[Span]:
    """Group stretches of speech into pieces of at most `longest`, cutting at the longest pauses."""
    pieces: list[Span] = []
    pending = [speech] if speech else []
    while pending:
        group = pending.pop()
        start, end = group[0][0], group[-1][1]
        pauses = [after[0] - before[1] for before, after in pairwise(group)]
        if not pauses or (
            end - start <= longest - 2 * _MARGIN and max(pauses) <= _LONGEST_INNER_PAUSE
        ):
            pieces.append((start, end))
            continue
        # Rank cuts by: forced by a long pause, leaves no scrap, length of the pause.
        *_, last = max(
            (
                pause > _LONGEST_INNER_PAUSE,
                min(group[at][1] - start, end - group[at + 1][0]) >= _SHORTEST_PIECE,
                pause,
                at,
            )
            for at, pause in enumerate(pauses)
        )
        pending += [group[last + 1 :], group[: last + 1]]
    limits = [0.0, *((before[1] + after[0]) / 2 for before, after in pairwise(pieces)), seconds]
    return [
        (max(start - _MARGIN, limits[at]), min(end + _MARGIN, limits[at + 1]))
        for at, (start, end) in enumerate(pieces)
    ]
