"""Self-describing JSON files and atomic writes for all that Timbrel stores, and users' text."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from timbrel.errors import TimbrelError


class Settings(BaseModel):
    """Immutable, and strict: a key that we do not implement is an error by name."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


SettingsT = TypeVar("SettingsT", bound=Settings)


def parse_settings(
    kind: type[SettingsT], values: dict[str, Any] | bytes, origin: object
) -> SettingsT:
    """Validate a mapping or JSON text; `origin` tells the user where it came from."""
    try:
        if isinstance(values, bytes):
            return kind.model_validate_json(values)
        return kind.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        if any(problem["loc"] == ("format",) for problem in problems):
            raise TimbrelError(
                f"{origin} is not in a format that this version reads. "
                "If a newer Timbrel wrote it, upgrade Timbrel."
            ) from None
        lines = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}".lstrip(": ") for p in problems)
        raise TimbrelError(f"{origin}: {'; '.join(lines)}.") from None


def read_settings(kind: type[SettingsT], path: Path) -> SettingsT:
    return parse_settings(kind, path.read_bytes(), path)


def read_text(file: Path | None) -> str:
    """A UTF-8 file, or with None standard input."""
    name = file or "Standard input"
    try:
        content = file.expanduser().read_bytes() if file else sys.stdin.buffer.read()
        return content.decode("utf-8-sig")
    except OSError as error:
        raise TimbrelError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TimbrelError(f"{name}, line {line}: not UTF-8. Save it as UTF-8.") from None


def write_settings(settings: Settings, path: Path) -> None:
    with atomic(path) as partial:
        partial.write_text(settings.model_dump_json(indent=1) + "\n", encoding="utf-8")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        for file in partial.rglob("*") if partial.is_dir() else [partial]:
            if file.is_file():
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
