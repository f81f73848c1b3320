"""From a row of named values to a clip: the same for tables, JSON Lines and Parquet."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from timbrel.audio.reading import AUDIO_SUFFIXES
from timbrel.data.clip import BadClip, Clip, Entry, Reason, Skip
from timbrel.data.codes import CODE_SUFFIXES
from timbrel.data.labels import parse_emotions, parse_traits, plain_text
from timbrel.data.sources.files import FileFinder
from timbrel.errors import TimbrelError
from timbrel.text.languages import canonical_language

# In each list, the first column that has a value is used.
TEXT_COLUMNS = (
    *("normalized_text", "normalised_text", "text_normalized", "normalized_transcription"),
    *("text", "sentence", "raw_transcription", "transcription", "transcript"),
)
AUDIO_COLUMNS = (
    *("audio", "file_name", "filename", "audio_file", "audio_filepath", "audio_path", "path"),
    *("file", "file_path", "filepath", "wav", "wav_file", "wav_filename", "wav_path"),
)
ID_COLUMNS = ("id", "clip_id", "file_id", "utterance_id", "utt_id", "clip", "name")
CODES_COLUMNS = ("codes", "audio_codes")
SPEAKER_COLUMNS = ("speaker", "speaker_name", "speaker_id", "client_id", "voice")
LANGUAGE_COLUMNS = ("language", "locale", "lang", "language_id", "lang_id")
LEFT_OUT_COLUMN = "left_out"


@dataclass(frozen=True)
class Row:
    origin: str
    values: Mapping[str, Any]  # by `column_name`

    def first(self, columns: Iterable[str]) -> Any:
        present = (self.values.get(column) for column in columns)
        return next((value for value in present if not _is_blank(value)), None)


def column_name(written: str) -> str:
    return re.sub(r"[\W_]+", "_", written.lower()).strip("_")


def _is_blank(value: object) -> bool:
    # Data frames write an empty cell as NaN.
    return value is None or value != value or (isinstance(value, str) and not value.strip())


class RowReader:
    """`use_codes` says that the user has named the codec of any ready codes, and we have it."""

    def __init__(self, root: Path, use_codes: bool) -> None:
        self._audio = FileFinder(root, AUDIO_SUFFIXES)
        self._code_files = FileFinder(root, CODE_SUFFIXES)
        self._use_codes = use_codes

    def entries(self, rows: Iterable[Row | Skip]) -> Iterator[Entry]:
        for number, row in enumerate(rows, 1):
            yield row if isinstance(row, Skip) else self.entry(row, number)

    def entry(self, row: Row, number: int) -> Entry:
        codes, audio = row.first(CODES_COLUMNS), row.first(AUDIO_COLUMNS)
        if not (self._use_codes or audio or isinstance(codes, str | None)):
            raise TimbrelError(f"{row.origin} holds ready codes. {_NAME_THE_CODEC}")
        name = text = ""
        try:
            name = plain_text(row.first(ID_COLUMNS))
            text = plain_text(row.first(TEXT_COLUMNS))
            _refuse_if_marked(row)
            clip = self._with_sound(_labelled(row, name, text), audio, codes)
            return clip if clip.id else replace(clip, id=str(number))
        except TimbrelError as error:
            reason = error.reason if isinstance(error, BadClip) else Reason.BAD_ROW
            name = name or (audio if isinstance(audio, str) else str(number))
            return Skip(name, reason, str(error), row.origin, text)

    def _with_sound(self, clip: Clip, audio: Any, codes: Any) -> Clip:
        if codes is not None and self._use_codes:
            if isinstance(codes, str):
                return replace(clip, codes=self._code_files.find_moved(codes))
            try:
                array = np.array(codes)
            except ValueError:
                raise BadClip(Reason.BAD_CODES, "The frames differ in length.") from None
            return replace(clip, codes=array)
        if isinstance(audio, dict):  # Hugging Face's audio feature
            stem = PureWindowsPath(plain_text(audio.get("path"))).stem
            if isinstance(audio.get("bytes"), bytes):
                return replace(clip, id=clip.id or stem, audio=audio["bytes"])
            audio = audio.get("path")
        if isinstance(audio, bytes):
            return replace(clip, audio=audio)
        if audio is None and isinstance(codes, str):
            path = self._recording_of(codes)
        elif written := (audio.strip() if isinstance(audio, str) else plain_text(audio)) or clip.id:
            path = self._audio.find(written)
        else:
            raise TimbrelError("The row names no recording. Give it an `audio` or an `id`.")
        has_own_id = clip.id and (audio or codes)
        return replace(clip, id=clip.id if has_own_id else self._audio.id_of(path), audio=path)

    def _recording_of(self, code_file: str) -> Path:
        written = PureWindowsPath(code_file)
        try:
            return self._audio.find_moved(str(written.parent / written.stem))
        except BadClip as error:
            detail = f"The codes {code_file} have no recording of the same name. {_NAME_THE_CODEC}"
            raise BadClip(error.reason, detail) from None


_NAME_THE_CODEC = (
    "If Mimi made the codes, pass --codec mimi. Another codec's codes would train noise, "
    "so for those give the recordings instead."
)


def _refuse_if_marked(row: Row) -> None:
    if mark := plain_text(row.first([LEFT_OUT_COLUMN])):
        reason, _, detail = mark.partition(": ")
        if reason in list(Reason):
            raise BadClip(Reason(reason), detail)
        raise BadClip(Reason.SET_ASIDE, mark)
    if row.first(["offset"]) not in (None, 0, "0", "0.0"):
        raise TimbrelError("The row has an offset into its file. Give each clip a file of its own.")


def _labelled(row: Row, name: str, text: str) -> Clip:
    language = plain_text(row.first(LANGUAGE_COLUMNS))
    trait_columns = {
        column.removeprefix("trait_"): row.first([column])
        for column in row.values
        if column.startswith("trait_")
    }
    return Clip(
        id=name,
        text=text,
        speaker=plain_text(row.first(SPEAKER_COLUMNS)),
        language=language and canonical_language(language),
        origin=row.origin,
        emotions=parse_emotions(row.first(["emotions", "emotion"])),
        traits=parse_traits(row.first(["traits"])) | parse_traits(trait_columns),
    )
