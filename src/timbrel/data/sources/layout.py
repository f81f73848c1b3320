"""Recognising a source's layout and choosing its reader."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from timbrel.audio.reading import AUDIO_SUFFIXES
from timbrel.data.clip import Clip, Entry, Skip
from timbrel.data.dataset import INDEX_FILE, INFO_FILE
from timbrel.data.sources.bedvibe import is_bedvibe, read_bedvibe
from timbrel.data.sources.files import printable, walk
from timbrel.data.sources.hub import HUB_NAME, fetch_dataset
from timbrel.data.sources.json_lines import read_json
from timbrel.data.sources.parquet import read_parquet
from timbrel.data.sources.rows import Row, RowReader
from timbrel.data.sources.table import read_table
from timbrel.data.sources.tree import read_recording, read_tree
from timbrel.errors import TimbrelError

_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".psv")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_KNOWN_MANIFESTS = {
    "validated.tsv",  # Common Voice; its other tables are subsets of this one, or rejects
    *(f"metadata{suffix}" for suffix in (*_TABLES, ".jsonl", ".parquet")),
}


@dataclass(frozen=True)
class Source:
    location: str
    name: str  # the speaker of clips that name none
    entries: Callable[[], Iterator[Entry]]  # the same entries at every call
    has_manifest: bool


def open_source(source: str | Path, use_codes: bool = False, include: str | None = None) -> Source:
    path = Path(source).expanduser()
    shards: list[Path] = []
    if path.exists():
        if include:
            raise TimbrelError(f"--include is for hub datasets, and {source} is on this machine.")
        path = Path(os.path.abspath(path))  # noqa: PTH100 (links keep their names)
        location, name = str(path), (path if path.is_dir() else path.parent).name
    elif isinstance(source, str) and HUB_NAME.fullmatch(source) and not path.parent.exists():
        path, shards = fetch_dataset(source, include)
        location, name = source, source.partition("/")[2]
    else:
        raise TimbrelError(f"There is no file or folder {source}.")
    location, name = printable(location), printable(name) or "speaker"

    if path.is_file() and path.suffix.lower() in AUDIO_SUFFIXES:
        return Source(location, name, lambda: read_recording(path), has_manifest=False)
    manifests = [path] if path.is_file() else shards or _find_manifests(path, use_codes)
    if not manifests:
        return Source(location, name, lambda: read_tree(path), has_manifest=False)

    def entries() -> Iterator[Entry]:
        for manifest in manifests:
            yield from read_manifest(manifest, use_codes)

    return Source(location, name, entries, has_manifest=True)


def read_manifest(path: Path, use_codes: bool = False) -> Iterator[Entry]:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        raise TimbrelError(f"{path} is a workbook. Save it as CSV (UTF-8) and give that file.")
    rows: Iterator[Row | Skip]
    if suffix == ".parquet":
        rows = read_parquet(path)
    elif suffix not in _JSON:
        rows = read_table(path)
    elif any(map(is_bedvibe, islice(read_json(path), 20))):
        rows = read_bedvibe(lambda: read_json(path))
    else:
        rows = read_json(path)
    return RowReader(path.parent, use_codes).entries(rows)


def _find_manifests(root: Path, use_codes: bool) -> list[Path]:
    """An empty list means that the folder's recordings are read as they lie."""
    if (root / INFO_FILE).is_file() and (root / INDEX_FILE).is_file():
        raise TimbrelError(f"{root} is a prepared dataset already. Give it to `timbrel train`.")
    known: list[Path] = []
    shards: list[Path] = []
    others: list[Path] = []
    for folder, names in walk(root):
        here = [folder / name for name in names if name.lower() in _KNOWN_MANIFESTS]
        known += _only_one(here)
        if folder == root:
            if known:
                return known
            others = [folder / name for name in names]
        shards += [folder / name for name in names if name.lower().endswith(".parquet")]
    if known or shards:
        return known or shards
    if any(isinstance(entry, Clip) and entry.text for entry in read_tree(root)):
        return []
    tables = [file for file in others if file.suffix.lower() in (*_TABLES, ".jsonl", ".ndjson")]
    maybe = [file for file in others if file.suffix.lower() in (".txt", ".list", ".json")]
    working = [file for file in tables + maybe if _names_clips(file, use_codes)]
    # A table that does not read is reported: transcribing instead would ignore the user's text.
    workbooks = [file for file in others if file.suffix.lower() in _WORKBOOKS]
    records = [file for file in maybe if file.suffix.lower() == ".json"]
    has_audio = next(read_tree(root), None) is not None
    return _only_one(working or tables or workbooks or ([] if has_audio else records))


def _names_clips(path: Path, use_codes: bool) -> bool:
    try:
        return any(isinstance(entry, Clip) for entry in islice(read_manifest(path, use_codes), 50))
    except TimbrelError:
        return False


def _only_one(manifests: list[Path]) -> list[Path]:
    if len(manifests) > 1:
        raise TimbrelError(
            f"{manifests[0].parent} has several manifests: {', '.join(m.name for m in manifests)}. "
            "Give the one to read as the source."
        )
    return manifests
