"""From a piece of speech to the chat of a MOSS-TTS delay model. Nothing here imports torch."""

import re
from dataclasses import replace

import numpy as np

from timbrel.errors import TimbrelError
from timbrel.models.delivery import SOUNDS, Delivery, Offer, Reference
from timbrel.models.families.languages import UNKNOWN, language_name
from timbrel.models.families.moss_prompt import MossPrompt, Turn
from timbrel.models.families.moss_template import user_pieces
from timbrel.models.families.published_prompts import Ids, PublishedPrompts, after_lead_in
from timbrel.models.rows import NO_CODE
from timbrel.models.voice import Taught

SOUND_FRAMES = 250  # what a sound is expected to take, unless a duration says otherwise
SPEECH_STRETCHES, SOUND_STRETCHES = (0.3, 3.0), (0.02, 15.0)
SPEAKER_MARK = re.compile(r"\[S(\d+)\] ")


class DelayPrompts(PublishedPrompts):
    piece_frames = 750
    given_rows = 1  # the start of the audio, which spares drawing it from all text ids

    def __init__(self, offer: Offer, taught: Taught, chat: MossPrompt) -> None:
        super().__init__(offer, taught, chat.config.n_vq)
        self._chat = chat

    def natural_frames(self, text: str, delivery: Delivery) -> float:
        return super().natural_frames(text, delivery) if self.is_speech(text) else SOUND_FRAMES

    def stretches(self, text: str, delivery: Delivery) -> tuple[float, float]:
        if delivery.lead_in:
            raise TimbrelError("This model cannot keep to a duration while it continues a clip.")
        return SPEECH_STRETCHES if self.is_speech(text) else SOUND_STRETCHES

    def check(self, delivery: Delivery) -> None:
        super().check(delivery)
        after_lead_in("", delivery)

    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        clip, lead_in = delivery.reference, delivery.lead_in
        heard = [clip] if clip and not (lead_in and lead_in.codes is clip.codes) else []
        return self._rows(after_lead_in(text, delivery), delivery, frames, [*heard], lead_in)

    def answer(self, codes: Ids) -> tuple[Ids, int]:
        turn = Turn("assistant", ["", ""], [codes])
        rows = self._chat.turn_rows(turn, self.codebooks, chat=True, as_generated=True)
        start = rows[:, 0].tolist().index(self._chat.config.audio_start_token_id)
        return self._without_pads(rows[start:]), len(codes)

    def is_speech(self, text: str) -> bool:
        return bool(text)

    def _rows(
        self,
        text: str,
        delivery: Delivery,
        frames: int | None,
        speakers: list[Reference | None],
        begun: Reference | None,
    ) -> Ids:
        """`speakers` go into the user's turn, and the reply goes on from `begun`."""
        # A wrong language would do harm, so one that is only the default is left unsaid.
        named = delivery.language_is_named or delivery.language in self.taught.languages
        known = named and delivery.language != UNKNOWN
        instructions = self.voice_instruction(delivery), delivery.directions.get("instruction")
        fields = {
            **delivery.directions,
            "instruction": " ".join(filter(None, instructions)) or None,
            "tokens": frames,
            "language": language_name(delivery.language) if known else None,
            "text": text or None,
        }
        has_clips = [clip is not None for clip in speakers]
        pieces = user_pieces(fields, has_clips, dialogue=self.dialogue_speakers > 0)
        user = Turn("user", pieces, [self._codes(clip) for clip in speakers if clip])
        if begun:
            reply = Turn("assistant", ["", ""], [self._codes(begun)])
            return self._without_pads(self._chat.rows([user, reply], "continuation"))
        start = self.text_rows([self._chat.config.audio_start_token_id])
        return np.concatenate([self._without_pads(self._chat.rows([user])), start])

    def _codes(self, clip: Reference) -> Ids:
        return clip.codes[:, : self.codebooks].astype(np.int64)

    def _without_pads(self, rows: Ids) -> Ids:
        codes = rows[:, 1:]
        codes[codes == self._chat.config.audio_pad_code] = NO_CODE
        return rows


class SoundPrompts(DelayPrompts):
    """SoundEffect says no words, so a text describes the sound, unless an option does."""

    def piece_limit(self, text: str) -> int:
        return len(text)

    def is_speech(self, text: str) -> bool:
        return False

    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        if not delivery.directions.keys() & SOUNDS:
            text, directions = "", {**delivery.directions, "ambient_sound": text}
            delivery = replace(delivery, directions=directions, language=UNKNOWN)
        return super().question(text, delivery, frames)


class DialoguePrompts(DelayPrompts):
    """TTSD reads a whole dialogue. It clones best by going on from all its speakers' clips."""

    piece_frames, dialogue_speakers = 2250, 5

    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        cast, begun = delivery.cast, None
        text = text if SPEAKER_MARK.match(text) else f"[S1] {text}"
        if cast and all(clip.text for clip in cast):
            said = (f"[S{number}] {clip.text}" for number, clip in enumerate(cast, 1))
            text, begun = " ".join([*said, text]), Reference(np.vstack([c.codes for c in cast]))
        _, *marked = SPEAKER_MARK.split(text)
        numbers, lines = marked[::2], marked[1::2]
        text = "".join(  # a mark stands only where the speaker changes
            f"[S{number}] " * (number != before) + line
            for before, number, line in zip([None, *numbers], numbers, lines, strict=False)
        )
        unheard = min(max(map(int, numbers)), self.dialogue_speakers) - len(cast) if cast else 0
        return self._rows(text, delivery, frames, [*cast, *[None] * unheard], begun)
