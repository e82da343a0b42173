"""Summaries of vectors, and the bases of formulas."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.formula import bases
from jointinla.formula.functions import FUNCTIONS as FORMULA_FUNCTIONS
from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported, warn
from jointinla.r.indexing import take, take_rows
from jointinla.r.matrices import operand, shape_of, with_dimnames
from jointinla.r.numerals import numeral
from jointinla.r.operators import subtract, truths
from jointinla.r.tables import height
from jointinla.r.values import Kind
from jointinla.r.vectors import labels, seq_along, which


def _sample(x: Any, na_rm: bool) -> Array:
    flat = v.numbers(x)
    return flat[~np.isnan(flat)] if na_rm else flat


def _pooled(statistic: Callable[[Array], Any], *items: Any, na_rm: bool = False) -> Any:
    parts = [_sample(v.as_matrix(x) if v.is_frame(x) or v.is_nested(x) else x, na_rm) for x in items]
    return statistic(np.concatenate([np.empty(0), *parts]))


def _least(x: Array) -> float:
    if not len(x):
        warn("no non-missing arguments to min or max")
    return x.min(initial=np.inf)


def _any(x: Array) -> Any:
    return True if (truths(x) == 1).any() else v.NA if np.isnan(x).any() else False


def _all(x: Array) -> Any:
    return False if (x == 0).any() else v.NA if np.isnan(x).any() else True


_POOLED: dict[str, Callable[[Array], Any]] = {
    "sum": lambda x: float(x.sum(dtype=np.longdouble)),  # as R adds
    "prod": np.prod,
    "min": _least,
    "max": lambda x: -_least(-x),
    "range": lambda x: np.array([_least(x), -_least(-x)]),
    "any": _any,
    "all": _all,
}
for _name, _statistic in _POOLED.items():
    builtin(_name)(functools.partial(_pooled, _statistic))


def _summary(statistic: Callable[[Array], Any], fewest: int, x: Any, na_rm: bool = False) -> Any:
    return float(statistic(flat)) if len(flat := _sample(x, na_rm)) >= fewest else np.nan


builtin("mean")(lambda x, *, na_rm=False: _summary(lambda flat: flat.mean(dtype=np.longdouble), 1, x, na_rm))
builtin("median")(functools.partial(_summary, np.median, 1))
builtin("sd")(functools.partial(_summary, functools.partial(np.std, ddof=1), 2))


def _covariance(x: Any, y: Any, scaled: bool) -> Any:
    a, b = (v.dense(operand(z)) for z in (x, x if y is None else y))
    if len(a) != len(b):
        raise RError("incompatible dimensions")
    a, b = (z - z.sum(axis=0) / len(z) for z in (a, b))
    scale = np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0)) if scaled else max(len(a) - 1, 0)
    names = v.dimnames_of(x)[1], v.dimnames_of(x if y is None else y)[1]
    found = a.T @ b / scale
    return with_dimnames(found, v.List(map(labels, names))) if shape_of(x) or shape_of(y) else found.item()


@builtin("var")
def var(x: Any, y: Any = None, na_rm: bool = False) -> Any:
    if na_rm and (y is not None or shape_of(x)):
        raise Unsupported("na.rm works for one vector only")
    return _covariance(_sample(x, True) if na_rm else x, y, scaled=False)


builtin("cov")(lambda x, y=None: _covariance(x, y, scaled=False))
builtin("cor")(lambda x, y=None: _covariance(x, y, scaled=True))
builtin("cov2cor")(
    lambda V: v.like(V, (operand(V) / np.outer(*[operand(V).diagonal() ** 0.5] * 2)).ravel("F"), Kind.NUMBER)
)


@builtin("quantile")
def quantile(x: Any, probs: Any = None, na_rm: bool = False, names: bool = True) -> Any:
    flat, levels = _sample(x, na_rm), np.linspace(0, 1, 5) if probs is None else v.numbers(probs)
    if np.isnan(flat).any():
        raise RError("missing values and NaN's not allowed if 'na.rm' is FALSE")
    found = np.quantile(flat, levels) if len(flat) else levels * np.nan
    return v.make(found, Kind.NUMBER, [f"{numeral(100 * level, 7)}%" for level in levels] if names else None)


def _running(ufunc: np.ufunc, x: Any) -> Any:
    return v.make(ufunc.accumulate(v.numbers(x)), Kind.NUMBER, v.names_of(x))


for _name, _ufunc in {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}.items():
    builtin(_name)(functools.partial(_running, _ufunc))


@builtin("diff")
def diff(x: Any, lag: Any = 1, differences: Any = 1) -> Any:
    for _ in range(min(v.count(differences, "differences"), height(x))):
        later = np.arange(step := v.count(lag, "lag"), height(x))
        x = subtract(take_rows(x, later), take_rows(x, later - step))
    return x


def _first_at(extreme: np.ufunc, x: Any) -> Any:
    flat = v.numbers(x)
    found = which(v.make(flat == extreme.reduce(flat, initial=np.nan), Kind.LOGICAL, v.names_of(x)))
    return take(found, np.arange(min(1, len(found))))


builtin("which.max")(functools.partial(_first_at, np.fmax))
builtin("which.min")(functools.partial(_first_at, np.fmin))


def _basis(x: Any, learn: Callable[[Array], Callable[[Array], Array]]) -> Array:
    """A basis learnt on the rows that are not NA, and NA in the others."""
    known = ~np.isnan(flat := v.numbers(x))
    columns = learn(flat[known])(flat[known]).reshape(known.sum(), -1)
    made = np.full((len(flat), columns.shape[1]), np.nan)
    made[known] = columns
    return made


def _numbered(x: Array) -> Any:
    return with_dimnames(x, v.List([None, seq_along(x[0])]))


@builtin("poly")
def poly(x: Any, degree: Any = 1, *, raw: bool = False) -> Any:
    return _numbered(_basis(x, lambda known: bases.poly(known, degree, raw)))


@builtin("ns")
def ns(x: Any, df: Any = None, knots: Any = None, intercept: bool = False, Boundary_knots: Any = None) -> Any:
    return _numbered(_basis(x, lambda known: bases.ns(known, df, knots, intercept, Boundary_knots)))


@builtin("bs")
def bs(
    x: Any, df: Any = None, knots: Any = None, degree: Any = 3, intercept: bool = False, Boundary_knots: Any = None
) -> Any:
    return _numbered(_basis(x, lambda known: bases.bs(known, df, knots, degree, intercept, Boundary_knots)))


@builtin("scale")
def scale(x: Any, center: Any = True, scale: Any = True) -> Any:
    def learn(known: Array) -> Any:
        return FORMULA_FUNCTIONS["scale"].call(known, center, scale)

    x = v.as_matrix(x)
    return v.like(x, np.concatenate([_basis(column, learn)[:, 0] for column in v.dense(operand(x)).T]), Kind.NUMBER)
