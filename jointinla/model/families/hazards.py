"""Proportional hazards with a smooth baseline or a shape for each stratum, and the rows of a hazard's integral."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array, gauss_legendre
from jointinla.model.families.base import Defaults, Family, LogDensity, Spread
from jointinla.model.families.lifetimes import Weibull
from jointinla.model.families.steps import Penalised, rising
from jointinla.model.families.survival import EVENT, Survival
from jointinla.model.parameters import Parameter

_DEGREE = 3
_SHARPNESS = 8
_USUAL_INTERVALS, _MOST_INTERVALS = 7, 50
_EVENTS_PER_INTERVAL, _TIMES_PER_INTERVAL = 8, 4  # at least; with more knots, the curve could peak at each tied time
_PILED = 0.05  # a share of the events, at the first of their times


@dataclass(frozen=True, kw_only=True)
class SmoothHazard(Penalised):
    """A time whose hazard is `exp(predictor + baseline)`. The baseline is a penalised cubic spline in time.

    intervals: how many lie between the knots, each with an equal share of the events; up to 7 by default.
    cutpoints: the knots instead, with the two ends, in the unit of time.
    """

    name, walk = "smooth", "rw2"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_intervals("A smooth baseline", 1, _MOST_INTERVALS)

    def adapted(self, y: Array) -> Family:
        if self.cutpoints or not len(events := y[y[:, 1] == EVENT, 0]):
            return self
        times, counts = np.unique(events, return_counts=True)
        # Events at an end of the spline would reward a spike there, so it stops short of them and goes on level.
        low = times[0] if counts[0] > max(2, _PILED * len(events)) else y[:, 3].min()
        high = y[:, 0].max() if times[-1] < y[:, 0].max() else np.append(0, times)[-2:].mean()
        low = low if low < high else high / 2
        usual = np.clip(
            min(len(events) // _EVENTS_PER_INTERVAL, len(times) // _TIMES_PER_INTERVAL), 1, _USUAL_INTERVALS
        )
        count = self.intervals or int(usual)
        knots = np.unique(np.clip([low, *np.quantile(events, np.arange(1, count) / count), high], low, high))
        return replace(self, intervals=None, cutpoints=rising(knots))

    def basis(self, times: Array) -> sparse.csr_array:
        from scipy.interpolate import BSpline  # slow to import

        knots = np.pad(self.breaks, _DEGREE, mode="edge")
        return sparse.csr_array(BSpline.design_matrix(times.clip(knots[0], knots[-1]), knots, _DEGREE))

    def ids(self, auto: bool) -> Sequence[float]:
        return range(1, len(self.breaks) + _DEGREE)


@dataclass(frozen=True, kw_only=True)
class StratifiedWeibull(Weibull):
    """The strata's cumulative hazards have the ratio of their coefficients at the time `unit`."""

    strata: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "parameters", tuple(f"shape[{own}]" for own in self.strata))

    def labelled(self, outcome: str) -> list[Parameter]:
        pairs = zip(super().labelled(outcome), self.strata, strict=True)
        return [replace(own, label=f"shape({outcome})[{stratum}]") for own, stratum in pairs]

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        return super().defaults(y, spread) * len(self.strata)


HAPPENED, SHARE, LOG_TIME, STRATUM, ROLE, GUESS = range(6)
PLAIN, AT_ZERO, FIRST = range(3)  # the last two make up for what a Gauss rule from time zero misses
NEAR_ZERO = 0.02  # of that rule's first time: the time of the row that stands for zero


@dataclass(frozen=True, kw_only=True)
class Exposed(Family):
    """One term of a record's log likelihood, `log hazard - integral of the hazard`, for a predictor at one time.

    A response has these columns: 1 for an event; the time's weight in the integral, over the time; the log of the time
    in the law's unit; the stratum; the row's role; and a guess at the predictor.
    """

    name, links, coarse = "hazard", ("log",), True

    law: Survival  # whose cumulative hazard is `exp(slope * log time + shift)` while the predictor is steady
    points: int  # of the Gauss rule from time zero

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        event, exposed, role = y[:, HAPPENED] > 0, y[:, SHARE] > 0, y[:, ROLE]
        kinds = [
            (~event & (role == PLAIN), self._exposure),
            (event & ~exposed, self._event),
            (event & exposed, self._both),
        ]
        kinds += [(role == AT_ZERO, self._at_zero), (role == FIRST, self._first)]
        shapes = range(max(1, len(self.law.parameters)))
        found = [
            (rows & (y[:, STRATUM] * (len(shapes) > 1) == j), partial(self._of_stratum, own, j))
            for (rows, own), j in product(kinds, shapes)
        ]
        return [(rows, own) for rows, own in found if rows.any()]

    def working(self, y: Array) -> Array:
        return y[:, GUESS]

    def weights(self, y: Array) -> Array:
        """The length of time that each row stands for."""
        return np.asarray(y[:, SHARE] * np.exp(y[:, LOG_TIME]) * self.law.unit)

    def _of_stratum(self, term: LogDensity, stratum: int, y: Any, eta: Any, *shapes: Any) -> Any:
        slope, shift = self.law.line(eta, *shapes[stratum:])
        return term(y, slope, slope * y[LOG_TIME] + shift)

    def _event(self, y: Any, slope: Any, z: Any) -> Any:
        return z + np.log(slope) - (y[LOG_TIME] + math.log(self.law.unit))

    def _exposure(self, y: Any, slope: Any, z: Any) -> Any:
        return -y[SHARE] * slope * np.exp(z)

    def _both(self, y: Any, slope: Any, z: Any) -> Any:
        return self._event(y, slope, z) + self._exposure(y, slope, z)

    def _at_zero(self, y: Any, slope: Any, z: Any) -> Any:
        return -self._missed(slope, NEAR_ZERO) * _share_at_zero(slope) * np.exp(z)

    def _first(self, y: Any, slope: Any, z: Any) -> Any:
        return -(y[SHARE] * slope + self._missed(slope, 1) * (1 - _share_at_zero(slope))) * np.exp(z)

    def _missed(self, slope: Any, place: float) -> Any:
        """Of a steady hazard's integral, over the integral up to `place` times the rule's first time."""
        nodes, weights = (own.tolist() for own in gauss_legendre(self.points))
        caught = sum(w * np.exp((slope - 1) * math.log(u)) for u, w in zip(nodes, weights, strict=True))
        return (1 - slope * caught) * np.exp(-slope * math.log(place * nodes[0]))


def _share_at_zero(slope: Any) -> Any:
    """Above a shape of 1 the rule catches too much, and a row with a negative weight would have no bound."""
    return 1 - np.exp(_SHARPNESS * np.minimum(np.log(slope), 0))
