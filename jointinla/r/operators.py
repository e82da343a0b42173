"""Arithmetic, comparisons and functions of each element, with R's recycling and NA."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from jointinla.algebra.arrays import Array
from jointinla.formula.functions import UFUNCS
from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported, warn
from jointinla.r.tables import make_frame
from jointinla.r.values import Kind


def collation(word: str) -> tuple[str, str]:
    """The order of text in an English locale: by letter, then small before capital."""
    return word.casefold(), word.swapcase()


def _pairwise(compute: Callable[[Array, Array], Array], x: Any, y: Any, kind: Kind, read: Any = v.numbers) -> Any:
    x, y = (v.as_matrix(z) if v.is_nested(z) or v.is_frame(z) else z for z in (x, y))
    a, b = read(x), read(y)
    size = max(len(a), len(b)) if len(a) and len(b) else 0
    matrices = [z for z in (x, y) if v.is_matrix(z) and (v.length(z) > 1 or size == 1)]
    if any(z.shape != matrices[0].shape or v.length(z) != size for z in matrices):
        raise RError("non-conformable arrays")
    if size and (size % len(a) or size % len(b)):
        warn("longer object length is not a multiple of shorter object length")
    flat = compute(v.recycle(a, size), v.recycle(b, size))
    shaped = matrices or [z for z in (x, y) if v.length(z) == size]
    labelled = [z for z in shaped if v.names_of(z) or any(v.dimnames_of(z))]
    return v.like((labelled + shaped)[0], flat, kind)


def _arithmetic(ufunc: Callable[..., Any], x: Any, y: Any) -> Any:
    if isinstance(x, float | int) and isinstance(y, float | int):
        return ufunc(float(x), float(y))
    if sparse.issparse(x) or sparse.issparse(y):
        scaled = isinstance(y, float | int) or (isinstance(x, float | int) and ufunc is np.multiply)
        both = sparse.issparse(x) and sparse.issparse(y)
        if (ufunc in (np.multiply, np.divide) and scaled) or (ufunc in (np.add, np.subtract, np.multiply) and both):
            a, b = (sparse.csr_array(z, dtype=float) if sparse.issparse(z) else z for z in (x, y))
            return getattr(operator, {"divide": "truediv"}.get(ufunc.__name__, ufunc.__name__[:3]))(a, b)
    result = _pairwise(ufunc, x, y, Kind.NUMBER)
    return _as_frame_if(x if v.is_frame(x) else y, result)


def _as_frame_if(x: Any, result: Any) -> Any:
    return make_frame(list(np.asarray(result).T), list(x.columns), x.index) if v.is_frame(x) else result


@builtin("+", python="add")
def add(x: Any, *others: Any) -> Any:
    return functools.reduce(functools.partial(_arithmetic, np.add), others, x)


@builtin("-", python="subtract")
def subtract(x: Any, y: Any = ...) -> Any:
    return _arithmetic(np.multiply, -1, x) if y is ... else _arithmetic(np.subtract, x, y)


_ARITHMETIC = {"*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod, "%/%": np.floor_divide}
for _symbol, _ufunc in _ARITHMETIC.items():
    builtin(_symbol, python=_ufunc.__name__)(functools.partial(_arithmetic, _ufunc))


def _compare(ufunc: Callable[..., Any], x: Any, y: Any) -> Any:
    def compare(a: Array, b: Array) -> Array:
        if a.dtype.kind == "O":  # text is compared by its rank
            ordered = [z for z in (x, y) if v.is_factor(z) and z.ordered and ufunc not in (np.equal, np.not_equal)]
            order = v.levels_of(ordered[0]) if ordered else sorted({*a, *b} - {None}, key=collation)
            a, b = (v.cells(pd.Categorical.from_codes(pd.Index(order).get_indexer(z), order)) for z in (a, b))
        return np.where(np.isnan(a) | np.isnan(b), np.nan, ufunc(a, b))

    if ufunc not in (np.equal, np.not_equal) and any(v.is_factor(z) and not z.ordered for z in (x, y)):
        raise Unsupported("the levels of this factor have no order")
    x, y = (v.as_matrix(z) if v.is_frame(z) else z for z in (x, y))
    is_text = any(v.is_factor(z) or v.kind_of(z) is Kind.TEXT for z in (x, y))
    return _pairwise(compare, x, y, Kind.LOGICAL, v.texts if is_text else v.numbers)


_COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
for _symbol, _name in _COMPARISONS.items():
    builtin(_symbol, python=_name)(functools.partial(_compare, getattr(np, _name)))


def truths(x: Any) -> Array:
    """1, 0 or NaN for each element."""
    return np.abs(np.sign(v.numbers(x)))


@builtin("&", python="both")
def both(x: Any, y: Any) -> Any:
    return _pairwise(lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), x, y, Kind.LOGICAL, truths)


@builtin("|", python="either")
def either(x: Any, y: Any) -> Any:
    return _pairwise(lambda a, b: np.where((a == 1) | (b == 1), 1.0, a + b), x, y, Kind.LOGICAL, truths)


@builtin("!", python="not_")
def negation(x: Any) -> Any:
    return v.like(x, 1 - truths(x), Kind.LOGICAL)


def _one_truth(x: Any) -> Any:
    if len(found := truths(v.value(x))) != 1:
        raise RError(f"a condition must be one value, not {len(found)}")
    return v.simplest(v.make(found, Kind.LOGICAL))


def holds(condition: Any) -> bool:
    """The condition of an `if` or a `while`."""
    if (truth := _one_truth(condition)) is v.NA:
        raise RError("missing value where TRUE/FALSE needed")
    return bool(truth)


def and_then(x: Any, y: Callable[[], Any]) -> Any:
    """R's `&&`."""
    return False if (first := _one_truth(x)) is False else v.simplest(both(first, _one_truth(y())))


