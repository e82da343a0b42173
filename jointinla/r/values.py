"""R's values as Python values, and the conversions between their kinds.

A vector is a NumPy array, or a Python scalar if it has one element and no name. NaN is NA, and so is None in text.
A factor is a Categorical, a matrix has two dimensions and may be sparse, and None is NULL.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.r.conditions import RError, Unsupported, warn
from jointinla.r.numerals import numeral, read_numeral

MOST_CELLS = 50_000_000

Names = Sequence[str] | None


class _LogicalNA(float):
    """A NaN that counts as logical, as R's plain NA does."""


NA = _LogicalNA("nan")


class Kind(IntEnum):
    """In the order in which R promotes them."""

    NULL = 0
    LOGICAL = 1
    NUMBER = 2
    TEXT = 3
    LIST = 4


class Labelled(np.ndarray):
    """An array with R's attributes. NumPy's own operations drop them."""

    names: Names = None
    dimnames: tuple[Names, Names] = (None, None)
    logical = False  # floats that stand for TRUE, FALSE and NA


class List(list[Any]):
    """An R list without names. A plain Python list of scalars is a vector instead."""


class NamedList(dict[Any, Any]):
    """An R list with names. An element that has none is filed under its position."""


_SCALARS = (str, float, int, np.generic, type(None), type(pd.NA))
_READY = {type(None), bool, int, float, str, _LogicalNA, Labelled, List, NamedList, dict, pd.DataFrame, pd.Categorical}


def value(x: Any) -> Any:
    """`x` as one of the types above. Nested lists stay as they are: they may be rows or columns."""
    if type(x) in _READY:
        return x
    if isinstance(x, np.ndarray):
        if x.ndim == 0:
            return x.item()
        return x if x.dtype.kind in "fiub" else _from_objects(x.astype(object) if x.dtype.kind == "U" else x)
    if isinstance(x, np.generic):
        return x.item()
    if isinstance(x, list | tuple | range):
        return _from_objects(np.array(x, object)) if all(isinstance(item, _SCALARS) for item in x) else x
    if isinstance(x, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Categorical(x) if isinstance(x.dtype, pd.CategoricalDtype) else value(np.asarray(x))
    if is_into_series(x):
        return value(_from_series(nw.from_native(x, series_only=True)))
    if is_into_dataframe(x) and not isinstance(x, pd.DataFrame):
        table = nw.from_native(x, eager_only=True)
        return pd.DataFrame({name: _from_series(table[name]) for name in table.columns})
    return x


def _from_series(series: Any) -> Any:
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_list(), series.dtype.categories)
    return pd.Categorical(series.to_list()) if series.dtype == nw.Categorical else series.to_numpy()


def _from_objects(x: Array) -> Any:
    missing = pd.isna(x)
    found = pd.api.types.infer_dtype(x[~missing])
    if found == "string" or (found == "empty" and isinstance(x, Labelled)):
        return np.where(missing, None, x) if missing.any() else x  # type: ignore[call-overload]
    if found in ("boolean", "empty"):
        return make(np.where(missing, np.nan, x).astype(float).ravel("F"), Kind.LOGICAL, shape=x.shape)
    if found == "integer" and not missing.any() and np.abs(x).max() < 2**63:
        return x.astype(np.int64)  # as floats, long ids would merge
    if found in ("integer", "floating", "mixed-integer-float", "decimal"):
        return np.where(missing, np.nan, x).astype(float)
    if x.ndim == 1 and all(isinstance(item, list | np.ndarray) for item in x):
        return as_matrix(list(x))  # a column of a table that holds the rows of a matrix
    raise Unsupported(f"values must be all numbers or all text, not {found} ones")


def simplest(x: Any) -> Any:
    """A vector of one unnamed element as a scalar."""
    if not isinstance(x, np.ndarray) or x.shape != (1,) or names_of(x) is not None or x[0] is None:
        return x
    return NA if getattr(x, "logical", False) else x.item()


def vector(x: Any) -> Any:
    """`x` as a factor, or as a plain array of one dimension: numbers, booleans, or objects that are text or None."""
    x = value(x)
    if is_factor(x):
        return x
    if isinstance(x, np.ndarray):
        return np.asarray(x).ravel("F")
    if kind_of(x) is Kind.LIST:
        raise RError("a vector is needed here, not a list or a table")
    return np.array([x]) if isinstance(x, bool) else cells(x)


def is_factor(x: Any) -> bool:
    return isinstance(x, pd.Categorical)


