"""Undo a response's transform, such as `log(y)`, so that densities can be stated for the column itself."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import Error
from jointinla.formula.syntax import names_in

_STEPS = 10.0 ** -np.arange(2, 10)
_LEAST_ERROR, _MOST_ERROR = 1e-6, 1e-4  # relative; a closer agreement of tiny steps may be a chance of rounding


class Unwound(NamedTuple):
    """For each row, a value and the derivative of the response with respect to it."""

    values: Array
    slopes: Array


def as_written(seen: Observations) -> Unwound:
    """A binomial response is its successes: the trials are given, as a covariate is."""
    values = seen.family.values(seen.response)
    return Unwound(values, np.ones(len(values)))


def unwound(seen: Observations) -> Unwound:
    """The column, if the response is a smooth and strictly monotone function of just one. Otherwise, as written."""
    node, rows = seen.written.node, seen.rows
    names = {own.name for own in names_in(node) if rows.locate(own.name)}
    if len(names) != 1 or seen.response.ndim > 1:
        return as_written(seen)
    column = rows.read(name := names.pop())
    if not isinstance(column, np.ndarray) or column.dtype == bool:
        return as_written(seen)

    def response(values: Array) -> Array:
        try:
            return np.ravel(seen.written.evaluate(node, _Replaced(rows, name, values))).astype(float)
        except Error:  # a step beyond the function's domain
            return np.full(len(values), np.nan)

    slopes = _slopes(response, column)
    order = np.argsort(column)
    rises = np.diff(seen.response[order])[np.diff(column[order]) > 1e-12 * abs(column[order][1:])]
    signs = np.sign([*slopes, *rises])
    return Unwound(column, slopes) if abs(signs.sum()) == len(signs) else as_written(seen)


def _slopes(function: Callable[[Array], Array], x: Array) -> Array:
    """Central differences, at the step where two agree best: a function from `env=` has no known derivative."""
    best, least = np.full(len(x), np.nan), np.full(len(x), _MOST_ERROR)
    with np.errstate(all="ignore"):
        for size in (abs(x), x.std()):
            ends = [(x - step * size, x + step * size) for step in _STEPS]
            for coarse, fine in pairwise((function(high) - function(low)) / (high - low) for low, high in ends):
                better = (error := np.maximum(abs(coarse / fine - 1), _LEAST_ERROR)) < least
                best[better], least[better] = fine[better], error[better]
    return best


@dataclass(frozen=True)
class _Replaced:
    """Rows with other values in one column."""

    rows: Rows
    name: str
    values: Array

    def __len__(self) -> int:
        return len(self.rows)

    def names(self) -> list[str]:
        return self.rows.names()

    def describe(self, where: Array) -> str:
        return self.rows.describe(where)

    def read(self, name: str, carry_forward: bool = False) -> Any:
        return self.values if name == self.name else self.rows.read(name, carry_forward)