def or_else(x: Any, y: Callable[[], Any]) -> Any:
    """R's `||`."""
    return True if (first := _one_truth(x)) is True else v.simplest(either(first, _one_truth(y())))


def each(compute: Callable[[Array], Array], x: Any) -> Any:
    """Apply a numeric function to each element."""
    table = v.as_matrix(x) if v.is_frame(x) or v.is_nested(x) else x
    flat = compute(given := v.numbers(table))
    if (np.isnan(flat) & ~np.isnan(given)).any():
        warn("NaNs produced")
    return _as_frame_if(x, v.like(table, flat, Kind.NUMBER))


_ELEMENTWISE = UFUNCS | {
    "trunc": np.trunc,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "factorial": lambda x: special.gamma(x + 1),
}
for _name, _compute in _ELEMENTWISE.items():
    builtin(_name)(functools.partial(each, _compute))


@builtin("log")
def log(x: Any, base: Any = None) -> Any:
    if base is None:
        return each(np.log, x)
    exact: Any = {2.0: np.log2, 10.0: np.log10}.get(base := v.number(base, "base"))
    return each(exact or (lambda cells: np.log(cells) / np.log(base)), x)


def _rounded(x: Array, digits: Any) -> Array:
    """The nearer of the two neighbours with so many decimals, and the even one in a tie."""
    up, down = 10.0 ** np.maximum(digits, 0), 10.0 ** np.maximum(-digits, 0)
    whole = np.floor(x * up / down)
    below, above = whole * down / up, (whole + 1) * down / up
    lower = (x - below < above - x) | ((x - below == above - x) & (whole % 2 == 0))
    return np.where(np.abs(whole) < 1e15, np.where(lower, below, above), x)


@builtin("round")
def round_(x: Any, digits: Any = 0) -> Any:
    return each(lambda cells: _rounded(cells, round(v.number(digits, "digits"))), x)


@builtin("signif")
def signif(x: Any, digits: Any = 6) -> Any:
    figures = max(1, round(v.number(digits, "digits")))
    return each(lambda cells: _rounded(cells, figures - 1 - np.floor(np.log10(np.abs(cells)))), x)


def _extreme(with_na: Any, without_na: Any, *items: Any, na_rm: bool = False) -> Any:
    return functools.reduce(lambda x, y: _pairwise(without_na if na_rm else with_na, x, y, Kind.NUMBER), items)


builtin("pmax")(functools.partial(_extreme, np.maximum, np.fmax))
builtin("pmin")(functools.partial(_extreme, np.minimum, np.fmin))


@builtin("ifelse")
def ifelse(test: Any, yes: Any, no: Any) -> Any:
    truth = truths(test)
    taken = [(truth == wanted, v.cells(z) if v.is_factor(z) else z) for wanted, z in ((1, yes), (0, no))]
    taken = [(where, z) for where, z in taken if where.any()]
    kind = max([Kind.LOGICAL, *(v.kind_of(z) for _, z in taken)])
    flat = np.full(len(truth), None if kind >= Kind.TEXT else np.nan)
    for where, z in taken:
        flat[where] = v.recycle(v.cells(z, kind), len(truth))[where]
    return v.like(test, flat, kind)


@builtin("is.na")
def is_na(x: Any) -> Any:
    if v.is_frame(x):
        return v.like(x, v.cells(is_na(v.as_matrix(x))), Kind.LOGICAL)
    if v.kind_of(x) is Kind.LIST:
        flags = [v.kind_of(z) < Kind.LIST and v.length(z) == 1 and is_na(z).all() for z in v.elements(x)]
        return v.make(np.array(flags, bool), Kind.LOGICAL, v.names_of(x))
    return v.like(x, pd.isna(v.cells(x)), Kind.LOGICAL)


builtin("is.finite")(lambda x: v.like(x, np.isfinite(v.numbers(x)), Kind.LOGICAL))
builtin("is.infinite")(lambda x: v.like(x, np.isinf(v.numbers(x)), Kind.LOGICAL))
builtin("xor")(lambda x, y: _pairwise(lambda a, b: np.abs(a - b), x, y, Kind.LOGICAL, truths))
builtin("isTRUE")(lambda x: v.kind_of(x) is Kind.LOGICAL and v.cells(x).tolist() == [1])
builtin("isFALSE")(lambda x: v.kind_of(x) is Kind.LOGICAL and v.cells(x).tolist() == [0])
