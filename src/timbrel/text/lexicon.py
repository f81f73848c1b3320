"""An optional pronouncing dictionary, which spares a small model from learning to spell."""

import gzip
import re
from functools import cached_property
from pathlib import Path

from timbrel.errors import TimbrelError
from timbrel.storage import atomic

LEXICON_FILE = "lexicon.tsv.gz"


class Lexicon:
    """Words in lower case, each with its phonemes separated by spaces."""

    def __init__(self, entries: dict[str, str]) -> None:
        self.entries = entries

    @cached_property
    def phonemes(self) -> list[str]:
        return sorted({phoneme for entry in self.entries.values() for phoneme in entry.split()})

    @classmethod
    def from_dictionary(cls, path: Path) -> "Lexicon":
        """Read lines of `word PH PH ...`, as in CMUdict. A word's first entry counts."""
        entries: dict[str, str] = {}
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise TimbrelError(
                f"The lexicon {path} cannot be read as UTF-8 text: {error}"
            ) from None
        for number, line in enumerate(lines, 1):
            if line.startswith(";;;") or not (fields := line.partition("#")[0].split()):
                continue
            if len(fields) < 2:
                raise TimbrelError(f"{path}, line {number}: put the phonemes after the word.")
            entries.setdefault(re.sub(r"\(\d+\)$", "", fields[0]).lower(), " ".join(fields[1:]))
        return cls(entries)

    @classmethod
    def load(cls, folder: Path) -> "Lexicon":
        try:
            fields = (
                gzip.decompress((folder / LEXICON_FILE).read_bytes())
                .decode()
                .replace("\n", "\t")
                .split("\t")
            )
        except (OSError, EOFError) as error:
            raise TimbrelError(
                f"{folder / LEXICON_FILE} cannot be read ({error}). Copy the model again."
            ) from None
        return cls(dict(zip(fields[::2], fields[1::2], strict=False)))

    def save(self, folder: Path) -> None:
        text = "".join(f"{word}\t{entry}\n" for word, entry in self.entries.items())
        with atomic(folder / LEXICON_FILE) as partial:
            partial.write_bytes(gzip.compress(text.encode(), mtime=0))
