"""Importing the packages that only some jobs need."""

from importlib import import_module
from types import ModuleType

from timbrel.errors import TimbrelError


class MissingExtra(TimbrelError):
    """A fault of the installation, which must not be mistaken for a fault of one input."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it. `purpose` opens that sentence."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs the package {error.name}. "
            f'In the Timbrel checkout, run: pip install ".[{extra}]"'
        ) from None
