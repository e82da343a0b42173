"""Labelled parameters, and the hyperparameters that are single numbers."""

from dataclasses import dataclass

import numpy as np

from jointinla.model.arrays import Array
from jointinla.model.priors import Prior, positive_log_density


@dataclass(frozen=True)
class Parameter:
    """One row of a summary."""

    label: str
    kind: str
    outcome: str
    term: str


@dataclass(frozen=True)
class Scalar:
    """A family's parameter or a copy's factor: `unit * exp(theta)` if positive, else `unit * theta`."""

    parameter: Parameter
    prior: Prior
    positive: bool
    unit: float
    held: float | None = None  # the value, if it is not estimated

    def value(self, theta: Array) -> Array:
        return self.unit * (np.exp(theta) if self.positive else theta)

    def log_prior(self, value: Array) -> tuple[Array, Array]:
        """The log density of theta, and its derivative."""
        if self.positive:
            return positive_log_density(self.prior, value)
        density, slope = self.prior.log_density(value)
        return density + np.log(self.unit), slope * self.unit

    def slope(self, value: Array) -> Array | float:
        """The derivative of the value with respect to theta."""
        return value if self.positive else self.unit
