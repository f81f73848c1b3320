"""A run's loss curves: reading them from its log, and laying them out for the page."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from timbrel.evaluation.report import Curve, Curves

LOSSES = {"loss": "Loss", "audio_loss": "Audio loss", "text_loss": "Text loss"}
_MOST_POINTS = 300


def read_curves(folder: Path) -> Curves:
    log = folder / "logs" / "metrics.jsonl"
    curves: Curves = {}
    for line in log.read_bytes().splitlines() if log.is_file() else ():
        with suppress(ValueError):  # a line that a kill left unfinished
            record = json.loads(line)
            for kind in ("training", "validation"):
                for name, value in record.get(kind, {}).items():
                    if name in LOSSES and math.isfinite(value):
                        curve = curves.setdefault(name, {}).setdefault(kind, [])
                        while curve and curve[-1][0] >= record["step"]:
                            curve.pop()  # A resumed run took these steps again.
                        curve.append((record["step"], value))
    return {
        name: {kind: _thinned(curve) for kind, curve in curves[name].items()}
        for name in LOSSES
        if name in curves
    }


def _thinned(curve: Curve) -> Curve:
    return curve[: -1 : math.ceil(len(curve) / _MOST_POINTS)] + curve[-1:]


@dataclass(frozen=True)
class Axis:
    """From round ticks that enclose some values, to a span of the drawing."""

    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def fit_axis(values: list[float], start: float, end: float, finest: float) -> Axis:
    low, high = min(values), max(values)
    rough = max((high - low) / 5, finest)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return Axis([round(count * step, 6) for count in range(first, last + 1)], start, end)
