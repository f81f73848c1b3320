"""The prompts of MOSS-TTS's delay models, both ways. Nothing here imports torch.

A row is one text id and K codes. A clip of F frames takes F + K - 1 rows, as codebook k is written
k rows late. Control ids are placed by number and never by spelling, so no text can forge one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveInt
from tokenizers import Tokenizer

from timbrel.errors import TimbrelError
from timbrel.models.delay_pattern import apply_delay, remove_delay
from timbrel.models.families.plain_text import PlainText
from timbrel.nn.published import Published

Ids = NDArray[np.int64]
Mode = Literal["generation", "continuation", "computing_loss"]


class MossConfig(Published):
    """What prompts need of config.json. Published files leave the first three ids out."""

    pad_token_id: int = 151_643
    im_start_token_id: int = 151_644
    im_end_token_id: int = 151_645
    audio_start_token_id: int = 151_652
    audio_end_token_id: int = 151_653
    audio_user_slot_token_id: int = 151_654
    audio_assistant_gen_slot_token_id: int = 151_656
    audio_assistant_delay_slot_token_id: int = 151_662
    audio_pad_code: int = 1024
    audio_vocab_size: PositiveInt = 1024
    n_vq: PositiveInt = 32
    sampling_rate: PositiveInt = 24_000


@dataclass(frozen=True)
class Turn:
    role: str
    pieces: Sequence[str]  # the text before, between and after the clips
    clips: Sequence[Ids] = ()  # each [F, K]

    def merged(self) -> "Turn":
        """Clips with only white space between them become one."""
        pieces, groups = [self.pieces[0]], list[list[Ids]]()
        for clip, after in zip(self.clips, self.pieces[1:], strict=True):
            if groups and not pieces[-1].strip():
                groups[-1].append(clip)
                pieces[-1] = after
            else:
                groups.append([clip])
                pieces.append(after)
        return Turn(self.role, pieces, [np.concatenate(group) for group in groups])


class Reply(NamedTuple):
    turn: Turn
    given_frames: int  # of its first clip, which came from the prompt
    cut_off: bool  # whether the rows end within a clip


def checked_codes(codes: ArrayLike, size: int, widths: range) -> Ids:
    """A clip [F, K], whose K is one of `widths` and whose codes are below `size`."""
    clip = np.asarray(codes)
    if clip.ndim != 2 or not len(clip) or clip.shape[1] not in widths:
        wanted = f"{widths[0]} to {widths[-1]}" if len(widths) > 1 else widths[0]
        raise TimbrelError(
            f"A clip's codes must be [frames, codebooks], with at least one frame and {wanted} "
            f"codebooks, but their shape is {list(clip.shape)}."
        )
    if clip.dtype.kind not in "iu" or clip.min() < 0 or clip.max() >= size:
        raise TimbrelError(
            f"A clip's codes must be integers from 0 to {size - 1}, "
            f"but they are {clip.dtype} from {clip.min()} to {clip.max()}."
        )
    return clip.astype(np.int64)


class MossPrompt:
    def __init__(self, tokenizer: Tokenizer, config: MossConfig) -> None:
        """`tokenizer` is changed, so that it reads its markers as ordinary text."""
        self.tokenizer, self.config = tokenizer, config
        self._encode = PlainText(tokenizer)

    def rows(
        self,
        turns: Sequence[Turn],
        mode: Mode = "generation",
        n_vq: int | None = None,
        *,
        chat: bool = True,
        as_generated: bool = False,
    ) -> Ids:
        """[rows, 1 + K] of a conversation. Without `chat`, turns have no header or end.

        Generation adds the header of a reply. Continuation stops within the last clip, once its
        last frame has begun. `computing_loss` leaves the turns whole. For `as_generated`, see
        `clip_rows`.
        """
        width, last = n_vq or self.config.n_vq, "user" if mode == "generation" else "assistant"
        if not turns or turns[-1].role != last:
            raise TimbrelError(
                f"In {mode} mode, a conversation's last message must be the {last}'s."
            )
        if mode == "continuation" and not turns[-1].clips:
            raise TimbrelError("In continuation mode, the last message needs a clip to continue.")
        parts = []
        for number, turn in enumerate(turns, 1):
            size, widths = self.config.audio_vocab_size, range(width, width + 1)
            clips = [checked_codes(clip, size, widths) for clip in turn.clips]
            turn = Turn(turn.role, turn.pieces, clips).merged()
            continued = mode == "continuation" and number == len(turns)
            parts.append(self.turn_rows(turn, width, chat, as_generated, continued))
        if chat and mode == "generation":
            header = [self.config.im_start_token_id, *self._encode("assistant\n")]
            parts.append(self._text_rows(header, width))
        return np.concatenate(parts)

    def turn_rows(
        self,
        turn: Turn,
        width: int,
        chat: bool,
        as_generated: bool = False,
        continued: bool = False,
    ) -> Ids:
        config, parts = self.config, []
        first = f"{turn.role}\n{turn.pieces[0]}" if chat else turn.pieces[0]
        ids = [config.im_start_token_id] * chat + self._encode(first)
        for number, clip in enumerate(turn.clips, 1):
            parts.append(self._text_rows([*ids, config.audio_start_token_id], width))
            if continued and number == len(turn.clips):
                return np.concatenate([*parts, self.clip_rows(turn.role, clip, False)[: len(clip)]])
            parts += [self.clip_rows(turn.role, clip, as_generated)] if len(clip) else []
            ids = [config.audio_end_token_id, *self._encode(turn.pieces[number])]
        ids += [config.im_end_token_id, *self._encode("\n")] * chat
        return np.concatenate([*parts, self._text_rows(ids, width)])

    def clip_rows(self, role: str, clip: Ids, as_generated: bool) -> Ids:
        """The published processor begins an assistant's delay slots after the row where the last
        frame begins. The published generator begins them on that row, and so must fine-tuning."""
        config, codes = self.config, apply_delay(clip, self.config.audio_pad_code)
        slots = np.full(len(codes), config.audio_user_slot_token_id)
        if role != "user":
            slots[:] = config.audio_assistant_delay_slot_token_id
            slots[: len(clip) - as_generated] = config.audio_assistant_gen_slot_token_id
        return np.column_stack([slots, codes])

    def parse(self, rows: Ids, given_rows: int = 0) -> Reply:
        """An assistant's rows after its header, in either layout, of which the prompt gave some.

        Text and finished clips of the prompt are left out, and so are frames that are not whole.
        """
        config = self.config
        slots = config.audio_assistant_gen_slot_token_id, config.audio_assistant_delay_slot_token_id
        silent = config.pad_token_id, config.audio_start_token_id, config.audio_end_token_id
        ids = [*rows[:, 0].tolist(), config.im_end_token_id]
        ids = ids[: ids.index(config.im_end_token_id)]
        pieces, clips, given_frames, end = [""], list[Ids](), 0, 0
        for is_clip, group in groupby(ids, slots.__contains__):
            start, end = end, end + len(list(group))
            if not is_clip:
                text = [token for token in ids[max(start, given_rows) : end] if token not in silent]
                pieces[-1] += self.tokenizer.decode(text, skip_special_tokens=False)
            elif len(clip := remove_delay(rows[start:end, 1:])) > max(0, given_rows - start):
                given_frames = max(given_frames, given_rows - start)
                clips.append(clip.astype(np.int64))
                pieces.append("")
        cut_off = bool(ids) and ids[-1] in (*slots, config.audio_start_token_id)
        return Reply(Turn("assistant", pieces, clips), given_frames, cut_off)

    def _text_rows(self, ids: list[int], width: int) -> Ids:
        rows = np.full((len(ids), 1 + width), self.config.audio_pad_code, np.int64)
        rows[:, 0] = ids
        return rows
