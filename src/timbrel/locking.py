"""Keeping two processes from writing one folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from timbrel.errors import TimbrelError


def claim(lock_file: Path, refusal: str) -> AbstractContextManager[object]:
    """Take the lock until the result is exited, or raise `refusal` if another process has it."""
    try:
        return FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise TimbrelError(refusal) from None
