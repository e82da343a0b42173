"""Families whose precision is multiplied by a known scale in each row. A response is then its value and that scale."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.model.domains import Domain
from jointinla.model.families.base import Defaults, Family, LogDensity, Spread
from jointinla.model.families.continuous import Gaussian


@dataclass(frozen=True, kw_only=True)
class Weighted(Family):
    """The first parameter of `family` is multiplied by the scale to the `power`."""

    family: Family
    power: float

    def __post_init__(self) -> None:
        for name in ("name", "parameters", "support", "remedy", "link"):
            object.__setattr__(self, name, getattr(self.family, name))

    def domain(self, parameter: str) -> Domain:
        return self.family.domain(parameter)

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self._at_scale(self.family.log_density, y, eta, *parameters)

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        return [(rows, partial(self._at_scale, own)) for rows, own in self.family.cases(y[:, 0])]

    def inside(self, y: Array) -> Array:
        return self.family.inside(y[:, 0])

    def ends(self, y: Array) -> Array:
        return self.family.ends(y[:, 0])

    def working(self, y: Array) -> Array:
        return self.family.working(y[:, 0])

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        first, *others = self.family.defaults(y[:, 0], spread)
        return [first._replace(start=first.start / float(np.median(y[:, 1])) ** self.power), *others]

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        below, up_to = self._at_scale(self.family.cdf, y, eta, *parameters)
        return below, up_to

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        own: list[Any] = [parameters[0] * y[:, 1] ** self.power, *parameters[1:]]
        return np.column_stack([self.family.sample(y[:, 0], eta, own, rng), y[:, 1]])

    def _at_scale(self, method: LogDensity, y: Any, eta: Any, first: Any, *others: Any) -> Any:
        return method(y[0], eta, first * y[1] ** self.power, *others)


@dataclass(frozen=True, kw_only=True)
class WeightedGaussian(Gaussian):
    """Its predictor is the mean times the root of the scale, so that the noise is alike in every row."""

    @property
    def normal(self) -> bool:
        return True

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return Gaussian().log_density(y[0] * np.sqrt(y[1]), eta, *parameters) + np.log(y[1]) / 2

    def working(self, y: Array) -> Array:
        return np.asarray(y[:, 0] * np.sqrt(y[:, 1]))

    def log_jacobian(self, y: Array) -> Array:
        return np.asarray(np.log(y[:, 1]) / 2)

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        return Gaussian().cdf(y[0] * np.sqrt(y[1]), eta, *parameters)

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        return np.column_stack([rng.normal(eta, parameters[0]) / np.sqrt(y[:, 1]), y[:, 1]])