def is_frame(x: Any) -> bool:
    return isinstance(x, pd.DataFrame)


def is_matrix(x: Any) -> bool:
    return (isinstance(x, np.ndarray) and x.ndim == 2) or sparse.issparse(x)


def is_nested(x: Any) -> bool:
    """Whether `x` is a Python list of lists, which is a matrix where one is needed."""
    return type(x) in (list, tuple) and all(isinstance(row, list | tuple | np.ndarray) for row in x)


def kind_of(x: Any) -> Kind:
    if isinstance(x, np.ndarray):
        if x.dtype.kind == "b" or getattr(x, "logical", False):
            return Kind.LOGICAL
        return Kind.TEXT if x.dtype.kind == "O" else Kind.NUMBER
    if isinstance(x, bool | _LogicalNA):
        return Kind.LOGICAL
    if isinstance(x, float | int) or is_factor(x) or sparse.issparse(x):
        return Kind.NUMBER
    return Kind.NULL if x is None else Kind.TEXT if isinstance(x, str) else Kind.LIST


def is_list(x: Any) -> bool:
    return isinstance(x, Sequence | Mapping | pd.DataFrame) and not isinstance(x, str)


def length(x: Any) -> int:
    if isinstance(x, np.ndarray) or sparse.issparse(x):
        return math.prod(x.shape)
    if is_frame(x):
        return x.shape[1]
    return len(x) if is_list(x) or is_factor(x) else int(x is not None)


def names_of(x: Any) -> Names:
    if isinstance(x, Mapping | pd.DataFrame):
        return [key if isinstance(key, str) else "" for key in x] or None
    return x.names if isinstance(x, Labelled) else None


def dimnames_of(x: Any) -> tuple[Names, Names]:
    if is_frame(x):  # pandas numbers rows from 0
        rows = x.index + 1 if x.index.dtype.kind in "iu" else x.index
        return list(map(str, rows)), list(map(str, x.columns))
    return x.dimnames if isinstance(x, Labelled) else (None, None)


def elements(x: Any) -> list[Any]:
    """What a loop over `x` sees."""
    if isinstance(x, Mapping | pd.DataFrame):
        return [simplest(value(item(x, key))) for key in x]
    if is_list(x):
        return list(map(value, x))
    if is_factor(x):
        return [x[i : i + 1] for i in range(len(x))]
    if (kind := kind_of(x)) is Kind.LIST:
        return [x]
    if kind is Kind.LOGICAL:
        return [NA if math.isnan(cell) else bool(cell) for cell in cells(x)]
    return [make(objects([None]), kind) if cell is None else cell for cell in cells(x).tolist()]


def item(x: Any, key: Any) -> Any:
    """An element of a list. Those of a fit take the shapes that R-INLA gives them."""
    found = x[key]
    if isinstance(x, dict | pd.DataFrame):
        return found
    if key == "mlik":
        found = pd.Series(found, [f"log marginal-likelihood ({kind})" for kind in ("integration", "Gaussian")])
    if isinstance(found, pd.Series):
        named = make(found.to_numpy(float), Kind.NUMBER, list(map(str, found.index)))
        return as_matrix(named) if key in ("mlik", "latent") else named
    return as_matrix(found) if is_frame(found) and list(found) == ["x", "y"] else found


def objects(items: Iterable[Any]) -> Array:
    return np.fromiter(items, object)


def cells(x: Any, kind: Kind | None = None) -> Array:
    """The elements, column by column, converted to `kind`. Logical values are floats, and a factor gives its codes."""
    own = kind_of(x)
    kind = own if kind is None else kind
    if kind is Kind.LIST:
        return objects(elements(x))
    if own is Kind.LIST:
        raise RError(f"{'text' if kind is Kind.TEXT else 'a number'} is needed here, not {describe(x)}")
    if is_factor(x):
        if kind is Kind.TEXT:
            return objects([*levels_of(x), None])[x.codes]
        return np.where(x.codes < 0, np.nan, x.codes + 1.0)
    flat = np.asarray(dense(x) if x is not None else [], object if own is Kind.TEXT else float).ravel("F")
    if (own is Kind.TEXT) == (kind is Kind.TEXT):
        return flat
    if kind is Kind.TEXT:
        distinct, at = np.unique(flat, return_inverse=True)
        spell = (lambda cell: "TRUE" if cell else "FALSE") if own is Kind.LOGICAL else numeral
        return objects(None if math.isnan(cell) else spell(cell) for cell in distinct.tolist())[at]
    read = [math.nan if cell is None else read_numeral(cell) for cell in flat]
    if None in read:
        warn("NAs introduced by coercion")
    return np.array(read, float)


