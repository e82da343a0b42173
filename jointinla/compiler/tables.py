"""The user's tables, read one column at a time and never changed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_pyarrow_table

from jointinla.algebra.arrays import Array
from jointinla.errors import DataError, some
from jointinla.formula.values import Categories, level_name

NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


class Column:
    def __init__(self, name: str, series: pd.Series) -> None:
        self.name, self.series = name, series

    @cached_property
    def _kind(self) -> str:
        return str(pd.api.types.infer_dtype(self.series))

    @cached_property
    def labels(self) -> Categories:
        """The column as ids or categories, whatever its type. Blank text is missing."""
        try:
            labels = Categories.of(self.series, declared=False)
        except TypeError as error:
            raise DataError(f"Column {self.name!r} holds values that are neither numbers nor text: {error}.") from None
        if self._kind in NUMBERS:
            return labels
        require_distinct(labels.levels, self.name)
        blank = np.array([isinstance(level, str) and not level.strip() for level in labels.levels] + [True])
        return replace(labels, codes=np.where(blank[labels.codes], -1, labels.codes))

    @cached_property
    def missing(self) -> Array:
        if self._kind in NUMBERS:
            return np.isnan(self._floats)
        return self.labels.codes < 0

    @cached_property
    def values(self) -> Array | Categories:
        """The column as expressions see it."""
        if self._kind in _TIMES or self._kind == "complex":
            raise DataError(
                f"Column {self.name!r} holds {self._kind} values. Make it a number first, such as years since "
                "the first visit: (date - first).dt.days / 365.25."
            )
        if self._kind == "boolean":
            return self._floats == 1
        return self._floats if self._kind in NUMBERS else self.labels

    @cached_property
    def _floats(self) -> Array:
        try:
            return np.asarray(self.series.to_numpy(float, na_value=np.nan))
        except OverflowError:
            raise DataError(f"Column {self.name!r} holds numbers too large to compute with. Rescale it.") from None


class Table:
    """A pandas, Polars or Arrow table or a dict of columns. Vectors in `env` of its length count as its columns."""

    def __init__(self, data: Any, title: str, env: Mapping[str, Any]) -> None:
        self.title, self._env = title, env
        self._columns: dict[str, Column] = {}
        if isinstance(data, Mapping):
            data = _from_columns(data, title)
        if not is_table(data):
            raise DataError(
                f"{title} must be a pandas, Polars or Arrow table or a dict of columns, not {type(data).__name__}."
            )
        # A shallow copy: a fit must not follow what the user later does to the table.
        self._frame = data.copy(deep=False) if isinstance(data, pd.DataFrame) else _wrap(data, title)
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(self._frame))
        self.names = [name for name in self._frame.columns if isinstance(name, str)]
        self._known = set(self.names)

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str | None) -> bool:
        if name is None:
            return False
        value = self._env.get(name)
        is_vector = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
        return name in self._known or (is_vector and len(self._env[name]) == len(self) > 1)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Column(name, self._series(name) if name in self._known else self._from_env(name))
        return self._columns[name]

    def with_columns(self, columns: Mapping[str, Any]) -> Table:
        """Of a pandas table. What has been learnt of its other columns is shared."""
        other = Table(self._frame.assign(**columns), self.title, self._env)
        other._columns = {
            name: self[name] for name in self.names if name not in columns and self.names.count(name) == 1
        }
        return other

    def to_pandas(self, copy: bool = True) -> pd.DataFrame:
        if isinstance(self._frame, pd.DataFrame):
            return self._frame.copy(deep=copy)
        return pd.DataFrame({name: self._series(name) for name in self.names})

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        """Those of the columns that the table has, as they were given and with the rows numbered."""
        series = {name: self[name].series.reset_index(drop=True) for name in names if name in self}
        return pd.DataFrame(series, pd.RangeIndex(len(self)))

    def describe(self, rows: Array) -> str:
        """Name some rows, for a message."""
        shown = some(self.index[rows[:5]].tolist()) + (", ..." if len(rows) > 5 else "")
        return f"{len(rows)} row{'s' * (len(rows) > 1)} of {self.title} (index {shown})"

    def _series(self, name: str) -> pd.Series:
        if self.names.count(name) > 1:
            raise DataError(f"{self.title} has more than one column called {name!r}. Rename or drop the others.")
        column = self._frame[name]
        if isinstance(column, pd.Series):
            return column.copy()
        if isinstance(column.dtype, nw.Enum):
            return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories))
        if column.dtype == nw.Categorical:
            # Unless it is declared, the order of a dictionary follows the rows, so its levels are sorted.
            ordered = is_pyarrow_table(self._frame.to_native()) and nw.is_ordered_categorical(column)
            levels = column.to_native().combine_chunks().dictionary.to_pylist() if ordered else None
            return pd.Series(pd.Categorical(column.to_list(), levels))
        if column.dtype.is_integer() and 0 < column.null_count() < len(column):
            return pd.Series(pd.array(column.to_list()))  # as floats, long ids would merge
        return pd.Series(column.to_numpy())

    def _from_env(self, name: str) -> pd.Series:
        value = self._env[name]
        if isinstance(value, pd.Series) and not value.index.equals(self.index):
            raise DataError(f"env[{name!r}] has another index than {self.title}. Add it to the table as a column.")
        return pd.Series(value, copy=True)


def read_tables(data: Any, title: str, env: Mapping[str, Any]) -> dict[str | None, Table]:
    """The tables by sub-model name, or the one table under None."""
    if isinstance(data, Mapping) and data and all(is_table(table) for table in data.values()):
        return {name: read_table(table, f"{title}[{name!r}]", env) for name, table in data.items()}
    return {None: read_table(data, title, env)}


def read_table(data: Any, title: str, env: Mapping[str, Any]) -> Table:
    return data if isinstance(data, Table) else Table(data, title, env)


def _from_columns(columns: Mapping[Any, Any], title: str) -> pd.DataFrame:
    indexes = [(name, column.index) for name, column in columns.items() if isinstance(column, pd.Series)]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):  # pandas would align them, and fill the gaps with NaN
            raise DataError(f"The columns {indexes[0][0]!r} and {name!r} of {title} have different indexes. Join them.")
    try:
        return pd.DataFrame(dict(columns))
    except (TypeError, ValueError) as error:
        raise DataError(f"The columns of {title} do not form a table: {error}.") from None


def _wrap(data: Any, title: str) -> Any:
    try:
        return nw.from_native(data, eager_only=True)
    except ValueError as error:  # such as two columns of one name
        raise DataError(f"{title} cannot be read: {error}") from None


def is_table(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping | Table) or is_into_dataframe(data)


def require_distinct(levels: pd.Index, column: str) -> None:
    """Refuse levels such as 1 and "1", which may or may not be meant as the same."""
    if levels.inferred_type.startswith("mixed") and (twice := levels.map(level_name).duplicated()).any():
        raise DataError(
            f"Column {column!r} holds {some(levels[twice].map(level_name))} both as a number and as text. "
            "Give it one type, in every table."
        )
