"""What the prompt formats of the published families share. Nothing here imports torch.

A row is a text id and K codes, with NO_CODE for what it lacks. A lesson is the prompt that
synthesis uses, followed by the rows of the answer, each of which is the target of the row before.
"""

import math
import random
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from timbrel.errors import TimbrelError
from timbrel.models.delivery import Delivery, Offer, Reference
from timbrel.models.prompting import Leeway, Prompts, Window
from timbrel.models.rows import NO_CODE, Lesson, Rows
from timbrel.models.voice import Taught

Ids = NDArray[np.int64]
# A rough length of speech in frames, for any script. Wide characters are whole syllables.
LETTER_FRAMES, WIDE_FRAMES, DIGIT_FRAMES, QUIET_FRAMES = 1.0, 2.5, 4.0, 4.0


class PublishedPrompts(Prompts):
    reads_raw_text = True
    leeway = Leeway(hasty_share=0.15, allowance=2.5, spare_frames=50)
    given_rows = 0  # of an answer, which the prompt supplies although training scores them

    def __init__(self, offer: Offer, taught: Taught, codebooks: int) -> None:
        self.offer, self.taught, self.codebooks = offer, taught, codebooks

    @abstractmethod
    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        """The prompt [T, 1 + K]. `frames` is the length that was asked for, if one was."""

    @abstractmethod
    def answer(self, codes: Ids) -> tuple[Ids, int]:
        """The rows that say `codes` [F, K], and which of them is the first to signal the end."""

    def spoken(self, text: str, language: str) -> str:
        return " ".join(text.split())

    def piece_limit(self, text: str) -> int:
        return math.ceil(self.piece_frames * min(1.25, len(text) / _rough_frames(text)))

    def natural_frames(self, text: str, delivery: Delivery) -> float:
        return _rough_frames(text)

    def check(self, delivery: Delivery) -> None:
        if len(delivery.voices) > 1:
            raise TimbrelError("This model cannot blend voices. Name one.")

    def request(self, text: str, delivery: Delivery, frames: float, timed: bool = False) -> Rows:
        return _as_rows(self.question(text, delivery, max(1, round(frames)) if timed else None))

    def lesson(
        self,
        name: str,
        text: str,
        delivery: Delivery,
        codes: NDArray[np.integer],
        window: Window,
        rng: random.Random | None = None,
    ) -> Lesson:
        answer, end = self.answer(codes[:, : self.codebooks].astype(np.int64))
        ids = np.concatenate([self.question(text, delivery, None), answer[self.given_rows : -1]])
        return Lesson(name, _as_rows(ids), answer, ends=True, drain=len(answer) - end)

    def voice(self, delivery: Delivery) -> str | None:
        name = next(iter(delivery.voices), None)
        return name and self.taught.aliases.get(name, name)

    def voice_instruction(self, delivery: Delivery) -> str | None:
        """For MOSS, which has no place for a name. A lone taught voice needs none."""
        name = self.voice(delivery)
        return f"Use {name}'s voice." if name and len(self.taught.voices) > 1 else None

    def text_rows(self, ids: Sequence[int]) -> Ids:
        rows = np.full((len(ids), 1 + self.codebooks), NO_CODE, np.int64)
        rows[:, 0] = ids
        return rows

    def frame_rows(self, codes: NDArray[np.integer], token: int = NO_CODE) -> Ids:
        rows = self.text_rows([token] * len(codes))
        rows[:, 1:] = codes[:, : self.codebooks]
        return rows

    def closed_rows(self, codes: NDArray[np.integer], end_code: int) -> Ids:
        """The frames, and one more whose codes all mean the end."""
        return self.frame_rows(np.pad(codes, ((0, 1), (0, 0)), constant_values=end_code))


def transcript(clip: Reference, kind: str) -> str:
    if not clip.text:
        raise TimbrelError(
            f"This model needs the words of {kind}. Give exactly what it says as reference-text."
        )
    return clip.text


def after_lead_in(text: str, delivery: Delivery) -> str:
    """A model that continues a clip reads its words first."""
    if not delivery.lead_in:
        return text
    said = transcript(delivery.lead_in, "the clip to continue")
    return said + " " * (not _is_wide(said[-1])) + text


def _as_rows(ids: Ids) -> Rows:
    return Rows(ids, np.arange(len(ids), dtype=np.float32), 0, np.zeros(1, np.float32))


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _rough_frames(text: str) -> float:
    return QUIET_FRAMES + sum(
        DIGIT_FRAMES if c.isdigit() else WIDE_FRAMES if _is_wide(c) else LETTER_FRAMES
        for c in text
        if unicodedata.category(c)[0] in "LMN"
    )
