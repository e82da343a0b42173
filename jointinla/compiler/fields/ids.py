"""The ids of a field's nodes. Numbers that differ only by rounding, such as `0.3 - 0.1` and `0.2`, are one id."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.tables import NUMBERS

MOST_NODES = 10_000_000
_OF_RANGE, _OF_SIZE = 1e-11, 1e-15  # rounding errors
_OFF_GRID = 1e-3  # in steps: as much as months written as years with five decimals are


def is_numeric(ids: pd.Index) -> bool:
    return ids.inferred_type in NUMBERS


def distinct(parts: Sequence[pd.Index]) -> pd.Index:
    """Numbers are sorted. Other ids keep their order, if the first part holds them all."""
    first, *others = [part for part in parts if len(part)] or [pd.Index([], float)]
    ids = first.append(others).unique().infer_objects()
    if not is_numeric(ids):
        return ids if len(ids) == len(first.unique()) else pd.Index(pd.factorize(ids, sort=True)[1])
    ids = ids.sort_values()
    if ids.inferred_type == "integer" or not len(ids) or np.isinf(ids.to_numpy(float)).any():
        return ids
    numbers = ids.to_numpy(float)
    return pd.Index(numbers[np.diff(numbers, prepend=-np.inf) > _slack(numbers)])


def find(ids: pd.Index, values: pd.Index) -> Array:
    """The position of each value among the ids, or -1."""
    found = np.asarray(ids.get_indexer(values))
    inexact = "floating" in (ids.inferred_type, values.inferred_type) or values.inferred_type == "mixed-integer-float"
    if inexact and (found < 0).any() and is_numeric(ids) and is_numeric(values):
        numbers, lost = ids.to_numpy(float), np.flatnonzero(found < 0)
        order, wanted = np.argsort(numbers), values[lost].to_numpy(float)
        nearest = order[np.searchsorted(numbers[order][:-1] + np.diff(numbers[order]) / 2, wanted)]
        found[lost] = np.where(abs(numbers[nearest] - wanted) <= _slack(numbers), nearest, -1)
    return found


def steps(numbers: Array) -> Array | None:
    """How many times their least gap each of some sorted numbers is from the first; None unless that is whole."""
    gaps = np.diff(numbers)
    if not len(gaps):
        return np.zeros(1, int)
    counts = np.append(0, np.cumsum(np.round(gaps / gaps.min())))
    exact = (numbers - numbers[0]) * counts[-1] / (numbers[-1] - numbers[0])
    return counts.astype(int) if counts[-1] < MOST_NODES and abs(exact - counts).max() <= _OFF_GRID else None


def is_even(ids: pd.Index) -> bool:
    """Whether these are numbers that rise in equal steps."""
    if not (is_numeric(ids) and ids.is_monotonic_increasing):
        return False
    return (counts := steps(ids.to_numpy(float))) is not None and counts[-1] == len(ids) - 1


def on_grid(ids: pd.Index, numbers: Array) -> Array:
    """How many of the equal steps of `ids` each number is from the first; NaN unless that is whole."""
    first, last = ids[[0, -1]].to_numpy(float)
    exact = (numbers - first) * (len(ids) - 1) / (last - first)
    return np.where(abs(exact - exact.round()) <= _OFF_GRID, exact.round(), np.nan)


def filled(ids: pd.Index, most: int) -> pd.Index | None:
    """Sorted numbers, with those that equal steps pass on the way."""
    numbers = ids.to_numpy(float)
    if (counts := steps(numbers)) is None or counts[-1] > most:
        return None
    grid = np.interp(np.arange(counts[-1] + 1), counts, numbers)
    return pd.Index(grid.round().astype(ids.dtype.type) if ids.dtype.kind in "iu" else grid)


def _slack(numbers: Array) -> float:
    return float(_OF_RANGE * np.ptp(numbers) + _OF_SIZE * abs(numbers).max())
