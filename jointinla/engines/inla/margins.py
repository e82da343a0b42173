"""Exact maps for single coordinates that are far from normal, and nearly independent of the others.

The log sd of a smooth term that may be absent has an exponential tail, which no quadratic map follows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.engines.mode import Mode
from jointinla.engines.target import Target

_LEAST_SD, _MOST_INFLATION = 0.25, 1.5  # of a coordinate, and of its variance by the others
_STEPS = np.sinh(np.linspace(-3.1, 3.1, 32))
_LOWEST = -200.0  # of the log density, against the highest
_KNOTS = np.linspace(-4.5, 4.5, 25)
_LEVELS = special.ndtr(np.maximum(_KNOTS, 0.4 * _KNOTS - 1.8))  # short of sds so small that rounding decides


@dataclass(frozen=True, eq=False)
class Margin:
    """Takes a coordinate from its normal law at the mode to its own law. Beyond the knots it is linear."""

    coordinate: int
    curve: Any  # a natural cubic spline

    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        """The value, the slope, and the slope of its log."""
        inside = x.clip(self.curve.x[0], self.curve.x[-1])
        value, slope, bend = (self.curve(inside, order) for order in range(3))
        return value + (x - inside) * slope, slope, bend / slope

    def inverse(self, y: Array) -> Array:
        x = np.interp(y, self.curve(self.curve.x), self.curve.x)
        for _ in range(4):
            value, slope, _ = self(x)
            x = x - (value - y) / slope
        return np.asarray(x)


def fit_margins(target: Target, mode: Mode) -> tuple[Margin, ...]:
    """From the log density along each such axis."""
    sds = np.linalg.norm(mode.root, axis=1)
    is_sd = np.array([own.kind == "sd" for own in target.parameters])
    found = (
        _along(target, mode, int(j), sds[j])
        for j in np.flatnonzero(is_sd & (sds > _LEAST_SD) & (mode.inflation < _MOST_INFLATION))
    )
    return tuple(filter(None, found))


def _along(target: Target, mode: Mode, coordinate: int, sd: float) -> Margin | None:
    from scipy.interpolate import CubicSpline, PchipInterpolator  # slow to import

    theta = np.tile(mode.theta[:, None], len(_STEPS))
    theta[coordinate] += _STEPS
    logs = target.log_density(theta)
    if (known := logs > np.nanmax(logs) + _LOWEST).sum() < 8:
        return None
    edges = np.linspace(theta[coordinate, known][0], theta[coordinate, known][-1], 2001)
    mass = special.softmax(PchipInterpolator(theta[coordinate, known], logs[known])((edges[1:] + edges[:-1]) / 2))
    values = np.interp(_LEVELS, np.append(0, np.cumsum(mass)), edges)
    curve = CubicSpline(knots := mode.theta[coordinate] + sd * _KNOTS, values, bc_type="natural")
    return Margin(coordinate, curve) if (curve(np.linspace(knots[0], knots[-1], 1000), 1) > 0).all() else None
