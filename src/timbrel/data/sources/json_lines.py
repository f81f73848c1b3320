"""JSON Lines, and JSON files that hold one record or a list of them."""

import json
from collections.abc import Iterator
from pathlib import Path

from timbrel.data.clip import Reason, Skip
from timbrel.data.sources.files import read_lines
from timbrel.data.sources.rows import Row, column_name
from timbrel.errors import TimbrelError


def read_json(path: Path) -> Iterator[Row | Skip]:
    first = next((line.strip() for _, line in read_lines(path) if line.strip()), "")
    if first == "{" or first.startswith("["):
        yield from _read_document(path)
        return
    for number, line in read_lines(path):
        if line.strip():
            try:
                yield _row(f"{path}:{number}", json.loads(line))
            except json.JSONDecodeError as error:
                detail = f"The line is not JSON ({error.msg}, at column {error.colno})."
                yield Skip(str(number), Reason.BAD_ROW, detail, f"{path}:{number}", line[:200])


def _read_document(path: Path) -> Iterator[Row | Skip]:
    try:
        document = json.loads("\n".join(line for _, line in read_lines(path)))
    except json.JSONDecodeError as error:
        raise TimbrelError(
            f"{path}:{error.lineno} is not JSON ({error.msg}). Write one record on each line."
        ) from None
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        yield _row(f"{path}, record {number}", record)


def _row(origin: str, record: object) -> Row | Skip:
    if not isinstance(record, dict):
        return Skip("", Reason.BAD_ROW, 'A record looks like {"audio": ..., "text": ...}.', origin)
    return Row(origin, {column_name(key): value for key, value in record.items()})
