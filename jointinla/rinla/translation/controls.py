"""The controls that choose the engine, and what the tables show."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.inla import INLA
from jointinla.errors import ArgumentError, require_choice
from jointinla.rinla.translation.stack import Stack
from jointinla.rinla.translation.variables import numbers, of_length, word

_STRATEGIES = "auto", "gaussian", "simplified.laplace", "laplace", "adaptive"
_MOST_QUANTILES = 1000


def engine(control: Mapping[str, Any]) -> INLA:
    """Only "eb" asks for something else than the posterior. The other choices are ways to approach it."""
    require_choice("strategy", word("strategy", control.get("strategy", "auto")).lower(), _STRATEGIES)
    integration = word("int.strategy", control.get("int.strategy", "auto")).lower()
    require_choice("int.strategy", integration, ["auto", "ccd", "grid", "eb"])
    return INLA(integration="eb" if integration == "eb" else "auto")


def quantiles(given: Any) -> tuple[float, ...]:
    levels = numbers("quantiles", [0.025, 0.5, 0.975] if given is None else given)
    if not ((levels > 0) & (levels < 1)).all() or not len(set(levels)) == len(levels) <= _MOST_QUANTILES:
        raise ArgumentError(f"quantiles must be up to {_MOST_QUANTILES} different numbers between 0 and 1.")
    return tuple(levels.tolist())


def links(given: Any, stack: Stack) -> Array:
    """For each row, the family whose link gives its fitted value: its own, or that of `link=`, or -1 for none."""
    chosen, count = numbers("control.predictor's link", given), len(stack.families)
    if not (np.isnan(chosen) | np.isin(chosen, range(1, count + 1))).all():
        raise ArgumentError(f"control.predictor's link must be NA, or a family's number from 1 to {count}.")
    if len(chosen) > 1:
        chosen = of_length("control.predictor's link", chosen, stack.given_rows)[stack.origin]
    found = np.full(len(stack.offset), np.nan_to_num(chosen).astype(int) - 1)
    for j, observed in enumerate(stack.observed.values()):
        found[observed.rows] = j
    return found
