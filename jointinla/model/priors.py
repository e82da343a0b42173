"""Priors on one number. Each gives its log density and that density's derivative, in the user's units."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np
from scipy.special import digamma, hyp2f1, polygamma, stdtr

from jointinla.model.arrays import Array
from jointinla.model.domains import POSITIVE, Domain

LOG_2PI = math.log(2 * math.pi)
SD_WIDTH, SD_DF = 2.5, 3.0  # of the "auto" prior on a standard deviation, in units of the response's spread


@dataclass(frozen=True)
class Prior:
    name: ClassVar[str]
    positive: ClassVar[bool] = False  # whether all its mass is on positive values
    signed: ClassVar[tuple[str, ...]] = ()  # the arguments that may be zero or negative

    def __post_init__(self) -> None:
        for name, number in vars(self).items():
            if not math.isfinite(number) or (number <= 0 and name not in self.signed):
                raise ValueError(f"its {name} must be {'finite' if name in self.signed else 'above zero'}")

    def log_density(self, value: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def mass_above_zero(self) -> float:
        """What is left when the prior is put on a positive parameter."""
        return 1.0

    def mass(self, domain: Domain) -> float:
        """What is left when the prior is put on a parameter with this range."""
        return self.mass_above_zero() if domain == POSITIVE else 1.0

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

    def mass_above_zero(self) -> float:
        return 0.5 * math.erfc(-self.mean / self.sd / math.sqrt(2))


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

    def mass_above_zero(self) -> float:
        return float(stdtr(self.df, self.centre / self.scale))


@dataclass(frozen=True)
class HalfNormal(Prior):
    name = "half_normal"
    positive = True
    scale: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        density, slope = Normal(0, self.scale).log_density(value)
        return density + math.log(2), slope


@dataclass(frozen=True)
class HalfT(Prior):
    name = "half_t"
    positive = True
    df: float
    scale: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        density, slope = StudentT(self.df, 0, self.scale).log_density(value)
        return density + math.log(2), slope


@dataclass(frozen=True)
class LogNormal(Prior):
    name = "lognormal"
    positive = True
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
    positive = True
    shape: float
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant + (self.shape - 1) * np.log(value) - self.rate * value, (self.shape - 1) / value - self.rate


@dataclass(frozen=True)
class Exponential(Prior):
    name = "exponential"
    positive = True
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        return Gamma(1, self.rate).log_density(value)


@dataclass(frozen=True)
class PrecisionGamma(Prior):
    """The law of a standard deviation whose precision, 1 / sd^2, is gamma."""

    name = "precision_gamma"
    positive = True
    shape: float
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        precision = 1 / (value * value)
        density, slope = Gamma(self.shape, self.rate).log_density(precision)
        return density + math.log(2) - 3 * np.log(value), (-2 * precision * slope - 3) / value


@dataclass(frozen=True)
class PCSize(Prior):
    """For a negative binomial's size n: its distance from the Poisson, sqrt(2 (log n - digamma n)), is exponential."""

    name = "pc_size"
    positive = True
    rate: float

    def log_density(self, value: Array) -> tuple[Array, Array]:
        distance = np.sqrt(2 * (np.log(value) - digamma(value)))
        fall, bend = polygamma(1, value) - 1 / value, polygamma(2, value) + 1 / value**2
        density = math.log(self.rate) - self.rate * distance + np.log(fall / distance)
        return density, (self.rate + 1 / distance) * fall / distance + bend / fall


@dataclass(frozen=True)
class LKJ(Prior):
    """Proportional to det(C)^(eta - 1), on all the correlations C of one block together."""

    name = "lkj"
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


_CLASSES = Flat, Normal, StudentT, HalfNormal, HalfT, LogNormal, Gamma, Exponential, PrecisionGamma, PCSize, LKJ
PRIORS: dict[str, Callable[..., Prior]] = {
    **{prior.name: prior for prior in _CLASSES},
    "cauchy": lambda centre, scale: StudentT(1, centre, scale),
    "half_cauchy": lambda scale: HalfT(1, scale),
}


def positive_log_density(prior: Prior, value: Array) -> tuple[Array, Array]:
    """The log density of `log(value)` and its derivative, with the prior cut off at zero."""
    density, slope = prior.log_density(value)
    return density + np.log(value / prior.mass_above_zero()), slope * value + 1
