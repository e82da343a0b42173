"""R's `poly`, `bs` and `ns`. Each learns its basis from the fitted rows and returns it, to be applied to any rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import poly as formulaic_poly

from jointinla.algebra.arrays import Array
from jointinla.errors import some

MOST_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Polynomial:
    degree: int
    raw: bool
    state: dict[str, Any]

    def __call__(self, x: Array) -> Array:
        return np.asarray(formulaic_poly(x, self.degree, raw=self.raw, _state=self.state))


@dataclass(frozen=True, eq=False)
class Spline:
    curve: Any  # a scipy BSpline with one column of coefficients for each column of the basis
    linear_outside: bool

    def __call__(self, x: Array) -> Array:
        if not self.linear_outside:
            return np.asarray(self.curve(x))
        inside = np.clip(x, self.curve.t[0], self.curve.t[-1])
        return np.asarray(self.curve(inside) + (x - inside)[:, None] * self.curve(inside, nu=1))


def poly(x: Array, degree: float = 1, raw: bool = False) -> Polynomial:
    count = _count("degree", degree, 1)
    if not raw and count >= len(np.unique(x)):
        raise ValueError(f"degree must be below the number of distinct values, which is {len(np.unique(x))}")
    return Polynomial(count, bool(raw), {})


def bs(
    x: Array,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> Spline:
    order = _count("degree", degree, 1)
    curve = _b_splines(x, order, df, order + bool(intercept), knots, boundary_knots)
    return Spline(type(curve)(curve.t, curve.c[:, not intercept :], order), linear_outside=False)


def ns(
    x: Array, df: float | None = None, knots: Any = None, intercept: bool = False, boundary_knots: Any = None
) -> Spline:
    curve = _b_splines(x, 3, df, 1 + bool(intercept), knots, boundary_knots)
    kept = slice(not intercept, None)
    curvature = curve(curve.t[[0, -1]], nu=2)[:, kept]
    straight_at_both_ends = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return Spline(type(curve)(curve.t, curve.c[:, kept] @ straight_at_both_ends, 3), linear_outside=True)


def _b_splines(x: Array, degree: int, df: float | None, least_df: int, knots: Any, boundary: Any) -> Any:
    from scipy.interpolate import BSpline  # slow to import, and most formulas have no spline

    ends = np.sort(np.ravel([x.min(), x.max()] if boundary is None else boundary)).astype(float)
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError("it needs two different boundary knots, so its column must vary")
    count = 0 if df is None else _count("df", df, least_df) - least_df
    if knots is None:
        if not len(inside := x[(x >= ends[0]) & (x <= ends[1])]):
            raise ValueError(f"no value lies between the boundary knots {ends.tolist()}")
        inner = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    else:
        inner = np.sort(np.ravel(knots)).astype(float)
        _count("the number of knots", len(inner), 0)
        if df is not None and count != len(inner):
            raise ValueError(f"{len(inner)} knots mean df={len(inner) + least_df}; give only one of the two")
    if not np.all((inner > ends[0]) & (inner < ends[1])):
        raise ValueError(
            f"the knots {some(inner.round(6).tolist())} must lie strictly between the boundary knots {ends.tolist()}; "
            "lower df, or set knots="
        )
    everything = np.concatenate([np.repeat(ends[0], degree + 1), inner, np.repeat(ends[1], degree + 1)])
    return BSpline(everything, np.eye(len(inner) + degree + 1), degree)


def _count(what: str, value: float, least: int) -> int:
    if np.ndim(value) or not least <= value <= MOST_COLUMNS or value != int(value):
        raise ValueError(f"{what} must be one whole number from {least} to {MOST_COLUMNS}")
    return int(value)
