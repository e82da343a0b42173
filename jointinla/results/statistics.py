"""The five statistics of every table, for weighted draws and for mixtures of normals. Each row is one quantity."""

from collections.abc import Sequence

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


def labelled(parameters: Sequence[Parameter], table: Array) -> pd.DataFrame:
    columns = {name: [getattr(parameter, name) for parameter in parameters] for name in ("kind", "outcome", "term")}
    index = pd.Index([parameter.label for parameter in parameters], name="label")
    return pd.DataFrame(columns | dict(zip(STATISTICS, table.T, strict=True)), index)


def of_draws(values: Array, weights: Array) -> Array:
    return np.column_stack([*weighted.mean_and_sd(values, weights), weighted.quantiles(values, weights, _LEVELS)])


def of_mixture(moments: Moments, weights: Array) -> Array:
    table = np.empty((len(moments.mean), len(STATISTICS)))
    step = max(1, _CELLS_AT_ONCE // len(weights))
    for start in range(0, len(table), step):
        rows = slice(start, start + step)
        means, variances = moments.mean[rows], moments.variance[rows]
        mean, between = weighted.mean_and_sd(means, weights)
        sd = np.sqrt(between**2 + variances @ weights)
        centres = (means - mean[:, None]) / sd[:, None]
        precisions = sd[:, None] / np.sqrt(np.maximum(variances, 1e-12 * sd[:, None] ** 2))
        limits = [mean + sd * _quantile(centres, precisions, weights, level) for level in _LEVELS]
        table[rows] = np.column_stack([mean, sd, *limits])
    return table


def _quantile(centres: Array, precisions: Array, weights: Array, level: float) -> Array:
    """Of mixtures with mean 0 and sd 1. Newton's method on the probit scale, where their cdf is nearly a line."""
    goal = ndtri(level)
    found, active = np.full(len(centres), goal), np.arange(len(centres))
    low, high = (
        np.full(len(found), -np.sqrt(1 / level - 1)),
        np.full(len(found), np.sqrt(level / (1 - level))),
    )  # Cantelli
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
