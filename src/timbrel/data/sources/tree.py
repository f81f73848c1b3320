"""Folders with no manifest: LibriSpeech, LibriTTS, clips beside text files, and bare recordings."""

import re
from collections.abc import Iterator
from pathlib import Path

from timbrel.audio.reading import AUDIO_SUFFIXES
from timbrel.data.clip import Clip, Entry, Reason, Skip
from timbrel.data.labels import plain_text
from timbrel.data.sources.files import FileFinder, printable, read_lines, walk
from timbrel.errors import TimbrelError

_TEXT_ENDINGS = (".normalized.txt", ".txt", ".lab", ".original.txt")
_CHAPTER_ENDING = ".trans.txt"
_LIBRI_ID = re.compile(r"(\d+)[-_](\d+)[-_][\d_]+")  # speaker, chapter, utterance


def read_tree(root: Path) -> Iterator[Entry]:
    for folder, names in walk(root):
        yield from _read_folder(root, folder, names)


def read_recording(path: Path) -> Iterator[Entry]:
    """One file, with the transcript that lies beside it."""
    texts = [
        file.name for file in path.parent.iterdir() if file.name.lower().endswith(_TEXT_ENDINGS)
    ]
    own = [name for name in texts if name.lower().startswith(f"{path.stem.lower()}.")]
    return _read_folder(path.parent, path.parent, [path.name, *own])


def _read_folder(root: Path, folder: Path, names: list[str]) -> Iterator[Entry]:
    by_lower_name = {name.lower(): name for name in names}
    chapters = {
        name: (plain_text(text), f"{folder / file}:{number}")
        for file in names
        if file.endswith(_CHAPTER_ENDING)
        for number, line in read_lines(folder / file)
        for name, _, text in [" ".join(line.split()).partition(" ")]
        if name
    }
    finder = FileFinder(root, AUDIO_SUFFIXES)
    recordings = [folder / name for name in names if name.lower().endswith(AUDIO_SUFFIXES)]
    for path in _one_format_each(recordings):
        text, origin = chapters.pop(path.stem, ("", printable(str(path))))
        beside = (path.stem.lower() + ending for ending in (*_TEXT_ENDINGS, f"{path.suffix}.txt"))
        try:
            if not text and (found := next(filter(None, map(by_lower_name.get, beside)), None)):
                text = plain_text(" ".join(line for _, line in read_lines(folder / found)))
        except TimbrelError as error:
            yield Skip(finder.id_of(path), Reason.UNREADABLE, str(error), origin)
            continue
        libri = _LIBRI_ID.fullmatch(path.stem)
        if libri and folder.absolute().parts[-2:] == libri.groups():
            yield Clip(path.stem, text, libri[1], "", origin, audio=path)
        else:
            yield Clip(finder.id_of(path), text, "", "", origin, audio=path)
    for name, (text, origin) in chapters.items():
        yield Skip(name, Reason.MISSING, f"No file for {name} is in {folder}.", origin, text)


def _one_format_each(recordings: list[Path]) -> list[Path]:
    """Drop take.mp3 where there is a take.wav: it would pass the duplicate check."""
    best: dict[str, Path] = {}
    for path in sorted(recordings, key=lambda path: AUDIO_SUFFIXES.index(path.suffix.lower())):
        best.setdefault(path.stem, path)
    return sorted(best.values())
