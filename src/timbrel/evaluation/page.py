"""The report's folder: `report.json`, and one self-contained page."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile

from timbrel.audio.reading import resample
from timbrel.audio.signal import normalise_loudness
from timbrel.audio.writing import FORMATS
from timbrel.errors import TimbrelError
from timbrel.evaluation.curves import LOSSES, fit_axis
from timbrel.evaluation.report import Report, VoiceReport
from timbrel.evaluation.takes import Take
from timbrel.evaluation.trial import Trial
from timbrel.storage import atomic, read_settings, write_settings

JSON_FILE, PAGE_FILE = "report.json", "report.html"
_FIRST_PLAYED, _WORST_PLAYED, _REAL_PLAYED = 6, 3, 3  # among all voices, but at least one each
_PLAYED_RATE, _LONGEST_PLAYED_SECONDS = 24_000, 20


def check_folder(folder: Path) -> None:
    """Only an earlier report is ever replaced."""
    with suppress(TimbrelError, OSError):
        read_settings(Report, folder / JSON_FILE)
        return
    others = (path for path in folder.glob("*") if not path.name.startswith("."))
    if any(path.is_file() for path in (folder, *folder.parents)) or any(others):
        raise TimbrelError(
            f"{folder} is neither an empty folder nor a report. Give a new folder to -o."
        )


def write_report(folder: Path, report: Report, trials: Sequence[Trial]) -> None:
    page = _render(report, trials)
    check_folder(folder)
    try:
        write_settings(report, folder / JSON_FILE)
        with atomic(folder / PAGE_FILE) as partial:
            partial.write_text(page, encoding="utf-8")
    except OSError as error:
        raise TimbrelError(
            f"Cannot write {folder} ({error}). Check the folder and its free space."
        ) from None


def _render(report: Report, trials: Sequence[Trial]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"playable": _playable, "number": format}
    environment.globals |= {"fit_axis": fit_axis, "losses": LOSSES}
    sections = [
        _section(voice, trial, len(trials))
        for voice, trial in zip(report.voices, trials, strict=True)
    ]
    return environment.get_template("report.html").render(report=report, sections=sections)


def _section(voice: VoiceReport, trial: Trial, voices: int) -> dict[str, Any]:
    """The first sentences are a fair sample to play, and the worst of the rest show the faults."""
    first, worst, real = (
        max(1, count // voices) for count in (_FIRST_PLAYED, _WORST_PLAYED, _REAL_PLAYED)
    )
    badness = [
        (clip.fault is not None, clip.errors.word_errors if clip.errors else 0)
        for clip in voice.after.clips
    ]
    flawed = [number for number in range(first, len(badness)) if any(badness[number])]
    return {
        "voice": voice,
        "trial": trial,
        "first": range(min(first, len(badness))),
        "worst": sorted(flawed, key=badness.__getitem__, reverse=True)[:worst],
        "real": range(min(real, len(trial.real))),
    }


def _playable(take: Take) -> str:
    """A data URL of MP3, which every browser plays."""
    sound = np.nan_to_num(take.samples[: _LONGEST_PLAYED_SECONDS * take.rate])
    sound = sound if take.recording is None else normalise_loudness(sound)
    # The padding gives even an empty take a frame.
    sound = np.pad(resample(sound, take.rate, _PLAYED_RATE), (0, 1)).clip(-1, 1)
    file, (container, subtype) = io.BytesIO(), FORMATS[".mp3"]
    soundfile.write(file, sound, _PLAYED_RATE, subtype, format=container)
    return "data:audio/mpeg;base64," + base64.b64encode(file.getvalue()).decode()
