"""Putting sentences back together, for the models that take long pieces.

Those have a voice and an intonation of their own in each piece, so fewer pieces sound better.
"""

from collections.abc import Collection
from dataclasses import replace

from timbrel.engine.plan import Part, Piece


def gather_pieces(parts: list[Part], usual_gaps: Collection[Part]) -> list[Part]:
    """Neighbours that are spoken alike become one, as far as their model's pieces allow."""
    kept: list[Part] = []
    for part in parts:
        has_gap = bool(kept) and any(kept[-1] is gap for gap in usual_gaps)
        before = kept[-1 - has_gap] if kept else None
        if isinstance(part, Piece) and isinstance(before, Piece) and _fit_together(before, part):
            kept[-1 - has_gap :] = [
                replace(
                    before,
                    text=f"{before.text} {part.text}",
                    caption=f"{before.caption} {part.caption}",
                    frames=before.frames + part.frames,
                )
            ]
        else:
            kept.append(part)
    return kept


def _fit_together(first: Piece, second: Piece) -> bool:
    has_room = first.frames + second.frames <= first.model.prompts.piece_frames
    return has_room and _manner(first) == _manner(second)


def _manner(piece: Piece) -> tuple[object, ...]:
    delivery = piece.delivery
    clips = [id(clip.codes) for clip in (delivery.reference, *delivery.cast) if clip]
    return piece.model, replace(delivery, reference=None, cast=()), clips
