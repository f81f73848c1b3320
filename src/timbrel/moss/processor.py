"""Messages to the tensors that a MOSS-TTS delay model reads, and its output back to messages."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from timbrel.codecs.folder import CONFIG_FILE
from timbrel.errors import TimbrelError
from timbrel.models.delay_pattern import apply_delay, remove_delay
from timbrel.models.families.moss_delay import CODEC, codec_of
from timbrel.models.families.moss_prompt import (
    Mode,
    MossConfig,
    MossPrompt,
    Turn,
)
from timbrel.models.families.moss_template import is_dialogue_model
from timbrel.models.families.plain_text import TOKENIZER_FILE, read_tokenizer
from timbrel.moss.audio import AudioCoder, on_host
from timbrel.moss.files import find_folder
from timbrel.moss.messages import (
    PLACEHOLDER,
    AssistantMessage,
    Content,
    Fields,
    UserMessage,
    pieces_of,
    split_conversations,
)
from timbrel.nn.published import read_json
from timbrel.storage import parse_settings


class Batch(dict[str, Tensor]):
    """`input_ids` [batch, rows, 1 + n_vq] and `attention_mask` [batch, rows], padded in front."""

    def __getattr__(self, name: str) -> Tensor:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def to(self, device: str | torch.device) -> "Batch":
        self.update({name: tensor.to(device) for name, tensor in self.items()})
        return self


class Processor(AudioCoder):
    dialogue = False

    def __init__(
        self, tokenizer: Tokenizer, model_config: MossConfig, codec: str | Path = CODEC
    ) -> None:
        super().__init__(model_config, codec)
        self.tokenizer, self.prompt = tokenizer, MossPrompt(tokenizer, model_config)

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: str | Path,
        *,
        codec_path: str | Path | None = None,
        revision: str | None = None,
        trust_remote_code: bool = False,  # as callers pass it; no downloaded code is run
    ) -> "Processor":
        """A model's folder or hub name. MOSS-TTSD gets a `DialogueProcessor`."""
        name = str(pretrained_model_name_or_path)
        folder = find_folder(name, revision)
        values = read_json(folder / CONFIG_FILE)
        if values.get("model_type") != "moss_tts_delay" or "local_num_layers" in values:
            raise TimbrelError(f"{name} is not one of MOSS-TTS's delay-pattern models.")
        config = parse_settings(MossConfig, values, folder / CONFIG_FILE)
        kind = DialogueProcessor if cls is Processor and is_dialogue_model(folder, name) else cls
        return kind(read_tokenizer(folder / TOKENIZER_FILE), config, codec_path or codec_of(folder))

    @classmethod
    def build_user_message(cls, *values: Any, **fields: Any) -> Fields:
        """Takes what `UserMessage` does."""
        return UserMessage(*values, **fields).to_dict(cls.dialogue)

    @staticmethod
    def build_assistant_message(audio_codes_list: list[Any], content: str = PLACEHOLDER) -> Fields:
        return AssistantMessage(audio_codes_list, content).to_dict()

    def __call__(
        self,
        conversations: Any,
        mode: Mode = "generation",
        n_vq: int | None = None,
        apply_chat_template: bool = True,
        *,
        return_tensors: object = None,  # the published processor too ignores these three
        padding: object = None,
        truncation: object = None,
    ) -> Batch:
        """A message, a conversation or a list of conversations -> the model's input."""
        if mode not in get_args(Mode):
            raise TimbrelError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}.")
        config, width, prompts = self.model_config, self._width(n_vq), []
        for messages in split_conversations(conversations, self.dialogue):
            turns = [self._turn(message, width, apply_chat_template) for message in messages]
            prompts.append(self.prompt.rows(turns, mode, width, chat=apply_chat_template))
        ids = torch.full((len(prompts), max(map(len, prompts)), 1 + width), config.audio_pad_code)
        ids[..., 0] = config.pad_token_id
        mask = torch.zeros(ids.shape[:2], dtype=torch.bool)
        for index, rows in enumerate(prompts):
            start = ids.shape[1] - len(rows)
            ids[index, start:], mask[index, start:] = torch.from_numpy(rows), True
        return Batch(input_ids=ids, attention_mask=mask)

    def _turn(self, message: Fields, width: int, chat: bool) -> Turn:
        content = message["content"]
        if not (chat or isinstance(content, Content)) and "<|im_start|>" in content:
            raise TimbrelError(
                "Content is always ordinary text, so it cannot hold a chat template of its own. "
                "Leave the markers out, and apply_chat_template on."
            )
        clips = [
            self.encode_audios_from_path(clip, width)[0]
            if isinstance(clip, str | PathLike)
            else clip
            for clip in message["audio_codes_list"]
        ]
        return Turn(message["role"], pieces_of(message), [on_host(clip) for clip in clips])

    def decode(self, output: Iterable[tuple[Any, Any]]) -> list[AssistantMessage | None]:
        """For each pair that the model's `generate` gives, what it said, or None if nothing.

        A pair is the number of rows that came from the prompt, and the reply's rows.
        """
        messages: list[AssistantMessage | None] = []
        for number, (given_rows, generated) in enumerate(output):
            rows = np.asarray(on_host(generated))
            if rows.ndim != 2 or rows.shape[1] < 2:
                raise TimbrelError(f"Output must be [rows, 1 + n_vq], not {list(rows.shape)}.")
            turn, given_frames, cut_off = self.prompt.parse(rows, int(given_rows))
            if audio := self.decode_audio_codes(turn.clips):
                audio[0] = audio[0][..., given_frames * self.audio_tokenizer.spec.frame_samples :]
            if cut_off:
                warnings.warn(
                    f"Output {number} was cut off within its audio. Raise max_new_tokens.",
                    stacklevel=2,
                )
            content = Content.between_clips(turn.pieces)
            messages.append(
                AssistantMessage(audio, content, cut_off) if content or cut_off else None
            )
        return messages

    @staticmethod
    def apply_delay_pattern(codes: Tensor, pad_code: int) -> Tensor:
        """[frames, n_vq] -> [frames + n_vq - 1, n_vq]."""
        return torch.from_numpy(apply_delay(on_host(codes), pad_code)).to(codes)

    @staticmethod
    def apply_de_delay_pattern(delay_codes: Tensor) -> Tensor:
        """[rows, n_vq] -> the frames that they hold whole, which may be none."""
        return torch.from_numpy(remove_delay(on_host(delay_codes))).to(delay_codes)


class DialogueProcessor(Processor):
    """With MOSS-TTSD's prompt."""

    dialogue = True
