"""The five statistics of every table, for weighted draws and for mixtures of normals. Each row is one quantity."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from jointinla.engines import weighted
from jointinla.engines.posterior import Moments
from jointinla.model.arrays import Array
from jointinla.model.parameters import Parameter

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
_LEVELS = np.array([0.025, 0.5, 0.975])
_CELLS_AT_ONCE = 2**16
_CLOSE = 0.01  # in sds: the Newton step that follows leaves about the square of this
_MOST_STEPS = 60
_MOST_COMPONENTS = 2048  # above this, pooling a mixture costs less than it saves


def chunks(count: int, cells_each: int, most_cells: int) -> Iterator[slice]:
    """Slices that cover `range(count)`, and keep temporary arrays small."""
    step = max(1, most_cells // max(1, cells_each))
    return (slice(start, start + step) for start in range(0, count, step))


def labelled(parameters: Sequence[Parameter], table: Array) -> pd.DataFrame:
    columns = {name: [getattr(parameter, name) for parameter in parameters] for name in ("kind", "outcome", "term")}
    index = pd.Index([parameter.label for parameter in parameters], name="label")
    return pd.DataFrame(columns | dict(zip(STATISTICS, table.T, strict=True)), index)


def of_draws(values: Array, weights: Array) -> Array:
    return np.column_stack([*weighted.mean_and_sd(values, weights), weighted.quantiles(values, weights, _LEVELS)])


def of_mixture(moments: Moments, weights: Array) -> Array:
    table, large = np.empty((len(moments.mean), len(STATISTICS))), len(weights) > _MOST_COMPONENTS
    for rows in chunks(len(table), len(weights), 1 if large else _CELLS_AT_ONCE):
        mean, sd, centres, variances = standardised(moments.mean[rows], moments.variance[rows], weights)
        shares = weights
        if large:
            centres, variances, shares = pooled(centres[0], variances[0], weights)
        centres, precisions = np.atleast_2d(centres, variances**-0.5)
        limits = [mean + sd * _quantile(centres, precisions, shares, level) for level in _LEVELS]
        table[rows] = np.column_stack([mean, sd, *limits])
    return table


def standardised(means: Array, variances: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Each mixture's mean and sd, then its components' means and variances in those units."""
    mean, between = weighted.mean_and_sd(means, weights)
    sd = np.sqrt(between**2 + variances @ weights)
    unit = np.where(sd > 0, sd, 1)[:, None]
    return mean, sd, (means - mean[:, None]) / unit, np.maximum(variances / unit**2, 1e-12)


def pooled(centres: Array, variances: Array, weights: Array) -> tuple[Array, Array, Array]:
    """One standardised mixture with far fewer components: those that are alike merge, and keep their two moments."""
    place = np.clip(10 * centres + 80, 0, 159).astype(np.intp)  # steps of 0.1 sd
    spread = np.clip(4 * np.log(variances) + 32, 0, 63).astype(np.intp)  # steps of 13% in sd
    cell = 64 * place + spread
    total = np.bincount(cell, weights)
    kept = np.flatnonzero(total > 1e-14)
    mean, square = (np.bincount(cell, weights * x)[kept] / total[kept] for x in (centres, centres**2 + variances))
    return mean, np.maximum(square - mean**2, 1e-12), total[kept]


def _quantile(centres: Array, precisions: Array, weights: Array, level: float) -> Array:
    """Of mixtures with mean 0 and sd 1. Newton's method on the probit scale, where their cdf is nearly a line."""
    goal = ndtri(level)
    found, active = np.full(len(centres), goal), np.arange(len(centres))
    # Cantelli's inequality brackets the quantile.
    low, high = np.full(len(found), -np.sqrt(1 / level - 1)), np.full(len(found), np.sqrt(level / (1 - level)))
    for _ in range(_MOST_STEPS):
        x = found[active]
        z = (x[:, None] - centres) * precisions
        probit = ndtri(np.clip(ndtr(z) @ weights, 1e-12, 1 - 1e-12))
        slope = (np.exp(-0.5 * z * z) * precisions) @ weights * np.exp(0.5 * probit**2)
        low, high = np.where(probit < goal, x, low), np.where(probit < goal, high, x)
        newton = x - (probit - goal) / np.maximum(slope, 1e-12)
        found[active] = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        going = (np.abs(probit - goal) > _CLOSE) | (np.abs(newton - x) > _CLOSE)
        if not going.any():
            break
        active, centres, precisions, low, high = (array[going] for array in (active, centres, precisions, low, high))
    return found
