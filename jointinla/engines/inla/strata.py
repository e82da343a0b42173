"""The importance draws of one basin. Each is weighed against the mixture of all the laws that were drawn from."""

import math
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.inla.basins import Basin
from jointinla.engines.posterior import Moments, Points
from jointinla.model.priors import LOG_2PI

RUNS = 16  # each stratum is cut into this many shifted lattices, whose spread measures the error
_WIDENING = 0.4  # of the normal laws' sd, in one dimension
_GUARD_DF = 6
_GUARDED_FROM = 2  # layers


class Stratum(NamedTuple):
    x: Array  # z over the width of the normal laws
    log_jacobian: Array  # from x to theta
    log_density: Array  # of x, under the posterior
    theta: Array
    values: Array
    coefficients: Moments


class _Guard:
    """A Student t law on theta itself. It finds mass that a strong warp has pushed out of the normal laws' reach."""

    def __init__(self, points: Points) -> None:
        self._mean, covariance = points.moments()
        self._root = np.linalg.cholesky(covariance + 1e-3 * np.diag(np.var(points.theta, axis=1)))
        self.draws = 0

    def draw(self, normals: Array) -> Array:
        self.draws += normals.shape[1]
        spread = np.sqrt(np.mean(normals[-_GUARD_DF:] ** 2, axis=0))
        return np.asarray(self._mean[:, None] + self._root @ (normals[:-_GUARD_DF] / spread))

    def log_density(self, theta: Array) -> Array:
        z, power = np.linalg.inv(self._root) @ (theta - self._mean[:, None]), (_GUARD_DF + len(theta)) / 2
        constant = math.lgamma(power) - math.lgamma(_GUARD_DF / 2) - len(z) / 2 * math.log(math.pi * _GUARD_DF)
        distance = np.einsum("ib,ib->b", z, z)
        return np.asarray(constant - np.log(np.diag(self._root)).sum() - power * np.log1p(distance / _GUARD_DF))


class Strata:
    def __init__(self, basin: Basin) -> None:
        self.basin, self._size = basin, len(basin.target.parameters)
        self._width = 1 + _WIDENING / math.sqrt(self._size)
        self.strata: list[Stratum] = []
        self._centres: list[Array] = []
        self._counts: list[int] = []
        self._guard: _Guard | None = None

    def __len__(self) -> int:
        return sum(len(stratum.log_density) for stratum in self.strata)

    def spread(self, count: int) -> None:
        """Draw from the whole basin."""
        self.aim(np.zeros(self._size), count)
        if len(self.basin.warp.layers) >= _GUARDED_FROM:
            self._guard = self._guard or _Guard(Points.from_logs(self.strata[0].theta, self.log_weights() / 2))
            share = 16 if self.basin.surrogate else 4  # the polynomial does not reach most of these
            theta = self._guard.draw(self._normals(self._size + _GUARD_DF, count // share))
            self._add(self.basin.warp.inverse(theta) / self._width)

    def aim(self, centre: Array, count: int) -> None:
        self._centres.append(centre)
        self._counts.append(count)
        self._add(centre[:, None] + self._normals(self._size, count))

    def centre_of(self, blame: Array) -> Array:
        """The mean of the draws under these weights, less the coordinates that are only noise."""
        blame = blame / blame.sum()
        centre = np.hstack([stratum.x for stratum in self.strata]) @ blame
        return np.asarray(centre * np.maximum(0, 1 - 2 * (blame @ blame) / (centre * centre + 1e-300)))

    def log_weights(self) -> Array:
        centres = np.array(self._centres)
        heights = np.log(self._counts) - 0.5 * (np.sum(centres**2, axis=1) + self._size * LOG_2PI)
        found = []
        for x, log_jacobian, log_density, theta, _, _ in self.strata:
            laws = heights[:, None] + centres @ x - 0.5 * np.einsum("ib,ib->b", x, x)
            if self._guard:
                laws = np.vstack([laws, math.log(self._guard.draws) + self._guard.log_density(theta) + log_jacobian])
            top = laws.max(axis=0)
            found.append(log_density - top - np.log(np.exp(laws - top).sum(axis=0)))
        return np.concatenate(found)

    def _normals(self, dimensions: int, count: int) -> Array:
        """Ordered so that draw `i` belongs to lattice `i % RUNS`."""
        normals = lattice.normals(dimensions, count, seed=100 + len(self.strata))
        return normals.reshape(dimensions, RUNS, -1).mT.reshape(dimensions, count)

    def _add(self, x: Array) -> None:
        theta, log_jacobian, log_density, coefficients = self.basin.evaluate(self._width * x)
        theta[:, np.isneginf(log_density)] = self.basin.warp.mode.theta[:, None]  # no weight, but finite values
        log_jacobian, log_density = (own + self._size * math.log(self._width) for own in (log_jacobian, log_density))
        self.strata.append(Stratum(x, log_jacobian, log_density, theta, self.basin.target.values(theta), coefficients))
