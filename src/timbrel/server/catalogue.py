"""The models that are served, and which of them a request means."""

import re
import time
from collections.abc import Mapping
from typing import Any, cast

from timbrel.engine.options import Options, Weights
from timbrel.server.refusal import Refusal
from timbrel.server.schema import Model, SpeechRequest, Voice, VoiceId
from timbrel.synthesiser import Synthesiser

STOCK_MODEL = re.compile(r"tts-1.*|gpt-.*tts.*")
# OpenAI's voices, as places among a model's own, so that a client's two speakers can differ.
STOCK_VOICES = {
    **dict.fromkeys(("alloy", "coral", "marin", "nova", "sage", "shimmer"), 0),
    **dict.fromkeys(("ash", "ballad", "cedar", "echo", "fable", "onyx", "verse"), 1),
}


class Catalogue:
    def __init__(self, models: Mapping[str, Synthesiser], max_characters: int) -> None:
        """The first model is the default."""
        self._models, self._max_characters = models, max_characters
        self._created = int(time.time())

    def model(self, name: str) -> Model:
        name = self._find(name, [])
        tts = self._models[name]
        return Model(
            id=name,
            created=self._created,
            sample_rate=tts.sample_rate,
            sampling=dict(tts.config.sampling),
            max_characters=self._max_characters,
            **vars(tts.offer),
        )

    def models(self) -> list[Model]:
        return [self.model(name) for name in self._models]

    def voices(self) -> list[Voice]:
        return [
            Voice(
                id=voice,
                model=name,
                aliases=[stock for stock in STOCK_VOICES if _ours(stock, tts) == voice],
            )
            for name, tts in self._models.items()
            for voice in tts.voices
        ]

    def interpret(self, asked: SpeechRequest) -> tuple[str, Synthesiser, Options]:
        """The model's id, the model, and the keywords for its `plan`."""
        given = asked.voice.id if isinstance(asked.voice, VoiceId) else asked.voice
        voices = given if isinstance(given, list) else [given] if given else []
        name = self._find(asked.model, voices)
        tts = self._models[name]
        # OpenAI's clients insist on a voice, even beside a reference.
        if asked.reference is not None and isinstance(given, str) and given in STOCK_VOICES:
            voices = []
        options: dict[str, Any] = {k: v for k, v in asked if k in Options.__annotations__}
        options["voice"] = [_ours(voice, tts) for voice in voices]
        if asked.instructions and "instruction" in tts.offer.controls:
            options["instruction"] = asked.instructions
        return name, tts, cast(Options, options)

    def _find(self, name: str | None, voices: list[Any]) -> str:
        if name and name in self._models:
            return name
        if name and not STOCK_MODEL.fullmatch(name):
            served = ", ".join(self._models)
            message = f"There is no model {name!r} here. This server has: {served}."
            raise Refusal(404, message, "model", "model_not_found")
        named = {own for voice in voices for own in _names(voice)}
        return max(self._models, key=lambda one: len(named & {*self._models[one].voices}))


def _names(voice: Weights) -> list[str]:
    if isinstance(voice, str):
        return [voice, *(word.strip() for word in re.split("[,:=]", voice))]
    return list(voice)


def _ours(voice: Weights, tts: Synthesiser) -> Weights | None:
    """A stock name as one of the model's own. For a tuned voice, those are what it was taught."""
    if not isinstance(voice, str) or voice in tts.voices or voice not in STOCK_VOICES:
        return voice
    inherited = {name for base in tts.models[1:] for name in base.offer.voices}
    own = [name for name in tts.voices if name not in inherited] or tts.voices
    return own[STOCK_VOICES[voice] % len(own)] if own else None
