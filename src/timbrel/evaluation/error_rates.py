"""Word and character error rates between what was written and what a recogniser heard."""

import re
from collections.abc import Callable, Sequence

from timbrel.evaluation.intervals import Estimate, estimate_ratio
from timbrel.extras import require
from timbrel.storage import Settings

Normaliser = Callable[[str], str]
# Whisper's normalisers drop what is in brackets, as a remark such as "[music]". In the written
# text it is spoken.
_BRACKETS = re.compile(r"[][()<>]")


class Errors(Settings):
    """Of one clip, after normalising."""

    words: int
    word_errors: int  # substitutions, insertions and deletions
    deletions: int
    missing_at_end: int  # deletions that no heard word follows
    characters: int
    character_errors: int


class ErrorRates(Settings):
    words: int
    word: Estimate
    character: Estimate
    deletion: Estimate  # the share of words that were left out


def spoken_words(text: str, normalise: Normaliser) -> list[str]:
    return normalise(_BRACKETS.sub(" ", text)).split()


def count_errors(text: str, heard: str, normalise: Normaliser) -> Errors:
    """`normalise` comes from `Recogniser.normaliser`."""
    jiwer = require("jiwer", "data", "Counting word errors")
    written, said = " ".join(spoken_words(text, normalise)), " ".join(normalise(heard).split())
    words, characters = jiwer.process_words(written, said), jiwer.process_characters(written, said)
    ending = [chunk for chunk in words.alignments[0][-1:] if chunk.type == "delete"]
    return Errors(
        words=len(written.split()),
        word_errors=words.substitutions + words.insertions + words.deletions,
        deletions=words.deletions,
        missing_at_end=sum(chunk.ref_end_idx - chunk.ref_start_idx for chunk in ending),
        characters=len(written),
        character_errors=characters.substitutions + characters.insertions + characters.deletions,
    )


def error_rates(clips: Sequence[Errors]) -> ErrorRates:
    words = [clip.words for clip in clips]
    return ErrorRates(
        words=sum(words),
        word=estimate_ratio([clip.word_errors for clip in clips], words),
        character=estimate_ratio(
            [clip.character_errors for clip in clips], [clip.characters for clip in clips]
        ),
        deletion=estimate_ratio([clip.deletions for clip in clips], words),
    )
