"""Random effects: for each level of a group, a vector of correlated normal effects."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointinla.algebra.arrays import Array, invert_lower, product, transform, transpose
from jointinla.algebra.forms import Forms
from jointinla.model.covariance_priors import CovariancePrior
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LOG_2PI


@dataclass(frozen=True, eq=False)
class Density:
    """The joint prior of a latent term and its theta: `exp(log_constant - sum(weights * forms) / 2)`."""

    weights: Array
    log_constant: Array
    gradient: Callable[[Array], Array]  # of log p(y, theta), given its gradient with respect to the weights


@dataclass(frozen=True, eq=False)
class Effects:
    """A block of `size` effects for each of `levels` levels, stored level by level from node `start`.

    Engines work with `u`, where the user's effects are `basis @ u`. The coordinates of the covariance of `u` are its
    log standard deviations, then the inverse tanh of its partial correlations. Those not `held` make up theta.
    """

    start: int
    levels: int
    basis: Array
    prior: CovariancePrior
    held: Array  # per coordinate: its value, or NaN if it is estimated
    entries: tuple[Parameter, ...]  # per coordinate: the sds, then the correlations 12, 13, ..., 23, ...

    @property
    def size(self) -> int:
        return len(self.basis)

    @property
    def nodes(self) -> slice:
        return slice(self.start, self.start + self.levels * self.size)

    @cached_property
    def free(self) -> Array:
        return np.flatnonzero(np.isnan(self.held))

    @property
    def parameters(self) -> list[Parameter]:
        return [self.entries[j] for j in self.free]

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        column, row = np.triu_indices(self.size, 1)
        return row, column

    @cached_property
    def _lower(self) -> tuple[Array, Array]:
        row, column = np.tril_indices(self.size)
        return row, column

    @cached_property
    def _inverse_basis(self) -> Array:
        return np.linalg.inv(self.basis)

    def initial(self) -> Array:
        return np.where(self.free < self.size, math.log(0.5), 0.0)

    def forms(self) -> Forms:
        """One form for each entry of the precision matrix."""
        row, column = self._lower
        first = np.arange(self.start, self.nodes.stop, self.size)[:, None]
        index, value = np.arange(len(row)), np.where(row == column, 1.0, 2.0)
        return Forms(
            len(row),
            np.tile(index, self.levels),
            (first + row).ravel(),
            (first + column).ravel(),
            np.tile(value, self.levels),
        )

    def root(self, theta: Array) -> Array:
        """A batch of matrices `R` such that `R R'` is the covariance in the user's units."""
        return transform(self.basis, self._cholesky(theta).lower)

    def log_volume(self, theta: Array) -> Array:
        """Half the log determinant of one level's covariance, in the engines' units."""
        return np.asarray(np.log(np.einsum("iib->ib", self._cholesky(theta).lower)).sum(axis=0))

    def values(self, theta: Array) -> Array:
        """The estimated standard deviations and correlations."""
        return sds_and_correlations(self.root(theta))[self.free]

    def density(self, theta: Array, with_prior: bool = True) -> Density:
        size, (row, column) = self.size, self._lower
        cholesky = self._cholesky(theta)
        inverse = invert_lower(cholesky.lower)
        precision = product(transpose(inverse), inverse)
        # The log determinant and the log Jacobian are both linear in the log sds and the log sechs.
        sd_power, sech_power = -1.0 * self.levels, np.full(len(cholesky.sech), -1.0 * self.levels)
        log_constant, rest = -size * self.levels * LOG_2PI / 2, None
        if with_prior:
            rest = self.prior.rest(
                transform(self.basis, cholesky.lower),
                lambda: transpose(transform(self._inverse_basis.T, transpose(inverse))),
            )
            power = 2 * self.prior.det_power + size + 1
            sd_power, sech_power = sd_power + power, sech_power + power - 1 - self._pairs[1]
            log_constant += rest[0] + size * math.log(2) + power * np.log(np.diag(self.basis)).sum()
        log_constant += sd_power * cholesky.log_sd.sum(axis=0) + sech_power @ np.log(cholesky.sech)

        def gradient(of_weights: Array) -> Array:
            twice = np.empty_like(precision)
            twice[row, column] = twice[column, row] = of_weights * np.where(row == column, 2, 1)[:, None]
            of_prior = transform(self.basis.T, rest[1]()) if rest else 0.0
            of_lower = of_prior - product(precision, product(twice, transpose(inverse)))
            of_log_sd, of_angle = cholesky.pull_back(of_lower)
            return np.concatenate([of_log_sd + sd_power, of_angle - sech_power[:, None] * cholesky.tanh])[self.free]

        return Density(precision[row, column], np.asarray(log_constant), gradient)

    def _cholesky(self, theta: Array) -> _Cholesky:
        coordinates = np.repeat(self.held[:, None], theta.shape[1], axis=1)
        coordinates[self.free] = theta
        return _Cholesky(coordinates[: self.size], coordinates[self.size :], self._pairs)


class _Cholesky:
    """Row `i` of the factor is a stick of length `sd[i]`, from which each partial correlation breaks its share."""

    def __init__(self, log_sd: Array, angle: Array, pairs: tuple[Array, Array]) -> None:
        size, batch = log_sd.shape
        self.log_sd, self.pairs = log_sd, pairs
        self.tanh, self.sech = np.tanh(angle), 1 / np.cosh(angle)
        self.lower, self.stick = np.zeros((size, size, batch)), np.empty_like(angle)
        left, first = np.exp(log_sd), 0
        for j in range(size):
            below = slice(first, first := first + size - j - 1)
            self.stick[below] = left[j + 1 :]
            self.lower[j, j] = left[j]
            self.lower[j + 1 :, j] = left[j + 1 :] * self.tanh[below]
            left[j + 1 :] *= self.sech[below]

    def pull_back(self, of_lower: Array) -> tuple[Array, Array]:
        """Turn a gradient with respect to the factor into those with respect to the log sds and the angles."""
        row, column = self.pairs
        onward = of_lower * self.lower
        for j in range(len(onward) - 2, -1, -1):
            onward[:, j] += onward[:, j + 1]
        return onward[:, 0], of_lower[row, column] * self.stick * self.sech**2 - self.tanh * onward[row, column + 1]


def sds_and_correlations(root: Array) -> Array:
    """The standard deviations of `root root'`, then its correlations 12, 13, ..., 23, ..."""
    covariance = product(root, transpose(root))
    sd = np.sqrt(np.einsum("iib->ib", covariance))
    i, j = np.triu_indices(len(root), 1)
    return np.concatenate([sd, covariance[i, j] / (sd[i] * sd[j])])
