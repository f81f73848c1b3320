"""A request as a list of parts: pieces of speech to make, silences and recordings."""

import math
from dataclasses import dataclass

from timbrel.audio.signal import Samples
from timbrel.engine.engine import Job
from timbrel.engine.loaded import LoadedModel
from timbrel.models.config import Sampling
from timbrel.models.delivery import Delivery
from timbrel.text.script import Silence
from timbrel.text.subtitles import FinishReason

# A piece may take this many times its expected frames, and a few more, before it is cut off.
LENGTH_ALLOWANCE, SPARE_FRAMES = 1.4, 8
# Nor may it stop before this share of them: a pause between sentences is not the end.
SHORTEST_SHARE = 0.75
# Time left over can be filled with silence, but words cannot be cut, so a timed piece aims short.
TIMED_AIM = 0.97
AUDIBLE_PEAK = 0.01


@dataclass(frozen=True, eq=False)
class Piece:
    model: LoadedModel
    text: str  # as the model reads it
    caption: str  # as it was written
    delivery: Delivery
    frames: float  # how long it should take
    sampling: Sampling
    seed: tuple[int, ...]
    timed: bool = False  # whether that length was asked for
    primer: Samples | None = None
    gain: float = 1.0

    @property
    def seconds(self) -> float:
        return self.frames / self.model.codec.frame_rate

    def job(self, take: int = 0, hurry: float = 1.0) -> Job:
        """`hurry` makes up for earlier takes that were late."""
        prompts = self.model.prompts
        leeway = prompts.leeway
        # A model of unknown pace is asked for the very length, and may stop when it likes.
        aim = self.frames * (TIMED_AIM if self.timed and not leeway else 1.0) / hurry
        allowance = leeway.allowance if leeway else LENGTH_ALLOWANCE
        return Job(
            prompts.request(self.text, self.delivery, aim, self.timed),
            self.sampling,
            (*self.seed, take) if take else self.seed,
            1 if leeway else self._fewest_frames,
            math.ceil(allowance * self.frames) + (leeway.spare_frames if leeway else SPARE_FRAMES),
            self.primer,
        )

    def judge(self, reason: FinishReason, samples: int, peak: float) -> FinishReason:
        """A take that is silent, or that stopped as soon as it was let, has lost words."""
        hasty = samples <= self._fewest_frames * self.model.codec.frame_samples
        return "short" if reason == "stop" and (hasty or peak < AUDIBLE_PEAK) else reason

    @property
    def _fewest_frames(self) -> int:
        if leeway := self.model.prompts.leeway:
            share = leeway.hasty_share * self.model.prompts.is_speech(self.text)
            return max(1, math.floor(share * self.frames))
        return max(1, math.floor(SHORTEST_SHARE * self.frames) - 2)


@dataclass(frozen=True, eq=False)
class Recording:
    samples: Samples
    seconds: float
    caption: str


Part = Piece | Silence | Recording


@dataclass(frozen=True)
class Plan:
    parts: list[Part]

    @property
    def pieces(self) -> list[Piece]:
        return [part for part in self.parts if isinstance(part, Piece)]

    @property
    def seconds(self) -> float:
        """Expected, before anything is made."""
        return sum(part.seconds for part in self.parts)
