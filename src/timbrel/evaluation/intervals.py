"""95% confidence intervals, from resampling the clips (a percentile bootstrap)."""

import numpy as np
from numpy.typing import ArrayLike

from timbrel.storage import Settings

_RESAMPLES = 2000


class Estimate(Settings):
    value: float
    low: float
    high: float

    def text(self, form: str) -> str:
        """Such as "5.0% (3.1% to 7.2%)", for the format ".1%"."""
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def estimate_ratio(counts: ArrayLike, totals: ArrayLike) -> Estimate:
    """The sum of `counts` over that of `totals`, each with one number per clip."""
    pairs = np.column_stack([counts, totals]).astype(np.float64)

    def ratio(clips: np.ndarray) -> float:
        count, total = clips.sum(axis=0)
        return float(count / (total or 1))

    rng = np.random.default_rng(0)
    ratios = [ratio(pairs[rng.integers(len(pairs), size=len(pairs))]) for _ in range(_RESAMPLES)]
    low, high = np.percentile(ratios, [2.5, 97.5])
    return Estimate(value=ratio(pairs), low=low, high=high)


def estimate_mean(values: ArrayLike) -> Estimate:
    return estimate_ratio(values, np.ones_like(values))
