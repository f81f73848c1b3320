"""Who speaks in a request, how, and with which model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from timbrel.engine.conversation import Turn
from timbrel.engine.loaded import LoadedModel
from timbrel.engine.options import CONTROLS, Options, Weights, check_known, read_weights
from timbrel.engine.references import Clip, Heard, References
from timbrel.errors import TimbrelError
from timbrel.models.delivery import DIRECTIONS, SOUNDS, Delivery, Reference
from timbrel.models.prompting import Prompts
from timbrel.text.languages import canonical_language


@dataclass(frozen=True, eq=False)
class Speaker:
    voice: Weights | None = None
    heard: Heard | None = None
    heard_text: str | None = None
    place: int = 0  # among those who share a piece, in a model that speaks dialogues


class Cast:
    def __init__(
        self, models: Sequence[LoadedModel], references: References, options: Options
    ) -> None:
        """`models` are a model alone, or a tuned voice and then its base."""
        self._models, self._references, self._options = models, references, options
        self.offer = models[0].offer
        given: dict[str, Any] = dict(options)
        for control in CONTROLS:
            if given.get(control) is not None:
                self._check_offered(control)
        self._directions = {name: given[name] for name in DIRECTIONS if given.get(name) is not None}
        for name, direction in self._directions.items():
            if not isinstance(direction, str):
                raise TimbrelError(f"{name} must be a string, not {type(direction).__name__}.")
        self.asks_for_sound = any(self._directions.get(name, "").strip() for name in SOUNDS)
        voices, clips, texts = (
            _listed(given.get(n)) for n in ("voice", "reference", "reference_text")
        )
        if voices and clips:
            raise TimbrelError(
                "A reference clip is the voice, so give a voice or a clip, not both."
            )
        lead_in = options.get("continue_from")
        self.lead_in = None if lead_in is None else references.hear(lead_in)
        if texts and len(texts) != (len(clips) or bool(self.lead_in)):
            raise TimbrelError("Give one reference text for each reference clip, or none at all.")
        self._lead_in_text = texts[0] if len(texts) == 1 else None
        if clips:
            texts = texts or [None] * len(clips)
            self._speakers = [self.clone(*pair) for pair in zip(clips, texts, strict=True)]
        elif self.lead_in:
            first = Speaker(next(iter(voices), None), self.lead_in, next(iter(texts), None))
            self._speakers = [first, *map(Speaker, voices[1:])]
        else:
            others = [name for name in self.offer.voices if name not in voices]
            self._speakers = [Speaker(voice) for voice in (*voices, *others)] or [Speaker()]
        for speaker in self._speakers[: len(voices) or len(clips) or 1]:
            self.direct(speaker)  # so that a mistake shows even if that speaker has no lines

    def speaker(self, mark: int | str) -> Speaker:
        """By place in the cast, or by the name of a voice."""
        if isinstance(mark, str):
            return Speaker(mark)
        is_named = mark < len(self._speakers) and self._speakers[mark].voice
        if mark < self._models[0].prompts.dialogue_speakers and not is_named:
            return replace(self._speakers[0], place=mark)
        if mark >= len(self._speakers):
            voices = ", ".join(self.offer.voices) or "none"
            raise TimbrelError(
                f"There is no voice for speaker {mark + 1}. Give one voice or one reference clip "
                f"for each speaker. This model's voices are: {voices}."
            )
        return self._speakers[mark]

    def clone(self, clip: Clip, text: str | None) -> Speaker:
        self._check_offered("reference")
        if not isinstance(text, str | None):
            raise TimbrelError(f"A reference text must be a string, not {type(text).__name__}.")
        return Speaker(None, self._references.hear(clip), text)

    def direct(self, speaker: Speaker, turn: Turn | None = None) -> tuple[LoadedModel, Delivery]:
        """A base model speaks whatever it offers itself, so that tuning changes none of that."""
        turn, offer = turn or Turn("user"), self.offer
        voices = {} if speaker.voice is None else self._blend(speaker.voice)
        able = [model for model in self._models if voices.keys() <= {*model.offer.voices}]
        named = turn.language or self._options.get("language")
        language = able[-1].offer.languages[0] if named is None else canonical_language(named)
        check_known("language", language, offer.languages)
        emotion = turn.emotion or self._options.get("emotion") or {}
        emotions = read_weights("emotion", emotion, dict.fromkeys(offer.emotions, (0, 1)))
        traits = read_weights(
            "trait", turn.traits or self._options.get("traits") or {}, offer.traits
        )
        *_, model = (
            model
            for model in able
            if language in model.offer.languages
            and emotions.keys() <= {*model.offer.emotions}
            and traits.keys() <= model.offer.traits.keys()
        )
        prompts = model.prompts
        delivery = Delivery(
            voices, language, emotions, traits, None, self._directions, named is not None
        )
        if prompts.dialogue_speakers:
            company = self._speakers if speaker.heard is self._speakers[0].heard else [speaker]
            clips = (_reference(one, prompts, language) for one in company)
            delivery = replace(delivery, cast=tuple(filter(None, clips)))
        else:
            delivery = replace(delivery, reference=_reference(speaker, prompts, language))
        prompts.check(delivery)
        return model, delivery

    def led_in(self, model: LoadedModel, delivery: Delivery) -> Delivery:
        """For the piece that follows the clip to continue."""
        lead_in = Speaker(None, self.lead_in, self._lead_in_text)
        delivery = replace(delivery, lead_in=_reference(lead_in, model.prompts, delivery.language))
        model.prompts.check(delivery)
        return delivery

    def _blend(self, voice: Weights) -> dict[str, float]:
        voices = read_weights("voice", voice, dict.fromkeys(self.offer.voices, (0, math.inf)))
        if not 0 < (total := sum(voices.values())) < math.inf:
            raise TimbrelError("At least one voice needs a weight above 0.")
        return {name: weight / total for name, weight in voices.items() if weight}

    def _check_offered(self, control: str) -> None:
        if control not in self.offer.controls:
            raise TimbrelError(
                f"This model was not trained to take {control.replace('_', '-')}. "
                f"It offers: {self.offer}."
            )


def _reference(speaker: Speaker, prompts: Prompts, language: str) -> Reference | None:
    if not speaker.heard:
        return None
    text = speaker.heard_text and prompts.spoken(speaker.heard_text, language)
    return Reference(speaker.heard.codes, text)


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]
