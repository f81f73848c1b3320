"""The bodies of requests and replies. Their descriptions are the OpenAPI docs."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from timbrel.audio.encoding import Format

MOST_SPEAKERS = 8


def _uploaded(value: Any) -> Any:
    """Only ever bytes: to the engine, a string would name a file on this machine."""
    if not isinstance(value, str):
        return value
    try:
        return base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        raise ValueError("send the audio itself, as base64 or a form's file") from None


def _whole(value: Any) -> Any:
    """A form's values are all text."""
    return int(value) if isinstance(value, str) else value


Upload = Annotated[
    bytes,
    BeforeValidator(_uploaded),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]
Text = Annotated[str, Field(max_length=4096)]
Weights = Text | Annotated[dict[Text, float], Field(max_length=256)]
PerSpeaker = Field(min_length=1, max_length=MOST_SPEAKERS)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class VoiceId(_Body):
    id: Text


class SpeechRequest(_Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"input": "Hello there."}]})

    input: str = Field(min_length=1)
    """The text. It may hold marks such as [pause 1s], [S1] and [S2]."""
    model: Text | None = None
    """An id from /v1/models. With one of OpenAI's, or none, the first model that has the voice."""
    voice: VoiceId | Weights | Annotated[list[Weights], PerSpeaker] | None = None
    """A name, one of OpenAI's, or a blend such as linda:2,john:1. A list casts [S1], [S2]..."""
    instructions: Text | None = None
    """How to speak, in words. A model that cannot take them ignores them."""
    response_format: Format = "mp3"
    """pcm is mono, signed 16-bit little-endian, with no header."""
    speed: float = Field(1.0, ge=0.25, le=4.0)
    """Stretches the audio, and keeps its pitch."""
    stream_format: Literal["audio", "sse"] = "audio"
    """The bytes themselves, or server-sent events that hold them as base64."""
    sample_rate: Annotated[Literal[8000, 16000, 24000, 48000], BeforeValidator(_whole)] = 24000
    """Of the reply, whatever the model's own."""
    language: Text | None = None
    """One that the model was trained on."""
    emotion: Weights | None = None
    """A name, or strengths such as angry:0.5,whisper:0.5."""
    traits: Weights | None = None
    """Values such as pace=0.5."""
    duration: float | None = Field(None, gt=0)
    """Seconds that the speech should last, before speed is applied."""
    reference: Upload | Annotated[list[Upload], PerSpeaker] | None = None
    """An audio file's contents: the voice to speak in. Never a path or a URL."""
    reference_text: Text | Annotated[list[Text], PerSpeaker] | None = None
    """What that clip says."""
    continue_from: Upload | None = None
    """An audio file's contents, to carry on from."""
    quality: Text | None = None
    """For models that take it."""
    sound_event: Text | None = None
    """For models that take it."""
    ambient_sound: Text | None = None
    """For models that take it."""
    temperature: float | None = Field(None, ge=0)
    """0 takes the likeliest code."""
    top_k: int | None = Field(None, ge=0, le=1_000_000)
    """Draw from this many likeliest codes; 0 for all."""
    top_p: float | None = Field(None, ge=1e-6, le=1)
    """Draw from the likeliest codes that together have this probability."""
    repetition_penalty: float | None = Field(None, gt=0)
    """Above 1, discourages codes that were drawn recently."""
    repetition_window: int | None = Field(None, ge=1)
    """How many frames count as recent."""
    seed: int | None = Field(None, ge=0, lt=2**64)
    """Gives the same audio every time."""


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "timbrel"
    sample_rate: int
    voices: list[str]
    languages: list[str]
    emotions: list[str]
    traits: dict[str, list[float]]  # the lowest and highest value of each
    controls: list[str]
    sampling: dict[str, int | float]
    max_characters: int


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class Voice(BaseModel):
    id: str
    object: Literal["voice"] = "voice"
    model: str
    aliases: list[str]


class VoiceList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Voice]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    open_requests: int
    max_requests: int
