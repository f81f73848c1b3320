"""Delimited manifests: LJ Speech's, and CSV or TSV with a header."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import dropwhile, islice
from pathlib import Path

from timbrel.data.clip import Reason, Skip
from timbrel.data.sources.cells import DELIMITERS, Splitter
from timbrel.data.sources.files import read_lines
from timbrel.data.sources.rows import (
    AUDIO_COLUMNS,
    CODES_COLUMNS,
    ID_COLUMNS,
    TEXT_COLUMNS,
    Row,
    column_name,
)
from timbrel.data.spreadsheet import unprotect
from timbrel.errors import TimbrelError
from timbrel.text.normalise import normalise

_SAMPLE_LINES = 200
_SOUND_COLUMNS = frozenset((*AUDIO_COLUMNS, *ID_COLUMNS, *CODES_COLUMNS))

Lines = list[tuple[int, str]]


def read_table(path: Path) -> Iterator[Row | Skip]:
    filled = (line for line in read_lines(path) if line[1].strip(DELIMITERS + ' "'))
    sample = list(islice(filled, _SAMPLE_LINES))
    if not sample:
        raise TimbrelError(f"{path} is empty. Write one clip on each line, as id|text.")
    if header := _find_header(path, sample):
        return _read_with_header(path, *header)
    return _read_without_header(path, sample)


def _find_header(path: Path, sample: Lines) -> tuple[int, Splitter, list[str]] | None:
    """The line's number, how to split, and the names. Any lines above it are a title."""
    partial = None
    for number, line in sample[:20]:
        for delimiter in DELIMITERS:
            splitter = Splitter(delimiter, always_quotes='"' in line)
            names = [column_name(cell) for cell in splitter.split(line)]
            has_sound, has_text = _SOUND_COLUMNS & {*names}, {*TEXT_COLUMNS} & {*names}
            if has_sound and has_text:
                if twice := [name for name in (*has_sound, *has_text) if names.count(name) > 1]:
                    raise TimbrelError(f"{path}:{number} has two columns {twice[0]}. Remove one.")
                return number, splitter, names
            is_first = number == sample[0][0] and len(names) > 1
            if is_first and (has_sound or (has_text and not re.search(r"\d", line))):
                partial = f"{path}:{number} has the columns {', '.join(names)}"
    if partial:
        raise TimbrelError(
            f"{partial}. Name the recording's column `audio` or `id`, and the transcript's `text`."
        )
    return None


def _read_with_header(
    path: Path, header_line: int, splitter: Splitter, names: list[str]
) -> Iterator[Row | Skip]:
    below = dropwhile(lambda line: line[0] <= header_line, read_lines(path))
    for number, line in splitter.records(below):
        cells = splitter.split(line)
        if len(cells) > len(names) and len(prose := splitter.split(line, True)) == len(names):
            cells = prose
        if len(cells) > len(names):
            yield _too_many_cells(f"{path}:{number}", cells, len(names), splitter)
        elif cells and [column_name(cell) for cell in cells] != names:  # Joined files repeat it.
            yield Row(f"{path}:{number}", dict(zip(names, map(unprotect, cells), strict=False)))


def _read_without_header(path: Path, sample: Lines) -> Iterator[Row | Skip]:
    # Ids seldom hold a delimiter and texts often do, so the first in each line is the one.
    firsts = Counter(found[0] for _, line in sample if (found := re.search("[|\t;,]", line)))
    if not firsts:
        raise TimbrelError(f"{path}:{sample[0][0]} has one column. Write each line as id|text.")
    splitter = Splitter(max(DELIMITERS, key=lambda delimiter: firsts[delimiter]))
    records = [line for _, line in splitter.records(iter(sample))]
    # Where a space follows every delimiter, only an even count tells cells from clauses.
    widths = [len(cells) for line in records if len(cells := splitter.split(line)) > 1]
    spaced = all(line.partition(splitter.delimiter)[2][:1] in " " for line in records)
    prose = not (spaced and len(widths) > 1 and len(set(widths)) == 1)
    rows = [cells for line in records if len(cells := splitter.split(line, prose)) > 1]
    wide = [cells for cells in rows if len(cells) > 2]
    has_normalised = any(len(cells) == 3 and _same_sentence(*cells[1:]) for cells in wide)
    if len(wide) > len(rows) / 2 and not has_normalised:
        raise TimbrelError(
            f"{path} has {len(wide[0])} columns and no header, so it is unclear which is the text "
            f"(as in {splitter.delimiter.join(wide[0])!r:.100}). Add a first line that names them, "
            f"such as {splitter.delimiter.join(['id', 'text', 'speaker'])!r}."
        )
    names = ["id", "text", "normalized_text"][: 3 if has_normalised else 2]
    in_title = True
    for number, line in splitter.records(read_lines(path)):
        cells = splitter.split(line, prose)
        in_title = in_title and (not cells or _is_title(cells, line, splitter))
        if len(cells) > len(names):
            yield _too_many_cells(f"{path}:{number}", cells, len(names), splitter)
        elif cells and not in_title:
            yield Row(f"{path}:{number}", dict(zip(names, cells, strict=False)))


def _is_title(cells: list[str], line: str, splitter: Splitter) -> bool:
    """One cell that is not an id whose text is missing."""
    could_be_id = re.fullmatch(r"[^\s=]*\d\S*", cells[0]) and splitter.delimiter in line
    return len(cells) == 1 and not could_be_id


def _same_sentence(written: str, normalised: str) -> bool:
    return any(
        SequenceMatcher(None, form, normalised.lower(), autojunk=False).ratio() > 0.7
        for form in (written.lower(), normalise(written, "en"))
    )


def _too_many_cells(origin: str, cells: list[str], expected: int, splitter: Splitter) -> Skip:
    return Skip(
        cells[0],
        Reason.BAD_ROW,
        f"The row has {len(cells)} cells, where others have {expected}. "
        f"Put text that holds {splitter.delimiter!r} in double quotes.",
        origin,
        splitter.delimiter.join(cells[1:]),
    )
