"""The Laplace step: integrate the latent field out, for a batch of thetas. It is exact for Gaussian outcomes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jointinla.engines import solvers
from jointinla.engines.gram import reduce_rows, working_basis
from jointinla.engines.posterior import Moments
from jointinla.model.arrays import Array
from jointinla.model.forms import Forms
from jointinla.model.model import Model, multiplier
from jointinla.model.priors import LOG_2PI

_CELLS_AT_ONCE = 2**17  # keeps a batch's temporary arrays in the processor's cache


class Laplace:
    """`log p(y, theta)` and the latent field's distribution given theta. Each theta is a column."""

    def __init__(self, model: Model, solver: str = "auto") -> None:
        self.model = model
        if any(outcome.family.name != "gaussian" for outcome in model.outcomes):
            raise NotImplementedError("The INLA engine fits Gaussian outcomes only.")
        self._basis = working_basis(model)
        gram = reduce_rows(model, self._basis)
        terms = [block.forms() for block in model.effects]
        self._forms, self._powers = Forms.join([gram.forms, *terms]), gram.powers
        self._splits = np.cumsum([gram.forms.count, *(term.count for term in terms)])[:-1]
        self._fixed = len(model.coefficients.parameters)
        self.solver = solvers.choose(self._forms, self._fixed, [block.nodes for block in model.effects], solver)
        self.cost = self.solver.cost
        self._rows = np.zeros(len(model.scalars))  # the number of rows that each scalar is the sigma of
        for outcome in model.outcomes:
            self._rows[outcome.scalars[0]] += len(outcome.response)
        self._log_constant = (
            (model.nodes - self._rows.sum()) * LOG_2PI / 2
            + model.coefficients.log_normaliser
            + np.log(np.abs(np.diag(model.coefficients.basis))).sum()
        )

    def log_density(self, theta: Array) -> Array:
        """`log p(y, theta)`, with every constant; minus infinity where it cannot be computed."""
        return self._in_batches(theta, self._no_probes, 0)[0]

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        """`log p(y, theta)` and its gradient."""
        return self._in_batches(theta, self._own_probes, self._forms.count, differentiate=True)

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        """`log p(y, theta)`, and the moments of each coefficient."""
        log_density, expected = self._in_batches(theta, self._coefficient_probes, 2 * self._fixed)
        mean, square = np.split(expected, 2)
        return log_density, Moments(mean + self._anchor(theta), square - mean * mean)

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        """The coefficients' mean, and a matrix `R` such that `R R'` is their covariance."""
        size, (i, j) = self._fixed, np.tril_indices(self._fixed)
        probes = self.solver.prepare(_moment_probes(sparse.eye_array(size, self.model.nodes, format="csr"), i, j))
        mean, products = np.split(self._in_batches(theta, probes, size + len(i))[1], [size])
        covariance = np.empty((theta.shape[1], size, size))
        covariance[:, i, j] = covariance[:, j, i] = (products - mean[i] * mean[j]).T
        basis = self.model.coefficients.basis
        return basis @ mean + self._anchor(theta), np.moveaxis(basis @ np.linalg.cholesky(covariance), 0, -1)

    def effects(self, theta: Array) -> Moments:
        """The moments of every node after the coefficients."""
        rows = self._basis[self._fixed :]
        each = np.arange(rows.shape[0])
        probes = self.solver.prepare(_moment_probes(rows, each, each))
        mean, square = np.split(self._in_batches(theta, probes, 2 * len(each))[1], 2)
        return Moments(mean, square - mean * mean)

    @cached_property
    def _no_probes(self) -> Any:
        nothing = np.zeros(0, int)
        return self.solver.prepare(Forms(0, nothing, nothing, nothing, np.zeros(0)))

    @cached_property
    def _own_probes(self) -> Any:
        return self.solver.prepare(self._forms)

    @cached_property
    def _coefficient_probes(self) -> Any:
        each = np.arange(self._fixed)
        return self.solver.prepare(_moment_probes(self._basis[: self._fixed], each, each))

    def _anchor(self, theta: Array) -> Array:
        values, anchor = self.model.scalar_values(theta), self.model.coefficients.anchor
        return np.sum([np.outer(shift, multiplier(factors, values)) for factors, shift in anchor.items()], axis=0)

    def _in_batches(self, theta: Array, probes: Any, count: int, differentiate: bool = False) -> tuple[Array, Array]:
        points = theta.shape[1]
        step = 256 * max(1, _CELLS_AT_ONCE // 256 // (self._forms.count + count))
        log_density, extra = np.empty(points), np.empty((len(theta) if differentiate else count, points))
        with np.errstate(all="ignore"):  # far-out thetas overflow, and get no mass
            for start in range(0, points, step):
                batch = slice(start, start + step)
                weights, log_constant, gradient = self._weigh(theta[:, batch])
                log_integral, expected = self.solver.integrate(weights, probes)
                log_density[batch] = log_integral + log_constant
                extra[:, batch] = gradient(-0.5 * expected) if differentiate else expected
        failed = ~(np.isfinite(log_density) & np.isfinite(extra).all(axis=0))
        log_density[failed], extra[:, failed] = -np.inf, 0.0
        return log_density, extra

    def _weigh(self, theta: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """The forms' weights, all of `log p(y, x, theta)` that is free of x, and the chain rule back to theta."""
        model, values = self.model, self.model.scalar_values(theta)
        priors = [model.scalars[j].log_prior(values[j]) for j in model.free_scalars]
        densities = [block.density(own) for block, own in model.by_block(theta)]
        sigmas = np.flatnonzero(self._rows)
        log_constant = self._log_constant - self._rows[sigmas] @ np.log(values[sigmas])
        log_constant += sum(density for density, _ in priors) + sum(density.log_constant for density in densities)

        def gradient(of_weights: Array) -> Array:
            of_gram, *of_terms = np.split(of_weights, self._splits)
            rows = []
            for j, (_, of_prior) in zip(model.free_scalars, priors, strict=True):
                used = np.flatnonzero(self._powers[:, j])
                lowered = self._powers[used] - (np.arange(len(values)) == j)
                of_value = self._powers[used, j] @ (of_gram[used] * _monomials(values, lowered))
                rows.append(of_value * model.scalars[j].slope(values[j]) + of_prior - self._rows[j])
            rows += [density.gradient(own) for density, own in zip(densities, of_terms, strict=True)]
            return np.vstack([theta[:0], *rows])

        weights = np.concatenate([_monomials(values, self._powers), *(density.weights for density in densities)])
        return weights, log_constant, gradient


def _monomials(values: Array, powers: Array) -> Array:
    result = np.ones((len(powers), values.shape[1]))
    for form, j in zip(*np.nonzero(powers), strict=True):
        result[form] *= values[j] ** int(powers[form, j])
    return result


def _moment_probes(rows: sparse.csr_array, left: Array, right: Array) -> Forms:
    return Forms.join([Forms.linear(rows), Forms.products(rows, left, right)])
