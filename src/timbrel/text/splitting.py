"""Cutting normalised text into pieces that a model can speak in one go."""

import re

# Where to cut, best first: after a sentence, after a clause, after a word.
BREAKS = (re.compile(r"[.?!;…؟।]\s|[。？！]"), re.compile(r"[,:،]\s|[，、；：]"), re.compile(r"\s"))


def split_text(text: str, limit: int) -> list[str]:
    """Pieces of at most `limit` characters that together hold all of `text`."""
    pieces, start = [], 0
    while len(text) - start > limit:
        end = _best_cut(text, start, limit)
        pieces.append(text[start:end].strip())
        start = end
    return [piece for piece in (*pieces, text[start:].strip()) if any(map(str.isalnum, piece))]


def _best_cut(text: str, start: int, limit: int) -> int:
    sentence_ends, *weaker = (
        [found.end() for found in kind.finditer(text, start, start + limit)] for kind in BREAKS
    )
    if sentence_ends:
        return sentence_ends[-1]
    # Within a sentence, aim at even pieces, so that no word is left over on its own.
    closing = BREAKS[0].search(text, start, start + 2 * limit)
    rest = (closing.end() if closing else len(text)) - start
    aim = start + min(limit, rest // 2)
    return next(
        (min(cuts, key=lambda cut: abs(cut - aim)) for cuts in weaker if cuts), start + limit
    )
