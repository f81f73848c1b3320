"""Timbrel: from a folder of recordings to a voice you own."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from timbrel.errors import TimbrelError

if TYPE_CHECKING:
    from timbrel.data.prepare import prepare
    from timbrel.engine.conversation import Turn
    from timbrel.evaluation.evaluate import evaluate
    from timbrel.inspection import info
    from timbrel.speech import Speech
    from timbrel.synthesiser import Synthesiser, load
    from timbrel.training.merge import merge
    from timbrel.training.train import train
    from timbrel.training.tune import tune

__all__ = [
    "Speech",
    "Synthesiser",
    "TimbrelError",
    "Turn",
    "evaluate",
    "info",
    "load",
    "merge",
    "prepare",
    "train",
    "tune",
]

# ONNX Runtime otherwise keeps a device id and reports each use to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use: speaking on a CPU never needs torch, and `--help` needs nothing.
_HOMES = {
    "Speech": "speech",
    "Synthesiser": "synthesiser",
    "evaluate": "evaluation.evaluate",
    "Turn": "engine.conversation",
    "info": "inspection",
    "load": "synthesiser",
    "merge": "training.merge",
    "prepare": "data.prepare",
    "train": "training.train",
    "tune": "training.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'timbrel' has no attribute {name!r}")
    return getattr(import_module(f"timbrel.{_HOMES[name]}"), name)
