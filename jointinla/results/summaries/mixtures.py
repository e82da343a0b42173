"""Mixtures whose components are normal, or skewed if they have third moments. Each row is one mixture."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jointinla.algebra.arrays import Array
from jointinla.engines import skewed, weighted
from jointinla.engines.posterior import Moments

_CLOSE = 0.01  # in sds: the Newton step that follows leaves about the square of this
_MOST_STEPS = 60
_LEAST_VARIANCE = 1e-12
_MOST_BETWEEN, _MOST_SKEWNESS, _MOST_KURTOSIS = 0.2, 0.15, 0.25  # that mixing may add, for an expansion to do


class Components(NamedTuple):
    centres: Array
    precisions: Array  # one over the sd
    shapes: Array | None

    @staticmethod
    def of(moments: Moments) -> Components:
        shapes = None if moments.third is None else skewed.shape(skewed.skewness(moments))
        return Components(moments.mean, moments.variance**-0.5, shapes)

    def scores(self, x: Array) -> tuple[Array, Array]:
        """The normal score of each x in each component, and its derivative."""
        z = (x[:, None] - self.centres) * self.precisions
        if self.shapes is None:
            return z, self.precisions
        z, slope = skewed.to_normal(z, self.shapes)
        return z, slope * self.precisions

    def density(self, x: Array, weights: Array) -> Array:
        z, slope = self.scores(x)
        return np.asarray((np.exp(-0.5 * z * z) * slope) @ weights / np.sqrt(2 * np.pi))

    def quantile(self, weights: Array, level: float) -> Array:
        """Of mixtures with mean 0 and sd 1. Newton's method on the probit scale, where their cdf is nearly a line."""
        goal, own = ndtri(level), self
        found, active = np.full(len(self.centres), goal), np.arange(len(self.centres))
        # Cantelli's inequality brackets the quantile.
        low, high = np.full(len(found), -np.sqrt(1 / level - 1)), np.full(len(found), np.sqrt(level / (1 - level)))
        for _ in range(_MOST_STEPS):
            z, slopes = own.scores(x := found[active])
            probit = ndtri(np.clip(ndtr(z) @ weights, 1e-12, 1 - 1e-12))
            slope = (np.exp(-0.5 * z * z) * slopes) @ weights * np.exp(0.5 * probit**2)
            low, high = np.where(probit < goal, x, low), np.where(probit < goal, high, x)
            newton = x - (probit - goal) / np.maximum(slope, 1e-12)
            found[active] = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
            going = (np.abs(probit - goal) > _CLOSE) | (np.abs(newton - x) > _CLOSE)
            if not going.any():
                break
            active, low, high = active[going], low[going], high[going]
            own = Components(own.centres[going], own.precisions[going], _rows(own.shapes, going))
        return found

    def mode(self, weights: Array, start: Array) -> Array:
        """The peak that is uphill from `start`, by Newton's method with steps that are bounded."""
        own, found, active = self, start.copy(), np.arange(len(start))
        for _ in range(_MOST_STEPS):
            z, slope = own.scores(found[active])
            heights = np.exp(-0.5 * z * z) * slope * slope
            if own.shapes is not None:
                z = z + np.copysign(np.sqrt(np.log1p(own.shapes**2)), own.shapes)
            most, bend = (heights * slope) @ weights, (heights * slope * (1 - z * z)) @ weights
            step = ((heights * z) @ weights / np.maximum(bend, 0.25 * most + 1e-300)).clip(-0.25, 0.25)
            found[active] -= step
            if not (going := np.abs(step) > _CLOSE).any():
                break
            active = active[going]
            own = Components(own.centres[going], own.precisions[going], _rows(own.shapes, going))
        return found


class Shape(NamedTuple):
    """How mixtures with mean 0 and sd 1 depart from the normal law."""

    skewness: Array
    kurtosis: Array  # the excess that mixing adds
    mild: Array  # whether the components are so alike that these two describe the mixture

    @staticmethod
    def of(moments: Moments, weights: Array) -> Shape:
        centres, variances, thirds = moments
        squares = centres * centres
        added = (centres * (squares + 3 * variances)) @ weights
        kurtosis = (squares * (squares + 6 * variances) + 3 * variances * variances) @ weights - 3
        within = np.zeros(len(centres))
        if thirds is not None:
            within, kurtosis = thirds @ weights, kurtosis + 4 * (centres * thirds) @ weights
        mild = (squares @ weights < _MOST_BETWEEN) & (abs(added) < _MOST_SKEWNESS) & (abs(kurtosis) < _MOST_KURTOSIS)
        return Shape(within + added, kurtosis, mild & (abs(within) < 3 * _MOST_SKEWNESS))

    def quantiles(self, levels: Array) -> Array:
        """The skewed law's, with Cornish and Fisher's term for the kurtosis."""
        z = ndtri(levels)
        return np.asarray(skewed.from_normal(z, skewed.shape(self.skewness)[:, None])) + np.outer(
            self.kurtosis / 24, z**3 - 3 * z
        )

    def mode(self) -> Array:
        shape = skewed.shape(self.skewness)
        return np.asarray(np.expm1(-1.5 * np.log1p(shape**2)) / shape)


def select(moments: Moments, rows: Array | slice) -> Moments:
    return Moments(moments.mean[rows], moments.variance[rows], _rows(moments.third, rows))


def standardised(moments: Moments, weights: Array) -> tuple[Array, Array, Moments]:
    """Each mixture's mean and sd, then its components in those units."""
    mean, between = weighted.mean_and_sd(moments.mean, weights)
    sd = np.sqrt(between**2 + moments.variance @ weights)
    unit = np.where(sd > 0, sd, 1)[:, None]
    variance = np.maximum(moments.variance / unit**2, _LEAST_VARIANCE)
    third = None if moments.third is None else moments.third / unit**3
    return mean, sd, Moments((moments.mean - mean[:, None]) / unit, variance, third)


def pooled(moments: Moments, weights: Array) -> tuple[Moments, Array]:
    """One standardised mixture with far fewer components: those that are alike merge, and keep their moments."""
    centres, variances = moments.mean[0], moments.variance[0]
    place = np.clip(10 * centres + 80, 0, 159).astype(np.intp)  # steps of 0.1 sd
    spread = np.clip(4 * np.log(variances) + 32, 0, 63).astype(np.intp)  # steps of 13% in sd
    cell = 64 * place + spread
    total = np.bincount(cell, weights)
    kept = np.flatnonzero(total > 1e-14)

    def average(values: Array) -> Array:
        return np.asarray(np.bincount(cell, weights * values)[None, kept] / total[kept])

    mean, third = average(centres), None
    variance = np.maximum(average(centres**2 + variances) - mean**2, _LEAST_VARIANCE)
    if moments.third is not None:
        third = average(moments.third[0] + centres * (centres**2 + 3 * variances)) - mean * (mean**2 + 3 * variance)
    return Moments(mean, variance, third), total[kept]


def _rows(values: Array | None, rows: Array | slice) -> Array | None:
    return None if values is None else values[rows]
