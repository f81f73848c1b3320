"""Tables that people open in a spreadsheet, where a cell must not turn into a formula or a date."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from timbrel.storage import atomic

_NOT_READ_AS_TEXT = re.compile(r"'*(\s*[-=+@].*|\d[\d\s.,:/%eE-]*)", re.DOTALL)


def protect(cell: str) -> str:
    return f"'{cell}" if _NOT_READ_AS_TEXT.fullmatch(cell) else cell


def unprotect(cell: str) -> str:
    return cell.removeprefix("'") if _NOT_READ_AS_TEXT.fullmatch(cell) else cell


@contextmanager
def table_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[str]], object]]:
    """Yield a function that adds a row. The byte-order mark tells Excel that this is UTF-8."""
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(header)
        yield lambda cells: writer.writerow(map(protect, cells))
