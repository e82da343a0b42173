"""Families on the real line and on the positive numbers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln, ndtr, stdtr

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model import priors
from jointinla.model.complexity_priors import PCDegrees
from jointinla.model.domains import ABOVE_TWO, POSITIVE, Domain
from jointinla.model.families.base import Defaults, Family, Spread

_NOT_POSITIVE = "Correct those values, or choose a family that allows them: 'poisson' for counts, 'gaussian' or 't'."


def _sigma(spread: Spread) -> Defaults:
    auto = priors.HalfT(priors.SD_DF, priors.SD_WIDTH * spread.sd)
    return Defaults(spread.residual_sd / 2, auto, priors.PrecisionGamma(1, 5e-5))


@dataclass(frozen=True, kw_only=True)
class Gaussian(Family):
    """A normal response: the predictor is its mean, and `sigma` its standard deviation."""

    name = "gaussian"
    parameters = ("sigma",)
    links = ("identity",)

    @property
    def normal(self) -> bool:
        """A subclass with a density of its own is not."""
        return type(self).log_density is Gaussian.log_density and type(self).cases is Family.cases

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        (sigma,) = parameters
        return self.log_jacobian(y) - np.log(sigma) - priors.LOG_2PI / 2 - ((self.working(y) - eta) / sigma) ** 2 / 2

    def working(self, y: Array) -> Array:
        """This is exactly normal, so the Laplace step is exact."""
        return y

    def log_jacobian(self, y: Array) -> Array:
        return 0 * y

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        return [_sigma(spread)]

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        below = ndtr((self.working(y) - eta) / parameters[0])
        return below, below

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return parameters[0] ** 2 + 0 * eta

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        return rng.normal(eta, parameters[0])


@dataclass(frozen=True, kw_only=True)
class Lognormal(Gaussian):
    """The predictor is the mean of the response's logarithm, and `sigma` that logarithm's standard deviation."""

    name = "lognormal"
    support = "above 0"
    remedy = _NOT_POSITIVE

    def inside(self, y: Array) -> Array:
        return y > 0

    def describe(self, y: Array) -> str:
        return "lognormal, whose predictor is the mean of the logarithm"

    def working(self, y: Array) -> Array:
        return np.log(y)

    def log_jacobian(self, y: Array) -> Array:
        return -np.log(y)

    def mean(self, eta: Any, *parameters: Any) -> Any:
        return np.exp(eta + parameters[0] ** 2 / 2)

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.mean(eta, *parameters) ** 2 * np.expm1(parameters[0] ** 2)

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        return np.exp(super().sample(y, eta, parameters, rng))


@dataclass(frozen=True, kw_only=True)
class StudentT(Family):
    """The predictor plus `sigma` times a t variate with `df` degrees of freedom.

    unit_variance: the variate is rescaled to variance 1, so `sigma` is the standard deviation and `df` is above 2.
    """

    name = "t"
    parameters = ("sigma", "df")
    links = ("identity",)

    unit_variance: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.unit_variance, bool):
            raise ArgumentError(f"unit_variance= must be True or False, not {self.unit_variance!r}.")

    def domain(self, parameter: str) -> Domain:
        return ABOVE_TWO if self.unit_variance and parameter == "df" else POSITIVE

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        df, squared = parameters[1], self._squared(*parameters)
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.pi * squared) / 2
        return constant - (df + 1) / 2 * np.log1p((y - eta) ** 2 / squared)

    def describe(self, y: Array) -> str:
        return super().describe(y) + ", where sigma is the standard deviation" * self.unit_variance

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        rinla = PCDegrees(math.log(2) / float(PCDegrees.distance(np.array(15.0))[0])) if self.unit_variance else None
        return [_sigma(spread), Defaults(6, priors.Gamma(2, 0.1), rinla)]

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        below = stdtr(parameters[1], (y - eta) / self.width(y, eta, *parameters))
        return below, below

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        df = parameters[1]
        return np.where(df > 2, self._squared(*parameters) / np.where(df > 2, df - 2, 1), np.inf) + 0 * eta

    def width(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return np.sqrt(self._squared(*parameters) / parameters[1])

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        df = parameters[1]
        return np.asarray(eta + self.width(y, eta, *parameters) * rng.standard_t(df, len(eta)))

    def _squared(self, sigma: Any, df: Any) -> Any:
        return (df - 2 * self.unit_variance) * sigma**2


@dataclass(frozen=True, kw_only=True)
class Gamma(Family):
    """A positive response whose coefficient of variation is `1 / sqrt(shape)`."""

    name = "gamma"
    parameters = ("shape",)
    links = ("log",)
    support = "above 0"
    remedy = _NOT_POSITIVE

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        (shape,) = parameters
        return shape * np.log(shape) - gammaln(shape) + (shape - 1) * np.log(y) - shape * (eta + y * np.exp(-eta))

    def inside(self, y: Array) -> Array:
        return y > 0

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        start, typical = ((2 / sd) ** 2 for sd in (spread.residual_sd, spread.sd))  # log y has variance near 1 / shape
        return [Defaults(start, priors.LogNormal(math.log(typical), 2), priors.Gamma(1, 0.01))]

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        below = gammainc(parameters[0], parameters[0] * y * np.exp(-eta))
        return below, below

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.mean(eta) ** 2 / parameters[0]

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        return np.maximum(rng.gamma(parameters[0], self.mean(eta) / parameters[0]), 1e-300)  # no underflow to 0
