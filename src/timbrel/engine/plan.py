"""A request as a list of parts: pieces of speech to make, silences and recordings."""

import math
from dataclasses import dataclass, replace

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
# Hurried past this share of its natural length, a small model drops sounds.
LEAST_TIMED_SHARE = 0.95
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
    lasts: float | None = None  # the seconds that were asked for, which its audio is fitted to
    primer: Samples | None = None
    gain: float = 1.0

    @property
    def seconds(self) -> float:
        return self.lasts or self.frames / self.model.codec.frame_rate

    def timed(self, stretch: float) -> "Piece":
        """The same piece, to last `stretch` times as long."""
        share = stretch if self.model.prompts.leeway else max(stretch, LEAST_TIMED_SHARE)
        return replace(self, frames=self.frames * share, lasts=self.seconds * stretch)

    def job(self, take: int = 0) -> Job:
        prompts = self.model.prompts
        leeway = prompts.leeway
        allowance = leeway.allowance if leeway else LENGTH_ALLOWANCE
        return Job(
            prompts.request(self.text, self.delivery, self.frames, self.lasts is not None),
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
