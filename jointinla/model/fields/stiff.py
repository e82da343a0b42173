"""A field for integrators that know no constraints."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Constraints, Forms
from jointinla.model.fields.field import Field
from jointinla.model.priors import LOG_2PI

_STIFFNESS = 1e6  # against the precision of the nodes that a constraint holds


@dataclass(frozen=True, eq=False)
class Stiff(Field):
    """Each constraint, whose target must be zero, is a narrow normal density in place of a delta function."""

    @staticmethod
    def of(field: Field) -> Field:
        return Stiff(field.start, field.main, field.group, field.replicates, field.diagonal)

    def forms(self) -> Forms:
        rows = super().constraints().rows[:, :-1] @ self.basis()
        return Forms.join([super().forms(), Forms.of_matrices([rows.T @ rows], self.start)])

    def constraints(self) -> Constraints:
        return Constraints.none(self.copies * self.main.size)

    @cached_property
    def _diagonals(self) -> Array:
        """Of each form, on average over the constrained nodes."""
        forms, shares = super().forms(), (super().constraints().rows ** 2).mean(axis=0)
        values = forms.value * (forms.row == forms.column) * shares[forms.row - self.start]
        return np.bincount(forms.index, values, forms.count)

    def _weigh(self, scalar_values: Array, with_prior: bool = False) -> tuple[Array, Array]:
        weights, log_constant = super()._weigh(scalar_values, with_prior)
        precision, count = _STIFFNESS * self._diagonals @ weights, self.copies * self.main.rows.shape[0]
        return np.vstack([weights, precision]), log_constant + count * (np.log(precision) - LOG_2PI) / 2
