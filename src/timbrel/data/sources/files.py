"""Walking a source's folders, reading its lines, and finding the file that a row means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PureWindowsPath

from timbrel.data.clip import BadClip, Reason
from timbrel.data.workspace import JOB_FILE
from timbrel.errors import TimbrelError

_PLAIN_FOLDERS = ("wavs", "clips", "wav", "audio")  # names that say nothing about a clip
_NOT_UTF8 = re.compile("[\0\udc80-\udcff]")


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder and its file names, in order, without hidden files and Timbrel's own output."""

    def refuse(error: OSError) -> None:
        raise TimbrelError(f"The folder {error.filename} cannot be read ({error.strerror}).")

    visited = set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if JOB_FILE in names or real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in names if not name.startswith("."))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                if _NOT_UTF8.search(line):
                    raise TimbrelError(
                        f"{path}:{number} is not UTF-8 text. Save the file as UTF-8."
                    )
                yield number, line.rstrip("\n").lstrip("\ufeff")
    except OSError as error:
        raise TimbrelError(f"{path} cannot be read ({error.strerror}).") from None


class FileFinder:
    """Finds files of the given kinds under `root`, from ids or from paths of any machine."""

    def __init__(self, root: Path, suffixes: tuple[str, ...]) -> None:
        self.root, self._suffixes = root, suffixes

    def find(self, name: str) -> Path:
        written = PureWindowsPath(name)  # which takes both kinds of slash
        stem = self._stem(written.name)
        endings = dict.fromkeys([written.name[len(stem) :], *self._suffixes])
        for folder in ("", *_PLAIN_FOLDERS):
            base = os.path.join(self.root, folder, written.parent.as_posix(), stem)  # noqa: PTH118
            for ending in filter(None, endings):
                if os.path.isfile(base + ending):  # noqa: PTH113 (it forgives impossible names)
                    return Path(base + ending)
        return self._search(written, stem)

    def find_moved(self, name: str) -> Path:
        """As `find`, or else under the same last three folders (speaker, language and emotion)."""
        try:
            return self.find(name)
        except BadClip:
            return self.find(str(PureWindowsPath(*PureWindowsPath(name).parts[-4:])))

    def id_of(self, path: Path) -> str:
        """The same for every way of writing the path."""
        inside = path.is_relative_to(self.root) and ".." not in path.relative_to(self.root).parts
        folders = path.relative_to(self.root).parent.parts if inside else ()
        telling = [folder for folder in folders if folder.lower() not in _PLAIN_FOLDERS]
        return printable("/".join([*telling, path.stem]))

    def _search(self, written: PureWindowsPath, stem: str) -> Path:
        wanted = _telling(written.parent.parts)
        elsewhere = bool(written.anchor) or _fold(self.root.absolute().name) in wanted
        fits: dict[Path, int] = {}
        for folder in self._folders.get(_fold(stem), {}):
            here = _telling(folder.relative_to(self.root).parts)
            shared = min(len(wanted), len(here))
            # Speakers' folders hold files of the same names, so the folders must agree too.
            agree = wanted[len(wanted) - shared :] == here[len(here) - shared :]
            if agree and (shared == len(wanted) or elsewhere):
                fits[folder] = shared
        best = [folder for folder, shared in fits.items() if shared == max(fits.values())]
        if not best:
            raise BadClip(Reason.MISSING, f"No file for {written.as_posix()} is in {self.root}.")
        if len(best) > 1:
            raise BadClip(
                Reason.BAD_ROW,
                f"Both {best[0]} and {best[1]} have a file for {stem}. Write its folder too.",
            )
        return best[0] / self._folders[_fold(stem)][best[0]]

    @cached_property
    def _folders(self) -> dict[str, dict[Path, str]]:
        """For each stem, the folders that have it and its full name there."""
        found: dict[str, dict[Path, str]] = defaultdict(dict)
        for folder, names in walk(self.root):
            for suffix in self._suffixes:
                for name in names:
                    if name.lower().endswith(suffix):
                        found[_fold(self._stem(name))].setdefault(folder, name)
        return found

    def _stem(self, name: str) -> str:
        return name.rpartition(".")[0] if name.lower().endswith(self._suffixes) else name


def printable(name: str) -> str:
    """A file's name as valid NFC text, whatever bytes the file system holds."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _telling(folders: tuple[str, ...]) -> list[str]:
    return [name for name in map(_fold, folders) if name not in (*_PLAIN_FOLDERS, "..")]
