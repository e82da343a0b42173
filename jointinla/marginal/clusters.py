"""The rows of each subject, in order, and the pairs that they form."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array, chunks, ranges
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError, some

_CELLS_AT_ONCE = 2**20
_MOST_PAIRS, _MOST_PAIRS_PER_ROW = 2 * 10**7, 50  # to be under either is enough
_LARGEST_TIME = 2**52  # up to which floats hold every whole number


class Pairs(NamedTuple):
    """Of rows, subject by subject, and for each in the order 12, 13, ..., 23, ..."""

    first: Array
    second: Array


class Clusters:
    """`order` sorts the rows by subject, and if `timed` by time. Every other array of rows is in that order."""

    def __init__(self, rows: Rows, timed: bool) -> None:
        self.dataset = rows.dataset
        codes = rows.dataset.subjects(rows.table, "ji.gee")[rows.positions]
        times = _visit_numbers(rows) if timed else np.zeros(len(rows), np.int64)
        self.order = np.lexsort([times, codes])
        codes, self.times = codes[self.order], times[self.order]
        self.starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self.codes, self.sizes = codes[self.starts], np.diff(self.starts, append=len(codes))
        self.subject = np.repeat(np.arange(len(self)), self.sizes)
        if timed and len(twice := self.later[self.gaps == 0]):
            raise DataError(
                f"Column {self.dataset.time!r} repeats {some(np.unique(self.times[twice]))} within a subject, for "
                f"{self.ids(self.subject[twice])}. Keep one row for each visit, check that no two subjects share an "
                "id, or use corr='exchangeable'."
            )

    def __len__(self) -> int:
        return len(self.starts)

    def ids(self, subjects: Array) -> str:
        return self.dataset.ids(self.codes[subjects])

    def sums(self, values: Array) -> Array:
        """By subject, along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)

    @cached_property
    def later(self) -> Array:
        """The rows that are not their subject's first."""
        return np.flatnonzero(np.diff(self.subject) == 0) + 1

    @cached_property
    def gaps(self) -> Array:
        """From the visit before, for each of `later`."""
        return np.asarray(self.times[self.later] - self.times[self.later - 1])

    def pairs(self, reach: int | None) -> Pairs:
        """Those at most `reach` rows apart, or all."""
        rows = np.arange(len(self.subject))
        counts = np.minimum((self.starts + self.sizes - 1)[self.subject] - rows, reach or len(rows))
        if counts.sum() > max(_MOST_PAIRS, _MOST_PAIRS_PER_ROW * len(rows)):
            raise DataError(
                f"This needs every pair of a subject's rows, and there are {counts.sum():,}: "
                f"{self.ids(self.sizes.argmax(keepdims=True))} has {self.sizes.max():,} rows. Use corr='exchangeable' "
                "or 'ar1' with method='moments', whose cost is linear in the rows."
            )
        return Pairs(*ranges(rows + 1, counts))

    def batches(self, subjects: Array, width: int | None = None) -> Iterator[tuple[Array, Array]]:
        """Some subjects of one size, and a matrix of their rows. A row takes `width` cells, or one for each visit."""
        for size in np.unique(self.sizes[subjects]):
            own = subjects[self.sizes[subjects] == size]
            for part in chunks(len(own), size * (width or size), _CELLS_AT_ONCE):
                yield own[part], self.starts[own[part], None] + np.arange(size)


def _visit_numbers(rows: Rows) -> Array:
    times, name = rows.clock("This working correlation"), rows.dataset.time
    if (wrong := (times != np.round(times)) | (np.abs(times) > _LARGEST_TIME)).any():
        ids = rows.dataset.ids(rows.dataset.subjects(rows.table, "ji.gee")[rows.positions[wrong]])
        raise DataError(
            f"This working correlation needs whole visit numbers, but {name!r} is {some(np.unique(times[wrong]), 3)} "
            f"for {ids}. Give time= a column that numbers the planned visits, or use corr='exchangeable'."
        )
    return times.astype(np.int64)
