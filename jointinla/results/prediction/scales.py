"""From the law of a predictor to the five statistics of the predictor, the mean, or a new observation."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from jointinla.algebra.arrays import Array, chunks
from jointinla.model.families import Binomial, Family
from jointinla.results.prediction.cumulants import Law, Tabled
from jointinla.results.summaries.statistics import STATISTICS

_LEVELS = np.array([0.025, 0.5, 0.975])
_SCORES = ndtri(_LEVELS)
_CELLS_AT_ONCE = 2**18
_STEPS = 1, 0.5, 0.25, 0.125, 0.0625  # in normal scores, of the rules that mix the response's law over the predictor
_TOLERANCE, _MOST_ROUNDS = 4e-3, 100  # in probability, before a last linear step


def of_link(law: Law | Tabled) -> Array:
    return np.column_stack([law.mean, np.sqrt(law.variance), *law.at(_SCORES)])


def of_draws(values: Array) -> Array:
    """From equally weighted draws in each row. An infinite one makes the mean and the sd so too."""
    mean = values.mean(axis=1)
    sd = np.where(np.isinf(mean), np.inf, np.where(np.isinf(values), 0, values).std(axis=1))
    return np.column_stack([mean, sd, *np.sort(values, axis=1)[:, (_LEVELS * values.shape[1]).astype(int)].T])


def of_mean(law: Law | Tabled, mean: Callable[[Array], Array]) -> Array:
    """`mean` is increasing, so it carries the quantiles over."""
    table, (scores, weights) = np.empty((len(law.mean), len(STATISTICS))), _rule(0.25, 8)
    for rows in chunks(len(table), len(scores), _CELLS_AT_ONCE):
        own = law.select(rows)
        values = mean(own.at(scores))
        centre = weights @ values
        table[rows] = np.column_stack([centre, np.sqrt(weights @ (values - centre) ** 2), *mean(own.at(_SCORES))])
    return table


def of_observation(law: Law | Tabled, family: Family, draws: Array, trials: Array) -> Array:
    """`draws` are of the family's parameters. A binomial counts the successes among its `trials`."""
    table, points = np.empty((len(law.mean), len(STATISTICS))), _sigma_points(family, draws)
    steps = np.searchsorted(-np.array(_STEPS[:-1]), -_blur(law, family, np.median(draws, axis=1), trials))
    for step in np.unique(steps):
        alike = np.flatnonzero(steps == step)
        for some in chunks(len(alike), int(10 / _STEPS[step]) * len(points), _CELLS_AT_ONCE):
            rows = alike[some]
            table[rows] = _Mixture(law.select(rows), family, points, trials[rows], _STEPS[step]).statistics()
    return table


class _Mixture:
    """The response's law, mixed over its predictor and some equally weighted values of its parameters."""

    def __init__(self, law: Law | Tabled, family: Family, points: Array, trials: Array, step: float) -> None:
        self._law, self._family, self._points, self._trials = law, family, points, trials
        scores, self._weights = _rule(step, 4)
        self._eta = law.at(scores)

    def statistics(self) -> Array:
        (scores, weights), family = _rule(0.25, 8), self._family
        eta = self._law.at(scores)
        means = np.array([self._trials * family.mean(eta, *point) for point in self._points])
        noise = np.array([family.variance(_form(family, 0, self._trials), eta, *point) for point in self._points])
        mean = weights @ means.mean(axis=0)
        sd = np.sqrt(weights @ np.mean(noise + (means - np.where(np.isinf(mean), 0, mean)) ** 2, axis=0))
        if isinstance(family, Binomial) and (self._trials == 1).all():
            return np.column_stack([mean, sd, *(1 - mean < _LEVELS[:, None])])
        low, centre, high = np.sort(self._trials * family.centre(self._law.at(_SCORES), *self._points[0]), axis=0)
        width = np.where(np.isfinite(sd), np.minimum(2 * sd, abs(centre) + high - low + 1), high - low) + 1e-300
        return np.column_stack([mean, sd, *(self._quantile(level, centre, width) for level in _LEVELS)])

    def _quantile(self, level: float, centre: Array, width: Array) -> Array:
        """Widen a bracket until it holds the quantile, and then halve it. Each row stops by itself."""
        discrete = self._family.discrete
        ends, masses = np.outer([-np.inf, np.inf], np.ones(len(centre))), np.outer([0.0, 1], np.ones(len(centre)))
        rows = np.arange(len(centre))
        for done in range(_MOST_ROUNDS):
            (low, high), stride = ends[:, rows], np.maximum(width[rows] * 2.0 ** (done - 1), discrete)
            y = np.where(np.isinf(low), high - stride, low + np.where(np.isinf(high), stride, 0)) if done else centre
            y = y + np.where(np.isfinite(high - low), high - low, 0) / 2
            y = np.floor(y) if discrete else y
            mass = self._cdf(y, rows, centre[rows])
            side = (mass >= level).astype(int)
            ends[side, rows], masses[side, rows] = y, mass
            gap, step = np.diff(ends[:, rows], axis=0)[0], np.diff(masses[:, rows], axis=0)[0]
            rows = rows[gap > 1 if discrete else (step > _TOLERANCE) & (gap > 1e-12 * abs(y)) | np.isinf(gap)]
            if not len(rows):
                break
        if discrete:
            return np.asarray(ends[1])
        return np.asarray(ends[0] + (level - masses[0]) / (masses[1] - masses[0]) * (ends[1] - ends[0]))

    def _cdf(self, y: Array, rows: Array, centre: Array) -> Array:
        family, mass = self._family, (y > centre) * 1.0  # outside the support
        inside = family.inside(np.transpose(_form(family, y, self._trials[rows])))
        own, eta = _form(family, y[inside], self._trials[rows[inside]]), self._eta[:, rows[inside]]
        mass[inside] = self._weights @ np.mean([family.cdf(own, eta, *point)[1] for point in self._points], axis=0)
        return np.asarray(mass)


def _form(family: Family, y: Array | float, trials: Array) -> Array:
    """The response as the family's methods take it."""
    return family.form(y + 0 * trials, trials).T


def _blur(law: Law | Tabled, family: Family, parameters: Array, trials: Array) -> Array:
    """The least noise of a response, in sds of its predictor: the step that a rule needs to see a smooth function."""
    eta = law.at(np.array([-2.0, 0, 2]))
    step = family.centre(eta + 0.01 * law.variance**0.5, *parameters) - family.centre(eta, *parameters)
    slope, noise = trials * np.abs(step) / 0.01, family.width(_form(family, 0, trials), eta, *parameters)
    return np.asarray(np.divide(noise, slope, out=np.full(eta.shape, np.inf), where=slope > 0).min(axis=0))


def _rule(step: float, reach: float) -> tuple[Array, Array]:
    scores = np.arange(-reach, reach + step / 2, step)
    weights = np.exp(-(scores**2) / 2)
    return scores, weights / weights.sum()


def _sigma_points(family: Family, draws: Array) -> Array:
    """Two for each parameter, in rows, with the mean and the covariance of the draws' coordinates."""
    if not len(draws):
        return np.empty((1, 0))
    domains = [family.domain(name) for name in family.parameters]
    free = np.array([domain.coordinate(own) for domain, own in zip(domains, draws, strict=True)])
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(free)))
    steps = (directions * np.sqrt(len(free) * variances.clip(min=0))).T
    points = free.mean(axis=1) + np.vstack([steps, -steps])
    return np.column_stack([domain.value(own) for domain, own in zip(domains, points.T, strict=True)])
