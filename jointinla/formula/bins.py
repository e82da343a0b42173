"""R-INLA's `inla.group`, which replaces each number by the median of its bin."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.formula.values import Categories

MOST_BINS = 1_000_000
_ROUNDING = 1e-12  # of the range: a value on an edge stays in the lower bin, whatever its units


@dataclass(frozen=True, eq=False)
class Bins:
    """Each is closed above. A number in none of those that were learnt stays as it is, or has the bin number NaN."""

    edges: Array
    values: Array  # for each bin, with one more at each end; NaN if it is empty
    numbered: bool

    def __call__(self, x: Any) -> Array:
        found = self.values[np.searchsorted(self.edges, x := _numbers(x))]
        return found if self.numbered else np.where(np.isnan(found), x, found)


def group(x: Any, n: float = 25, method: str = "cut", idx_only: bool = False) -> Bins:
    """`n` bins of equal width ("cut") or of equal counts ("quantile"). NaN is left out, and stays NaN."""
    x = _numbers(x)
    x = x[~np.isnan(x)]
    if not (np.ndim(n) == 0 and 1 <= n <= MOST_BINS and n == int(n)):
        raise ValueError(f"n must be a whole number from 1 to {MOST_BINS:,}")
    if method not in ("cut", "quantile"):
        raise ValueError('method must be "cut" or "quantile"')
    if not len(x) or np.isinf(x).any():
        raise ValueError("it needs one or more numbers, all finite")
    shares, slack = np.linspace(0, 1, int(n) + 1), _ROUNDING * (np.ptp(x) or abs(x[0]) or 1)
    edges = x.min() + shares * np.ptp(x) if method == "cut" else np.quantile(x, shares)
    inner = np.unique(edges[(edges > x.min()) & (edges < x.max())])
    edges = np.concatenate([[np.nextafter(x.min() - slack, -np.inf)], inner + slack, [x.max() + slack]])
    medians = pd.Series(x).groupby(np.searchsorted(edges, x)).median()
    values = np.full(len(edges) + 1, np.nan)
    values[medians.index] = medians.index if idx_only else medians
    return Bins(edges, values, bool(idx_only))


def _numbers(x: Any) -> Array:
    if isinstance(x, Categories):
        raise ValueError("it takes numbers, not text or categories")
    return np.asarray(x, float)
