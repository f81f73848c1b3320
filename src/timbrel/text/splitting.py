"""Cutting text into pieces that a model can speak in one go."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import sentencex

# Where to cut, best first: after a sentence, after a clause, after a word.
BREAKS = (re.compile(r"[.?!;…؟।]\s|[。？！]"), re.compile(r"[,:،]\s|[，、；：]"), re.compile(r"\s"))


def cut_paragraph(
    paragraph: str, language: str, spoken: Callable[[str, str], str], limit: int
) -> Iterator[list[tuple[str, str]]]:
    """Each sentence's pieces, as (spoken, written) text. What fits in one piece stays whole."""
    paragraph = " ".join(paragraph.encode(errors="ignore").decode().split())
    if len(paragraph) <= limit and len(whole := spoken(paragraph, language)) <= limit:
        yield [(whole, paragraph)] if any(map(str.isalnum, whole)) else []
        return
    for sentence in sentencex.segment(language.partition("-")[0], paragraph):
        pieces, written = split_text(spoken(sentence, language), limit), sentence.split()
        # Numbers grow when read out, so within a sentence the written words are only shared out.
        reached = [0, *accumulate(len(piece.split()) for piece in pieces)]
        cuts = [round(len(written) * count / max(1, reached[-1])) for count in reached]
        yield [
            (p, " ".join(written[a:b])) for p, (a, b) in zip(pieces, pairwise(cuts), strict=True)
        ]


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
