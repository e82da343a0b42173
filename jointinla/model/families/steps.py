"""Proportional hazards, with a baseline that is constant between cutpoints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse, special

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model.domains import REAL, Domain
from jointinla.model.families.base import Family
from jointinla.model.families.lifetimes import Exponential
from jointinla.model.families.survival import EVENT, records

ROUNDING = 1e-12  # of the last cutpoint: a time this close to a cutpoint is on it, whatever the unit
_USUAL_INTERVALS, _MOST_INTERVALS = 15, 1000


def interval_of(times: Array, cutpoints: Array) -> Array:
    """That which each time ends or lies in. The first and the last interval reach on outward."""
    return np.searchsorted(cutpoints[1:-1], times - ROUNDING * cutpoints[-1])


@dataclass(frozen=True, kw_only=True)
class Penalised(Exponential):
    """A time whose log hazard is the predictor plus a baseline, whose coefficients are a random walk."""

    walk: ClassVar[str]
    support = "a time above 0 and after any entry, of an event or of censoring on the right"
    remedy = "Correct those times, or remove the rows. For other censoring, use a family such as 'weibull'."

    intervals: int | None = None
    cutpoints: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cutpoints is not None:
            if self.intervals is not None:
                raise ArgumentError("Give intervals= or cutpoints=, and not both.")
            object.__setattr__(self, "cutpoints", rising(self.cutpoints))

    @property
    def breaks(self) -> Array:
        return np.array(self.cutpoints)

    def basis(self, times: Array) -> sparse.csr_array:
        """The baseline at some times, from its coefficients. It is constant beyond the cutpoints."""
        raise NotImplementedError

    def ids(self, auto: bool) -> Sequence[float]:
        """Of the coefficients, which are also their places in the random walk."""
        raise NotImplementedError

    def inside(self, y: Array) -> Array:
        return np.asarray(super().inside(y) & (y[:, 1] <= EVENT))

    def mean(self, eta: Any, *parameters: Any) -> Any:
        raise ArgumentError(
            f'This cannot allow for the baseline hazard of {self.name}. Use kind="link", or fit.predict.'
        )

    def _require_intervals(self, what: str, least: int, most: int) -> None:
        count = self.intervals if self.cutpoints is None else len(self.cutpoints) - 1
        if count is not None and not (isinstance(count, Integral) and least <= count <= most):
            raise ArgumentError(f"{what} takes from {least} to {most} intervals, not {count!r}.")


@dataclass(frozen=True, kw_only=True)
class Coxph(Penalised):
    """A time whose hazard is `exp(predictor + baseline)`. The baseline is a random walk from interval to interval.

    intervals: how many of equal length cover the follow-up; 15 by default.
    cutpoints: the ends of the intervals instead, in the unit of time.
    """

    name, walk = "coxph", "rw1"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_intervals("A baseline hazard", 2, _MOST_INTERVALS)

    def adapted(self, y: Array) -> Family:
        even = np.linspace(0, y[:, 0].max(), (self.intervals or _USUAL_INTERVALS) + 1)
        return replace(self, intervals=None, cutpoints=self.cutpoints or even.tolist())

    def basis(self, times: Array) -> sparse.csr_array:
        cells = np.ones(len(times)), interval_of(times, self.breaks), np.arange(len(times) + 1)
        return sparse.csr_array(cells, (len(times), len(self.breaks) - 1))

    def ids(self, auto: bool) -> Sequence[float]:
        """The intervals' starts. R-INLA adds the last one's end."""
        return list(self.breaks[: -1 if auto else None])


def rising(given: Any) -> tuple[float, ...]:
    values = np.asarray(given, object)
    if values.ndim == 1 and all(isinstance(own, int | float | np.number) for own in values):
        values = values.astype(float)
        if np.isfinite(values).all() and (values >= 0).all() and (np.diff(values) > 0).all():
            return tuple(values.tolist())
    raise ArgumentError("cutpoints= must be a list of finite times that rise, from 0 or later.")


@dataclass(frozen=True, kw_only=True)
class Stepped(Exponential):
    """The law of a `Coxph` time given the log baseline in each interval, which it takes as its parameters."""

    name = Coxph.name
    cdf, variance = Exponential.cdf, Exponential.variance  # they follow from `_z` and `_moment`

    cutpoints: Sequence[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "parameters", tuple(f"baseline[{start:g}]" for start in self.cutpoints[:-1]))

    def domain(self, parameter: str) -> Domain:
        return REAL

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        interval = interval_of(y[0], np.array(self.cutpoints))
        baseline = sum((interval == j) * own for j, own in enumerate(parameters))
        return eta + baseline - np.exp(self._z(y[0], eta, parameters))

    def working(self, y: Array) -> Array:
        return Exponential().working(y)

    def centre(self, eta: Any, *parameters: Any) -> Any:
        return self._time_at(np.exp(-eta), parameters)

    def width(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.centre(eta, *parameters)

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        entry, further = y[:, 3], rng.standard_exponential(len(eta)) * np.exp(-eta)
        time = self._time_at(self._cumulative(entry, parameters) + further, parameters)
        return records(np.maximum(time, np.nextafter(entry, np.inf)), entry=entry)

    def _steps(self, parameters: Any) -> Iterator[tuple[float, float, Any, Any]]:
        """Each interval's start, length and baseline hazard, and the cumulative one before it."""
        starts, before = [0, *self.cutpoints[1:-1]], 0.0
        for start, length, own in zip(starts, np.diff(starts, append=np.inf), parameters, strict=True):
            yield start, length, (rate := np.exp(own)), before
            before = before + rate * length

    def _cumulative(self, time: Any, parameters: Any) -> Any:
        return sum(rate * np.clip(time - start, 0, length) for start, length, rate, _ in self._steps(parameters))

    def _time_at(self, total: Any, parameters: Any) -> Any:
        return sum(np.clip((total - before) / rate, 0, length) for _, length, rate, before in self._steps(parameters))

    def _z(self, time: Any, eta: Any, parameters: Any) -> Any:
        return eta + np.log(self._cumulative(time, parameters))

    def _moment(self, power: int, eta: Any, parameters: Any) -> Any:
        """The first or the second, as an integral of the survival function."""
        total, risk = 0.0, np.exp(eta)
        for start, length, baseline, before in self._steps(parameters):
            rate = risk * baseline
            own = -np.expm1(-rate * length) / rate
            if power == 2:
                own = 2 * (start * own + special.gammainc(2, rate * length) / rate**2)
            total = total + np.exp(-risk * before) * own
        return total
