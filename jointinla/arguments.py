"""Checks on the arguments of methods and plots. Each returns the value in the form that they work with."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError


def listed(given: Any) -> list[Any]:
    """None, one item or several, as a list."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]


def number(name: str, given: Any) -> float:
    if not _is_number(given):
        raise ArgumentError(f"{name}= must be one finite number, not {given!r}.")
    return float(given)


def landmark(given: Any) -> float:
    if number("landmark", given) < 0:
        raise ArgumentError(f"landmark= must be a time from 0, not {given!r}.")
    return float(given)


def numbers(name: str, given: Any) -> Array:
    values = listed(given)
    if not values or not all(map(_is_number, values)):
        raise ArgumentError(f"{name}= must be a finite number or a list of them, such as [0, 5, 10].")
    return np.array(values, int if all(isinstance(value, Integral) for value in values) else float)


def count(name: str, given: Any) -> int:
    if not _is_number(given) or given < 1 or given != int(given):
        raise ArgumentError(f"{name} must be a whole number above zero, not {given!r}.")
    return int(given)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise ArgumentError(f"seed must be a whole number from 0, or a NumPy generator, not {seed!r}.") from None


def _is_number(given: Any) -> bool:
    return not isinstance(given, bool | np.timedelta64) and isinstance(given, Real) and math.isfinite(given)
