"""The functions that call functions, such as `sapply`, and those that work by group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.r import values as v
from jointinla.r.calling import FUNCTIONS, apply, as_function, builtin, join, split
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.indexing import index, take, take_rows
from jointinla.r.operators import truths
from jointinla.r.replacing import with_index
from jointinla.r.tables import height
from jointinla.r.values import Kind, Names
from jointinla.r.vectors import as_factor, combine, unlist, unname

HIGHER_ORDER = {"lapply", "sapply", "vapply", "mapply", "Map", "apply", "tapply", "ave", "outer"}
HIGHER_ORDER |= {"do.call", "Reduce", "Filter"}


def _each(items: Sequence[Any], f: Any, others: Sequence[Any]) -> list[Any]:
    return [apply(as_function(f), [item, *others]) for item in items]


def _own_names(x: Any) -> Names:
    """Text without names is named after itself."""
    return v.names_of(x) or (list(v.texts(x)) if v.kind_of(x) is Kind.TEXT else None)


def _simplified(results: list[Any], names: Names) -> Any:
    """A vector if each result is one value, a column for each if all have one length, and else a list."""
    sizes = set(map(v.length, results))
    if len(sizes) != 1 or sizes == {0}:
        return v.make_list(results, names)
    if sizes == {1}:
        return combine(*join(results, names))
    flat = combine(*(v.make(v.texts(x), Kind.TEXT) if v.is_factor(x) else x for x in results))
    if v.is_list(flat):
        raise Unsupported("these results would form a matrix of lists; use lapply()")
    return v.make(v.cells(flat), v.kind_of(flat), None, (*sizes, len(results)), (v.names_of(results[0]), names))


@builtin("lapply")
def lapply(X: Any, FUN: Any, *dots: Any) -> Any:
    return v.make_list(_each(v.elements(X), FUN, dots), v.names_of(X))


@builtin("sapply")
def sapply(X: Any, FUN: Any, *dots: Any, simplify: Any = True, USE_NAMES: bool = True) -> Any:
    if isinstance(simplify, str):
        raise Unsupported("simplify must be TRUE or FALSE: an array has at most two dimensions here")
    names = _own_names(X) if USE_NAMES else v.names_of(X)
    return (_simplified if simplify else v.make_list)(_each(v.elements(X), FUN, dots), names)


@builtin("vapply")
def vapply(X: Any, FUN: Any, FUN_VALUE: Any, *dots: Any, USE_NAMES: bool = True) -> Any:
    results, kind = _each(v.elements(X), FUN, dots), v.kind_of(FUN_VALUE)
    if v.names_of(FUN_VALUE) or v.is_matrix(FUN_VALUE):
        raise Unsupported("FUN.VALUE must be a vector without names")
    if any(v.length(x) != v.length(FUN_VALUE) or v.kind_of(x) > kind for x in results):
        raise RError("each result must have the length and the type of FUN.VALUE")
    results = [v.make(v.cells(x, kind), kind, v.names_of(x) if v.length(x) > 1 else None) for x in results]
    return _simplified(results, _own_names(X) if USE_NAMES else None) if results else take(FUN_VALUE, np.arange(0))


@builtin("mapply")
def mapply(FUN: Any, *dots: Any, MoreArgs: Any = None, SIMPLIFY: bool = True) -> Any:
    items, tags = split(dots)
    size, more = max(map(v.length, items), default=0), join(v.elements(MoreArgs), v.names_of(MoreArgs))
    rows = zip(*(v.recycle(v.cells(x, Kind.LIST), size) for x in items), strict=True)
    results = [apply(as_function(FUN), join(row, tags) + more) for row in rows]
    return (_simplified if SIMPLIFY else v.make_list)(results, _own_names(items[0]) if items else None)


@builtin("apply")
def apply_over(X: Any, MARGIN: Any, FUN: Any, *dots: Any) -> Any:
    if not (v.is_matrix(X) or v.is_frame(X)):
        raise RError("apply() needs a matrix or a data frame")
    X, margin = v.dense(v.as_matrix(X)), v.numbers(MARGIN).tolist()
    if margin == [1, 2] and not v.is_matrix(flat := _simplified(_each(v.elements(X), FUN, dots), None)):
        return v.like(X, v.cells(flat), v.kind_of(flat))
    if margin not in ([1], [2]):
        raise Unsupported("MARGIN must be 1 or 2, or both for a function that gives one value")
    axis, names = int(margin[0]) - 1, v.dimnames_of(X)
    lines = np.moveaxis(v.cells(X).reshape(X.shape, order="F"), axis, 0)
    results = _each([v.make(line, v.kind_of(X), names[1 - axis]) for line in lines], FUN, dots)
    if any(map(v.is_list, results)):
        return v.make_list(results, names[axis])
    return _simplified([unname(x) if v.length(x) == 1 else x for x in results], names[axis])


@builtin("replicate")
def replicate(n: Any, expr: Any, simplify: Any = True) -> Any:
    if not callable(expr):
        raise Unsupported("replicate() cannot be used here; give it a line of its own")
    return sapply(np.zeros(v.count(n, "n")), lambda _: expr(), simplify=simplify)


@builtin("Reduce")
def reduce(f: Any, x: Any, init: Any = ..., *, accumulate: bool = False) -> Any:
    items = [init] * (init is not ...) + v.elements(x)
    totals = items[:1]
    for item in items[1:]:
        totals = [*totals[: len(totals) * bool(accumulate)], apply(as_function(f), [totals[-1], item])]
    if accumulate:
        return combine(*totals) if set(map(v.length, totals)) == {1} else v.List(totals)
    return totals[-1] if totals else None


def _groups(f: Any, size: int) -> dict[str, Array]:
    """The positions of each level."""
    if v.is_list(f):
        if v.length(f) != 1:
            raise Unsupported("groups are given by one variable here; paste() several together")
        (f,) = v.elements(f)
    f = as_factor(f)
    found = pd.Series(np.arange(size)).groupby(v.recycle(f.codes, size)).indices
    return {level: found.get(code, np.arange(0)) for code, level in enumerate(v.levels_of(f))}


@builtin("split")
def split_by(x: Any, f: Any, drop: bool = False) -> Any:
    pick = take_rows if v.is_frame(x) else take
    groups = _groups(f, len(x) if v.is_frame(x) else v.length(x))
    return v.NamedList({level: pick(x, at) for level, at in groups.items() if len(at) or not drop})


@builtin("tapply")
def tapply(X: Any, INDEX: Any, FUN: Any, *dots: Any) -> Any:
    groups = split_by(X, INDEX)
    found = {level: apply(as_function(FUN), [part, *dots]) for level, part in groups.items() if height(part)}
    if all(v.length(x) == 1 and not v.is_list(x) for x in found.values()):
        flat = [v.cells(x) if v.is_factor(x := found.get(level, v.NA)) else unname(x) for level in groups]
        return combine(*join(flat, groups))
    return v.NamedList({level: found.get(level) for level in groups})


@builtin("ave")
def ave(x: Any, f: Any, *, FUN: Any = "mean") -> Any:
    groups = [at for at in _groups(f, v.length(x)).values() if len(at)]
    for at, found in zip(groups, _each([take(x, at) for at in groups], FUN, ()), strict=True):
        x = with_index(x, at + 1, value=found)
    return x


@builtin("table")
def table(x: Any) -> Any:
    groups = _groups(x, len(x) if v.is_frame(x) else v.length(x))
    return v.make(np.array([len(at) for at in groups.values()], float), Kind.NUMBER, list(groups))


builtin("Map")(lambda f, *dots: FUNCTIONS["mapply"](f, *dots, SIMPLIFY=False))
builtin("Filter")(lambda f, x: index(x, truths(unlist(lapply(x, f))) == 1))
builtin("do.call")(lambda what, args: apply(as_function(what), join(v.elements(args), v.names_of(args))))
