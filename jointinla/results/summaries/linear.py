"""The posterior of linear maps of the latent field: from the engine's moments where a row is one node, else by draws.

A table has the mean, the sd, some quantiles, the mode and the skewness of each row.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from jointinla.algebra.arrays import Array, chunks
from jointinla.engines.posterior import Moments
from jointinla.model.families import Gaussian
from jointinla.model.model import Outcome, Part, multiplier
from jointinla.results.result import Draws, Result
from jointinla.results.summaries import curves, marginals, mixtures, sampling, statistics
from jointinla.results.summaries.curves import Density, Smoothed

_CELLS_AT_ONCE = 2**19
_FEW = 64  # rows of one coefficient each that are worth a mixture over every theta
_MOST_MATCHED = 100
_COEFFICIENT, _EFFECT, _DRAWN = range(3)


def as_outcome(parts: Sequence[Part]) -> Outcome:
    """One whose predictor is this map."""
    return Outcome("", Gaussian(), np.zeros(len(parts[0].offset)), tuple(parts), ())


class Latent:
    """The laws that all maps of one fit's field share."""

    def __init__(self, fit: Result, levels: Sequence[float]) -> None:
        self.fit, self.model, self.levels = fit, fit.model.model, np.array(levels, float)
        self.fixed = len(self.model.coefficients.parameters)

    @cached_property
    def draws(self) -> Draws:
        """Over the same thetas as the mixtures, which for empirical Bayes is the mode alone."""
        count, posterior = self.fit.draw_count(fine=True), self.fit.posterior
        theta, nodes = self.fit.draw_latent(count, np.random.default_rng(0), posterior.points)
        if posterior.coefficients.variance.any() and self.fixed <= min(_MOST_MATCHED, count // 8):
            sampling.match_coefficients(nodes, posterior.conditional, posterior.points.thinned(count // 8))
        return Draws(theta, nodes)

    @cached_property
    def scalars(self) -> Array:
        return self.model.scalar_values(self.draws.theta)

    def mean_at(self, theta: Array) -> Array:
        """Of the whole field, given each theta."""
        conditional = self.fit.posterior.conditional
        coefficients = [conditional.coefficient_root(theta)[0]] if self.fixed else []
        return np.vstack(coefficients + ([conditional.effects(theta).mean] if self.model.nodes > self.fixed else []))


class Linear:
    def __init__(self, latent: Latent, parts: Sequence[Part]) -> None:
        self._latent, self._parts, self.size = latent, parts, len(parts[0].offset)
        self._outcome = as_outcome(parts)
        self._nodes, self._loadings = np.zeros(self.size, np.int64), np.zeros((self.size, len(parts)))
        counts = np.array([np.diff(part.design.indptr) for part in parts])
        single = counts.sum(axis=0) <= 1
        for j, part in enumerate(parts):
            entries = part.design.indptr[:-1][rows := single & (counts[j] == 1)]
            self._nodes[rows], self._loadings[rows, j] = part.design.indices[entries], part.design.data[entries]
        self._routes = np.where(single, np.where(self._nodes < latent.fixed, _COEFFICIENT, _EFFECT), _DRAWN)
        if latent.model.nodes > latent.fixed:  # a row of no node is cheapest as none of an effect
            empty = counts.sum(axis=0) == 0
            self._nodes[empty], self._routes[empty] = latent.fixed, _EFFECT
        if np.sum(self._routes == _COEFFICIENT) > max(latent.fixed, _FEW):
            self._routes[self._routes == _COEFFICIENT] = _DRAWN

    def equals(self, other: Linear) -> bool:
        """True only if it is cheap to see."""
        mine, theirs = (
            [own._nodes, own._loadings, *(item for part in own._parts for item in (part.factors, part.offset))]
            for own in (self, other)
        )
        return _DRAWN not in (*np.unique(self._routes), *np.unique(other._routes)) and all(
            map(np.array_equal, mine, theirs, strict=True)
        )

    @cached_property
    def table(self) -> Array:
        levels = self._latent.levels
        table = np.empty((self.size, len(levels) + 4))
        for route in (_COEFFICIENT, _EFFECT):
            if len(rows := np.flatnonzero(self._routes == route)):
                table[rows] = _of_mixture(*self._mixture(route, rows), levels, rough=route == _EFFECT)
        for rows, values in self._drawn(np.flatnonzero(self._routes == _DRAWN)):
            table[rows] = _of_draws(values, levels)
        return table

    def transformed(self, rows: Array, function: Callable[[Array], Array]) -> Array:
        """The table of a rising function of some rows, without the skewness."""
        own = self.table[rows]
        found = np.column_stack([own[:, :2], function(own[:, 2:-2]), own[:, -2]])
        for some, values in self._drawn(rows):
            (mean, sd), own = self.table[some, :2].T, _standardised(values)[2]
            with np.errstate(over="ignore", invalid="ignore"):
                mapped = function(mean[:, None] + sd[:, None] * _quantiles(own, curves.SCORES))
                places = np.searchsorted(rows, some)
                (found[places, 0], found[places, 1]), found[places, -1] = curves.moments(mapped), curves.modes(mapped)
        return found

    def density(self, row: int) -> Density:
        if (route := self._routes[row]) == _DRAWN:
            (values,) = self.values(np.array([row]))
            return Smoothed(values, np.full(len(values), 1 / len(values))).density
        moments, weights = self._mixture(route, np.array([row]))
        if not moments.variance.any():
            return Smoothed(moments.mean[0], weights).density
        return Density.of(*marginals.mixture_density(moments, weights))

    def covariance(self) -> Array:
        standard = _standardised(self.values(np.arange(self.size)))[2] * self.table[:, 1:2]
        return np.asarray(standard @ standard.T / standard.shape[1])

    def values(self, rows: Array) -> Array:
        return self._outcome.keep(rows).predictor(self._latent.draws.nodes, self._latent.scalars)

    def _drawn(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        for some in chunks(len(rows), self._latent.fit.draw_count(fine=True), _CELLS_AT_ONCE):
            yield rows[some], self.values(rows[some])

    def _mixture(self, route: int, rows: Array) -> tuple[Moments, Array]:
        latent, posterior = self._latent, self._latent.fit.posterior
        points, moments = latent.fit.effect_mixture if route == _EFFECT else (posterior.points, posterior.coefficients)
        mean, variance, third = mixtures.select(moments, self._nodes[rows] - latent.fixed * (route == _EFFECT))
        offsets, factors = np.column_stack([part.offset[rows] for part in self._parts]), np.ones((len(self._parts), 1))
        if any(part.factors for part in self._parts):
            scalars = latent.model.scalar_values(points.theta)
            factors = np.array([multiplier(part.factors, scalars) for part in self._parts])
        if ((scale := self._loadings[rows] @ factors) != 1).any():
            square = scale * scale
            mean, variance, third = mean * scale, variance * square, None if third is None else third * square * scale
        return Moments(mean + offsets @ factors if offsets.any() else mean, variance, third), points.weights


def _of_mixture(moments: Moments, weights: Array, levels: Array, rough: bool) -> Array:
    """An engine may have drawn the coefficients, which leaves their components no variance."""
    if rough or moments.variance.any():
        return statistics.of_mixture(moments, weights, levels, rough=rough, shape=True)
    table = statistics.of_draws(moments.mean, weights, levels)
    return np.hstack([table, [Smoothed(own, weights).density.statistics()[2:] for own in moments.mean]])


def _standardised(values: Array) -> tuple[Array, Array, Array]:
    mean = values.mean(axis=1)
    centred = values - mean[:, None]
    sd = np.sqrt(np.einsum("id,id->i", centred, centred) / values.shape[1])
    sd[sd < 1e-13 * np.abs(mean)] = 0
    return mean, sd, centred * np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)[:, None]


def _of_draws(values: Array, levels: Array) -> Array:
    mean, sd, own = _standardised(values)
    quantiles, curve = np.split(_quantiles(own, np.append(ndtri(levels), curves.SCORES)), [len(levels)], axis=1)
    places = mean[:, None] + sd[:, None] * np.column_stack([quantiles, curves.modes(curve)])
    return np.column_stack([mean, sd, places, np.einsum("id,id->i", own * own, own) / own.shape[1]])


def _quantiles(standard: Array, scores: Array) -> Array:
    """Of rows of equally weighted draws. A cubic has less noise than the draws themselves, where one fits."""
    ordered, count = np.sort(standard.astype(np.float32), axis=1), standard.shape[1]
    cubics, fits = curves.fit_cubics(ordered[:, (ndtr(curves.BULK) * count).astype(int)].astype(float), count)
    position = (ndtr(scores) * count - 0.5).clip(0, count - 1.000001)
    below, share = position.astype(int), position % 1
    return np.where(
        fits[:, None], curves.at(cubics, scores), ordered[:, below] * (1 - share) + ordered[:, below + 1] * share
    )
