"""The sentences that a model is asked to say."""

from collections.abc import Sequence
from pathlib import Path

from timbrel.data.labels import plain_text
from timbrel.errors import TimbrelError
from timbrel.storage import read_text

Sentences = str | Path | Sequence[str]  # a file with one on each line, or the sentences
MOST_SENTENCES, MOST_CHARACTERS = 1000, 500
FEWEST_EACH = 4


def built_in_sentences() -> list[str]:
    """Consecutive Harvard sentences (IEEE, 1969; public domain), as Common Voice lists them."""
    return Path(__file__).with_name("harvard.txt").read_text("utf-8").splitlines()


def read_sentences(given: Sentences) -> list[str]:
    origin, lines = "sentences", given
    if isinstance(lines, str | Path):
        origin, lines = str(lines), read_text(Path(lines)).splitlines()
    sentences = []
    for number, text in enumerate(map(plain_text, lines), 1):
        if len(text) > MOST_CHARACTERS:
            raise TimbrelError(
                f"{origin}, line {number}: over {MOST_CHARACTERS} characters. "
                "Put each sentence on a line of its own."
            )
        if any(map(str.isalnum, text)):
            sentences.append(text)
    if not 1 <= len(sentences) <= MOST_SENTENCES:
        raise TimbrelError(
            f"{origin} has {len(sentences):,} sentences. Give from 1 to {MOST_SENTENCES:,}."
        )
    return sentences


def share_out(sentences: list[str], number: int, voices: int) -> list[str]:
    """The part for one of several voices."""
    part = sentences[number::voices]
    return part if len(part) >= FEWEST_EACH else sentences[:FEWEST_EACH]
