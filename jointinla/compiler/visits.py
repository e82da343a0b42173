"""The visits at which some columns are on record, in order of subject and time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import TIME_ROUNDING
from jointinla.compiler.rows import Rows, Source
from jointinla.compiler.tables import Table
from jointinla.errors import DataError


class Visits:
    """From the rows of one table or several. Of two tables that have the same visit, the first one counts."""

    def __init__(self, source: Source, parts: Sequence[Rows], drop: bool) -> None:
        parts = [_recorded(source, rows, drop) for rows in parts]
        dataset, filled = parts[0].dataset, [rows for rows in parts if len(rows)] or parts[:1]
        subjects = np.concatenate([dataset.subjects(rows.table, "previous()")[rows.positions] for rows in filled])
        times = np.concatenate([dataset.clock(rows.table, "previous()")[rows.positions] for rows in filled])
        self.table, positions = filled[0].table, filled[0].positions
        if len(filled) > 1:
            frames = [rows.table.select(source.columns).iloc[rows.positions] for rows in filled]
            self.table = Table(pd.concat(frames, ignore_index=True), "the subjects' earlier rows", {})
            positions = np.arange(len(times))

        moments, self._slack = np.unique(times), TIME_ROUNDING * np.abs(times).max(initial=0)
        self._moments = moments[np.diff(moments, prepend=-np.inf) > self._slack]
        keys = subjects * len(self._moments) + np.searchsorted(self._moments, times, side="right") - 1
        self._keys, first, visit = np.unique(keys, return_index=True, return_inverse=True)
        self._subjects, self._positions = np.append(subjects[first], -1), np.append(positions[first], -1)

        part = np.repeat(np.arange(len(filled)), list(map(len, filled)))
        for name in (name for name in source.columns if name != dataset.time):
            codes = self.table[name].labels.codes[positions]
            if (clash := (codes != codes[first[visit]]) & (part == part[first[visit]])).any():
                raise DataError(
                    f"{source.label} finds two different values of {name!r} at one time, for "
                    f"{dataset.ids(subjects[clash])}. Keep one of them, or give each visit its own {dataset.time!r}."
                )

    def before(self, subjects: Array, times: Array, steps: int) -> Array:
        """The row of `table` that is so many visits before each time, or -1."""
        keys = subjects * len(self._moments) + np.searchsorted(self._moments, times - self._slack)
        found = np.maximum(np.searchsorted(self._keys, keys) - min(steps, len(self._keys) + 1), -1)
        return np.where(self._subjects[found] == subjects, self._positions[found], -1)


def _recorded(source: Source, rows: Rows, drop: bool) -> Rows:
    """The rows that have the values, and a place in a subject's history."""
    dataset, table = rows.dataset, rows.table
    if absent := [name for name in source.marks if name not in table]:
        raise DataError(f"{source.label} needs the column {absent[0]!r} in {table.title}. Add it.")
    rows = rows.keep(~np.any([table[name].missing[rows.positions] for name in source.marks], axis=0))
    lacking = dataset.subjects(table, "previous()") < 0, ~np.isfinite(dataset.clock(table, "previous()"))
    for name, where in zip((dataset.subject, dataset.time), lacking, strict=True):
        if (lost := where[rows.positions]).any() and not drop:
            raise DataError(
                f"{source.label} cannot place {rows.describe(lost)}, where {name!r} is missing or infinite. "
                "Fill it in, or remove those rows."
            )
        rows = rows.keep(~lost)
    return rows
