"""From what a user asks for to a plan, with every mistake caught before any work."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

from timbrel.audio.signal import normalise_loudness
from timbrel.engine.audition import with_one_voice
from timbrel.engine.cast import Cast, Speaker
from timbrel.engine.conversation import Turn, read_turn
from timbrel.engine.gathering import gather_pieces
from timbrel.engine.loaded import LoadedModel
from timbrel.engine.options import Options
from timbrel.engine.plan import Part, Piece, Plan, Recording
from timbrel.engine.references import References, read_clip
from timbrel.errors import TimbrelError
from timbrel.models.config import Sampling
from timbrel.storage import parse_settings
from timbrel.text.script import Paragraph, Silence, read_script
from timbrel.text.splitting import cut_paragraph

Script = str | Sequence[Turn | Mapping[str, Any]]
MAX_CHARACTERS = 5_000_000
SENTENCE_GAP, PARAGRAPH_GAP = Silence(0.2), Silence(0.45)  # on top of a piece's own quiet ends
SHORTEST_DURATION, LONGEST_DURATION = 0.6, 1.7  # times the natural one
PRIMER_FRAMES = 24


class Request:
    """Checked options, which can be applied to any number of texts."""

    def __init__(
        self, models: Sequence[LoadedModel], references: References, options: Options
    ) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TimbrelError(
                f"There is no option {min(unknown)!r}. "
                f"Choose from: {', '.join(Options.__annotations__)}."
            )
        chosen = {
            name: value
            for name, value in options.items()
            if name in Sampling.model_fields and value is not None
        }
        self._sampling = {
            model: parse_settings(Sampling, dict(model.config.sampling) | chosen, "Sampling")
            for model in models
        }
        self._seed, self._duration = options.get("seed"), options.get("duration")
        if self._seed is not None and not (isinstance(self._seed, Integral) and self._seed >= 0):
            raise TimbrelError(f"The seed must be a whole number from 0 up, not {self._seed!r}.")
        if not isinstance(self._duration, Real | None):
            raise TimbrelError(f"The duration must be in seconds, not {self._duration!r}.")
        self._cast = Cast(models, references, options)
        self._sample_rate = models[0].codec.sample_rate

    def plan(self, script: Script) -> Plan:
        if isinstance(script, str):
            _check_length(len(script))
            is_sound = self._cast.asks_for_sound and not script.strip()
            parts = [self._sound()] if is_sound else self._text(script)
        elif isinstance(script, list | tuple):
            parts = self._conversation(script)
        else:
            kind = type(script).__name__
            raise TimbrelError(f"The text must be a string or a list of turns, not {kind}.")
        parts = gather_pieces(_without_needless_gaps(parts), (SENTENCE_GAP, PARAGRAPH_GAP))
        places = [at for at, part in enumerate(parts) if isinstance(part, Piece)]
        if not places:
            raise TimbrelError("The text is empty, or has no words. Give something to say.")
        seed = secrets.randbits(63) if self._seed is None else self._seed
        if (lead_in := self._cast.lead_in) and isinstance(first := parts[0], Piece):
            delivery = self._cast.led_in(first.model, first.delivery)
            parts[0] = replace(first, delivery=delivery, primer=lead_in.latent[-PRIMER_FRAMES:])
        stretch = self._stretch(Plan(parts))
        for number, (at, piece) in enumerate(zip(places, Plan(parts).pieces, strict=True)):
            parts[at] = replace(
                piece if self._duration is None else piece.timed(stretch),
                seed=(seed, number),
                gain=lead_in.gain if lead_in else piece.model.prompts.gain(piece.delivery),
            )
        return Plan(with_one_voice(parts))

    def _conversation(self, script: Sequence[Turn | Mapping[str, Any]]) -> list[Part]:
        """A role takes the voice of its last recording, or else the next of the cast."""
        parts: list[Part] = []
        recorded: dict[str, Turn] = {}
        places: dict[str, int] = {}
        characters = 0
        for number, given in enumerate(script, 1):
            with _located(f"Turn {number}"):
                turn = read_turn(given)
                _check_length(characters := characters + len(turn.text))
                if turn.audio is not None:
                    samples = normalise_loudness(read_clip(turn.audio, self._sample_rate))
                    own: list[Part] = [
                        Recording(samples, len(samples) / self._sample_rate, turn.text)
                    ]
                    recorded[turn.role] = turn
                elif turn.voice is not None:
                    own = self._text(turn.text, Speaker(turn.voice), turn)
                elif (earlier := recorded.get(turn.role)) and earlier.audio is not None:
                    own = self._text(turn.text, self._cast.clone(earlier.audio, earlier.text), turn)
                else:
                    speaker = self._cast.speaker(places.setdefault(turn.role, len(places)))
                    own = self._text(turn.text, speaker, turn)
                if not _without_needless_gaps(own):
                    raise TimbrelError("It has no words and no audio. Give one, or leave it out.")
                parts += [*own, PARAGRAPH_GAP]
        return parts

    def _text(
        self, text: str, first: Speaker | None = None, turn: Turn | None = None
    ) -> list[Part]:
        parts: list[Part] = []
        for item in read_script(text, self._cast.offer.voices):
            if isinstance(item, Silence):
                parts.append(item)
                continue
            with _located(f"Line {item.line}" if "\n" in text else None):
                speaker = first if first and item.speaker == 0 else self._cast.speaker(item.speaker)
                parts += [*self._paragraph(item, speaker, turn), PARAGRAPH_GAP]
        return parts

    def _paragraph(self, item: Paragraph, speaker: Speaker, turn: Turn | None) -> Iterator[Part]:
        model, delivery = self._cast.direct(speaker, turn)
        prompts = model.prompts
        mark = f"[S{speaker.place + 1}] " if prompts.dialogue_speakers else ""
        for sentence in cut_paragraph(
            item.text, delivery.language, prompts.spoken, prompts.piece_limit(item.text)
        ):
            for text, caption in sentence:
                frames = prompts.natural_frames(text, delivery)
                yield Piece(
                    model, mark + text, caption, delivery, frames, self._sampling[model], ()
                )
            yield SENTENCE_GAP

    def _sound(self) -> Part:
        """A sound effect, which has no words."""
        model, delivery = self._cast.direct(self._cast.speaker(0))
        frames = model.prompts.natural_frames("", delivery)
        return Piece(model, "", "", delivery, frames, self._sampling[model], ())

    def _stretch(self, plan: Plan) -> float:
        """By how much speech must lengthen for the whole to last as long as was asked."""
        if self._duration is None:
            return 1.0
        speech = sum(piece.seconds for piece in plan.pieces)
        fixed = plan.seconds - speech
        first = plan.pieces[0]
        shares = first.model.prompts.stretches(first.text, first.delivery)
        shortest, longest = (
            fixed + share * speech for share in shares or (SHORTEST_DURATION, LONGEST_DURATION)
        )
        if not shortest <= self._duration <= longest:
            raise TimbrelError(
                f"This text takes about {plan.seconds:.1f} s, and cannot be said in "
                f"{self._duration} s. Ask for {math.ceil(shortest * 10) / 10} to "
                f"{math.floor(longest * 10) / 10} s, or change the text."
            )
        return (self._duration - fixed) / speech


def _without_needless_gaps(parts: list[Part]) -> list[Part]:
    """A usual gap stands only between two sounds, and gives way to a longer one or to a mark."""
    sounds = [at for at, part in enumerate(parts) if not isinstance(part, Silence)]
    kept: list[Part] = []
    for before, after in pairwise([-1, *sounds, len(parts)]):
        between = parts[before + 1 : after]
        marked = [p for p in between if p is not SENTENCE_GAP and p is not PARAGRAPH_GAP]
        inner = before >= 0 and after < len(parts)
        kept += marked or (sorted(between, key=lambda gap: gap.seconds)[-1:] if inner else [])
        kept += parts[after : after + 1]
    return kept


def _check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise TimbrelError(
            f"The text has {characters:,} characters; the limit is {MAX_CHARACTERS:,}. Split it."
        )


@contextmanager
def _located(place: str | None) -> Iterator[None]:
    try:
        yield
    except TimbrelError as error:
        raise TimbrelError(f"{place}: {error}" if place else str(error)) from None
