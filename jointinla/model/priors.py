"""Priors on one number. Each gives its log density and that density's derivative, in the user's units."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy.special import betaln, hyp2f1, stdtr

from jointinla.algebra.arrays import Array
from jointinla.model.domains import CORRELATION, POSITIVE, REAL, Domain, Internal
from jointinla.model.tabulated import tabulate

LOG_2PI = math.log(2 * math.pi)
SD_WIDTH, SD_DF = 2.5, 3.0  # of the "auto" prior on a standard deviation, in units of the response's spread


@dataclass(frozen=True)
class Prior:
    name: ClassVar[str]
    support: ClassVar[Domain] = REAL
    signed: ClassVar[tuple[str, ...]] = ()  # the arguments that may be zero or negative

    def __post_init__(self) -> None:
        for name, number in vars(self).items():
            if not math.isfinite(number) or (number <= 0 and name not in self.signed):
                raise ValueError(f"its {name} must be {'finite' if name in self.signed else 'above zero'}")

    def log_density(self, value: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    @property
    def proper(self) -> bool:
        return not isinstance(self, Flat)

    def mass(self, domain: Domain) -> float:
        """What is left when the prior is put on a parameter with this range."""
        return 1.0 if domain.covers(self.support) or not self.proper else _mass(self, domain)

    def tabulated(self, domain: Domain) -> tuple[Array, Array]:
        """Coordinates in this range, and the mass below each."""
        return tabulate(lambda value: self.log_density(value)[0], domain)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{number:.4g}' for number in astuple(self))})"


@dataclass(frozen=True)
class Flat(Prior):
    name = "flat"

    def log_density(self, value: Array) -> tuple[Array, Array]:
        return np.zeros_like(value), np.zeros_like(value)


@dataclass(frozen=True)
class Normal(Prior):
    name = "normal"
    signed = ("mean",)
    mean: float
    sd: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        z = (value - self.mean) / self.sd
        return -0.5 * z * z - (math.log(self.sd) + 0.5 * LOG_2PI), z / -self.sd

    def mass(self, domain: Domain) -> float:
        return _symmetric_mass(lambda z: math.erfc(-z / math.sqrt(2)) / 2, self.mean, self.sd, domain)


@dataclass(frozen=True)
class StudentT(Prior):
    name = "student_t"
    signed = ("centre",)
    df: float
    centre: float
    scale: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        width, distance = self.df * self.scale**2, value - self.centre
        constant = math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2) - 0.5 * math.log(math.pi * width)
        ratio = 1 + distance * distance / width
        return constant - (self.df + 1) / 2 * np.log(ratio), -(self.df + 1) / width * distance / ratio

    def mass(self, domain: Domain) -> float:
        return _symmetric_mass(lambda z: float(stdtr(self.df, z)), self.centre, self.scale, domain)


@dataclass(frozen=True)
class HalfNormal(Prior):
    name = "half_normal"
    support = POSITIVE
    scale: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        density, slope = Normal(0, self.scale).log_density(value)
        return density + math.log(2), slope


@dataclass(frozen=True)
class HalfT(Prior):
    name = "half_t"
    support = POSITIVE
    df: float
    scale: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        density, slope = StudentT(self.df, 0, self.scale).log_density(value)
        return density + math.log(2), slope


@dataclass(frozen=True)
class LogNormal(Prior):
    name = "lognormal"
    support = POSITIVE
    signed = ("meanlog",)
    meanlog: float
    sdlog: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        log = np.log(value)
        density, slope = Normal(self.meanlog, self.sdlog).log_density(log)
        return density - log, (slope - 1) / value


@dataclass(frozen=True)
class Gamma(Prior):
    name = "gamma"
    support = POSITIVE
    shape: float
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant + (self.shape - 1) * np.log(value) - self.rate * value, (self.shape - 1) / value - self.rate


@dataclass(frozen=True)
class Exponential(Prior):
    name = "exponential"
    support = POSITIVE
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        return Gamma(1, self.rate).log_density(value)


@dataclass(frozen=True)
class PrecisionGamma(Prior):
    """The law of a standard deviation whose precision, 1 / sd^2, is gamma."""

    name = "precision_gamma"
    support = POSITIVE
    shape: float
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        precision = 1 / (value * value)
        density, slope = Gamma(self.shape, self.rate).log_density(precision)
        return density + math.log(2) - 3 * np.log(value), (-2 * precision * slope - 3) / value


@dataclass(frozen=True)
class Beta(Prior):
    """Stretched over the range from `low` to `high`."""

    name = "beta"
    signed = ("low", "high")
    a: float
    b: float
    low: float = 0
    high: float = 1

    @property
    def support(self) -> Domain:  # type: ignore[override]
        return Domain(self.low, self.high)

    def log_density(self, value: Array) -> tuple[Array, Array]:
        below, above = value - self.low, self.high - value
        constant = betaln(self.a, self.b) + (self.a + self.b - 1) * math.log(self.high - self.low)
        density = (self.a - 1) * np.log(below) + (self.b - 1) * np.log(above) - constant
        return density, (self.a - 1) / below - (self.b - 1) / above


@dataclass(frozen=True)
class Carried(Prior):
    """The prior of a parameter that `target` takes to an internal scale, as `source` takes a variable with `law`."""

    law: Prior
    source: Internal
    target: Internal

    def __post_init__(self) -> None:
        pass

    @property
    def support(self) -> Domain:  # type: ignore[override]
        return self.target.domain

    @property
    def proper(self) -> bool:
        return self.law.proper

    def log_density(self, value: Array) -> tuple[Array, Array]:
        own, other, ratio = self.target.domain, self.source.domain, self.target.factor / self.source.factor
        variable = self.source.value(self.target.of(value))
        (density, slope), stretch = self.law.log_density(variable), other.slope(variable)
        density = density + np.log(abs(ratio) / self.law.mass(other) * stretch / own.slope(value))
        return density, (ratio * (slope * stretch + other.bend(variable)) - own.bend(value)) / own.slope(value)

    def __str__(self) -> str:
        return f"{self.law} on {'' if self.source == Internal(REAL) else 'a function of '}R-INLA's theta"


@dataclass(frozen=True)
class LKJ(Prior):
    """Proportional to det(C)^(eta - 1), on all the correlations C of one block together."""

    name = "lkj"
    support = CORRELATION
    eta: float

    def log_normaliser(self, size: int) -> float:
        total = 0.0
        for left in range(1, size):
            shape = self.eta + (left - 1) / 2
            total += left * ((2 * shape - 1) * math.log(2) + 2 * math.lgamma(shape) - math.lgamma(2 * shape))
        return total


@dataclass(frozen=True)
class SampleCorrelation(Prior):
    """The law of a correlation among `df` normal pairs, which is that of one correlation under LKJ or a Wishart."""

    name = "sample_correlation"
    support = CORRELATION
    signed = ("centre",)
    df: float
    centre: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        df, near, rest = self.df, self.centre * value, 1 - value * value
        constant = math.log(df - 1) + math.lgamma(df) - math.lgamma(df + 0.5) + df / 2 * math.log1p(-(self.centre**2))
        series = hyp2f1(0.5, 0.5, df + 0.5, (1 + near) / 2)
        density = (df - 3) / 2 * np.log(rest) - (df - 0.5) * np.log1p(-near) + np.log(series)
        rise = hyp2f1(1.5, 1.5, df + 1.5, (1 + near) / 2) / (8 * df + 4) / series
        return density + constant - LOG_2PI / 2, (3 - df) * value / rest + self.centre * (
            (df - 0.5) / (1 - near) + rise
        )


def _symmetric_mass(cdf: Callable[[float], float], centre: float, scale: float, domain: Domain) -> float:
    """From the lower tail, where small masses keep their digits."""
    low, high = (domain.low - centre) / scale, (domain.high - centre) / scale
    return cdf(-low) - cdf(-high) if low > 0 else cdf(high) - cdf(low)


@lru_cache(256)
def _mass(prior: Prior, domain: Domain) -> float:
    both = Domain(max(domain.low, prior.support.low), min(domain.high, prior.support.high))
    return float(prior.tabulated(both)[1][-1]) if both.low < both.high else 0.0


def positive_log_density(prior: Prior, value: Array) -> tuple[Array, Array]:
    """The log density of `log(value)` and its derivative, with the prior cut off at zero."""
    density, slope = prior.log_density(value)
    return density + np.log(value / prior.mass(POSITIVE)), slope * value + 1
