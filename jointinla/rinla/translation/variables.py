"""The names that a call may use, and the values that they must have."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.columns import LARGEST
from jointinla.errors import ArgumentError, DataError, some
from jointinla.formula.parser import parse
from jointinla.formula.syntax import Node
from jointinla.r import evaluate
from jointinla.r import values as v
from jointinla.r.conditions import RError, Unsupported
from jointinla.rinla.translation.functions import FUNCTIONS


class Data(Mapping[str, Any]):
    """The columns of a table or the entries of a list, each converted once, when it is first used."""

    def __init__(self, data: Any) -> None:
        self._given = {} if data is None else v.value(data)
        if not isinstance(self._given, Mapping | pd.DataFrame):
            raise ArgumentError("data must be a table, or a list or dict whose entries have names.")
        self._names = [name for name in self._given if isinstance(name, str)]
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._read:
            if self._names.count(name) > 1:
                raise DataError(f"data has two columns called {name!r}. Rename one.")
            try:
                self._read[name] = v.value(self._given[name])
            except (RError, Unsupported) as error:
                raise DataError(f"Cannot read {name!r} in data: {error}.") from None
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._given

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Variables:
    """Names are looked up in the data, and then in each of `envs`."""

    def __init__(self, data: Any, *envs: Mapping[str, Any]) -> None:
        self.data = data if isinstance(data, Data) else Data(data)
        self._scope: Mapping[str, Any] = ChainMap(self.data, *envs)  # type: ignore[arg-type]

    def __call__(self, node: Node) -> Any:
        return evaluate(node, self._scope, FUNCTIONS)

    def per_row(self, name: str, given: Any, rows: int) -> Array:
        """An argument such as `E`: numbers, or an expression that gives them. One number stands for every row."""
        if isinstance(given, str):
            if given in self.data:
                given = self.data[given]
            elif len(statements := parse(given)) == 1:
                (given,) = statements
        values = numbers(name, self(given) if isinstance(given, Node) else given)
        return np.repeat(values, rows) if len(values) == 1 else of_length(name, values, rows)


def vector(name: str, given: Any) -> Any:
    """Numbers, booleans, text or a factor."""
    try:
        value = v.value(given)
        if v.is_matrix(value) and 1 not in value.shape:
            raise RError(f"a vector is needed here, not a matrix of {value.shape[1]} columns")
        return v.vector(v.dense(value))
    except (RError, Unsupported) as error:
        raise DataError(f"Cannot read {name}: {error}.") from None


def numbers(name: str, given: Any) -> Array:
    """NaN stands for NA."""
    if v.is_factor(values := vector(name, given)) or values.dtype == object:
        raise DataError(f"{name} must be numbers, but it holds text or a factor: {some(values[:3])}. Convert it.")
    return bounded(name, np.asarray(values, float))


def bounded(name: str, values: Array) -> Array:
    if (wild := np.abs(values) > LARGEST).any():
        rows = at_rows(np.asarray(wild.reshape(len(values), -1).any(axis=1)))
        raise DataError(f"{name} is infinite or beyond {LARGEST:g} in {rows}. Correct those values, or set them to NA.")
    return values


def of_length(name: str, values: Any, rows: int) -> Any:
    if len(values) != rows:
        raise DataError(f"{name} has {len(values)} values, but there are {rows} rows. Pad it with NA to that length.")
    return values


def number(name: str, given: Any) -> float:
    if len(values := numbers(name, given)) != 1 or np.isnan(values[0]):
        raise ArgumentError(f"{name} must be one number.")
    return float(values[0])


def count(name: str, given: Any) -> int:
    if not 1 <= (value := number(name, given)) <= v.MOST_CELLS or value != int(value):
        raise ArgumentError(f"{name} must be a whole number from 1 to {v.MOST_CELLS:,}, not {value:g}.")
    return int(value)


def flag(name: str, given: Any) -> bool:
    if isinstance(given, str) or (values := vector(name, given)).tolist() not in ([0], [1]):
        raise ArgumentError(f"{name} must be TRUE or FALSE.")
    return bool(values[0])


def words(name: str, given: Any) -> list[str]:
    found: list[str] = vector(name, given).tolist()
    if not all(isinstance(word, str) for word in found):
        raise ArgumentError(f"{name} must be text in quotes.")
    return found


def word(name: str, given: Any) -> str:
    if len(found := words(name, given)) != 1:
        raise ArgumentError(f"{name} must be one name in quotes.")
    return found[0]


def at_rows(chosen: Array) -> str:
    return f"row{'s' * int(chosen.sum() > 1)} {some(np.flatnonzero(chosen) + 1)} (counted from 1)"
