"""The latent field with a Gaussian site on each row's predictor, for a batch of thetas."""

from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.algebra.solvers.protocol import Solver
from jointinla.engines.field import GaussianField
from jointinla.engines.likelihood import Likelihood, Task
from jointinla.engines.predictors import Predictors

TASKS = Task(0), Task(0, in_scalars=0), Task(2), Task(3, in_scalars=2), Task(1, in_scalars=1)
VALUE, OF_VALUE, NEWTON, OF_CURVATURE, OF_SLOPE = range(len(TASKS))


class Sites(NamedTuple):
    """The factors `exp(linear * eta - precision * eta^2 / 2)`."""

    linear: Array
    precision: Array

    def log(self, eta: Array) -> Array:
        return np.asarray((self.linear - self.precision * eta / 2) * eta)


class Structure:
    """The forms of the field, of the rows' predictors and their squares, and of the user's nodes and their squares.

    Predictors are taken less their working responses, which keeps the forms small.
    """

    def __init__(self, field: GaussianField) -> None:
        self.field, self.likelihood, nodes = field, Likelihood(field, TASKS), field.model.nodes
        self.predictors = Predictors.of(field, self.likelihood.outcomes, centred=True)
        self.rows = self.predictors.rows
        self.nodes = Forms.moments(field.basis, np.arange(nodes), np.arange(nodes))
        self.forms = Forms.join([field.forms, self.predictors.moments, self.nodes])


class Probes(NamedTuple):
    means: Any
    moments: Any
    forms: Any  # the field's, and the moments
    nodes: Any


class System:
    def __init__(self, structure: Structure, solver: Solver, probes: Probes, theta: Array) -> None:
        self.structure, self.probes, self.solver = structure, probes, solver
        self.theta, self.width = theta, solver.width
        self.weighing = structure.field.weigh(theta)
        self.shared = structure.likelihood.shared(self.weighing.values)
        self._linear, self._square = structure.predictors.weights(self.weighing.values)
        self.on_nodes = Sites(*np.zeros((2, structure.field.model.nodes, theta.shape[1])))

    def take(self, columns: Array) -> System:
        other = System(self.structure, self.solver, self.probes, self.theta[:, columns])
        other.on_nodes = Sites(*(part[:, columns] for part in self.on_nodes))
        return other

    def derivatives(self, task: int, eta: Array, weights: Array | None = None) -> tuple[Array, Array]:
        likelihood = self.structure.likelihood
        return likelihood.at(task, eta + likelihood.working[:, None], self.shared, weights)

    def weights(self, sites: Sites) -> Array:
        pairs = [(1, self.weighing.weights), *((-2 * own, sites.linear) for own in self._linear)]
        pairs += [
            *((own, sites.precision) for own in self._square),
            (-2, self.on_nodes.linear),
            (1, self.on_nodes.precision),
        ]
        found, start = np.empty((self.structure.forms.count, self.theta.shape[1])), 0
        for factor, values in pairs:  # written in place, as these are the largest arrays of a sweep
            np.multiply(factor, values, out=found[start : (start := start + len(values))])
        return found

    def integrate(self, sites: Sites, probes: Any) -> tuple[Array, Array]:
        """The log integral of the Gaussian part times the sites, and the probes' expectations."""
        log_integral, expected = self.solver.integrate(self.weights(sites), probes)
        return log_integral + self.weighing.log_constant, expected

    def means(self, sites: Sites) -> tuple[Array, Array]:
        log_integral, expected = self.integrate(sites, self.probes.means)
        return log_integral, self.structure.predictors.combine(expected, self.weighing.values)[0]

    def moments(self, sites: Sites) -> tuple[Array, Array, Array]:
        """The log integral, and the means and variances of the predictors."""
        log_integral, expected = self.integrate(sites, self.probes.moments)
        return log_integral, *self.structure.predictors.combine(expected, self.weighing.values)

    def nodes(self, sites: Sites) -> tuple[Array, Array]:
        """The means and sds of the user's nodes, apart from the coefficients' anchor."""
        mean, square = np.split(self.integrate(sites, self.probes.nodes)[1], 2)
        return mean, np.sqrt(np.maximum(square - mean * mean, 1e-200))  # constraints can fix a node

    def slopes(self, sites: Sites) -> tuple[Array, Array, Array, Array, Array]:
        """The log integral, its gradient in the weights and the scalars with the sites held, and `moments`."""
        log_integral, expected = self.integrate(sites, self.probes.forms)
        of_field, expected = np.split(expected, [len(self.weighing.weights)])
        means, squares = np.split(expected.reshape(-1, *sites.linear.shape), [len(self._linear)])
        of_linear, of_square = (
            np.einsum("krb,rb->kb", means, sites.linear),
            np.einsum("krb,rb->kb", squares, sites.precision),
        )
        of_values = self.structure.predictors.pull_back(self.weighing.values, of_linear, -of_square / 2)
        return (
            log_integral,
            -0.5 * of_field,
            of_values,
            *self.structure.predictors.combine(expected, self.weighing.values),
        )
