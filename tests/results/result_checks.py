"""Truth for the result tests, written from the labelled parameters alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

import jointinla as ji
from jointinla.engines.posterior import Diagnostics, Moments, Points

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


def fit_at(formula, data, values, spread=0, **arguments):
    """A fit whose posterior is the given values by label, or draws around them, and those draws as a table.

    The data give only the design. Other labels are 0 for coefficients and correlations, and otherwise 1.
    """
    compiled = ji.build(formula, data, **arguments)
    model, rng, count = compiled.model, np.random.default_rng(0), 4000 if spread else 1
    parameters = [*model.hyperparameters, *model.coefficients.parameters]
    labels, size = [own.label for own in parameters], len(model.hyperparameters)
    assert set(values) <= set(labels)
    goal = np.array([values.get(own.label, own.kind not in ("fixed", "cor")) for own in parameters], float)
    theta = optimize.least_squares(
        lambda theta: model.values(theta[:, None])[:, 0] - goal[:size], model.initial(), gtol=1e-14
    ).x
    rows = np.append(theta, goal[size:])[:, None] + spread * rng.normal(size=(len(goal), count))
    points, fixed = Points(rows, rng.dirichlet(np.full(count, 1e4))), rows[size:]
    posterior = ji.Posterior(points, Moments(fixed, 0 * fixed), None, points, Diagnostics("given"))
    return ji.Fit(compiled, posterior), pd.DataFrame(np.vstack([model.values(rows), fixed]).T, columns=labels)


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
