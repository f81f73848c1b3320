"""Whose a run's folder is: one run's, and one process's at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from timbrel.errors import TimbrelError
from timbrel.locking import claim
from timbrel.storage import Settings, read_settings, write_settings
from timbrel.training.config import Recipe

RUN_FILE, LOCK_FILE = "run.json", ".lock"


class RunIdentity(Settings):
    format: Literal["timbrel-run/1"] = "timbrel-run/1"
    recipe: Recipe
    datasets: list[str]  # their digests


@contextmanager
def own(folder: Path, identity: Settings, allowed: tuple[str, ...]) -> Iterator[None]:
    """Lock the folder, and only then mark it as this run's."""
    check_is_free(folder, allowed)
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"Another process is training into {folder}. Wait for it, or stop it."
    with claim(folder / LOCK_FILE, busy):
        _check_is_same_run(folder, identity)
        write_settings(identity, folder / RUN_FILE)
        yield


def check_is_free(folder: Path, allowed: tuple[str, ...]) -> None:
    """Refuse a folder that holds no run, and anything but the entries named in `allowed`."""
    others = (p for p in folder.glob("*") if p.name not in (LOCK_FILE, *allowed))
    foreign = folder.is_file() or any(not p.name.startswith(".partial-") for p in others)
    if foreign and not (folder / RUN_FILE).is_file():
        raise TimbrelError(
            f"{folder} exists and is not a training run. Choose another output folder."
        )


def _check_is_same_run(folder: Path, identity: Settings) -> None:
    if not (path := folder / RUN_FILE).is_file():
        return
    try:
        stored = read_settings(type(identity), path)
    except TimbrelError:
        raise TimbrelError(
            f"{folder} holds a run of another command or version. Choose another folder."
        ) from None
    was, now = (dict(run) | dict(dict(run)["recipe"]) for run in (stored, identity))
    if differing := [name for name in now if name != "recipe" and was[name] != now[name]]:
        raise TimbrelError(
            f"{folder} holds a different run (other {', '.join(differing)}). "
            f"Choose another output folder, or resume with the settings in {path}."
        )
