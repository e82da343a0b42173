"""The coordinates of the search, in which a variance at zero is an ordinary maximum."""

from copy import copy
from typing import Self

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Moments
from jointinla.engines.target import Target
from jointinla.model.model import Model

_SHARE = 1e-6  # of itself, added to each variance: the solvers take precisions
_LEAST, _LEAST_OF_FIELD = 1e-14, 1e-8  # added too. A field's precision must leave some digits for its null space.
_NEAR_ZERO = 0.02
_WIDEST = 100.0  # the sd of a normal factor on each coordinate, which ends the search where the likelihood is flat


class Factored:
    """A likelihood whose covariances are given by the entries of a triangular factor, which may have any sign.

    They take the rows of their log sds and angles. A field's sd is a factor with one entry. All other rows stay.
    """

    def __init__(self, target: Target, model: Model, tolerance: float) -> None:
        self.target, self.tolerance, self.width = target, tolerance, target.width
        self.cost = target.cost
        self.parameters, rows = target.parameters, np.arange(len(model.initial()))
        self.factors = [
            _Factor(rows[[j]], 1, _LEAST_OF_FIELD)
            for j in range(len(model.free_scalars))
            if self.parameters[j].kind == "sd"
        ]
        self.factors += [
            _Factor(own, block.size, _LEAST) for block, own in model.by_block(rows) if len(own) == len(block.held)
        ]
        self._start = target.initial().copy()
        for factor in self.factors:
            self._start[factor.rows[: factor.size]] = np.exp(self._start[factor.rows[: factor.size]])
        self._tilt, self._pivot = np.zeros(len(self._start)), self._start[:, None]

    def tilted(self, slope: Array, around: Array) -> Self:
        """Near zero, the slope in a lone sd vanishes, and what was measured of it is rounding error."""
        other, lone = copy(self), [factor.rows[0] for factor in self.factors if factor.size == 1]
        other._tilt, other._pivot = slope.copy(), around[:, None]
        other._tilt[lone] *= np.abs(around[lone]) > _NEAR_ZERO
        return other

    def initial(self) -> Array:
        return self._start

    def theta(self, point: Array) -> Array:
        return self.around(point, None)

    def around(self, centre: Array, steps: Array | None) -> Array:
        """Theta at some steps from a point, along which the covariances change linearly as far as they can."""
        theta = centre.copy() if steps is None else centre + steps
        for factor in self.factors:
            root = factor.matrices(centre)
            covariance = root @ root.mT
            if steps is not None:
                change = root @ factor.matrices(steps).mT
                sizes, axes = np.linalg.eigh(covariance + change + change.mT)
                covariance = axes * sizes.clip(0)[:, None] @ axes.mT
            theta[factor.rows] = factor.coordinates(factor.lower(covariance))
        return theta

    def values(self, point: Array) -> Array:
        return self.target.values(self.theta(point))

    def log_density(self, point: Array) -> Array:
        return self.target.log_density(self.theta(point)) + self._tilt @ (point - self._pivot) + self.added(point)

    def gradient(self, point: Array) -> tuple[Array, Array]:
        theta, roots = point.copy(), [factor.matrices(point) for factor in self.factors]
        lowers = [factor.lower(root @ root.mT) for factor, root in zip(self.factors, roots, strict=True)]
        for factor, lower in zip(self.factors, lowers, strict=True):
            theta[factor.rows] = factor.coordinates(lower)
        log_density, slopes = self.target.gradient(theta)
        for factor, root, lower in zip(self.factors, roots, lowers, strict=True):
            slopes[factor.rows] = factor.pull_back(slopes[factor.rows], root, lower)
        slopes += self._tilt[:, None] - (point - self._start[:, None]) / _WIDEST**2
        return log_density + self._tilt @ (point - self._pivot) + self.added(point), slopes

    def coefficients(self, point: Array) -> tuple[Array, Moments]:
        return self.target.coefficients(self.theta(point))

    def added(self, point: Array) -> Array:
        """To the log likelihood, by the normal factor."""
        return np.asarray(-np.sum((point - self._start[:, None]) ** 2, axis=0) / (2 * _WIDEST**2))


class _Factor:
    """Its matrices run along the first axis."""

    def __init__(self, rows: Array, size: int, least: float) -> None:
        self.rows, self.size, self._least = rows, size, least * np.eye(size)
        self._wider, self._halved = 1 + _SHARE * np.eye(size), np.tri(size) - np.eye(size) / 2
        self._pairs = column, row = np.nonzero(np.tri(size, k=-1).T)
        self.row, self.column = np.append(np.arange(size), row), np.append(np.arange(size), column)

    def matrices(self, point: Array) -> Array:
        root = np.zeros((point.shape[1], self.size, self.size))
        root[:, self.row, self.column] = point[self.rows].T
        return root

    def lower(self, covariance: Array) -> Array:
        return np.linalg.cholesky(covariance * self._wider + self._least)

    def coordinates(self, lower: Array) -> Array:
        (j, i), tails = self._pairs, _tails(lower)
        return np.hstack([np.log(tails[:, :, 0]) / 2, np.arcsinh(lower[:, i, j] / np.sqrt(tails[:, i, j + 1]))]).T

    def pull_back(self, slopes: Array, root: Array, lower: Array) -> Array:
        """From a gradient in `coordinates` to that in the entries of `root`."""
        (j, i), tails, size = self._pairs, _tails(lower), self.size
        of_tails, of_lower = np.zeros((2, *lower.shape))
        of_tails[:, :, 0] = slopes[:size].T / tails[:, :, 0]
        of_lower[:, i, j] = direct = slopes[size:].T / np.sqrt(tails[:, i, j])
        of_tails[:, i, j + 1] = -direct * lower[:, i, j] / tails[:, i, j + 1]
        inverse = np.linalg.inv(lower)
        half = inverse.mT @ (self._halved * (lower.mT @ (of_lower + lower * of_tails.cumsum(axis=2)))) @ inverse / 2
        return np.asarray(2 * ((half + half.mT) * self._wider @ root)[:, self.row, self.column].T)


def _tails(lower: Array) -> Array:
    """Each row's sum of squares from each column on."""
    return np.cumsum(lower[:, :, ::-1] ** 2, axis=2)[:, :, ::-1]
