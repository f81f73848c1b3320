"""One voice for all pieces, from a model that would invent another for each."""

from dataclasses import replace

from timbrel.engine.plan import Part, Piece
from timbrel.engine.takes import record
from timbrel.models.delivery import Reference
from timbrel.text.splitting import split_text

AUDITION_FRAMES = 100


def with_one_voice(parts: list[Part]) -> list[Part]:
    """The model says a little of the text unheard, which then is every piece's reference."""
    voiceless = [part for part in parts if isinstance(part, Piece) and _is_voiceless(part)]
    if len(voiceless) < 2:
        return parts
    longest = max(voiceless, key=lambda piece: piece.frames)
    limit = max(1, round(len(longest.text) * AUDITION_FRAMES / longest.frames))
    text = max(split_text(longest.text, limit), key=len)
    frames = longest.model.prompts.natural_frames(text, longest.delivery)
    trial = replace(longest, text=text, frames=frames, lasts=None)
    (take,) = record([trial])
    if take.finish_reason != "stop":  # a take that ran away is no voice to copy
        return parts
    voice = Reference(take.codes, text)
    given: dict[Part, Part] = {
        piece: replace(piece, delivery=replace(piece.delivery, reference=voice))
        for piece in voiceless
    }
    return [given.get(part, part) for part in parts]


def _is_voiceless(piece: Piece) -> bool:
    delivery = piece.delivery
    return piece.model.prompts.auditions and not (delivery.voices or delivery.reference)
