"""The Laplace step: integrate the latent field out, for a batch of thetas. It is exact for Gaussian outcomes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jointinla.algebra import solvers
from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.engines import rowwise
from jointinla.engines.batches import in_batches
from jointinla.engines.field import GaussianField
from jointinla.engines.posterior import Moments, Rowwise, even_normals
from jointinla.engines.predictors import Predictors
from jointinla.errors import ArgumentError, some
from jointinla.model.model import Model


class Laplace:
    """`log p(y, theta)` and the latent field's distribution given theta. Each theta is a column."""

    tolerance = 1e-4

    def __init__(self, field: GaussianField, solver: str = "auto", forms: Forms | None = None) -> None:
        self.field, self.model, self._forms = field, field.model, forms or field.forms
        self._basis, self._fixed = field.basis, len(self.model.coefficients.parameters)
        terms = [term.nodes for term in self.model.terms]
        self.solver = solvers.choose(self._forms, self._fixed, terms, field.constraints, solver)
        self.cost, self.width, self.parameters = self.solver.cost, self.solver.width, self.model.hyperparameters

    def initial(self) -> Array:
        return self.model.initial()

    def values(self, theta: Array) -> Array:
        return self.model.values(theta)

    def log_density(self, theta: Array) -> Array:
        """`log p(y, theta)`, with every constant; minus infinity where it cannot be computed."""
        return self._in_batches(theta, self._no_probes, 0)[0]

    def gradient(self, theta: Array) -> tuple[Array, Array]:
        """`log p(y, theta)` and its gradient."""
        return self._in_batches(theta, None, len(theta))

    def coefficients(self, theta: Array) -> tuple[Array, Moments]:
        """`log p(y, theta)`, and the moments of each coefficient."""
        log_density, expected = self._in_batches(theta, self._coefficient_probes, 2 * self._fixed)
        mean, square = np.split(expected, 2)
        return log_density, Moments(mean + self.model.anchor(theta), square - mean * mean)

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        """The coefficients' mean, and a matrix `R` such that `R R'` is their covariance."""
        size, (i, j) = self._fixed, np.tril_indices(self._fixed)
        probes = self.solver.prepare(Forms.moments(sparse.eye_array(size, self.model.nodes, format="csr"), i, j))
        mean, products = np.split(self._in_batches(theta, probes, size + len(i))[1], [size])
        covariance = np.empty((theta.shape[1], size, size))
        covariance[:, i, j] = covariance[:, j, i] = (products - mean[i] * mean[j]).T
        basis = self.model.coefficients.basis
        return basis @ mean + self.model.anchor(theta), np.moveaxis(basis @ np.linalg.cholesky(covariance), 0, -1)

    def effects(self, theta: Array) -> Moments:
        """The moments of every node after the coefficients."""
        rows = self._basis[self._fixed :]
        each = np.arange(rows.shape[0])
        probes = self.solver.prepare(Forms.moments(rows, each, each))
        mean, square = np.split(self._in_batches(theta, probes, 2 * len(each))[1], 2)
        return Moments(mean, square - mean * mean)

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        normals = even_normals(rng, self.solver.noises, theta.shape[1])

        def step(columns: Array) -> tuple[Array, Array]:
            own, noise = np.split(columns, [len(theta)])
            return np.zeros(own.shape[1]), self.field.to_user(own, self.solver.draw(self._weights(own), noise))

        return in_batches(step, np.vstack([theta, normals]), self.model.nodes, self._forms.count + len(normals))[1]

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        outcomes, _ = rowwise.outcomes_of(self.model, chosen)
        rows = Predictors.of(self.field, outcomes, centred=True)
        probes = self.solver.prepare(rows.moments)

        def at(theta: Array) -> list[Rowwise]:
            weighing = self.field.weigh(theta)
            residuals = rows.combine(self.solver.integrate(weighing.weights, probes)[1], weighing.values)
            return rowwise.assemble(outcomes, weighing.values, residuals, None)

        return at

    def _weights(self, theta: Array) -> Array:
        return self.field.weigh(theta).weights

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
        return self.solver.prepare(Forms.moments(self._basis[: self._fixed], each, each))

    def _in_batches(self, theta: Array, probes: Any, count: int) -> tuple[Array, Array]:
        return in_batches(lambda own: self._step(own, probes), theta, count, self._forms.count + count)

    def _step(self, theta: Array, probes: Any) -> tuple[Array, Array]:
        """`log p(y, theta)`, and the probes' expectations; without probes, the gradient."""
        weighing = self.field.weigh(theta)
        log_integral, expected = self.solver.integrate(weighing.weights, self._own_probes if probes is None else probes)
        extra = weighing.gradient(-0.5 * expected, 0) if probes is None else expected
        return log_integral + weighing.log_constant, extra


def integrated(model: Model) -> Laplace:
    """A model of Gaussian outcomes with its coefficients and random effects integrated out, for an engine's use."""
    if others := [outcome.name for outcome in model.outcomes if not outcome.gaussian]:
        raise ArgumentError(f"Only Gaussian outcomes can be integrated exactly, and {some(others)} is not one.")
    return Laplace(GaussianField(model))
