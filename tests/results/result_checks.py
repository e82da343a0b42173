"""Truth for the result tests, written from the labelled parameters alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

import jointinla as ji
from jointinla.engines.posterior import Points

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
MIXED = "c(x, y) ~ t + f(id, ~ 1 + t)"
PAIRWISE = "c(x, y) ~ t + f(id) + f(id, t)"
SCALED = 'x ~ t + f(id, ~ 1 + t); y ~ t + f(id, ~ 1 + t) + f(copy="x", scaled=True)'
X, Y = ["x~Intercept", "x~t"], ["y~Intercept", "y~t"]


class AtTheMode:
    """An engine that leaves the hyperparameters at one value, so that closed forms hold to rounding error."""

    def fit(self, model, report):
        posterior = ji.INLA(integration="eb").fit(model, report)
        return replace(posterior, draws=Points(posterior.points.theta, np.ones(1)))


def fit_at_mode(formula, data, **arguments):
    """The fit, and its one value of the hyperparameters as a table of one draw."""
    fit = ji.fit(formula, data, engine=AtTheMode(), **arguments)
    return fit, fit.hyper[["mean"]].T


def covariance(draws, effects, group="id"):
    """A matrix for each draw. A pair without a correlation is independent."""
    sds = draws[[f"sd({effect}|{group})" for effect in effects]].to_numpy()
    correlation = np.tile(np.eye(len(effects)), (len(draws), 1, 1))
    for i, first in enumerate(effects):
        for j, second in enumerate(effects):
            if (label := f"cor({first},{second}|{group})") in draws:
                correlation[:, i, j] = correlation[:, j, i] = draws[label]
    return correlation * sds[:, :, None] * sds[:, None, :]


def form(left, matrices, right):
    return np.einsum("i,dij,j->d", np.asarray(left, float), matrices, np.asarray(right, float))


def variance(draws, outcome):
    return draws[f"sigma({outcome})"].to_numpy() ** 2


def describe(values):
    return [np.mean(values), np.std(values), *np.quantile(values, [0.025, 0.5, 0.975])]


def assert_describes(table, samples):
    """Each row of the table holds the statistics of one sample, up to Monte Carlo error."""
    expected = np.array([describe(values) for values in samples])
    gaps = np.abs(table[STATISTICS].to_numpy(float) - expected) / expected[:, [1]]
    assert (gaps < [0.03, 0.03, 0.12, 0.04, 0.12]).all(), pd.DataFrame(gaps, table.index, STATISTICS)
