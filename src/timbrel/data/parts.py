"""Finished runs of consecutive clips: the unit of resuming, and of sharing work among processes."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from timbrel.data.clip import Clip, Entry, Reason, Skip
from timbrel.data.options import Options
from timbrel.data.survey import fingerprint
from timbrel.errors import TimbrelError
from timbrel.storage import atomic

PART_CLIPS = 64
_LAYOUT = "2"  # of a part's records; a part with another is encoded again


@dataclass(frozen=True)
class Encoded:
    clip: Clip  # with codes
    sound_hash: str
    measures: dict[str, float]  # "pace" in characters a second; if known, "pitch" and "level"


def in_parts(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    remaining = iter(entries)
    while part := list(islice(remaining, PART_CLIPS)):
        yield part


def part_key(entries: Sequence[Entry], options: Options) -> str:
    recipe = (_LAYOUT + options.model_dump_json() + options.spec.revision).encode()
    return hashlib.sha256(b"".join([recipe, *map(fingerprint, entries)])).hexdigest()


class Part:
    def __init__(self, folder: Path, number: int) -> None:
        self._path = folder / f"{number:07}.npz"

    def has_key(self, key: str) -> bool:
        try:
            with np.load(self._path) as stored:
                return bool(stored["key"] == key)
        except (OSError, ValueError, EOFError, BadZipFile):
            return False

    def write(self, key: str, results: Sequence[Encoded | Skip]) -> None:
        records, codes, widths = [], [np.zeros(0, np.uint16)], []
        for result in results:
            if isinstance(result, Skip):
                records.append(vars(result))
                continue
            array = result.clip.codes
            assert isinstance(array, np.ndarray)
            found = {"codes": array.shape, "hash": result.sound_hash, "measures": result.measures}
            records.append(vars(result.clip) | found)
            codes.append(array.astype(np.uint16).ravel())
            widths.append(array.shape[1])
        text = np.frombuffer(json.dumps(records).encode(), np.uint8)
        with atomic(self._path) as partial:
            np.savez(partial, key=key, records=text, codes=np.concatenate(codes), widths=widths)

    def widths(self) -> list[int]:
        """Each encoded clip's count of codebooks."""
        if not self._path.is_file():
            raise TimbrelError(
                f"{self._path} is missing. Every machine must write to the same shared folder."
            )
        with np.load(self._path) as stored:
            return [int(width) for width in stored["widths"]]

    def read(self) -> Iterator[Encoded | Skip]:
        with np.load(self._path) as stored:
            records, codes = json.loads(stored["records"].tobytes()), stored["codes"]
        for record in records:
            if "reason" in record:
                yield Skip(**record | {"reason": Reason(record["reason"])})
                continue
            frames, width = record["codes"]
            record["codes"], codes = (
                codes[: frames * width].reshape(frames, -1),
                codes[frames * width :],
            )
            sound_hash, measures = record.pop("hash"), record.pop("measures")
            yield Encoded(Clip(**record), sound_hash, measures)
