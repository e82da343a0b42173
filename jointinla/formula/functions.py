"""The operators and functions that a formula may call. Nothing else can be called, apart from those in `env=`."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.errors import some
from jointinla.formula import bases, bins
from jointinla.formula.values import Categories, level_name

MOST_ELEMENTS = 1_000_000
CONTRASTS = ("contr.treatment", "contr.sum", "contr.poly")


@dataclass(frozen=True)
class Function:
    call: Callable[..., Any]
    learns: bool = False  # `call` returns a transform of the first argument, fixed by the fitted rows
    text: bool = False  # it takes text and categories as they are; other functions get floats
    hides_nan: bool = False  # its result would not show that an argument is NaN, so that is checked first


@dataclass(frozen=True, eq=False)
class _Constant:
    value: Any

    def __call__(self, x: Array) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class _Shift:
    center: float
    scale: float

    def __call__(self, x: Array) -> Array:
        return (x - self.center) / self.scale


@dataclass(frozen=True, eq=False)
class _Levels:
    levels: pd.Index

    def __call__(self, x: Any) -> Categories:
        return Categories.of(x).recode(self.levels, "The factor")


def _scale(x: Array, center: bool | float = True, scale: bool | float = True) -> _Shift:
    if np.ndim(center) or np.ndim(scale):
        raise ValueError("center and scale must each be TRUE, FALSE or one number")
    middle = x.mean() * center if isinstance(center, bool) else center
    if isinstance(scale, bool):
        scale = np.sqrt(np.sum((x - middle) ** 2) / max(1, len(x) - 1)) if scale else 1.0
    return _Shift(middle, scale)


def _sd(x: Array) -> Any:
    if np.size(x) < 2:
        raise ValueError("it needs two or more values")
    return np.std(x, ddof=1)


def _factor(x: Any, levels: Any = None) -> _Levels:
    return _Levels(Categories.of(x).used() if levels is None else pd.Index(np.ravel(levels)).unique())


def _relevel(x: Any, ref: Any) -> _Levels:
    levels = Categories.of(x).used()
    first = np.array([level_name(level) == level_name(ref) for level in levels])
    if not first.any():
        raise ValueError(f"ref={ref!r} is not one of the levels {some(levels, 20)}")
    return _Levels(levels[np.argsort(~first, kind="stable")])


def _contrast(x: Any, contr: str = "contr.treatment") -> Categories:
    if not isinstance(contr, str) or contr not in CONTRASTS:
        raise ValueError(f"the contrast must be one of {some(CONTRASTS)}")
    return replace(Categories.of(x), contrast=contr)


def _as_numeric(x: Any) -> Array:
    return np.asarray(x.to_numpy() if isinstance(x, Categories) else x).astype(float)


def _plain(x: Any) -> Any:
    return x.to_numpy() if isinstance(x, Categories) else x


def _is_text(x: Any) -> bool:
    values = x.levels if isinstance(x, Categories) else np.ravel(x)[:1]
    return any(isinstance(value, str) for value in values)


def _comparison(compare: Callable[[Any, Any], Any], ordering: bool = False) -> Function:
    def call(x: Any, y: Any) -> Any:
        if _is_text(x) != _is_text(y):
            raise ValueError("it compares text with a number")
        if ordering and _is_text(x):
            raise ValueError("text has no order here; list the levels with %in%")
        return np.asarray(compare(_plain(x), _plain(y)), bool)

    return Function(call, text=True, hides_nan=True)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    if _is_text(test) or np.isnan(test := np.asarray(_plain(test), float)).any():
        raise ValueError("its test must be true or false in every row")
    if yes is None or no is None or _is_text(yes) != _is_text(no):
        raise ValueError("its two results must be both numbers or both text")
    chosen = np.where(test != 0, _plain(yes), _plain(no))
    return Categories.of(chosen.astype(object)) if chosen.dtype.kind in "OU" else chosen


def _combine(*items: Any) -> Any:
    flat = [np.ravel(_plain(item)) for item in items if item is not None]
    _check_length(sum(map(len, flat)))
    return np.concatenate(flat) if flat else None


def _check_length(length: float) -> None:
    if not length <= MOST_ELEMENTS:
        raise ValueError(f"a vector can have at most {MOST_ELEMENTS:,} elements")


def _seq(start: float, to: float, by: float | None = None, length_out: float | None = None) -> Array:
    if length_out is not None:
        if by is not None:
            raise ValueError("give only one of by and length.out")
        _check_length(length_out)
        return np.linspace(start, to, int(length_out))
    step = (1.0 if to >= start else -1.0) if by is None else by
    if (to - start) * step < 0:
        raise ValueError("by has the wrong sign")
    _check_length(abs((to - start) / step))
    return start + step * np.arange(np.floor((to - start) / step + 1e-10) + 1)


def _rep(x: Any, times: float = 1, each: float = 1) -> Array:
    _check_length(np.size(x) * max(times, 1) * each)
    return np.tile(np.repeat(x, int(each)), int(times))


def _elementwise(ufunc: Callable[..., Any], hides_nan: bool = False) -> Function:
    return Function(lambda x: ufunc(x), hides_nan=hides_nan)  # a bare ufunc would write to a second argument


def _binary(ufunc: Callable[..., Any], hides_nan: bool = False) -> Function:
    return Function(lambda x, y: ufunc(x, y), hides_nan=hides_nan)


def _summary(statistic: Callable[[Array], Any]) -> Function:
    return Function(lambda x, *, na_rm=False: _Constant(statistic(x)), learns=True)


OPERATORS: dict[str, Function] = {
    "(": Function(lambda x: x, text=True),
    "+": Function(lambda x, y=0.0: np.add(x, y)),
    "-": Function(lambda x, y=None: np.negative(x) if y is None else np.subtract(x, y)),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "^": _binary(np.power),
    "%%": _binary(np.mod),
    "%/%": _binary(np.floor_divide),
    ":": Function(lambda x, y: _seq(float(x), float(y))),
    "!": _elementwise(np.logical_not, hides_nan=True),
    **dict.fromkeys(["&", "&&"], _binary(np.logical_and, hides_nan=True)),
    **dict.fromkeys(["|", "||"], _binary(np.logical_or, hides_nan=True)),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt, ordering=True),
    "<=": _comparison(operator.le, ordering=True),
    ">": _comparison(operator.gt, ordering=True),
    ">=": _comparison(operator.ge, ordering=True),
    "%in%": _comparison(lambda x, y: pd.Index(np.ravel(x)).isin(np.ravel(y))),
}

_SAME_NAMES = "abs", "cos", "exp", "expm1", "floor", "log10", "log1p", "log2", "sign", "sin", "sqrt", "tan", "tanh"
UFUNCS = {name: getattr(np, name) for name in _SAME_NAMES} | {"ceiling": np.ceil}
FUNCTIONS: dict[str, Function] = {
    **{name: _elementwise(own) for name, own in UFUNCS.items()},
    "I": OPERATORS["("],
    "log": Function(lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base)),
    "plogis": _elementwise(special.expit),
    "qlogis": _elementwise(special.logit),
    "pnorm": _elementwise(special.ndtr),
    "qnorm": _elementwise(special.ndtri),
    "round": Function(lambda x, digits=0: np.round(x, int(digits))),
    "pmax": Function(lambda x, *others: functools.reduce(np.maximum, others, x)),
    "pmin": Function(lambda x, *others: functools.reduce(np.minimum, others, x)),
    "ifelse": Function(_ifelse, text=True),
    "as.numeric": Function(_as_numeric, text=True),
    "c": Function(_combine, text=True),
    "list": Function(lambda *items, **named: dict(enumerate(items)) | named, text=True),
    "seq": Function(_seq),
    "rep": Function(_rep),
    "C": Function(_contrast, text=True, hides_nan=True),
    "factor": Function(_factor, learns=True, text=True),
    "as.factor": Function(lambda x: _factor(x), learns=True, text=True),
    "strata": Function(lambda x: _factor(x), learns=True, text=True),
    "relevel": Function(_relevel, learns=True, text=True),
    "scale": Function(_scale, learns=True),
    "center": Function(lambda x: _scale(x, scale=False), learns=True),
    "poly": Function(bases.poly, learns=True),
    "bs": Function(bases.bs, learns=True),
    "ns": Function(bases.ns, learns=True),
    "inla.group": Function(bins.group, learns=True, text=True),
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(_sd),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "range": _summary(lambda x: np.array([np.min(x), np.max(x)])),
    "quantile": Function(lambda x, probs, *, na_rm=False: _Constant(np.quantile(x, probs)), learns=True),
}
