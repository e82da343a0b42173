"""The range of a parameter, and the unbounded coordinate that stands for it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from jointinla.algebra.arrays import Array


@dataclass(frozen=True)
class Domain:
    """The coordinate is the value itself, the log of its distance from `low`, or its log odds between both ends."""

    low: float = -math.inf
    high: float = math.inf

    def value(self, coordinate: Array) -> Array:
        if self.high < math.inf:
            return np.asarray(self.low + (self.high - self.low) * expit(coordinate))
        return self.low + np.exp(coordinate) if self.low > -math.inf else coordinate

    def coordinate(self, value: Array) -> Array:
        if self.high < math.inf:
            return np.asarray(np.log(value - self.low) - np.log(self.high - value))
        return np.log(value - self.low) if self.low > -math.inf else value

    def slope(self, value: Array) -> Array:
        """The derivative of the value with respect to the coordinate."""
        if self.high < math.inf:
            return (value - self.low) * (self.high - value) / (self.high - self.low)
        return value - self.low if self.low > -math.inf else np.ones_like(value)

    def bend(self, value: Array) -> Array | float:
        """The derivative of the log of `slope` with respect to the coordinate."""
        if self.high < math.inf:
            return (self.low + self.high - 2 * value) / (self.high - self.low)
        return float(self.low > -math.inf)

    def holds(self, value: Array) -> Array:
        return (self.low < value) & (value < self.high)

    def covers(self, other: Domain) -> bool:
        return self.low <= other.low and other.high <= self.high

    def __str__(self) -> str:
        if self.high < math.inf:
            return f"between {self.low:g} and {self.high:g}"
        return f"above {self.low:g}" if self.low > -math.inf else "any number"


REAL, POSITIVE, SHARE, CORRELATION = Domain(), Domain(0), Domain(0, 1), Domain(-1, 1)
ABOVE_TWO = Domain(2)  # the degrees of freedom of a t that has a variance


@dataclass(frozen=True)
class Internal:
    """The scale on which R-INLA states priors and initial values: `shift + factor * coordinate`."""

    domain: Domain
    factor: float = 1.0
    shift: float = 0.0

    def of(self, value: Array) -> Array:
        return self.shift + self.factor * self.domain.coordinate(value)

    def value(self, internal: Array) -> Array:
        return self.domain.value((internal - self.shift) / self.factor)


LOG_PRECISION = Internal(POSITIVE, -2)  # of a standard deviation
