"""Priors that penalise complexity: a parameter's distance from a simpler model, sqrt(2 KL), is exponential."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyvander
from scipy.special import betaln, digamma, gamma, polygamma, zeta

from jointinla.algebra.arrays import Array
from jointinla.model.domains import ABOVE_TWO, CORRELATION, POSITIVE
from jointinla.model.priors import Prior

Curve = tuple[Array, Array, Array]  # a function's value and its first two derivatives


@dataclass(frozen=True)
class Penalised(Prior):
    sides: ClassVar[int] = 1  # of the simpler model, which share the mass equally
    farthest: ClassVar[float] = math.inf
    rate: float

    @staticmethod
    def distance(value: Array) -> Curve:
        """With a sign for each side."""
        raise NotImplementedError

    def log_density(self, value: Array) -> tuple[Array, Array]:
        distance, slope, bend = self.distance(value)
        constant = math.log(self.rate / self.sides / -math.expm1(-self.rate * self.farthest))
        density = constant - self.rate * np.abs(distance) + np.log(np.abs(slope))
        return density, bend / slope - self.rate * np.sign(distance) * slope


@dataclass(frozen=True)
class PCSize(Penalised):
    """For a negative binomial's size n, whose distance from the Poisson is sqrt(2 (log n - digamma n))."""

    name = "pc_size"
    support = POSITIVE

    @staticmethod
    def distance(value: Array) -> Curve:
        n = np.minimum(value, 100)
        exact = np.log(n) - digamma(n), 1 / n - zeta(2, n), 2 * zeta(3, n) - 1 / n**2
        series = _in_reciprocal([0, 1 / 2, 1 / 12, 0, -1 / 120, 0, 1 / 252], np.maximum(value, 100))
        return _root(np.where(value < 100, exact, series))


@dataclass(frozen=True)
class PCDegrees(Penalised):
    """For the degrees of freedom of a t with variance 1, from the normal."""

    name = "pc_df"
    support = ABOVE_TWO

    @staticmethod
    def distance(value: Array) -> Curve:
        df = np.minimum(value, 100)
        first, second, third = (polygamma(k, (df + 1) / 2) - polygamma(k, df / 2) for k in range(3))
        entropy = (df + 1) / 2 * first + betaln(df / 2, 0.5) + np.log(df - 2) / 2
        exact = (
            math.log(2 * math.pi * math.e) / 2 - entropy,
            -(df + 1) / 4 * second - 0.5 / (df - 2),
            -second / 4 - (df + 1) / 8 * third + 0.5 / (df - 2) ** 2,
        )
        series = [0, 0, 3 / 4, 3 / 2, 17 / 8, 29 / 10, 61 / 12, 145 / 14]
        return _root(np.where(value < 100, exact, _in_reciprocal(series, np.maximum(value, 100))))


@dataclass(frozen=True)
class PCShape(Penalised):
    """For a Weibull's shape, from the exponential."""

    name = "pc_shape"
    support = POSITIVE
    sides = 2

    @staticmethod
    def distance(value: Array) -> Curve:
        def divergence(u: Array) -> Curve:
            whole, rise = gamma(2 + u), digamma(2 + u)
            return (
                whole - 1 - np.log1p(u) + np.euler_gamma * u,
                whole * rise - 1 / (1 + u) + np.euler_gamma,
                whole * (rise**2 + polygamma(1, 2 + u)) + 1 / (1 + u) ** 2,
            )

        u = np.clip(1 / value - 1, -1 + 1e-15, 100)  # at 100 the distance is 1e80
        near = np.abs(u) < 1e-3
        far = np.sign(u) * np.array(_root(divergence(np.where(near, 1, u))))
        distance, slope, bend = np.where(near, _curve(_SHAPE_NEAR_ONE, u), far)
        return distance, -slope / value**2, (bend / value + 2 * slope) / value**3


@dataclass(frozen=True)
class PCFromZero(Penalised):
    """For an autocorrelation, from independence."""

    name = "pc_cor0"
    support = CORRELATION
    sides = 2

    @staticmethod
    def distance(value: Array) -> Curve:
        r = np.where(near := np.abs(value) < 1e-3, 0.5, value)
        far = np.sign(r) * np.array(_root((-np.log1p(-r * r) / 2, r / (1 - r * r), (1 + r * r) / (1 - r * r) ** 2)))
        distance, slope, bend = np.where(near, _curve([0, 1, 0, 1 / 4], value), far)
        return distance, slope, bend


@dataclass(frozen=True)
class PCFromOne(Penalised):
    """For an autocorrelation, from no change over time."""

    name = "pc_cor1"
    support = CORRELATION
    farthest = math.sqrt(2)

    @staticmethod
    def distance(value: Array) -> Curve:
        return _root(((1 - value) / 2, 0 * value - 0.5, 0 * value))


def _root(divergence: Curve | Array) -> Curve:
    value, slope, bend = divergence
    distance = np.sqrt(2 * value)
    return distance, slope / distance, (bend - (slope / distance) ** 2) / distance


def _curve(series: list[float], x: Array) -> Curve:
    powers, k = polyvander(x, len(series) - 1).reshape(*np.shape(x), len(series)), np.arange(len(series))
    return powers @ series, powers[..., :-1] @ (k * series)[1:], powers[..., :-2] @ (k * (k - 1) * series)[2:]


def _in_reciprocal(series: list[float], value: Array) -> Curve:
    """Where the closed form cancels to rounding error."""
    found, slope, bend = _curve(series, x := 1 / value)
    return found, -slope * x**2, (bend * x + 2 * slope) * x**3


def _shape_near_one() -> list[float]:
    """The distance as a series in u = 1 / shape - 1, from those of log gamma(2 + u) and log(1 + u)."""
    log_gamma = Polynomial([0, 1 - np.euler_gamma, *((-1) ** k * (zeta(k) - 1) / k for k in (2, 3, 4))])
    whole = sum(log_gamma**k / math.factorial(k) for k in (1, 2, 3, 4))
    a, b, c = (whole + Polynomial([0, 0, 1 / 2, -1 / 3, 1 / 4])).coef[2:5]
    return [math.sqrt(2 * a) * own for own in (0, 1, b / a / 2, c / a / 2 - (b / a) ** 2 / 8)]


_SHAPE_NEAR_ONE = _shape_near_one()
