"""The packed dataset: a folder of flat arrays, memory-mapped so that opening it reads nothing."""

import hashlib
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from timbrel.errors import TimbrelError
from timbrel.storage import Settings, read_settings

INFO_FILE, INDEX_FILE, CONTROLS_FILE = "dataset.json", "index.npy", "controls.npy"
CODES_FILE, TEXT_FILE = "codes.bin", "text.bin"
ARRAY_FILES = (INDEX_FILE, CONTROLS_FILE, CODES_FILE, TEXT_FILE)
INDEX_ROW = np.dtype(
    [
        ("first_frame", "<u8"),
        ("frames", "<u4"),
        ("first_byte", "<u8"),  # in the text file, where the clip's id is followed by its text
        ("id_bytes", "<u4"),
        ("text_bytes", "<u4"),
        ("speaker", "<u4"),
        ("language", "<u2"),
        ("sentence", "<u8"),  # see `sentence_hash`
    ]
)


class DatasetInfo(Settings):
    format: Literal["timbrel-dataset/1"] = "timbrel-dataset/1"
    codec: str
    codec_revision: str
    codebooks: int
    clips: int
    frames: int
    seconds: float
    skipped: int
    speakers: list[str]
    languages: list[str]
    emotions: list[str]
    traits: list[str]
    digest: str  # of the contents, so that a resumed run can tell that its data is the same
    skipped_by_reason: dict[str, int] = Field(default_factory=dict)
    source_digest: str = ""  # of what was read, so that `prepare` can tell that it is done
    measured_traits: list[str] = Field(default_factory=list)  # by `prepare`, not given by the user
    # Of each speaker's recordings by strongest emotion (or ""), in dB over the level of the codes.
    levels: dict[str, dict[str, float]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Example:
    """One clip as a model sees it."""

    id: str
    text: str
    speaker: str
    language: str
    emotions: dict[str, float]
    traits: dict[str, float]
    codes: NDArray[np.uint16]  # [frames, codebooks]


def sentence_letters(text: str) -> str:
    """`text` without its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def sentence_hash(text: str) -> int:
    """Equal for every take and spelling of one sentence, so that validation is split by it."""
    return int.from_bytes(hashlib.blake2b(sentence_letters(text).encode(), digest_size=8).digest())


class Dataset:
    def __init__(self, folder: Path) -> None:
        if not (folder / INFO_FILE).is_file():
            raise TimbrelError(
                f"{folder} is not a prepared dataset (it has no {INFO_FILE}). "
                "Make one with `timbrel prepare SOURCE -o DATASET`."
            )
        self.folder = folder
        self.info = read_settings(DatasetInfo, folder / INFO_FILE)
        try:
            self.index = np.load(folder / INDEX_FILE, mmap_mode="r")
            self._controls = np.load(folder / CONTROLS_FILE, mmap_mode="r")
            width = len(self.info.emotions) + len(self.info.traits)
            if self.index.shape != (len(self),) or self._controls.shape != (len(self), width):
                raise ValueError(f"its arrays do not match {INFO_FILE}")
            codes_shape = (self.info.frames, self.info.codebooks)
            self._codes = np.memmap(folder / CODES_FILE, "<u2", "r", shape=codes_shape)
            last = self.index[self.info.clips - 1]
            text_size = int(last["first_byte"] + last["id_bytes"] + last["text_bytes"])
            self._text = np.memmap(folder / TEXT_FILE, "u1", "r", shape=text_size)
        except (OSError, ValueError, EOFError, IndexError) as error:
            raise TimbrelError(
                f"The dataset {folder} is truncated or damaged ({error}). Copy or prepare it again."
            ) from None

    def __len__(self) -> int:
        return self.info.clips

    def __getitem__(self, number: int) -> Example:
        first_frame, frames, first_byte, id_bytes, text_bytes, speaker, language, _ = self.index[
            number
        ].item()
        strings = self._text[first_byte : first_byte + id_bytes + text_bytes].tobytes()
        values = self._controls[number].astype(np.float32).tolist()
        emotions = len(self.info.emotions)
        return Example(
            id=strings[:id_bytes].decode(),
            text=strings[id_bytes:].decode(),
            speaker=self.info.speakers[speaker],
            language=self.info.languages[language],
            emotions=dict(zip(self.info.emotions, values[:emotions], strict=True)),
            traits=dict(zip(self.info.traits, values[emotions:], strict=True)),
            codes=self._codes[first_frame : first_frame + frames],
        )
