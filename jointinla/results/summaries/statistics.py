"""The five statistics of every table, for weighted draws and for mixtures. Each row is one quantity."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array, chunks
from jointinla.engines import weighted
from jointinla.engines.posterior import Moments
from jointinla.model.parameters import Parameter
from jointinla.results.summaries import mixtures

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
EMPTY = np.empty((0, len(STATISTICS)))
LEVELS = np.array([0.025, 0.5, 0.975])
_CELLS_AT_ONCE = 2**16
_WIDEST = 0.491  # from the median: an expansion is poor further out
_MOST_COMPONENTS = 2048  # above this, pooling a mixture costs less than it saves


def labelled(parameters: Sequence[Parameter], table: Array) -> pd.DataFrame:
    names, size = ["label", "kind", "outcome", "term"], len(parameters)
    text = pd.array([getattr(parameter, name) for name in names for parameter in parameters], dtype="str")
    columns = {name: text[j * size : (j + 1) * size] for j, name in enumerate(names)}
    index = pd.Index(columns.pop("label"), name="label")
    return pd.DataFrame(columns | dict(zip(STATISTICS, table.T, strict=True)), index)


def of_draws(values: Array, weights: Array, levels: Array = LEVELS) -> Array:
    return np.column_stack([*weighted.mean_and_sd(values, weights), weighted.quantiles(values, weights, levels)])


def by_own_weights(values: Array, weights: Array) -> Array:
    """The draws run along the last axis, and each row of `weights` belongs to one item of the first."""
    weights = np.broadcast_to(np.expand_dims(weights, tuple(range(1, values.ndim - 1))), values.shape)
    low = values.min(axis=-1)  # from which a constant stays exact
    mean = low + np.vecdot(values - low[..., None], weights)
    sd = np.sqrt(np.vecdot((values - mean[..., None]) ** 2, weights))
    order = np.argsort(values)
    reached = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    picks = np.stack([np.argmax(reached >= level, axis=-1) for level in LEVELS], axis=-1)
    limits = np.take_along_axis(values, np.take_along_axis(order, picks, -1), -1)
    return np.concatenate([mean[..., None], sd[..., None], limits], axis=-1)


def of_mixture(
    moments: Moments, weights: Array, levels: Array = LEVELS, *, rough: bool = False, shape: bool = False
) -> Array:
    """`rough` allows quantiles an error of about 0.02 sd, and is many times quicker.

    `shape` adds two columns, the mode and the skewness, and needs components that have a variance.
    """
    if not (shape or moments.variance.any()):
        return of_draws(moments.mean, weights, levels)
    table, large = np.empty((len(moments.mean), 2 + len(levels) + 2 * shape)), len(weights) > _MOST_COMPONENTS
    for rows in chunks(len(table), len(weights), 1 if large else _CELLS_AT_ONCE):
        mean, sd, own = mixtures.standardised(mixtures.select(moments, rows), weights)
        own, shares = mixtures.pooled(own, weights) if large else (own, weights)
        found = mixtures.Shape.of(own, shares)
        places = np.column_stack([found.quantiles(levels), *[found.mode()] * shape])
        expanded = found.mild & (rough and np.abs(levels - 0.5).max(initial=0) < _WIDEST)
        if len(odd := np.flatnonzero((sd > 0) & ~expanded)):
            places[odd] = _solved(mixtures.Components.of(mixtures.select(own, odd)), shares, levels, shape)
        table[rows] = np.column_stack([mean, sd, mean[:, None] + sd[:, None] * places, *[found.skewness] * shape])
    return table


def _solved(components: mixtures.Components, weights: Array, levels: Array, mode: bool) -> Array:
    found = {level: components.quantile(weights, level) for level in {*levels, *[0.5] * mode}}
    peak = [components.mode(weights, found[0.5])] if mode else []
    return np.column_stack([*(found[level] for level in levels), *peak])
