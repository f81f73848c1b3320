"""Dividing a transcript among the pieces of its recording, given what was heard in each."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from timbrel.text.normalise import normalise

# Thai, Lao, Myanmar, Khmer, kana and Han do not mark words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[「『（“]*[{_UNSPACED}]|[^\s{_UNSPACED}—「『（]+—*")
_LEAST_AGREEMENT = 0.7
_MOST_STRAY_LETTERS = 12  # in one run, written but not heard or the reverse


@dataclass(frozen=True)
class Passage:
    pieces: range  # consecutive pieces of the recording
    text: str
    agrees: bool  # with what was heard in them


def align(transcript: str, heard: Sequence[str], language: str) -> list[Passage]:
    """Passages that cover every piece and all of the text. A doubtful cut is not made."""
    written, starts = _words(transcript, language)
    heard_words = [_words(text, language)[0] for text in heard]
    spoken = [word for words in heard_words for word in words]
    edges = [0, *accumulate(map(len, heard_words))]

    places: dict[int, int] = {}  # of spoken words among the written
    matcher = SequenceMatcher(None, spoken, written, autojunk=len(written) > 5000)
    for at, place, size in matcher.get_matching_blocks():
        if size > 1 or (size and len(written[place]) > 5):  # A lone short word matches by chance.
            places.update(zip(range(at, at + size), range(place, place + size), strict=True))

    cuts = [(0, 0)]  # piece, written word
    for piece in range(1, len(heard)):
        edge = edges[piece]
        votes = {places[at] + shift for at, shift in ((edge - 1, 1), (edge, 0)) if at in places}
        # Two different votes mean that words were written here and heard on neither side.
        if len(votes) == 1 and heard_words[piece - 1] and heard_words[piece]:
            word = votes.pop()
            if word in (0, len(written)) or starts[word] != starts[word - 1]:
                cuts.append((piece, word))
    cuts.append((len(heard), len(written)))

    offsets = [0, *starts[1:], len(transcript)] if written else [len(transcript)]
    return [
        Passage(
            range(first, last),
            transcript[offsets[start] : offsets[end]].strip(),
            _agree("".join(written[start:end]), "".join(spoken[edges[first] : edges[last]])),
        )
        for (first, start), (last, end) in pairwise(cuts)
    ]


def _words(text: str, language: str) -> tuple[list[str], list[int]]:
    """The words as spoken, and where the token that each came from starts in `text`."""
    words, starts = [], []
    for token in _TOKEN.finditer(text):
        said = normalise(token[0], language).replace("'", "")
        letters = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in said)
        for word in letters.split():
            words.append(word)
            starts.append(token.start())
    return words, starts


def _agree(written: str, spoken: str) -> bool:
    if not written or max(len(written), len(spoken)) > 5000:  # Far too long to be a clip anyway.
        return False
    matcher = SequenceMatcher(None, written, spoken, autojunk=False)
    stray = max(abs((b - a) - (d - c)) for _, a, b, c, d in matcher.get_opcodes())
    return matcher.ratio() >= _LEAST_AGREEMENT and stray <= _MOST_STRAY_LETTERS
