"""The five statistics of every table, for weighted draws and for mixtures. Each row is one quantity."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.engines import weighted
from jointinla.engines.posterior import Moments
from jointinla.model.arrays import Array, chunks
from jointinla.model.parameters import Parameter
from jointinla.results.summaries import mixtures

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
EMPTY = np.empty((0, len(STATISTICS)))
_LEVELS = np.array([0.025, 0.5, 0.975])
_CELLS_AT_ONCE = 2**16
_MOST_COMPONENTS = 2048  # above this, pooling a mixture costs less than it saves


def labelled(parameters: Sequence[Parameter], table: Array) -> pd.DataFrame:
    columns = {name: [getattr(parameter, name) for parameter in parameters] for name in ("kind", "outcome", "term")}
    index = pd.Index([parameter.label for parameter in parameters], name="label")
    return pd.DataFrame(columns | dict(zip(STATISTICS, table.T, strict=True)), index)


def of_draws(values: Array, weights: Array) -> Array:
    return np.column_stack([*weighted.mean_and_sd(values, weights), weighted.quantiles(values, weights, _LEVELS)])


def of_mixture(moments: Moments, weights: Array) -> Array:
    if not moments.variance.any():
        return of_draws(moments.mean, weights)
    table, large = np.empty((len(moments.mean), len(STATISTICS))), len(weights) > _MOST_COMPONENTS
    for rows in chunks(len(table), len(weights), 1 if large else _CELLS_AT_ONCE):
        mean, sd, own = mixtures.standardised(mixtures.select(moments, rows), weights)
        own, shares = mixtures.pooled(own, weights) if large else (own, weights)
        components = mixtures.Components.of(own)
        table[rows] = np.column_stack([mean, sd, *(mean + sd * components.quantile(shares, p) for p in _LEVELS)])
    return table
