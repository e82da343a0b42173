"""The exact posterior of a random-intercept model by brute force. It shares no code with the library.

Each subject's effect is summed over one dense, fixed grid, and the other parameters are importance sampled.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special, stats

COLUMNS = ["mean", "sd", "q025", "q975"]
DF = 4  # of the proposal, whose tails must be heavier than the posterior's
ROUNDS, PILOT = 4, 512


class Exact(NamedTuple):
    summary: pd.DataFrame  # the coefficients, the family's parameters, and the effects' sd
    random: pd.DataFrame  # by subject, in sorted order
    effective_size: float


def bernoulli(y, eta):
    return special.log_expit((2 * y - 1) * eta)


def toenail_prior(coefficients, positive):
    """As Sauter and Held have it: coefficients with sd 100, and a gamma(0.5, 0.00802) precision."""
    (sd,) = positive
    return -coefficients @ coefficients / 2e4 - 2 * np.log(sd) - 0.00802 / sd**2


TOENAIL_PRIORS = {"y~*": "normal(0, 100)", "sd(*)": "precision_gamma(0.5, 0.00802)"}  # the same, for `ji.fit`


class Subjects:
    """Equal rows are evaluated once, and so are equal subjects."""

    def __init__(self, y, design, subject, log_density, step):
        rows, row = np.unique(np.column_stack([y, design]), axis=0, return_inverse=True)
        counts = pd.crosstab(np.asarray(subject), row).to_numpy(float)
        counts, self.pattern, self.repeats = np.unique(counts, axis=0, return_inverse=True, return_counts=True)
        self.y, self.design, self.log_density = rows[:, :1], rows[:, 1:], log_density
        self.counts = sparse.csr_array(counts)
        # Spaced in proportion to their size, the points serve every sd from 0.001 to 1,000.
        even = np.arange(-14, 14, step)
        self.grid, self.log_widths = 0.01 * np.sinh(even), np.log(np.cosh(even))

    def integrate(self, coefficients, positive):
        """The log likelihood, and each pattern's posterior masses on the grid."""
        *parameters, sd = positive
        log_masses = self.log_widths - (self.grid / sd) ** 2 / 2
        near = log_masses > log_masses.max() - 60
        eta = (self.design @ coefficients)[:, None] + self.grid[near]
        logs = self.counts @ self.log_density(self.y, eta, *parameters) + log_masses[near]
        peak, masses = logs.max(axis=1, keepdims=True), np.zeros((len(logs), len(self.grid)))
        masses[:, near] = np.exp(logs - peak)
        totals = masses.sum(axis=1, keepdims=True)
        return self.repeats @ (peak + np.log(totals) - np.logaddexp.reduce(log_masses[near]))[:, 0], masses / totals


def posterior(y, design, subject, labels, log_density=bernoulli, log_prior=toenail_prior, draws=2**13, step=0.04):
    """`labels` name the coefficients, then the family's parameters, which are positive, and last the effects' sd.

    `log_density(y, eta, *parameters)` and `log_prior(coefficients, positive)` need no constants.
    `step` is the grid's spacing as a share of the effect's size. Distrust an effective size under a third of
    `draws`: the posterior then has a funnel or a ridge, whose end the draws may miss.
    """
    subjects, fixed = Subjects(y, design, subject, log_density, step), design.shape[1]

    @np.errstate(all="ignore")
    def evaluate(point):
        own = point[:fixed], np.exp(point[fixed:])
        log_likelihood, masses = subjects.integrate(*own)
        total = log_likelihood + log_prior(*own) + point[fixed:].sum()
        return (total, masses) if np.isfinite(total) else (-np.inf, 0)

    found = optimize.minimize(lambda point: -evaluate(point)[0], np.zeros(len(labels)), options={"gtol": 1e-2})
    centre, shape = found.x, found.hess_inv
    for seed, count in enumerate([PILOT] * ROUNDS + [draws]):
        points, log_proposal = _student(centre, shape, count, seed)
        weights, masses = np.empty(count), 0
        for j, point in enumerate(points):
            log_posterior, own = evaluate(point)
            weights[j] = np.exp(log_posterior + found.fun - log_proposal[j])
            masses += weights[j] * own
        centre, shape = np.average(points, 0, weights), np.cov(points.T, aweights=weights)

    points, weights = points[weights > 0], weights[weights > 0]
    points[:, fixed:] = np.exp(points[:, fixed:])
    summary = pd.DataFrame([describe(values, weights) for values in points.T], labels, COLUMNS)
    random = pd.DataFrame([describe(subjects.grid, own) for own in masses[subjects.pattern]], columns=COLUMNS)
    return Exact(summary, random, weights.sum() ** 2 / (weights @ weights))


def describe(values, weights):
    """The `COLUMNS` of weighted values."""
    order = np.argsort(values)
    values, weights = values[order], weights[order] / weights.sum()
    mean = weights @ values
    limits = np.interp([0.025, 0.975], np.cumsum(weights) - weights / 2, values)
    return mean, np.sqrt(weights @ (values - mean) ** 2), *limits


def _student(centre, shape, count, seed):
    """Sobol points of a multivariate t law, and its log density at them."""
    uniform = stats.qmc.Sobol(len(centre) + 1, rng=seed).random(count)
    z = special.ndtri(uniform[:, 1:]) / np.sqrt(stats.chi2.ppf(uniform[:, :1], DF) / DF)
    return centre + z @ np.linalg.cholesky(shape).T, stats.multivariate_t(np.zeros(len(centre)), df=DF).logpdf(z)
