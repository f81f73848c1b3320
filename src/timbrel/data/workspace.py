"""The output folder: whose it is, what is finished, and the work that survives a kill."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from timbrel.data.dataset import ARRAY_FILES, INFO_FILE, Dataset, DatasetInfo
from timbrel.data.options import Options
from timbrel.errors import TimbrelError
from timbrel.locking import claim
from timbrel.storage import Settings, read_settings, write_settings

JOB_FILE, SKIPPED_FILE, _LOCK_FILE = "prepare.json", "skipped.csv", ".prepare.lock"


class Job(Settings):
    format: Literal["timbrel-prepare/1"] = "timbrel-prepare/1"
    source: str
    source_digest: str
    options: Options


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder / "unfinished"
        self.cut_manifest = folder / "cut" / "metadata.csv"

    def check_owner(self, job: Job) -> None:
        """Refuse a folder that holds anything but this job's own results."""
        if not (self.folder / JOB_FILE).is_file():
            if self.folder.is_file() or not all(map(_is_leftover, self.folder.glob("*"))):
                raise TimbrelError(
                    f"{self.folder} exists and is not the output of this command. "
                    "Give a new or empty folder to -o."
                )
            return
        owner = read_settings(Job, self.folder / JOB_FILE)
        has_results = (self.folder / INFO_FILE).exists() or self.cut_manifest.exists()
        if not has_results and not self.work.exists():
            return  # An earlier run found nothing to keep.
        was, now = owner.options.model_dump(), job.options.model_dump()
        if changed := [name for name in now if was[name] != now[name]]:
            cause = f"was prepared with other options ({', '.join(changed)})"
        elif owner.source_digest == job.source_digest:
            return
        elif owner.source != job.source:
            cause = f"was prepared from {owner.source}"
        elif has_results:
            cause = f"was prepared before {job.source} changed"
        else:
            return  # Each finished part knows which clips it was made from.
        raise TimbrelError(f"{self.folder} {cause}. Give another folder to -o, or move that one.")

    def finished(self, source_digest: str) -> DatasetInfo | None:
        """The dataset, if it is whole and was made from exactly these clips."""
        with suppress(TimbrelError):
            info = Dataset(self.folder).info
            if info.source_digest == source_digest:
                return info
        return None

    @contextmanager
    def claimed(self, job: Job) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        busy = f"Another `timbrel prepare` is writing {self.folder}."
        with claim(self.folder / _LOCK_FILE, busy):
            self.check_owner(job)
            write_settings(job, self.folder / JOB_FILE)
            self.work.mkdir(exist_ok=True)
            yield

    def staging(self) -> Path:
        """An unused path to pack into."""
        shutil.rmtree(self.work / "packed", ignore_errors=True)
        return self.work / "packed"

    def publish(self, staged: Path, info: DatasetInfo) -> None:
        """The info file goes first and comes back last, so a half-replaced dataset never opens."""
        (self.folder / INFO_FILE).unlink(missing_ok=True)
        for name in ARRAY_FILES:
            (staged / name).replace(self.folder / name)
        write_settings(info, self.folder / INFO_FILE)
        self.discard_work()

    def discard_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)


def _is_leftover(path: Path) -> bool:
    return path.name in (_LOCK_FILE, ".DS_Store") or (
        path.name.startswith(".partial-") and path.name.endswith(JOB_FILE)
    )
