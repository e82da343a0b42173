"""Counts with more zeros than their law allows."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model import priors
from jointinla.model.domains import POSITIVE, REAL, SHARE, Domain, Internal
from jointinla.model.families.base import Defaults, LogDensity, Spread
from jointinla.model.families.counts import NegativeBinomial, Poisson, steps

_SMALL = 1e-3  # below it, series take over from differences that would cancel


@dataclass(frozen=True, kw_only=True)
class ZeroInflatedPoisson(Poisson):
    """A zero with the chance `p_zero`, and otherwise a count whose mean is `exp(predictor)`.

    hurdle: that count is given to be above zero, so `p_zero` is the whole chance of a zero.
    """

    name = "zero_inflated_poisson"
    parameters = ("p_zero",)
    count: ClassVar[Poisson] = Poisson()

    hurdle: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.hurdle, bool):
            raise ArgumentError(f"hurdle= must be True or False, not {self.hurdle!r}.")

    def domain(self, parameter: str) -> Domain:
        return SHARE if parameter == "p_zero" else POSITIVE

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return np.where(y > 0, self._log_positive(y, eta, *parameters), self._log_zero(y, eta, *parameters))

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        if type(self).log_density is not ZeroInflatedPoisson.log_density:
            return super().cases(y)
        return [(y > 0, self._log_positive), (y == 0, self._log_zero)]

    def ends(self, y: Array) -> Array:
        return -(y <= self.hurdle).astype(int)

    def describe(self, y: Array) -> str:
        return f"{self.count.name} with {'a hurdle at zero' if self.hurdle else 'extra zeros'} and the log link"

    def working(self, y: Array) -> Array:
        """A zero may say nothing about its predictor, so it stands at the average of the other rows."""
        own = super().working(y)
        return np.where(y > 0, own, own[y > 0].mean()) if y.any() else own

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        zeros = (np.sum(y == 0) + 1) / (len(y) + 2)
        rinla = priors.Carried(priors.Normal(-1, 0.2**-0.5), Internal(REAL), Internal(SHARE))
        own = Defaults(float(zeros if self.hurdle else zeros / 2), priors.Beta(1, 1), rinla)
        return [*self.count.defaults(y[y > 0] if y.any() else y, spread), own]

    def mean(self, eta: Any, *parameters: Any) -> Any:
        return np.exp(eta + self._log_factor(eta, *parameters))

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        mean, dispersion = self.mean(eta, *parameters), self.count.variance(y, eta, *parameters[:-1]) * np.exp(-eta)
        return mean * np.maximum(dispersion + np.exp(eta) - mean, 0)

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        def at_most(k: Array) -> Array:
            above = self.count.above(k, eta, *parameters[:-1])
            return np.asarray(1 - np.minimum(above * np.exp(np.minimum(self._log_factor(eta, *parameters), 700)), 1))

        return steps(at_most, y)

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        *own, zero = parameters
        counts = self.count.sample(y, eta, own, rng)
        if self.hurdle:
            counts[counts == 0] = self._above_zero(eta[counts == 0], own, rng)
        return np.where(rng.random(len(eta)) < zero, 0, counts)

    def _above_zero(self, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        """By inversion: double a bracket until it holds the count, and then halve it."""
        chance = (1 - rng.random(len(eta))) * self.count.above(0, eta, *parameters)
        low, high = np.zeros(len(eta)), np.ones(len(eta))
        while (short := (self.count.above(high, eta, *parameters) > chance) & (high < 2**52)).any():
            low[short], high[short] = high[short], 2 * high[short]
        while (high - low > 1).any():
            short = self.count.above(middle := np.ceil((low + high) / 2), eta, *parameters) > chance
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return high

    def _log_positive(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.count.log_density(y, eta, *parameters[:-1]) + self._log_factor(eta, *parameters)

    def _log_zero(self, y: Any, eta: Any, *parameters: Any) -> Any:
        *own, zero = parameters
        if self.hurdle:
            return np.log(zero) + 0 * eta
        return np.log(zero + (1 - zero) * np.exp(-np.exp(self._log_rate(eta, *own))))

    def _log_factor(self, eta: Any, *parameters: Any) -> Any:
        """Of the chance of any count above zero, over that which the count's own law gives it."""
        *own, zero = parameters
        if not self.hurdle:
            return np.log1p(-zero)
        rate = np.exp(log_rate := self._log_rate(eta, *own))
        near = np.minimum(rate, _SMALL)
        any_count = np.where(
            rate < _SMALL, log_rate - near / 2 + near * near / 24, np.log(1 - np.exp(-np.maximum(rate, _SMALL / 2)))
        )
        return np.log1p(-zero) - any_count

    def _log_rate(self, eta: Any, *parameters: Any) -> Any:
        """The count's own chance of a zero is exp(-rate)."""
        return np.minimum(eta, 100)


@dataclass(frozen=True, kw_only=True)
class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson):
    """The same with a negative binomial count."""

    name = "zero_inflated_negative_binomial"
    parameters = ("size", "p_zero")  # type: ignore[assignment]
    count = NegativeBinomial()

    def _log_rate(self, eta: Any, *parameters: Any) -> Any:
        (size,) = parameters
        odds = np.exp(np.minimum(eta, 100)) / size
        near, far = np.minimum(odds, _SMALL), np.maximum(odds, _SMALL / 2)
        return np.where(odds < _SMALL, eta - near / 2 + 5 / 24 * near * near, np.log(size * np.log1p(far)))
