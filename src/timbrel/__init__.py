"""Timbrel: from a folder of recordings to a voice you own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from timbrel.errors import TimbrelError

if TYPE_CHECKING:
    from timbrel.data.prepare import prepare
    from timbrel.evaluation.evaluate import evaluate
    from timbrel.inspection import info
    from timbrel.speech import Speech
    from timbrel.synthesiser import Synthesiser, load
    from timbrel.training.train import train

__all__ = ["Speech", "Synthesiser", "TimbrelError", "evaluate", "info", "load", "prepare", "train"]

# Imported on first use: speaking on a CPU never needs torch, and `--help` needs nothing.
_HOMES = {
    "Speech": "speech",
    "Synthesiser": "synthesiser",
    "evaluate": "evaluation.evaluate",
    "info": "inspection",
    "load": "synthesiser",
    "prepare": "data.prepare",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'timbrel' has no attribute {name!r}")
    return getattr(import_module(f"timbrel.{_HOMES[name]}"), name)
