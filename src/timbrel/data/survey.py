"""A first pass over a source, which finds a bad manifest before hours of encoding, not after."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from timbrel.audio.reading import UnreadableAudio, duration
from timbrel.data.checks import check_text_fits
from timbrel.data.clip import BadClip, Clip, Entry, Reason, Skip
from timbrel.data.english import EnglishEvidence
from timbrel.data.options import Options

_SAMPLED_BYTES = 4096
_SAMPLED_CODE_FILES = 50


@dataclass
class Survey:
    entries: int = 0
    usable: int = 0
    first_skip: Skip | None = None
    digest: str = ""
    to_cut: set[int] = field(default_factory=set)  # places in the source's order
    code_files: list[Path] = field(default_factory=list)  # the first few


def survey(entries: Iterable[Entry], options: Options, english: EnglishEvidence) -> Survey:
    """Count and identify `entries`, and add those without a language to `english`."""
    found = Survey()
    digest = hashlib.sha256()
    for place, entry in enumerate(entries):
        found.entries += 1
        digest.update(fingerprint(entry))
        if isinstance(entry, Skip):
            found.first_skip = found.first_skip or entry
            continue
        found.usable += 1
        if entry.text and not entry.language:
            english.add(entry.text)
        if isinstance(entry.codes, Path) and len(found.code_files) < _SAMPLED_CODE_FILES:
            found.code_files.append(entry.codes)
        if _needs_cutting(entry, options):
            found.to_cut.add(place)
    found.digest = digest.hexdigest()
    return found


def require_text(entry: Entry, transcribe: bool) -> Entry:
    if isinstance(entry, Skip) or entry.text or (transcribe and entry.audio is not None):
        return entry
    remedy = "Give it a `text`" + (", or pass --transcribe." if entry.audio is not None else ".")
    return entry.skip(Reason.NO_TEXT, f"The clip has no transcript. {remedy}")


def fingerprint(entry: Entry) -> bytes:
    """Changes with what the entry holds, and not with where its files lie or when they moved."""
    if isinstance(entry, Skip):
        return hashlib.sha256(ascii([entry.id, str(entry.reason)]).encode()).digest()
    labels = [entry.id, entry.text, entry.speaker, entry.language, entry.emotions, entry.traits]
    digest = hashlib.sha256(ascii(labels).encode())
    sound = entry.audio if entry.codes is None else entry.codes
    if isinstance(sound, Path):
        # Reading every recording in full would double the time that a large corpus takes.
        with suppress(OSError), sound.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(max(0, size - _SAMPLED_BYTES) // 2)
            digest.update(b"%d " % size + file.read(_SAMPLED_BYTES))
    elif isinstance(sound, bytes):
        digest.update(sound)
    elif isinstance(sound, np.ndarray) and sound.dtype.kind in "iu":
        digest.update(ascii(sound.shape).encode() + sound.astype("<i8").tobytes())
    return digest.digest()


def _needs_cutting(clip: Clip, options: Options) -> bool:
    if clip.audio is None:
        return False
    if not clip.text:
        return True
    with suppress(UnreadableAudio, BadClip):  # Encoding lists these.
        seconds = duration(clip.audio)
        if seconds > options.max_seconds:
            check_text_fits(clip.text, seconds, options.keep)
            return True
    return False
