"""Splitting the lines of a transcript table into cells.

The csv module cannot do it: LJ Speech and Common Voice quote nothing, so that a sentence may open
a quotation and never close it, while spreadsheets quote by the rules, and both kinds end in .csv.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

DELIMITERS = "|\t;,"
_IN_PROSE = ",;"
_QUOTED = r' *"((?:[^"]|"")*+)" *'
_MOST_LINES_IN_A_CELL = 50


class Splitter:
    def __init__(self, delimiter: str, always_quotes: bool = False) -> None:
        self.delimiter, self._always_quotes = delimiter, always_quotes
        mark = re.escape(delimiter)
        self._quoted = re.compile(rf"{_QUOTED}(?={mark}|\Z)")
        self._bare = re.compile(rf"[^{mark}]*")
        self._prose = re.compile(rf"(?:[^{mark}]|{mark}(?= |\"(?: |\Z))|(?<=\d),(?=\d{{3}}\b))*")
        self._left_open = re.compile(rf'(?:{_QUOTED}{mark}|[^"{mark}]*{mark})* *"(?:[^"]|"")*+')
        self._new_row = re.compile(rf'[^"]*{mark}' if delimiter in "|\t" else rf'[^\s"]+{mark}\S')

    def split(self, line: str, prose: bool = False) -> list[str]:
        """The cells up to the last that has a value. With `prose`, ", " does not end a cell."""
        cells: list[str] = []
        position = 0
        all_quoted = self._always_quotes or line.startswith('"')
        while position <= len(line):
            match = self._quoted.match(line, position)
            if match and (all_quoted or self._needs_quotes(match[1])):
                cells.append(match[1].replace('""', '"').strip())
            else:
                is_prose = prose and cells and self.delimiter in _IN_PROSE
                match = (self._prose if is_prose else self._bare).match(line, position)
                assert match
                cells.append(match[0].strip())
            position = match.end() + 1
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def records(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """`lines`, with those joined that a quoted cell runs across."""
        ahead = deque(islice(lines, _MOST_LINES_IN_A_CELL))
        while ahead:
            number, line = ahead.popleft()
            joined = line
            for count, (_, following) in enumerate(ahead if '"' in line else (), 1):
                if not self._left_open.fullmatch(joined) or self._new_row.match(following):
                    break
                closes = self._quoted.match(f'"{following}')
                joined += "\n" + following
                if closes and not self._left_open.fullmatch(joined):
                    line = joined
                    ahead = deque(islice(ahead, count, None))
                    break
            yield number, line
            ahead.extend(islice(lines, _MOST_LINES_IN_A_CELL - len(ahead)))

    def _needs_quotes(self, cell: str) -> bool:
        """Whether a program, and not the author, put this cell in quotes."""
        if self.delimiter in _IN_PROSE or not cell:
            return True
        # Excel also quotes commas when it separates by tabs.
        return any(mark in cell for mark in '"\n' + ("\t," if self.delimiter == "\t" else "|"))
