"""Cut follow-up into the pieces on which a baseline hazard is constant."""

from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array, ranges
from jointinla.errors import ArgumentError, DataError, some
from jointinla.model.families.steps import ROUNDING, interval_of


class Pieces(NamedTuple):
    """In the order of their rows, and then of time."""

    row: Array
    interval: Array  # j runs from just after cutpoint j up to cutpoint j + 1
    start: Array
    stop: Array
    event: Array  # 1 in the last piece of a row that has one

    @property
    def exposure(self) -> Array:
        return np.asarray(self.stop - self.start)


def cut(entry: Array, exit: Array, event: Array, cutpoints: Array) -> Pieces:
    """A row that is never at risk, and has no event, gets no piece."""
    if len(cutpoints) < 2 or not np.isfinite(cutpoints).all() or (np.diff(cutpoints) <= 0).any():
        raise ArgumentError(f"The cutpoints must be two or more finite numbers that rise, not {some(cutpoints, 20)}.")
    slack, at_risk = ROUNDING * cutpoints[-1], exit > entry
    if (instant := ~at_risk & (event != 0)).any():
        raise DataError(
            f"An event must come after the time of entry. It does not in rows {some(np.flatnonzero(instant) + 1)}, "
            "counted from 1. Correct those times, or remove the rows."
        )
    if (at_risk & ((entry < cutpoints[0] - slack) | (exit > cutpoints[-1] + slack))).any():
        raise DataError(
            f"Follow-up runs from {entry.min():g} to {exit.max():g}, but the cutpoints only from {cutpoints[0]:g} to "
            f"{cutpoints[-1]:g}. Widen them."
        )
    last = interval_of(exit, cutpoints)
    first = np.minimum(interval_of(entry + 2 * slack, cutpoints), last)
    row, interval = ranges(first, (last - first + 1) * at_risk)
    is_first, is_last = interval == first[row], interval == last[row]
    start, stop = (
        np.where(is_first, entry[row], cutpoints[interval]),
        np.where(is_last, exit[row], cutpoints[interval + 1]),
    )
    return Pieces(row, interval, start, stop, is_last * event[row].astype(float))
