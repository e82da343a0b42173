"""Families of times to an event, which may be censored or follow a late entry."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model.families.base import Family, LogDensity
from jointinla.model.links import LINKS, ProbabilityLink

RIGHT, EVENT, LEFT, BETWEEN = range(4)
_FARTHEST = 300  # of a log time


def records(time: Any, status: Any = EVENT, until: Any = 0, entry: Any = 0) -> Array:
    """A response: the event is after, at or before `time`, or between it and `until`, and it is after `entry`."""
    return np.column_stack(np.broadcast_arrays(time, status, until, entry)).astype(float)


@dataclass(frozen=True, kw_only=True)
class Survival(Family):
    """The link `law` of the distribution function is `slope * log(time / unit) + shift`. A response holds `records`."""

    law: ClassVar[str] = "cloglog"
    law_sd: ClassVar[float] = math.pi / math.sqrt(6)
    links = ("log",)
    coarse = True
    support = "a time above 0, after any entry and before any latest time"
    uncounted = "repeat their subject's record"
    remedy = "Correct those times, or remove the rows."

    unit: float = field(default=1.0, compare=False, repr=False)  # see `pivot`

    def line(self, eta: Any, *parameters: Any) -> tuple[Any, Any]:
        """The slope and the shift, which is linear in the predictor."""
        raise NotImplementedError

    def log_law(self, z: Any) -> Any:
        return z + self._logs(z)[1]

    def law_moment(self, power: Any) -> Any:
        """The mean of exp(power * z)."""
        return special.gamma(1 + power)

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        """Of an event that is seen, and watched for from time 0."""
        return self.log_law(self._z(y[0], eta, parameters)) + np.log(self.line(eta, *parameters)[0]) - np.log(y[0])

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        time, status, _, entry = y.T
        late, timed = entry > 0, time > 0
        kinds: list[tuple[Array, LogDensity]] = [
            (status == EVENT, self.log_density),
            ((status == RIGHT) & timed, lambda y, eta, *own: self._logs(self._z(y[0], eta, own))[1]),
            ((status == RIGHT) & ~timed, lambda y, eta, *own: 0 * eta),
            ((status == LEFT) & ~late, partial(self._log_before, 0)),
            ((status == LEFT) & late, partial(self._log_between, 3, 0)),
            ((status == BETWEEN) & ~timed, partial(self._log_before, 2)),
            ((status == BETWEEN) & timed, partial(self._log_between, 0, 2)),
        ]
        both = [(rows & ~late, own) for rows, own in kinds]
        both += [(rows & late, partial(self._given_entry, own)) for rows, own in kinds]
        return [(rows, own) for rows, own in both if rows.any()]

    def form(self, values: Array, trials: Array) -> Array:
        return records(values)

    def details(self, y: Array) -> dict[str, Array]:
        return {"status": y[:, 1], "until": y[:, 2], "entry": y[:, 3]}

    def require_whole(self, y: Array, what: str, instead: str) -> None:
        if (y[:, 1] != EVENT).any() or y[:, 3].any():
            raise ArgumentError(f"{what} cannot allow for censoring or late entry. Use {instead}.")

    def inside(self, y: Array) -> Array:
        time, status, until, entry = y.T
        at_entry = np.isin(status, (RIGHT, BETWEEN)) & (time == entry)
        return np.asarray((entry >= 0) & ((time > entry) | at_entry) & ((status != BETWEEN) | (until > time)))

    def ends(self, y: Array) -> Array:
        early = (y[:, 1] == LEFT) | ((y[:, 1] == BETWEEN) & (y[:, 0] == y[:, 3]))
        return (early.astype(int) - (y[:, 1] == RIGHT)) * self._direction

    def describe(self, y: Array) -> str:
        counts = [*np.bincount(y[:, 1].astype(int), minlength=4)[[1, 0, 2, 3]], np.sum(y[:, 3] > 0)]
        kinds = "event(s)", "right censored", "left censored", "interval censored", "entering late"
        return f"{self.name}, with " + ", ".join(f"{n} {kind}" for n, kind in zip(counts, kinds, strict=True) if n)

    def times(self, y: Array) -> Array:
        """With an event that is censored on both sides at the middle of its interval."""
        time, status, until, entry = y.T
        return np.select([status == LEFT, status == BETWEEN], [(entry + time) / 2, (time + until) / 2], time)

    def working(self, y: Array) -> Array:
        """From each row's own hazard, after one more event at the overall rate."""
        times, slope, events = self.times(y), self._slope(y), y[:, 1] != RIGHT
        top = times.max() or 1.0
        exposure = (times / top) ** slope - (y[:, 3] / top) ** slope
        rate = (events.sum() + 0.5) / (exposure.sum() + 0.5)
        shift = np.log(rate * (events + 1) / (rate * exposure + 1)) - slope * math.log(top / self.unit)
        return np.asarray(shift / self.line(1.0, *self._parameters(slope))[1])

    def mean(self, eta: Any, *parameters: Any) -> Any:
        return self._moment(1, eta, parameters)

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        first, second = self._moment(1, eta, parameters), self._moment(2, eta, parameters)
        return second - np.where(np.isinf(second), 0, first) ** 2

    def centre(self, eta: Any, *parameters: Any) -> Any:
        slope, shift = self.line(eta, *parameters)
        return self.unit * np.exp(-shift / slope)

    def width(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.centre(eta, *parameters) / self.line(eta, *parameters)[0]

    def log_survival(self, time: Array, eta: Any, parameters: Any) -> Array:
        return np.where(time > 0, self._logs(self._z(np.where(time > 0, time, 1), eta, parameters))[1], 0)

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        survival = partial(self.log_survival, eta=eta, parameters=parameters)
        time, status, until, entry = y
        entered = survival(entry) if np.any(entry) else 0
        at = -np.expm1(survival(time) - entered)
        if np.all(status == EVENT):
            return at, at
        upper = np.where(status == BETWEEN, -np.expm1(survival(np.maximum(until, time)) - entered), at)
        return np.where(status == LEFT, 0, at), np.where(status == RIGHT, 1, upper)

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        """An event for each row, after its entry and with no censoring."""
        entry, (slope, shift) = y[:, 3], self.line(eta, *parameters)
        z = self._at_log_survival(self.log_survival(entry, eta, parameters) - rng.standard_exponential(len(eta)))
        time = self.unit * np.exp(np.clip((z - shift) / slope, -_FARTHEST, _FARTHEST))
        return records(np.maximum(time, np.nextafter(entry, np.inf)), entry=entry)

    def _at_log_survival(self, log: Array) -> Array:
        return np.log(-log)

    def _parameters(self, slope: float) -> list[float]:
        return [slope] * len(self.parameters)

    def _slope(self, y: Array) -> float:
        """A guess, from the spread of the log times. Censoring at one time would make that of all rows too small."""
        times = self.times(y)
        logs = [np.log(times[rows]) for rows in (times > 0, y[:, 1] != RIGHT) if rows.any()]
        sd = max((float(own.std()) for own in logs), default=0)
        return self.law_sd / sd if self.parameters and sd > 1e-6 else 1.0

    @property
    def _direction(self) -> int:
        """1 if a higher predictor brings the event sooner."""
        return int(self.line(1.0, *self._parameters(1.0))[1])

    def _z(self, time: Any, eta: Any, parameters: Any) -> Any:
        slope, shift = self.line(eta, *parameters)
        return slope * (np.log(time) - math.log(self.unit)) + shift

    def _logs(self, z: Any) -> tuple[Any, Any]:
        link = LINKS[self.law]
        assert isinstance(link, ProbabilityLink)
        return link.logs(z)

    def _moment(self, power: int, eta: Any, parameters: Any) -> Any:
        slope, shift = self.line(eta, *parameters)
        return np.exp(power * (math.log(self.unit) - shift / slope)) * self.law_moment(power / slope)

    def _log_before(self, column: int, y: Any, eta: Any, *parameters: Any) -> Any:
        return self._logs(self._z(y[column], eta, parameters))[0]

    def _log_between(self, first: int, last: int, y: Any, eta: Any, *parameters: Any) -> Any:
        """As a difference in the nearer tail."""
        low, high = self._z(y[first], eta, parameters), self._z(y[last], eta, parameters)
        (below_low, above_low), (below_high, above_high) = self._logs(low), self._logs(high)
        whole, part = np.where(high < 0, below_high, above_low), np.where(high < 0, below_low, above_high)
        return whole + np.log(-np.expm1(np.minimum(part - whole, -1e-14)))

    def _given_entry(self, log_density: LogDensity, y: Any, eta: Any, *parameters: Any) -> Any:
        return log_density(y, eta, *parameters) - self._logs(self._z(y[3], eta, parameters))[1]
