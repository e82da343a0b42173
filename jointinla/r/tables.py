"""Data frames as pandas tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointinla.r import values as v
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.values import Kind


def height(column: Any) -> int:
    return column.shape[0] if v.is_matrix(column) else v.length(column)


def make_frame(columns: Sequence[Any], names: Sequence[str], index: pd.Index | None = None) -> pd.DataFrame:
    """A table of these columns, of which short ones are recycled. A matrix stays one column, of its rows."""
    if index is None:
        index = pd.RangeIndex(max(map(height, columns), default=0))
    if len(set(names)) < len(names):
        raise Unsupported(f"a data frame cannot have two columns called {Counter(names).most_common(1)[0][0]!r}")
    v.check_size(len(index) * len(columns))
    return pd.DataFrame({name: series(column, index) for name, column in zip(names, columns, strict=True)}, index)


def series(column: Any, index: pd.Index) -> pd.Series:
    rows, size = height(column), len(index)
    if rows != size and not (0 < rows < size and size % rows == 0 and not v.is_matrix(column)):
        raise RError(f"a column of {rows} rows does not fit a data frame of {size}")
    if v.is_matrix(column):
        return pd.Series(v.objects(np.asarray(v.dense(column))), index)
    if (kind := v.kind_of(column)) is Kind.LIST:
        raise Unsupported("a column of a data frame cannot be a list; keep the data in a list() instead")
    if v.is_factor(column):
        return pd.Series(column[v.recycle(np.arange(rows), size)], index)
    flat = v.recycle(v.vector(column), size)
    dtype = object if kind is Kind.TEXT else "boolean" if kind is Kind.LOGICAL and flat.dtype != bool else None
    return pd.Series(flat, index, dtype)


def as_table(x: Any) -> Any:
    """A Python dict of columns as a data frame, and nested lists as a matrix. Anything else stays as it is."""
    if type(x) is dict and x:
        columns = [v.as_matrix(column) if v.is_nested(column) else column for column in v.elements(x)]
        if len(set(map(height, columns))) == 1 and all(v.kind_of(column) < Kind.LIST for column in columns):
            return make_frame(columns, list(x))
    return v.as_matrix(x) if v.is_nested(x) else x


def unique_names(names: Iterable[str], separator: str = ".") -> list[str]:
    """`a, a` becomes `a, a.1`."""
    names = list(names)
    taken, repeats, made = set(names), Counter[str](), []
    for name in names:
        new = name
        while repeats[name] and new in taken:
            new = f"{name}{separator}{repeats[name]}"
            repeats[name] += new in taken
        repeats[name] += 1
        taken.add(new)
        made.append(new)
    return made
