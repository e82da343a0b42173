"""R's `[`, `[[` and `$`. Subscripts count from 1, and `...` stands for an empty one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.errors import some, suggest
from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.tables import as_table, make_frame, unique_names
from jointinla.r.values import Kind, Names


def positions(subscript: Any, size: int, names: Names) -> Array:
    """The positions from 0 that a subscript picks. NA is -1, and an unknown name gets a new one past the end."""
    if subscript is ...:
        return np.arange(size)
    kind = v.kind_of(subscript)
    if kind is Kind.TEXT:
        known = {name: at for at, name in reversed(list(enumerate(names or ()))) if name}
        new: dict[str, int] = {}
        found = [known[name] if name in known else new.setdefault(name, size + len(new)) for name in v.texts(subscript)]
        return np.array(found, int)
    flat = v.cells(subscript, Kind.NUMBER)
    if kind is Kind.LOGICAL:
        flat = v.recycle(flat, max(size, len(flat))) if len(flat) else flat
        return np.where(np.isnan(flat), -1, np.arange(len(flat)))[flat != 0]
    flat = np.trunc(flat)
    if (flat < 0).any():
        if not (flat <= 0).all():
            raise RError("negative subscripts cannot be mixed with positive ones or NA")
        return np.flatnonzero(~np.isin(np.arange(1, size + 1), -flat))
    return np.where(np.isfinite(flat), np.minimum(flat, 2.0**62), 0)[flat != 0].astype(int) - 1


def inside(subscript: Any, size: int, names: Names) -> Array:
    """Positions that must exist, as those of a matrix must."""
    at = positions(subscript, size, names)
    if (at >= size).any():
        wanted = f": there is no {some(v.texts(subscript)[at >= size])}" if v.kind_of(subscript) is Kind.TEXT else ""
        raise RError(f"subscript out of bounds{wanted}")
    return at


def pick(flat: Array, at: Array) -> Array:
    known = (at >= 0) & (at < len(flat))
    if known.all():
        return flat[at]
    picked = np.full(len(at), None if flat.dtype == object else np.nan)
    picked[known] = flat[at[known]]
    return picked


def pick_names(names: Names, at: Array) -> Names:
    return None if names is None else [names[i] if 0 <= i < len(names) else "<NA>" for i in at.tolist()]


def take(x: Any, at: Array) -> Any:
    """The elements at these positions, with NA where there is none."""
    if v.is_factor(x):
        return x.take(np.where(at < len(x), at, -1), allow_fill=True)
    kind = v.kind_of(x)
    flat = v.cells(x) if kind is Kind.LIST else v.vector(x)
    return v.make(pick(flat, at), kind, pick_names(v.names_of(x), at))


def take_rows(x: Any, at: Array) -> Any:
    """Rows of a table or a matrix, or elements of a vector."""
    if v.is_matrix(x):
        return _submatrix(x, at, np.arange(x.shape[1]))
    if not v.is_frame(x):
        return take(x, at)
    if ((at >= 0) & (at < len(x))).all() and (labels := x.index[at]).is_unique:
        return x.iloc[at]
    labels = pd.Index(unique_names(name or "NA" for name in pick(v.objects(v.dimnames_of(x)[0] or ()), at)))
    return make_frame([take_rows(column, at) for column in v.elements(x)], list(x.columns), labels)


def cell_positions(x: Any, subscript: Any) -> Array:
    """The positions that one subscript picks. For a matrix, a matrix of two columns gives rows and columns."""
    if v.is_matrix(x) and v.is_matrix(subscript) and subscript.shape[1] == 2 and v.kind_of(subscript) > Kind.LOGICAL:
        pairs = v.numbers(subscript).reshape(2, -1)
        if not (pairs >= 1).all():
            raise Unsupported("a matrix of subscripts must hold positive numbers")
        return inside(pairs[0], x.shape[0], None) + x.shape[0] * inside(pairs[1], x.shape[1], None)
    return positions(subscript, v.length(x), v.names_of(x))


@builtin("[", python="index")
def index(x: Any, *subscripts: Any, drop: Any = None) -> Any:
    if x is None or not subscripts or (len(subscripts) == 1 and subscripts[0] is ...):
        return x
    if len(subscripts) == 1:
        if not v.is_frame(x):
            return take(_subsettable(x), cell_positions(x, subscripts[0]))
        if v.is_matrix(subscripts[0]):
            return index(v.as_matrix(x), subscripts[0])
        return x.iloc[:, _columns(x, subscripts[0])]
    x = as_table(x)
    if len(subscripts) > 2 or not (v.is_frame(x) or v.is_matrix(x)):
        raise RError("incorrect number of dimensions")
    if v.is_frame(x):
        return _subframe(x, subscripts[0], subscripts[1], drop)
    rows, columns = map(inside, subscripts, x.shape, v.dimnames_of(x), strict=True)
    part = _submatrix(x, rows, columns)
    if (drop is not None and not drop) or 1 not in part.shape:
        return part
    names = [
        found for size, found in zip(part.shape, v.dimnames_of(part), strict=True) if size == v.length(part) and found
    ]
    return v.make(v.cells(part), v.kind_of(part), names[0] if len(names) == 1 else None)


def _subsettable(x: Any) -> Any:
    if v.kind_of(x) is Kind.LIST and not v.is_list(x):
        raise Unsupported(f"{v.describe(x)} cannot be indexed")
    return x


def _submatrix(x: Any, rows: Array, columns: Array) -> Any:
    if sparse.issparse(x) and (rows >= 0).all() and (columns >= 0).all():
        return sparse.csr_array(x)[rows][:, columns]
    v.check_size(len(rows) * len(columns))
    known = ((rows >= 0) & (rows < x.shape[0]))[:, None] & (columns >= 0)
    at = np.where(known, rows[:, None] + x.shape[0] * columns, -1)
    names = v.dimnames_of(x)
    dimnames = pick_names(names[0], rows), pick_names(names[1], columns)
    return v.make(pick(v.vector(x), at.ravel("F")), v.kind_of(x), None, at.shape, dimnames)


def _columns(x: pd.DataFrame, subscript: Any) -> Array:
    at = inside(subscript, x.shape[1], v.names_of(x))
    if (at < 0).any() or len(set(at.tolist())) < len(at):
        raise Unsupported("the columns of a data frame cannot be picked twice, or by NA")
    return at


def _subframe(x: pd.DataFrame, rows: Any, columns: Any, drop: Any) -> Any:
    if v.kind_of(rows) is Kind.TEXT:  # the start of a row's name will do
        names = v.dimnames_of(x)[0] or []
        at = np.array([names.index(full) if (full := complete(name, names)) else -1 for name in v.texts(rows)], int)
    else:
        at = positions(rows, len(x), None)
    chosen = _columns(x, columns)
    if len(chosen) == 1 and (drop is None or drop):
        return take_rows(v.value(x.iloc[:, chosen[0]]), at)
    part = take_rows(x.iloc[:, chosen], at)
    return v.make_list(v.elements(part), v.names_of(part)) if drop and len(at) == 1 else part


def complete(name: str, names: Any) -> str | None:
    """The name itself, or else the only one that starts with it."""
    if name in names:
        return name
    longer = [known for known in names if isinstance(known, str) and known.startswith(name)]
    return longer[0] if len(longer) == 1 else None


@builtin("[[", python="element")
def element(x: Any, *subscripts: Any) -> Any:
    if x is None:
        return None
    if not subscripts or any(v.length(subscript) != 1 for subscript in subscripts):
        raise Unsupported("[[ ]] takes one name or one position")
    if len(subscripts) > 1:
        return take_one(index(x, *subscripts), 0)
    if v.kind_of(subscripts[0]) is Kind.TEXT and v.kind_of(x) is Kind.LIST:
        return _field(x, v.texts(subscripts[0])[0])
    at = inside(
        v.cells(subscripts[0]) if isinstance(subscripts[0], bool) else subscripts[0], v.length(x), v.names_of(x)
    )
    if len(at) != 1 or at[0] < 0:
        raise RError("[[ ]] must pick exactly one element")
    return take_one(_subsettable(x), int(at[0]))


def take_one(x: Any, at: int) -> Any:
    if isinstance(x, Mapping | pd.DataFrame):
        return v.item(x, list(x)[at])
    return x[at] if v.is_list(x) else v.elements(take(x, np.array([at])))[0]


@builtin("$", python="field")
def field(x: Any, name: str) -> Any:
    if x is not None and v.kind_of(x) is not Kind.LIST:
        raise RError("$ operator is invalid for atomic vectors")
    return _field(x, complete(name, v.names_of(x) or ()) or name)


def _field(x: Any, name: str) -> Any:
    if isinstance(x, Mapping | pd.DataFrame) and name in x:
        return v.item(x, name)
    if isinstance(x, Mapping) and not isinstance(x, dict):  # R-INLA's result may well have this field
        raise Unsupported(f"the field {name!r} is not available here. {suggest(name, map(str, x))}")
    if x is None or v.is_list(x):
        return None
    if not hasattr(x, attribute := name.replace(".", "_")) or attribute.startswith("_"):
        raise Unsupported(f"{v.describe(x)} has no field {name!r} here")
    if callable(found := getattr(x, attribute)):  # R code reads Python objects, and never calls into them
        raise Unsupported(f"{name!r} is not a field")
    return found
