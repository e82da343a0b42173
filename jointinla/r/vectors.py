"""Building, converting, searching and ordering vectors and factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.r import values as v
from jointinla.r.calling import builtin, join, split
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.indexing import take, take_rows
from jointinla.r.operators import collation, truths
from jointinla.r.tables import height
from jointinla.r.values import Kind


@builtin("c")
def combine(*dots: Any) -> Any:
    items, tags = split(dots)
    present = [item for item in items if item is not None]
    if present and all(map(v.is_factor, present)):
        levels = list(dict.fromkeys(level for item in present for level in v.levels_of(item)))
        return factor(np.concatenate([v.texts(item) for item in present]), v.objects(levels))
    kind = max(map(v.kind_of, items), default=Kind.NULL)
    v.check_size(sum(map(v.length, items)))
    parts = [v.cells(v.cells(item) if v.is_factor(item) else item, kind) for item in items]
    names = None
    if tags or any(v.names_of(item) for item in items):
        names = [
            name for tag, item in zip(tags or [""] * len(items), items, strict=True) for name in _tagged(tag, item)
        ]
    return v.make(np.concatenate(parts), kind, names) if parts else None


def _tagged(tag: str, item: Any) -> Sequence[str]:
    own = v.names_of(item) or [""] * v.length(item)
    if not tag:
        return own
    return [f"{tag}.{name}" if name else f"{tag}{at}" if len(own) > 1 else tag for at, name in enumerate(own, 1)]


@builtin("list")
def list_(*dots: Any) -> Any:
    return v.make_list(*split(dots))


@builtin("unlist")
def unlist(x: Any, *, use_names: bool = True) -> Any:
    if not v.is_list(x):
        return x
    flat = combine(*join(map(unlist, v.elements(x)), v.names_of(x)))
    return flat if use_names else unname(flat)


@builtin("unname")
def unname(obj: Any) -> Any:
    if v.is_frame(obj):
        raise Unsupported("a data frame needs its names")
    return obj if v.is_factor(obj) else v.make(v.cells(obj), v.kind_of(obj), None, getattr(obj, "shape", ()))


@builtin("append")
def append(x: Any, values: Any, after: Any = None) -> Any:
    at = np.arange(v.length(x))
    cut = len(at) if after is None else v.count(after, "after")
    return combine(take(x, at[:cut]), values, take(x, at[cut:]))


@builtin("rep")
def rep(x: Any, times: Any = 1, length_out: Any = None, each: Any = 1) -> Any:
    v.check_size(v.length(x) * (each := v.count(each, "each")))
    at = np.repeat(np.arange(v.length(x)), each)
    if length_out is not None:
        return take(x, v.recycle(at, v.count(length_out, "length.out")))
    counts = v.numbers(times)
    if len(counts) not in (1, len(at)) or not (counts >= 0).all():
        raise RError("times must be one count, or one for each element")
    v.check_size(counts.sum() * (len(at) if len(counts) == 1 else 1))
    return take(x, np.tile(at, int(counts[0])) if len(counts) == 1 else np.repeat(at, counts.astype(int)))


@builtin(":", python="colon")
def colon(start: Any, end: Any) -> Array:
    start, end = v.number(start, "each end of a range"), v.number(end, "each end of a range")
    return start + np.copysign(np.arange(v.check_size(abs(end - start) + 1 + 1e-7)), end - start)


@builtin("seq", "seq.int")
def seq(from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None, along_with: Any = ...) -> Array:
    if along_with is not ...:
        length_out = v.length(along_with)
    if to is None and by is None and length_out is None:
        return colon(1, from_) if v.length(from_) == 1 and v.kind_of(from_) is Kind.NUMBER else seq_along(from_)
    start, end, step = (None if z is None else v.number(z, "each of from, to and by") for z in (from_, to, by))
    if length_out is not None:
        size = v.count(np.ceil(v.numbers(length_out)), "length.out")
        if start is not None and end is not None:
            if step is not None:
                raise RError("too many arguments")
            return np.linspace(start, end, size)
        steps = np.arange(size) * (1.0 if step is None else step)
        return end - steps[::-1] if end is not None else (1 if start is None else start) + steps
    start, end = 1.0 if start is None else start, 1.0 if end is None else end
    if step is None or start == end:
        return colon(start, end)
    if (end - start) * step <= 0:
        raise RError("wrong sign in 'by' argument")
    made = start + step * np.arange(v.check_size((end - start) / step + 1 + 1e-10))
    return np.minimum(made, end) if step > 0 else np.maximum(made, end)


@builtin("seq_along")
def seq_along(along_with: Any) -> Array:
    return np.arange(1.0, v.length(along_with) + 1)


@builtin("vector", python="new_vector")
def new_vector(mode: str = "logical", length: Any = 0) -> Any:
    fills = {"logical": False, "numeric": 0.0, "double": 0.0, "integer": 0.0, "character": "", "list": v.List([None])}
    if mode not in fills:
        raise Unsupported(f"there are no vectors of mode {mode!r} here")
    return rep(fills[mode], length)


for _mode in ("logical", "numeric", "double", "integer", "character"):
    builtin(_mode)((lambda mode: lambda length=0: new_vector(mode, length))(_mode))


def _atoms(x: Any) -> Any:
    """A list of single values as a vector."""
    if v.is_list(x) and any(v.length(item) != 1 for item in v.elements(x)):
        raise RError("a list cannot be converted unless each element is one value")
    return unlist(x)


@builtin("as.numeric", "as.double")
def as_numeric(x: Any) -> Array:
    return v.cells(_atoms(x), Kind.NUMBER)


@builtin("as.logical")
def as_logical(x: Any) -> Any:
    if not v.is_factor(x := _atoms(x)) and v.kind_of(x) is not Kind.TEXT:
        return v.make(truths(x), Kind.LOGICAL)
    known = dict.fromkeys(["TRUE", "true", "True", "T"], 1.0) | dict.fromkeys(["FALSE", "false", "False", "F"], 0.0)
    return v.make(np.array([known.get(word, np.nan) for word in v.texts(x)], float), Kind.LOGICAL)


@builtin("as.character")
def as_character(x: Any) -> Any:
    return v.make(v.texts(_atoms(x)), Kind.TEXT)


@builtin("as.vector")
def as_vector(x: Any) -> Any:
    if v.is_list(x):
        return v.make_list(v.elements(x), v.names_of(x))
    return as_character(x) if v.is_factor(x) else v.make(v.cells(x), v.kind_of(x))


def _keys(x: Any) -> Array:
    """One number for each element, or each row of a table, that is equal where they are."""
    if v.is_frame(x) or v.is_matrix(x):
        columns = v.elements(x) if v.is_frame(x) else list(v.cells(x).reshape(x.shape[::-1]))
        return np.unique(np.column_stack([_keys(column) for column in columns]), axis=0, return_inverse=True)[1].ravel()
    return pd.factorize(v.vector(x))[0]


@builtin("duplicated")
def duplicated(x: Any, *, fromLast: bool = False) -> Array:
    return pd.Index(_keys(x)).duplicated("last" if fromLast else "first")


@builtin("unique")
def unique(x: Any) -> Any:
    kept = take_rows(x, np.flatnonzero(~duplicated(x)))
    return kept if v.is_frame(x) or v.is_matrix(x) else unname(kept)


def ranks(x: Any) -> Array:
    """Numbers in the order of the elements."""
    return v.cells(factor(x) if v.kind_of(x) is Kind.TEXT else x, Kind.NUMBER)


@builtin("order")
def order(*items: Any, decreasing: bool = False) -> Array:
    return np.lexsort([-ranks(item) if decreasing else ranks(item) for item in reversed(items)]) + 1.0


@builtin("sort")
def sort(x: Any, decreasing: bool = False) -> Any:
    at = order(x, decreasing=decreasing).astype(int) - 1
    return take(x, at[~pd.isna(v.cells(x))[at]])


@builtin("match")
def match(x: Any, table: Any, nomatch: Any = np.nan) -> Array:
    x, table = _atoms(x), _atoms(table)
    is_text = any(v.is_factor(z) or v.kind_of(z) is Kind.TEXT for z in (x, table))
    wanted, known = (v.texts(z) if is_text else v.vector(z) for z in (x, table))
    keys = pd.factorize(np.concatenate([known, wanted]), use_na_sentinel=False)[0]
    first = np.unique(keys, return_index=True)[1][keys[len(known) :]]
    return np.where(first < len(known), first + 1.0, nomatch)


@builtin("%in%", python="is_in")
def is_in(x: Any, table: Any) -> Array:
    return match(x, table) > 0


@builtin("which")
def which(x: Any) -> Any:
    if v.kind_of(x) is not Kind.LOGICAL:
        raise RError("argument to 'which' is not logical")
    return take(v.make(seq_along(x), Kind.NUMBER, v.names_of(x)), np.flatnonzero(v.cells(x) == 1))


@builtin("factor")
def factor(x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None) -> pd.Categorical:
    if levels is None:
        known = unique(take(x, np.flatnonzero(~pd.isna(v.cells(x)))))
        is_text = v.kind_of(x) is Kind.TEXT
        levels = unique(as_character(v.objects(sorted(v.texts(known), key=collation)) if is_text else sort(known)))
    names = v.objects(name for name in v.texts(levels) if name is not None)
    codes = match(as_character(x), v.make(names, Kind.TEXT), 0).astype(int) - 1
    if labels is not None:
        given = v.texts(labels)
        if len(given) not in (1, len(names)):
            raise RError(f"there are {len(names)} levels, but {len(given)} labels")
        merged, names = pd.factorize(given if len(given) == len(names) else given[0] + v.texts(seq_along(names)))
        codes = np.append(merged, -1)[codes]
    ordered = v.is_factor(x) and x.ordered if ordered is None else bool(ordered)
    return pd.Categorical.from_codes(codes, pd.Index(names, object), ordered)


@builtin("as.factor")
def as_factor(x: Any) -> pd.Categorical:
    return x if v.is_factor(x) else factor(x)


@builtin("relevel")
def relevel(x: Any, ref: Any) -> pd.Categorical:
    levels = v.levels_of(x) if v.is_factor(x) and not x.ordered else []
    first = ref if isinstance(ref, str) else dict(enumerate(levels, 1)).get(v.count(ref, "ref"))
    if first not in levels:
        raise RError("ref must be a level of an unordered factor")
    return factor(x, v.objects(sorted(levels, key=lambda level: level != first)))


def _end(x: Any, n: Any, from_start: bool) -> Any:
    at = np.arange(len(x) if v.is_frame(x) else height(x))
    size = int(min(v.number(n, "n"), len(at)))
    return take_rows(x, at[:size] if from_start else at[::-1][:size][::-1])


def labels(names: v.Names) -> Any:
    return None if names is None else v.make(v.objects(names), Kind.TEXT)


builtin("head")(lambda x, n=6: _end(x, n, from_start=True))
builtin("tail")(lambda x, n=6: _end(x, n, from_start=False))
builtin("rev")(lambda x: x.iloc[:, ::-1] if v.is_frame(x) else take(x, np.arange(v.length(x))[::-1]))
builtin("rep_len")(lambda x, length_out: unname(rep(x, length_out=length_out)))
builtin("seq_len")(lambda length_out: np.arange(1.0, v.count(length_out, "the length") + 1))
builtin("length")(v.length)
builtin("lengths")(lambda x: v.make(np.array([*map(v.length, v.elements(x))], float), Kind.NUMBER, v.names_of(x)))
builtin("names")(lambda x: labels(v.names_of(x)))
builtin("levels")(lambda x: labels(v.levels_of(x)) if v.is_factor(x) else None)
builtin("nlevels")(lambda x: len(x.categories) if v.is_factor(x) else 0)
builtin("as.integer")(lambda x: np.trunc(as_numeric(x)))
builtin("as.list")(lambda x: v.make_list(v.elements(x), v.names_of(x)))
builtin("union")(lambda x, y: unique(combine(as_vector(x), as_vector(y))))
builtin("intersect")(lambda x, y: unique(take(as_vector(x), np.flatnonzero(is_in(x, y)))))
builtin("setdiff")(lambda x, y: unique(take(as_vector(x), np.flatnonzero(~is_in(x, y)))))
builtin("identity", "I", "suppressMessages", "suppressPackageStartupMessages")(lambda x: x)
builtin("is.null")(lambda x: x is None)
builtin("is.numeric")(lambda x: v.kind_of(x) is Kind.NUMBER and not v.is_factor(x))
builtin("is.character")(lambda x: v.kind_of(x) is Kind.TEXT)
builtin("is.logical")(lambda x: v.kind_of(x) is Kind.LOGICAL)
builtin("is.function")(lambda x: callable(x))
builtin("is.factor")(v.is_factor)
builtin("is.list")(v.is_list)
builtin("is.matrix")(lambda x: isinstance(x, np.ndarray) and x.ndim == 2)
builtin("is.data.frame")(v.is_frame)
