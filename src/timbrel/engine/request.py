"""From what a user asks for to jobs for the engine, with every mistake caught before any work."""

import math
import secrets
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import TypedDict

from timbrel.engine.engine import Job
from timbrel.errors import TimbrelError
from timbrel.models.config import Sampling
from timbrel.models.prompt import Delivery, PromptFormat
from timbrel.storage import parse_settings
from timbrel.text.alphabet import fit_to_alphabet
from timbrel.text.languages import canonical_language
from timbrel.text.normalise import normalise
from timbrel.text.splitting import split_text

MAX_CHARACTERS = 100_000
LARGEST_TRAIT = 65_504  # the most that a dataset can store
# A piece may take this many times its expected frames, and a few more, before it is cut off.
LENGTH_ALLOWANCE, SPARE_FRAMES = 1.4, 8
# Nor may it stop before this share of them: a pause between sentences is not the end.
SHORTEST_SHARE = 0.75
Weights = str | Mapping[str, float]


class Options(TypedDict, total=False):
    """The keywords of `say`, `stream` and `say_many`. None means the model's default."""

    voice: Weights | None
    language: str | None
    emotion: Weights | None
    traits: Weights | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    repetition_window: int | None
    seed: int | None


class Request:
    """Checked options, which can be applied to any number of texts."""

    def __init__(self, prompts: PromptFormat, defaults: Sampling, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TimbrelError(
                f"There is no option {min(unknown)!r}. "
                f"Choose from: {', '.join(Options.__annotations__)}."
            )
        self._prompts = prompts
        self._delivery = _read_delivery(prompts, options)
        chosen = {
            name: value
            for name, value in options.items()
            if name in Sampling.model_fields and value is not None
        }
        self._sampling = parse_settings(Sampling, dict(defaults) | chosen, "Sampling")
        self._seed = options.get("seed")
        if self._seed is not None and not (isinstance(self._seed, Integral) and self._seed >= 0):
            raise TimbrelError(f"The seed must be a whole number from 0 up, not {self._seed!r}.")

    def jobs(self, text: str) -> list[Job]:
        """One job for each piece of `text`."""
        if not isinstance(text, str):
            raise TimbrelError(f"The text must be a string, not {type(text).__name__}.")
        if len(text) > MAX_CHARACTERS:
            raise TimbrelError(
                f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it."
            )
        config = self._prompts.config
        spoken = fit_to_alphabet(normalise(text, self._delivery.language), config.alphabet)
        if not (pieces := split_text(spoken, config.piece_characters)):
            raise TimbrelError("The text is empty, or has no words. Give something to say.")
        seed = secrets.randbits(63) if self._seed is None else self._seed
        return [self._job(piece, (seed, number)) for number, piece in enumerate(pieces)]

    def _job(self, piece: str, seed: tuple[int, int]) -> Job:
        rows, expected = self._prompts.request(piece, self._delivery)
        fewest = max(1, math.floor(SHORTEST_SHARE * expected) - 2)
        return Job(
            rows,
            self._sampling,
            seed,
            fewest,
            math.ceil(LENGTH_ALLOWANCE * expected) + SPARE_FRAMES,
        )


def _read_delivery(prompts: PromptFormat, options: Options) -> Delivery:
    config = prompts.config
    voice, language = options.get("voice"), options.get("language")
    voices = _read_weights(
        "voice", next(iter(config.voices)) if voice is None else voice, config.voices, 0, math.inf
    )
    if not 0 < (total := sum(voices.values())) < math.inf:
        raise TimbrelError("At least one voice needs a weight above 0.")
    language = config.languages[0] if language is None else canonical_language(language)
    _check_known("language", language, config.languages)
    return Delivery(
        {name: weight / total for name, weight in voices.items()},
        language,
        _read_weights("emotion", options.get("emotion") or {}, config.emotions, 0, 1),
        _read_weights(
            "trait", options.get("traits") or {}, config.traits, -LARGEST_TRAIT, LARGEST_TRAIT
        ),
    )


def _read_weights(
    kind: str, given: Weights, known: Collection[str], lowest: float, highest: float
) -> dict[str, float]:
    """A mapping, one name, or a list such as `linda:0.67,john:0.33` or `pace=0.5`."""
    pairs: list[tuple[str, str | float]]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif given in known or not isinstance(given, str):
        pairs = [(given, 1.0)]
    else:
        parts = (part.replace("=", ":").partition(":") for part in given.split(","))
        pairs = [(name.strip(), weight if colon else 1.0) for name, colon, weight in parts]
    weights: dict[str, float] = {}
    for name, weight in pairs:
        _check_known(kind, name, known)
        try:
            value = float(weight)
        except (TypeError, ValueError):
            value = math.nan
        if not (math.isfinite(value) and lowest <= value <= highest):
            raise TimbrelError(
                f"The {kind} {name!r} needs a number from {lowest} to {highest}, not {weight!r}."
            )
        if name in weights:
            raise TimbrelError(f"The {kind} {name!r} is named twice. Give it one weight.")
        weights[name] = value
    return weights


def _check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        offer = f"It has: {', '.join(known)}." if known else "It was trained with none."
        raise TimbrelError(f"This model has no {kind} {name!r}. {offer}")