def describe(x: Any) -> str:
    return "a data frame" if is_frame(x) else "a list" if is_list(x) else "a function" if callable(x) else "this object"


def levels_of(x: pd.Categorical) -> list[str]:
    return list(texts(value(x.categories)))


def texts(x: Any) -> Array:
    return cells(x, Kind.TEXT)


def numbers(x: Any) -> Array:
    """The cells of `x` for arithmetic, which takes neither text nor factors."""
    if is_factor(x) or kind_of(x) is Kind.TEXT:
        raise RError(f"a number is needed here, not {'a factor' if is_factor(x) else 'text'}")
    return cells(x, Kind.NUMBER)


def number(x: Any, what: str) -> float:
    if len(found := numbers(x)) != 1 or math.isnan(found[0]):
        raise RError(f"{what} must be one number")
    return float(found[0])


def count(x: Any, what: str) -> int:
    if (found := number(x, what)) < 0:
        raise RError(f"{what} must not be negative")
    return check_size(found)


def check_size(size: float) -> int:
    if not size <= MOST_CELLS:
        raise Unsupported(f"a vector or a dense matrix can have at most {MOST_CELLS:,} elements")
    return int(size)


def dense(x: Any) -> Any:
    if not sparse.issparse(x):
        return x
    check_size(length(x))
    return x.toarray()


def recycle(x: Array, size: int) -> Array:
    if len(x) == size:
        return x
    if size and not len(x):
        raise RError("a vector of length zero cannot be recycled")
    return np.tile(x, -(-size // max(len(x), 1)))[:size]


def make(
    flat: Array,
    kind: Kind,
    names: Names = None,
    shape: Sequence[int] = (),
    dimnames: tuple[Names, Names] = (None, None),
) -> Any:
    """The value that has these cells."""
    if kind is Kind.NULL:
        return None
    if kind is Kind.LIST:
        if len(shape) == 2:
            raise Unsupported("a matrix cannot hold lists")
        return make_list(flat, names)
    logical = kind is Kind.LOGICAL and flat.dtype.kind == "f" and bool(np.isnan(flat).any())
    if kind is Kind.LOGICAL and not logical:
        flat = flat.astype(bool)
    if len(shape) == 2:
        flat, names = flat.reshape(shape, order="F"), None
    if not logical and kind is not Kind.TEXT and names is None and dimnames[0] is None and dimnames[1] is None:
        return flat
    labelled = flat.view(Labelled)
    labelled.names, labelled.dimnames, labelled.logical = None if names is None else list(names), dimnames, logical
    return labelled


def like(x: Any, flat: Array, kind: Kind) -> Any:
    """New cells in the shape of `x`, under its names."""
    if is_frame(x):
        return make(flat, kind, None, x.shape, dimnames_of(x))
    return make(flat, kind, names_of(x), getattr(x, "shape", ()), dimnames_of(x))


def make_list(items: Iterable[Any], names: Names = None) -> Any:
    if names is None or not any(names):
        return List(items)
    made = NamedList((name or position, item) for position, (name, item) in enumerate(zip(names, items, strict=True)))
    if len(made) < len(names):
        raise Unsupported(
            f"a list cannot have two elements called {next(n for n in names if n and names.count(n) > 1)!r}"
        )
    return made


def as_matrix(x: Any) -> Any:
    """`x` as a matrix: nested lists are its rows, and a vector is one column."""
    if is_matrix(x := value(x)):
        return x
    if is_nested(x):
        if len({len(row) for row in x}) > 1:
            raise RError("the rows of a matrix must have one length")
        return value(np.array(x, object))
    if is_frame(x):
        columns = elements(x)
        if any(map(is_matrix, columns)):
            raise Unsupported("a data frame that holds a matrix cannot become one")
        kind = max((Kind.TEXT if is_factor(column) else kind_of(column) for column in columns), default=Kind.LOGICAL)
        flat = np.concatenate([cells(None, kind), *(cells(column, kind) for column in columns)])
        rows, names = dimnames_of(x)
        return make(flat, kind, None, x.shape, (None if x.index.equals(pd.RangeIndex(len(x))) else rows, names))
    kind = Kind.TEXT if is_factor(x) else kind_of(x)
    return make(cells(x, kind), kind, None, (length(x), 1), (names_of(x), None))
