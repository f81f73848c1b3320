"""Text to ids for our family: UTF-8 byte + 1, with 0 for padding and phonemes after the bytes."""

import random
import re

from timbrel.text.lexicon import Lexicon

BYTE_IDS = 257
END_OF_TEXT = "\n"  # normalised text has none of its own
WORD = re.compile(r"([^\W\d_]+(?:'[^\W\d_]+)*)")


class Tokeniser:
    def __init__(
        self, phonemes: list[str], lexicon: Lexicon | None, lexicon_language: str | None
    ) -> None:
        self._phoneme_ids = {phoneme: BYTE_IDS + i for i, phoneme in enumerate(phonemes)}
        self._entries = lexicon.entries if lexicon else {}
        self._lexicon_language = lexicon_language
        self.size = BYTE_IDS + len(phonemes)

    def encode(
        self, text: str, language: str, spelled: float = 0.0, rng: random.Random | None = None
    ) -> list[int]:
        """Ids of normalised text. With `rng`, a share `spelled` of the words skips the lexicon."""
        entries = self._entries if language == self._lexicon_language else {}
        # An open sentence tends to lose its last word, so every text is closed.
        closed = text + "." if text[-1:].isalnum() else text
        ids: list[int] = []
        for part in WORD.split(closed + END_OF_TEXT):
            if part in entries and not (rng and rng.random() < spelled):
                ids += [self._phoneme_ids[phoneme] for phoneme in entries[part].split()]
            else:
                ids += [byte + 1 for byte in part.encode()]
        return ids
