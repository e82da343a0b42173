"""Labelled parameters, and the hyperparameters that are single numbers."""

import math
from dataclasses import dataclass

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.model.domains import CORRELATION, POSITIVE, REAL, Domain
from jointinla.model.priors import Prior

_DOMAINS = {"sd": POSITIVE, "family": POSITIVE, "cor": CORRELATION}


@dataclass(frozen=True)
class Parameter:
    """One row of a summary. `within` is its range, if that is not the usual one of its kind."""

    label: str
    kind: str
    outcome: str
    term: str
    within: Domain | None = None

    @property
    def domain(self) -> Domain:
        return self.within or _DOMAINS.get(self.kind, REAL)


@dataclass(frozen=True)
class Scalar:
    """A family's parameter, a copy's factor or a field's parameter.

    If it is unbounded, it is `unit * theta`. Otherwise `unit` is its value where theta is zero.
    """

    parameter: Parameter
    prior: Prior
    unit: float
    held: float | None = None  # the value, if it is not estimated

    def value(self, theta: Array) -> Array:
        if (domain := self.parameter.domain) == REAL:
            return self.unit * theta
        return domain.value(theta + domain.coordinate(np.array(self.unit, float)))

    def log_prior(self, value: Array) -> tuple[Array, Array]:
        """The log density of theta, and its derivative. A prior that reaches beyond the range is cut off."""
        (density, of_value), domain, slope = self.prior.log_density(value), self.parameter.domain, self.slope(value)
        return density + np.log(slope) - math.log(self.prior.mass(domain)), of_value * slope + domain.bend(value)

    def slope(self, value: Array) -> Array | float:
        """The derivative of the value with respect to theta."""
        return self.unit if self.parameter.domain == REAL else self.parameter.domain.slope(value)
