"""The Gaussian part of `p(y, x, theta)`: the priors and the Gaussian outcomes, as weighted quadratic forms."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Constraints, Forms
from jointinla.engines.gram import reduce_rows, working_basis
from jointinla.model.families import Gaussian
from jointinla.model.model import Factors, Model
from jointinla.model.priors import LOG_2PI


class Monomials:
    """Products of the model's scalars, each with its own row of powers."""

    def __init__(self, powers: Array) -> None:
        self._powers = powers
        self._factors = [(row, j, int(powers[row, j])) for row, j in np.argwhere(powers).tolist()]

    @staticmethod
    def of(products: Sequence[Factors], scalars: int) -> Monomials:
        return Monomials(np.array([np.bincount(np.array(own, int), minlength=scalars) for own in products]))

    def __call__(self, values: Array) -> Array:
        result = np.ones((len(self._powers), values.shape[1]))
        for row, j, power in self._factors:
            result[row] *= values[j] ** power
        return result

    def pull_back(self, values: Array, of_products: Array) -> Array:
        """Turn a gradient with respect to the products into that with respect to the scalars."""
        rows, lowered, sums = self._derivatives
        return np.asarray(sums @ (of_products[rows] * lowered(values)))

    @cached_property
    def _derivatives(self) -> tuple[Array, Monomials, Array]:
        """For each factor of each product: the product, what is left without the factor, and its power by scalar."""
        rows, scalars = np.nonzero(self._powers)
        each = np.eye(self._powers.shape[1], dtype=int)[scalars]
        return rows, Monomials(self._powers[rows] - each), 1.0 * (self._powers[rows] * each).T


class Weighing(NamedTuple):
    """The part is `exp(log_constant - sum(weights * forms) / 2)`, over `sqrt(2 pi)` for each node."""

    values: Array  # of the scalars
    weights: Array
    log_constant: Array
    gradient: Callable[[Array, Array | float], Array]  # in theta, given the rest's in the weights and the values


class GaussianField:
    """Without `priors`, the coefficients' density is 1 in the user's units, and so is that of theta."""

    def __init__(self, model: Model, priors: bool = True) -> None:
        self.model, self.basis, self.priors = model, working_basis(model), priors
        gram = reduce_rows(model, self.basis, priors)
        terms = [term.forms() for term in model.terms]
        self.constraints = _constraints(model, self.basis)
        self.forms, self._monomials = Forms.join([gram.forms, *terms]), Monomials(gram.powers)
        self._splits = np.cumsum([gram.forms.count, *(term.count for term in terms)])[:-1]
        self.first_prior = gram.forms.count  # the terms' own forms start here
        self._rows = np.zeros(len(model.scalars))  # the number of rows that each scalar is the sigma of
        self.log_volume = np.log(np.abs(np.diag(model.coefficients.basis))).sum()  # of a unit of working coefficients
        self._log_constant = priors * model.coefficients.log_normaliser + self.log_volume
        for outcome in model.outcomes:
            if outcome.gaussian and isinstance(outcome.family, Gaussian):
                self._rows[outcome.scalars[0]] += len(outcome.response)
                self._log_constant += outcome.family.log_jacobian(outcome.response).sum()
        self._log_constant += (model.nodes - self._rows.sum()) * LOG_2PI / 2

    @property
    def has_targets(self) -> bool:
        """Whether a constraint has one, so that nodes at zero do not meet it."""
        return bool(self.constraints.rows[:, [-1]].count_nonzero())

    def to_user(self, theta: Array, working: Array, nodes: Array | slice = slice(None)) -> Array:
        """Of some nodes, which start with the coefficients and hold whole levels."""
        found, anchor = self.basis[nodes][:, nodes] @ working, self.model.anchor(theta)
        found[: len(anchor)] += anchor
        return np.asarray(found)

    def to_working(self, theta: Array, values: Array, nodes: Array) -> Array:
        shift = self.to_user(theta, np.zeros_like(values), nodes)
        return np.asarray(working_basis(self.model, inverse=True)[nodes][:, nodes] @ (values - shift))

    def weigh(self, theta: Array) -> Weighing:
        model, values = self.model, self.model.scalar_values(theta)
        priors = [model.scalars[j].log_prior(values[j]) if self.priors else (0.0, 0.0) for j in model.free_scalars]
        densities = [block.density(own, self.priors) for block, own in model.by_block(theta)]
        of_fields = [field.density(values, model.scalars, self.priors) for field in model.fields]
        sigmas = np.flatnonzero(self._rows)
        log_constant = self._log_constant - self._rows[sigmas] @ np.log(values[sigmas])
        log_constant += sum(density for density, _ in priors) + sum(density.log_constant for density in densities)
        log_constant += sum(density.log_constant for density in of_fields)

        def gradient(of_weights: Array, of_values: Array | float) -> Array:
            of_gram, *of_terms = np.split(of_weights, self._splits)
            of_all = self._monomials.pull_back(values, of_gram) + of_values
            of_all += sum(own.gradient(part) for own, part in zip(of_fields, of_terms[len(densities) :], strict=True))
            rows = [
                of_all[j] * model.scalars[j].slope(values[j]) + of_prior - self._rows[j]
                for j, (_, of_prior) in zip(model.free_scalars, priors, strict=True)
            ]
            rows += [density.gradient(own) for density, own in zip(densities, of_terms, strict=False)]
            return np.vstack([theta[:0], *rows])

        weights = np.concatenate([self._monomials(values), *(own.weights for own in (*densities, *of_fields))])
        return Weighing(values, weights, log_constant, gradient)


def _constraints(model: Model, basis: sparse.csr_array) -> Constraints:
    """On the working field."""
    if not model.fields:
        return Constraints.none(model.nodes)
    own = [field.constraints() for field in model.fields]
    before = sparse.csr_array((0, model.fields[0].start))
    rows = sparse.block_diag([before, *(rows[:, :-1] for rows, _ in own)], format="csr") @ basis
    targets = sparse.vstack([rows[:, -1:] for rows, _ in own])
    pins = [field.start + pins for field, (_, pins) in zip(model.fields, own, strict=True)]
    return Constraints(sparse.hstack([rows, targets], format="csr"), np.concatenate(pins))
