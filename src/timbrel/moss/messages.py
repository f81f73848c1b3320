"""The messages that the processor takes and gives, in the forms that the published one has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from timbrel.errors import TimbrelError
from timbrel.models.families.moss_template import FIELDS, user_pieces

PLACEHOLDER = "<|audio|>"
Fields = dict[str, Any]


class Content(str):
    """A message's text, which knows its own placeholders from any that a user has spelled."""

    pieces: Sequence[str]

    @classmethod
    def between_clips(cls, pieces: Sequence[str]) -> "Content":
        content = cls(PLACEHOLDER.join(pieces))
        content.pieces = pieces
        return content


@dataclass
class UserMessage:
    text: str | None = None
    reference: Any = None  # a clip, or a list with a clip or None for each speaker
    instruction: str | None = None
    tokens: int | None = None
    quality: str | None = None
    sound_event: str | None = None
    ambient_sound: str | None = None
    language: str | None = None

    def to_dict(self, dialogue: bool = False) -> Fields:
        speakers = [] if self.reference is None else listed(self.reference)
        pieces = user_pieces(vars(self), [clip is not None for clip in speakers], dialogue)
        clips = [clip for clip in speakers if clip is not None]
        return {"role": "user", "content": Content.between_clips(pieces), "audio_codes_list": clips}


@dataclass
class AssistantMessage:
    audio_codes_list: list[Any]  # codes or paths; in what `decode` gives, waveforms
    content: str = PLACEHOLDER
    cut_off: bool = False  # whether generation ended within a clip

    def to_dict(self) -> Fields:
        clips = listed(self.audio_codes_list)
        return {"role": "assistant", "content": self.content, "audio_codes_list": clips}


Message = UserMessage | AssistantMessage | Mapping[str, Any]


def listed(items: Any) -> list[Any]:
    """One tensor or path stands for a list of it."""
    return list(items) if isinstance(items, list | tuple) else [items]


def split_conversations(given: Any, dialogue: bool) -> list[list[Fields]]:
    """A flat list is one conversation if the assistant speaks in it, and otherwise a batch."""
    batch = [[_as_dict(message, dialogue) for message in listed(item)] for item in listed(given)]
    if not batch:
        raise TimbrelError("There is no conversation to encode.")
    if any(isinstance(item, list | tuple) for item in listed(given)):
        return batch
    flat = [message for (message,) in batch]
    return [flat] if any(message["role"] == "assistant" for message in flat) else batch


def _as_dict(message: Message, dialogue: bool) -> Fields:
    if isinstance(message, UserMessage):
        return message.to_dict(dialogue)
    if isinstance(message, AssistantMessage):
        return message.to_dict()
    if not isinstance(message, Mapping) or message.get("role") not in ("user", "assistant"):
        raise TimbrelError(
            "A message must be a UserMessage, an AssistantMessage, or a dict whose role is "
            f"'user' or 'assistant', not {message!r:.80}."
        )
    fields = {name: value for name, value in message.items() if value is not None}
    role, content = fields.pop("role"), fields.pop("content", None)
    if content is not None and not isinstance(content, str):
        raise TimbrelError(f"A message's content must be a string, not {content!r:.80}.")
    rendered = "audio_codes_list" in fields or (content or "").startswith("<user_inst>")
    if role == "assistant" or (content is not None and rendered):
        _refuse_others(fields, ["audio_codes_list"])
        content = PLACEHOLDER if content is None else content
        clips = listed(fields.get("audio_codes_list", []))
        return {"role": role, "content": content, "audio_codes_list": clips}
    _refuse_others(fields, [*FIELDS, "reference"])
    if content is not None and fields.setdefault("text", content) != content:
        raise TimbrelError("A user message has both content and text. Give only one.")
    return UserMessage(**fields).to_dict(dialogue)


def _refuse_others(fields: Fields, known: list[str]) -> None:
    if others := fields.keys() - known:
        raise TimbrelError(
            f"A message has {', '.join(sorted(others))}, which would be lost. "
            f"Beside its role and content, this one can have {', '.join(known)}."
        )


def pieces_of(message: Fields) -> Sequence[str]:
    """Its text before, between and after its clips."""
    content, clips = message["content"], len(message["audio_codes_list"])
    pieces = content.pieces if isinstance(content, Content) else content.split(PLACEHOLDER)
    if len(pieces) != clips + 1:
        raise TimbrelError(
            f"The content of a message of the {message['role']} has {len(pieces) - 1} of "
            f"{PLACEHOLDER}, but its audio_codes_list has {clips} clips. Give one for each."
        )
    return pieces
