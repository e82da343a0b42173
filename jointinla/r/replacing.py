"""R's replacements, such as `x[i] <- value`. Each gives a new value and leaves the old one as it was."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.r import values as v
from jointinla.r.calling import builtin
from jointinla.r.conditions import RError, Unsupported, warn
from jointinla.r.indexing import cell_positions, inside, pick, positions, take
from jointinla.r.matrices import with_dimnames
from jointinla.r.tables import height, make_frame
from jointinla.r.values import Kind, Names
from jointinla.r.vectors import factor, labels, match


@builtin("[<-", python="with_index")
def with_index(x: Any, *subscripts: Any, value: Any) -> Any:
    subscripts = subscripts or (...,)
    if len(subscripts) > 2 or (len(subscripts) == 2 and not (v.is_frame(x) or v.is_matrix(x))):
        raise RError("incorrect number of subscripts")
    if v.is_frame(x):
        return _in_frame(x, subscripts, value)
    if len(subscripts) == 2:
        rows, columns = map(inside, subscripts, x.shape, v.dimnames_of(x), strict=True)
        at = np.where((rows[:, None] < 0) | (columns < 0), -1, rows[:, None] + x.shape[0] * columns).ravel("F")
        _require_multiple(len(at), value)
        return _put(x, at, value)
    at = cell_positions(x, subscripts[0])
    if value is None and v.is_list(x):
        return take(x, np.setdiff1d(np.arange(v.length(x)), at))
    return _put(x, at, value, _new_names(subscripts[0], at, v.length(x)))


def _require_multiple(size: int, value: Any) -> None:
    if size and size % (v.length(value) or size + 1):
        raise RError(f"{v.length(value)} values cannot replace {size}")


def _new_names(subscript: Any, at: Array, size: int) -> Names:
    return list(dict.fromkeys(v.texts(subscript)[at >= size])) if v.kind_of(subscript) is Kind.TEXT else None


def _put(x: Any, at: Array, value: Any, new_names: Names = None) -> Any:
    """`x` with `value` at these positions, grown if they lie past its end."""
    if v.kind_of(x) is Kind.LIST and not v.is_list(x):
        raise Unsupported(f"{v.describe(x)} cannot be changed")
    if (at < 0).any() and v.length(value) > 1:
        raise RError("NAs are not allowed in subscripted assignments")
    at, old = at[at >= 0], v.length(x)
    if len(at) % (v.length(value) or 1):
        warn("number of items to replace is not a multiple of replacement length")
    if sparse.issparse(x):
        changed = sparse.lil_array(x, dtype=float)
        changed[np.unravel_index(at, x.shape, order="F")] = v.recycle(v.numbers(value), len(at))
        return changed.tocsr()
    size = v.check_size(max(old, at.max(initial=-1) + 1))
    if v.is_factor(x):
        found = match(value, labels(v.levels_of(x)), 0).astype(int) - 1
        if ((found < 0) & ~pd.isna(v.cells(value))).any():
            warn("invalid factor level, NA generated")
        codes = np.append(x.codes, np.full(size - old, -1))
        codes[at] = v.recycle(found, len(at))
        return pd.Categorical.from_codes(codes, dtype=x.dtype)
    value = v.cells(value) if v.is_factor(value) else value
    kind = max(v.kind_of(x), v.kind_of(value))
    flat = pick(v.cells(x, kind), np.arange(size))
    flat[at] = v.recycle(v.cells(value, kind), len(at))
    if size == old:
        return v.like(x, flat, kind)
    names = [*(v.names_of(x) or [""] * old), *(new_names or [""] * (size - old))]
    return v.make(flat, kind, names if any(names) else None)


def _in_frame(x: pd.DataFrame, subscripts: tuple[Any, ...], value: Any) -> pd.DataFrame:
    if len(subscripts) == 1 and v.is_matrix(mask := subscripts[0]):
        if v.kind_of(mask) is not Kind.LOGICAL or mask.shape != x.shape or v.length(value) != 1:
            raise Unsupported("a matrix picks cells of a data frame only if it is logical, and for one value")
        picked = [np.flatnonzero(column == 1) for column in np.asarray(mask).T]
        changed = [_put(old, at, value) if len(at) else old for old, at in zip(v.elements(x), picked, strict=True)]
        return make_frame(changed, list(x.columns), x.index)
    rows, chosen = (..., *subscripts)[-2:]
    names, columns = list(x.columns), positions(chosen, x.shape[1], v.names_of(x))
    new = _new_names(chosen, columns, len(names)) or [f"V{at + 1}" for at in columns if at >= len(names)]
    names, at = [*names, *new], positions(rows, len(x), v.dimnames_of(x)[0] if v.kind_of(rows) is Kind.TEXT else None)
    if not ((columns >= 0) & (columns < len(names))).all():
        raise RError("new columns must follow the old ones, and NA picks none")
    if (at < 0).any() and v.length(value) > 1:
        raise RError("missing values are not allowed in subscripted assignments of data frames")
    if value is None and rows is ...:
        return x.drop(columns=[names[column] for column in columns], errors="ignore")
    index = _grown(x, v.check_size(max(len(x), at.max(initial=-1) + 1)), _new_names(rows, at, len(x)))
    made = dict(zip(x.columns, v.elements(x), strict=True))
    if len(index) > len(x):
        made = {name: take(column, np.arange(len(index))) for name, column in made.items()}
    for column, part in zip(columns, _by_column(value, len(at), len(columns)), strict=True):
        name = names[column]
        made[name] = part if rows is ... else _put(made.get(name, np.full(len(index), None)), at, part)
    return make_frame(list(made.values()), list(made), index)


def _grown(x: pd.DataFrame, size: int, new_names: Names) -> pd.Index:
    if size == len(x):
        return x.index
    if new_names is None and x.index.equals(pd.RangeIndex(len(x))):
        return pd.RangeIndex(size)
    return pd.Index([*(v.dimnames_of(x)[0] or ()), *(new_names or map(str, range(len(x) + 1, size + 1)))])


def _by_column(value: Any, rows: int, columns: int) -> list[Any]:
    if v.is_list(value):
        _require_multiple(columns, value)
        return list(v.recycle(v.cells(value), columns))
    _require_multiple(rows * columns, value)
    at = v.recycle(np.arange(v.length(value)), rows * columns).reshape(columns, rows)
    return [take(value, column) for column in at]


@builtin("[[<-", python="with_element")
def with_element(x: Any, *subscripts: Any, value: Any) -> Any:
    if not subscripts or any(v.length(subscript) != 1 for subscript in subscripts):
        raise Unsupported("[[ ]] takes one name or one position")
    if len(subscripts) == 1 and (x is None or v.is_list(x)):
        if v.is_frame(x) and x.shape == (0, 0) and value is not None and height(value):
            raise RError(f"a column of {height(value)} rows does not fit an empty data frame")
        return with_index(v.List() if x is None else x, *subscripts, value=None if value is None else v.List([value]))
    if v.length(value) != 1:
        raise RError("[[ ]] replaces one element with one value")
    return with_index(x, *subscripts, value=value)


@builtin("$<-", python="with_field")
def with_field(x: Any, name: str, value: Any) -> Any:
    return with_element(x if v.is_list(x) else v.make_list(v.elements(x), v.names_of(x)), name, value=value)


@builtin("names<-")
def with_names(x: Any, value: Any) -> Any:
    if v.is_factor(x) or v.is_matrix(x) or (v.length(value) < v.length(x) and (v.is_frame(x) or value is not None)):
        raise Unsupported("names are given to each element of a vector or a list, or to each column of a data frame")
    if v.length(value) > v.length(x):
        raise RError(f"there are {v.length(value)} names for {v.length(x)} elements")
    names = None if value is None else ["NA" if name is None else name for name in v.texts(value)]
    if v.is_frame(x):
        return make_frame(v.elements(x), names or [], x.index)
    return v.make(v.cells(x), v.kind_of(x), names)


@builtin("colnames<-")
def with_colnames(x: Any, value: Any) -> Any:
    return with_names(x, value) if v.is_frame(x) else with_dimnames(x, v.List([labels(v.dimnames_of(x)[0]), value]))


@builtin("rownames<-", "row.names<-")
def with_rownames(x: Any, value: Any) -> Any:
    if not v.is_frame(x):
        return with_dimnames(x, v.List([value, labels(v.dimnames_of(x)[1])]))
    index = pd.RangeIndex(len(x)) if value is None else pd.Index(v.texts(value))
    if len(index) != len(x) or not index.is_unique:
        raise RError("each row needs a name of its own")
    return x.set_axis(index)


@builtin("dim<-")
def with_dim(x: Any, value: Any) -> Any:
    shape = [int(size) for size in v.numbers(value)]
    if len(shape) not in (0, 2) or v.is_factor(x) or v.is_list(x):
        raise Unsupported("only a vector takes dimensions, and then two")
    if shape and shape[0] * shape[1] != v.length(x):
        raise RError(f"these dimensions do not hold {v.length(x)} elements")
    return v.make(v.cells(x), v.kind_of(x), None, shape)


@builtin("levels<-")
def with_levels(x: Any, value: Any) -> Any:
    if not v.is_factor(x) or v.is_list(value) or v.length(value) != len(x.categories):
        raise Unsupported("levels are given to a factor, one for each that it has")
    return factor(x, labels(v.levels_of(x)), value)


@builtin("diag<-")
def with_diag(x: Any, value: Any) -> Any:
    if not v.is_matrix(x) or v.length(value) not in (1, min(x.shape)):
        raise RError("a diagonal takes one value, or one for each of its cells")
    return _put(x, np.arange(min(x.shape)) * (x.shape[0] + 1), value)


@builtin("modifyList")
def modify_list(x: Any, val: Any) -> Any:
    for name, new in zip(v.names_of(val) or (), v.elements(val), strict=False):
        old = x[name] if name in (v.names_of(x) or ()) else None
        x = with_field(x, name, modify_list(old, new) if v.is_list(old) and v.is_list(new) else new) if name else x
    return x


builtin("setNames")(lambda object_, nm: with_names(object_, nm))


builtin("replace")(lambda x, list, values: with_index(x, list, value=values))
