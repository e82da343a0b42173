"""Building and joining data frames."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointinla.formula.syntax import Call, Name, is_call, text
from jointinla.r import values as v
from jointinla.r.calling import Named, builtin, join, split
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.indexing import take, take_rows
from jointinla.r.matrices import bind_columns, transpose
from jointinla.r.operators import is_na
from jointinla.r.tables import as_table, height, make_frame, unique_names
from jointinla.r.values import Kind
from jointinla.r.vectors import combine, factor, ranks, unique

_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_RESERVED |= {"TRUE", "FALSE", "NULL", "NA", "NaN", "Inf"}


class Written(str):
    """How an argument was written, which names a column that has no other name."""


def implied_names(call: Call) -> list[str | None]:
    """The names of the arguments, with those that `cbind`, `rbind` and `data.frame` take from how they are written."""
    names = list(call.names)
    for at, arg in enumerate(call.args):
        if names[at] is not None or (isinstance(arg, Name) and arg.name == "..."):
            continue
        if call.function == "data.frame":
            names[at] = Written(text(arg.args[0] if is_call(arg, "I", arity=1) else arg).replace(",", ", "))
        elif call.function in ("cbind", "rbind") and isinstance(arg, Name):
            names[at] = Written(arg.name)
    return names


def valid_name(name: str) -> str:
    name = name if re.match(r"[^\W\d_]|\.(?!\d)", name) else "X" + name
    return re.sub(r"[^\w.]", ".", name) + "." * (name in _RESERVED)


def _spread(tag: str, x: Any, unnamed: str) -> list[tuple[str, Any]]:
    """The columns that an argument adds to a data frame."""
    if v.is_matrix(x):
        own = v.dimnames_of(x)[1] or [""] * x.shape[1]
        columns = [v.make(flat, v.kind_of(x)) for flat in v.cells(x).reshape(x.shape[::-1])]
    elif v.is_list(x):
        parts = [
            part
            for pair in zip(v.names_of(x) or [""] * v.length(x), v.elements(x), strict=True)
            for part in ([pair] if v.is_frame(x) else _spread(*pair, unnamed))
        ]
        own, columns = [name for name, _ in parts], [column for _, column in parts]
    else:
        return [] if x is None else [(tag, x)]
    if len(columns) == 1 and (own[0] or tag):
        return [(own[0] or tag, columns[0])]
    prefix = f"{tag}." if tag and not isinstance(tag, Written) else ""
    names = [prefix + (name or f"{'' if prefix else unnamed}{at}") for at, name in enumerate(own, 1)]
    return list(zip(names, columns, strict=True))


@builtin("data.frame")
def data_frame(*dots: Any, row_names: Any = ..., check_names: bool = True, stringsAsFactors: bool = False) -> Any:
    items, tags = split(dots)
    parts = [part for tag, x in zip(tags or [""] * len(items), items, strict=True) for part in _spread(tag, x, "")]
    names, columns = [str(name) for name, _ in parts], [column for _, column in parts]
    if stringsAsFactors:
        columns = [factor(column) if v.kind_of(column) is Kind.TEXT else column for column in columns]
    if row_names is ...:
        size = max(map(height, columns), default=0)
        index = next((found for x in items if (found := _row_labels(x)) is not None and len(found) == size), None)
    else:
        index = None if row_names is None else pd.Index(v.texts(row_names))
    return make_frame(columns, unique_names(map(valid_name, names)) if check_names else names, index)


def _row_labels(x: Any) -> pd.Index | None:
    if v.is_frame(x):
        return None if x.index.equals(pd.RangeIndex(len(x))) else x.index
    names = None if v.is_list(x) else v.dimnames_of(x)[0] or v.names_of(x)
    return pd.Index(names) if names and len(set(names)) == len(names) else None


@builtin("as.data.frame")
def as_data_frame(x: Any, *, stringsAsFactors: bool = False) -> Any:
    if v.is_frame(x := as_table(x)):
        return x
    if v.is_matrix(x):
        return data_frame(
            *(Named(*part) for part in _spread("", x, "V")),
            row_names=_row_labels(x) if _row_labels(x) is None else v.value(_row_labels(x)),
            check_names=False,
            stringsAsFactors=stringsAsFactors,
        )
    if not v.is_list(x):
        raise Unsupported("as.data.frame() takes a matrix or a list here; use data.frame(name = x)")
    return data_frame(x, stringsAsFactors=stringsAsFactors)


@builtin("cbind")
def cbind(*dots: Any) -> Any:
    items, tags = split(dots)
    items = [as_table(x) for x in items]
    if any(map(v.is_frame, items)):
        return data_frame(*join(items, tags), check_names=False)
    return bind_columns(items, tags)


@builtin("rbind")
def rbind(*dots: Any) -> Any:
    items, tags = split(dots)
    items = [as_table(x) for x in items]
    if any(map(v.is_frame, items)):
        return _stack(items, tags or [""] * len(items))
    bound = bind_columns([transpose(x) if v.is_matrix(x) else x for x in items], tags)
    return None if bound is None else transpose(bound)


def _stack(items: Sequence[Any], tags: Sequence[str]) -> pd.DataFrame:
    given = [(tag, x) for tag, x in zip(tags, items, strict=True) if v.length(x) and not (v.is_frame(x) and x.empty)]
    if not any(v.is_frame(x) for _, x in given):
        if given:
            raise Unsupported("only data frames can be bound to an empty data frame")
        return next(filter(v.is_frame, items))
    names = list(next(x for _, x in given if v.is_frame(x)).columns)
    blocks, labels = [], list[str]()
    for tag, x in given:
        x = as_data_frame(x) if v.is_matrix(x) else x
        own = v.names_of(x) if v.is_list(x) else None
        if v.length(x) != len(names) or (own and set(own) != set(names)):
            raise RError("the rows to bind must have the same columns")
        by_name = dict(zip(own or names, v.elements(x), strict=True))
        blocks.append([by_name[name] for name in names])
        labels += _stacked_labels("" if isinstance(tag, Written) else tag, x, height(blocks[-1][0]), len(labels))
    numbered = labels == [str(at + 1) for at in range(len(labels))]
    index = pd.RangeIndex(len(labels)) if numbered else pd.Index(unique_names(labels, ""))
    return make_frame([_stack_column(parts) for parts in zip(*blocks, strict=True)], names, index)


def _stacked_labels(tag: str, x: Any, size: int, before: int) -> list[str]:
    own = v.dimnames_of(x)[0] or [str(at + 1) for at in range(size)]
    if tag:
        return [tag] if size == 1 else [f"{tag}.{name}" for name in own]
    return list(own) if v.is_frame(x) and _row_labels(x) is not None else [str(before + at + 1) for at in range(size)]


def _stack_column(parts: Sequence[Any]) -> Any:
    if v.is_matrix(parts[0]):
        return rbind(*parts)
    if v.is_factor(parts[0]):
        if any(v.kind_of(part) is Kind.NUMBER and not v.is_factor(part) for part in parts):
            raise Unsupported("numbers cannot be added to a column that is a factor")
        return factor(
            whole := combine(*(part if v.is_factor(part) else factor(part) for part in parts)),
            v.value(whole.categories),
            ordered=parts[0].ordered,
        )
    return combine(*(v.make(v.texts(part), Kind.TEXT) if v.is_factor(part) else part for part in parts))


@builtin("expand.grid")
def expand_grid(*dots: Any, stringsAsFactors: bool = True) -> pd.DataFrame:
    items, tags = split(dots)
    sizes = [v.length(x) for x in items]
    grid = np.unravel_index(np.arange(v.check_size(np.prod(sizes, dtype=float))), sizes, order="F")
    items = [factor(x, unique(x)) if stringsAsFactors and v.kind_of(x) is Kind.TEXT else x for x in items]
    names = [tag or f"Var{at}" for at, tag in enumerate(tags or [""] * len(items), 1)]
    return make_frame(list(map(take, items, grid, strict=True)), names)


@builtin("merge")
def merge(
    x: Any,
    y: Any,
    by: Any = None,
    *,
    by_x: Any = None,
    by_y: Any = None,
    all: bool = False,
    all_x: Any = None,
    all_y: Any = None,
) -> pd.DataFrame:
    """Sorted by the keys. R leaves the order within one key open; here it is that of `x`, and then of `y`."""
    tables = x, y = as_data_frame(x), as_data_frame(y)
    shared = [name for name in x if name in y] if by is None else by
    keys = [list(v.texts(v.value(shared if own is None else own))) for own in (by_x, by_y)]
    if not 0 < len(keys[0]) == len(keys[1]) or not (set(keys[0]) <= set(x) and set(keys[1]) <= set(y)):
        raise Unsupported("merge() needs the names of one or more columns of each table")
    both = [_stack_column([v.value(x[left]), v.value(y[right])]) for left, right in zip(*keys, strict=True)]
    rank = np.unique(np.nan_to_num([*map(ranks, both)], nan=np.inf), axis=1, return_inverse=True)[1].ravel()
    kept_x, kept_y = (bool(all if own is None else own) for own in (all_x, all_y))
    sides = (pd.DataFrame({"key": own}).reset_index() for own in np.split(rank, [len(x)]))
    pairs = pd.merge(*sides, how=[["inner", "right"], ["left", "outer"]][kept_x][kept_y], on="key", sort=True)
    rows = pairs[["index_x", "index_y"]].fillna(-1).to_numpy(int).T
    names, columns = list(keys[0]), [take(own, np.where(rows[0] < 0, len(x) + rows[1], rows[0])) for own in both]
    others = [[name for name in table if name not in own] for table, own in zip(tables, keys, strict=True)]
    for side, suffix in enumerate((".x", ".y")):
        names += [name + suffix * (name in others[1 - side] or name in keys[0]) for name in others[side]]
        columns += [take_rows(v.value(tables[side][name]), rows[side]) for name in others[side]]
    return make_frame(columns, names)


@builtin("droplevels")
def droplevels(x: Any) -> Any:
    if v.is_frame(x):
        return make_frame([factor(own) if v.is_factor(own) else own for own in v.elements(x)], list(x), x.index)
    if not v.is_factor(x):
        raise RError("droplevels() takes a factor or a data frame")
    return factor(x)


@builtin("complete.cases")
def complete_cases(x: Any) -> Any:
    missing = [
        np.asarray(is_na(column)).reshape(height(column), -1) for column in (v.elements(x) if v.is_list(x) else [x])
    ]
    return ~np.hstack(missing).any(axis=1)


@builtin("na.omit")
def na_omit(object_: Any) -> Any:
    return take_rows(x := as_table(object_), np.flatnonzero(complete_cases(x)))
