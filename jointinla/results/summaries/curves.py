"""Smooth laws from draws. Most posteriors' quantiles are close to a cubic in the normal score."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy.special import ndtr, ndtri

from jointinla.algebra.arrays import Array
from jointinla.model.domains import REAL
from jointinla.results.summaries import marginals

SCORES = np.linspace(-4, 4, 41)
BULK = SCORES[7:-7]  # where draws are dense enough to fit to
_HEIGHTS = np.exp(-(SCORES**2) / 2)
_FINE = np.linspace(-4, 4, 401)
_KNOTS = ndtr(np.linspace(-4, 4, 81))
_SLACK, _NOISE = 0.02, 2.5  # the misfit that is allowed: in normal scores, plus so many Monte Carlo errors


def fit_cubics(quantiles: Array, draws: float) -> tuple[Array, Array]:
    """From each row's quantiles at `BULK`: the coefficients of a rising polynomial, and whether it fits them."""
    found, fits = np.zeros((len(quantiles), 4)), np.zeros(len(quantiles), bool)
    allowed = _SLACK + _NOISE * np.sqrt(2 * np.pi * ndtr(BULK) * ndtr(-BULK) / draws) * np.exp(BULK**2 / 2)
    for degree in (3, 2, 1):  # with few draws, a higher one may turn back in the tails
        if not len(rows := np.flatnonzero(~fits)):
            break
        found[rows] = quantiles[rows] @ _regression(degree)
        slopes = found[rows, 1:] * [1, 2, 3] @ polynomial.polyvander(SCORES, 2).T
        misfit = np.abs(at(found[rows], BULK) - quantiles[rows])
        fits[rows] = (slopes > 0).all(axis=1) & (misfit <= allowed * slopes[:, 7:-7]).all(axis=1)
    return found, fits


def at(cubics: Array, scores: Array) -> Array:
    return np.asarray(cubics @ polynomial.polyvander(scores, 3).T)


@cache
def _regression(degree: int) -> Array:
    root = np.exp(-(BULK**2) / 4)
    solution = np.linalg.pinv(polynomial.polyvander(BULK, degree) * root[:, None]) * root
    return np.pad(solution.T, ((0, 0), (0, 3 - degree)))


def moments(curves: Array) -> tuple[Array, Array]:
    """The mean and the sd of each row's law, which is given by its quantiles at `SCORES`."""
    shares = _HEIGHTS / _HEIGHTS.sum()
    mean = curves @ shares
    return mean, np.sqrt((curves - mean[:, None]) ** 2 @ shares)


def modes(curves: Array) -> Array:
    """Of the same. The density is read over four steps, so that a chance cluster of draws is no peak."""
    widths = curves[:, 4:] - curves[:, :-4]
    return peaks(curves[:, 2:-2], np.log(_HEIGHTS[2:-2]) - np.log(np.maximum(widths, 1e-300)))


def peaks(x: Array, log_density: Array) -> Array:
    """For each row, the top of the parabola through its highest point and that point's neighbours."""
    rows, best = np.arange(len(x))[:, None], log_density.argmax(axis=1)
    near = best.clip(1, x.shape[1] - 2)[:, None] + np.arange(-1, 2)
    places, highest = x[rows, near], x[rows[:, 0], best]
    with np.errstate(all="ignore"):
        left, right = (np.diff(log_density[rows, near]) / np.diff(places)).T
        top = (places[:, 0] + places[:, 1] + (places[:, 2] - places[:, 0]) * left / (left - right)) / 2
    return np.where((near[:, 1] == best) & np.isfinite(top), top, highest)


class Density(NamedTuple):
    """At rising values `x`, with the probability that each stands for."""

    x: Array
    y: Array
    shares: Array

    def transformed(self, values: Array) -> Density:
        """Of a rising function, which has these values at `x`."""
        kept = np.diff(values, prepend=-np.inf) > 0
        if kept.sum() < 3:
            return Density(values[kept], np.full(kept.sum(), np.inf), np.full(kept.sum(), 1 / kept.sum()))
        shares = np.bincount(np.cumsum(kept) - 1, self.shares)
        return Density(values[kept], self.y[kept] / np.gradient(values[kept], self.x[kept]), shares)

    @staticmethod
    def of(x: Array, y: Array) -> Density:
        shares = y * np.gradient(x)
        return Density(x, y / shares.sum(), shares / shares.sum())

    def statistics(self) -> tuple[float, float, float, float]:
        """The mean, the sd, the mode and the skewness."""
        mean = float(self.x @ self.shares)
        if not (sd := float(np.sqrt((self.x - mean) ** 2 @ self.shares))) or len(self.x) < 3:
            return mean, sd, mean, 0.0
        mode = peaks(self.x[None], np.log(np.maximum(self.y, 1e-300))[None])[0]
        return mean, sd, mode, float(((self.x - mean) / sd) ** 3 @ self.shares)


class Smoothed:
    """The law of weighted draws. It is smoothed on another scale, where `internal` gives the draws at some positions.

    Its densities are known at some of the draws themselves, so that the map between the scales need not be.
    """

    def __init__(self, values: Array, weights: Array, internal: Callable[[Array], Array] | None = None) -> None:
        order = np.argsort(values)
        self._order = order = order[weights[order] > 0]
        self._values, self._weights = values[order], weights[order]
        self._below = np.cumsum(self._weights) - self._weights / 2
        self._internal = internal or values.__getitem__
        self.internal, places = self._by_cubic() or self._by_kernels()
        self.density = self.internal.transformed(self._values[places])

    def quantiles(self, levels: Array) -> Array:
        return np.interp(levels, self._below, self._values)

    def internal_quantiles(self, levels: Array) -> Array:
        places = self._near(self._below, levels)
        places = np.union1d(places, (places - 1).clip(0))
        return np.interp(levels, self._below[places], self._internal(self._order[places]))

    def _by_cubic(self) -> tuple[Density, Array] | None:
        places = self._near(self._below, _KNOTS)
        x, distinct = np.unique(self._internal(self._order[places]), return_index=True)
        if len(x) < 3:
            return Density(x, np.full(len(x), np.inf), np.full(len(x), 1 / len(x))), places[distinct]
        bulk = np.interp(BULK, ndtri(self._below[places[distinct]].clip(1e-16, 1 - 1e-16)), x)
        (cubic,), (fits,) = fit_cubics(bulk[None], 1 / (self._weights @ self._weights))
        if not fits:
            return None
        fine = at(cubic, _FINE)
        inside = (fine[0] <= x) & (x <= fine[-1])
        z = np.interp(x[inside], fine, _FINE)
        slope = cubic[1] + z * (2 * cubic[2] + 3 * z * cubic[3])
        return Density.of(x[inside], np.exp(-z * z / 2) / slope), places[distinct][inside]

    def _by_kernels(self) -> tuple[Density, Array]:
        internal = self._internal(self._order)
        grid, y = marginals.smoothed_density(internal, self._weights, REAL)
        places = self._near(internal, grid)
        x, distinct = np.unique(internal[places], return_index=True)
        return Density.of(x, np.interp(x, grid, y, 0, 0)), places[distinct]

    @staticmethod
    def _near(rising: Array, targets: Array) -> Array:
        return np.unique(np.searchsorted(rising, targets).clip(max=len(rising) - 1))
