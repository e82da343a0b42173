"""All the tables of a fit, and which row holds a column's value for a given subject and time."""

import copy
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.tables import NUMBERS, Column, Table, require_distinct
from jointinla.errors import ArgumentError, DataError, some, suggest
from jointinla.formula.values import Categories

TIME_ROUNDING = 1e-12  # relative: `t - lag` must find a visit at exactly that time


class Dataset:
    def __init__(self, tables: Sequence[Table], per_subject: Table | None, subject: str | None, time: str | None):
        self.tables = [*dict.fromkeys(tables), *([per_subject] if per_subject is not None else [])]
        self.per_subject, self.subject, self.time = per_subject, subject, time
        self._levels: dict[str, pd.Index] = {}
        self._codes: dict[Column, Array] = {}
        for argument, name in (("subject", subject), ("time", time)):
            if name is not None and not (isinstance(name, str) and self.has(name)):
                raise ArgumentError(f"{argument}={name!r} is not a column. {suggest(name, self.names())}")
        if per_subject is not None:
            codes = self.subjects(per_subject, "per_subject=")
            if (codes < 0).any():
                rows = per_subject.describe(np.flatnonzero(codes < 0))
                raise DataError(f"The id {subject!r} is missing in {rows}. Fill it in, or remove those rows.")
            if (repeated := np.bincount(codes) > 1).any():
                raise DataError(
                    f"per_subject must have one row each, but repeats {self.ids(np.flatnonzero(repeated))}."
                )

    def with_time(self, time: str | None) -> Dataset:
        other = copy.copy(self)
        other.time = time
        return other

    def has(self, name: str) -> bool:
        return any(name in table for table in self.tables)

    def names(self) -> list[str]:
        return [name for table in self.tables for name in table.names]

    def levels(self, name: str) -> pd.Index:
        """The values that a column takes, in any table."""
        if name not in self._levels:
            first, *others = (table[name].labels[~table[name].missing].used() for table in self.tables if name in table)
            self._levels[name] = _unite(name, [first, *others]) if others else first
            require_distinct(self._levels[name], name)
        return self._levels[name]

    def codes(self, column: Column) -> Array:
        """Each row's position among the column's `levels`; -1 where it is missing."""
        if column not in self._codes:
            places = self.levels(column.name).get_indexer(column.labels.levels)
            self._codes[column] = np.append(places, -1)[column.labels.codes]
        return self._codes[column]

    def subjects(self, table: Table, needed_by: str) -> Array:
        if self.subject is None:
            raise ArgumentError(f"{needed_by} needs to know the subjects. Name their column with subject=.")
        if self.subject not in table:
            raise DataError(f"{needed_by} needs the subject column {self.subject!r} in {table.title}.")
        return self.codes(table[self.subject])

    def ids(self, codes: Array) -> str:
        assert self.subject is not None
        return f"{self.subject} {some(self.levels(self.subject)[np.unique(codes)].tolist())}"

    def row_by_subject(self, table: Table, name: str) -> Array:
        """For each subject, a row that holds its one value of the column. The extra last entry is for no subject."""
        subjects, column = self.subjects(table, f"Reading {name!r} for other rows"), table[name]
        known = np.flatnonzero((subjects >= 0) & ~column.missing)
        row = np.full(len(self.levels(str(self.subject))) + 1, -1)
        row[subjects[known]] = known
        differs = column.labels.codes[known] != column.labels.codes[row[subjects[known]]]
        if differs.any():
            remedy = f"Write locf({name}) to carry its last value forward"
            raise DataError(
                f"Column {name!r} is needed where no row holds it, but it varies within a subject "
                f"({self.ids(subjects[known[differs]])}). "
                + ("Add it to the table that lacks it." if name == self.time else f"{remedy}, or supply its value.")
            )
        return row

    def require_agreement(self, table: Table, name: str) -> None:
        """A column that is both in `table` and in `per_subject` must say the same in both."""
        assert self.per_subject is not None
        subjects, own = self.subjects(table, "per_subject="), self.codes(table[name])
        shared = np.append(self.codes(self.per_subject[name]), -1)[
            self.row_by_subject(self.per_subject, name)[subjects]
        ]
        if (differs := (own >= 0) & (subjects >= 0) & (own != shared)).any():
            raise DataError(
                f"Column {name!r} differs between {table.title} and per_subject for {self.ids(subjects[differs])}. "
                "Make them agree, or drop it from one of the tables."
            )

    def last_row(self, table: Table, name: str, subjects: Array, times: Array) -> Array:
        """For each subject and time, the latest row up to then that holds a value of the column."""
        own_subjects, column, clock = self.subjects(table, "locf()"), table[name], self.clock(table, "locf()")
        known = np.flatnonzero((own_subjects >= 0) & ~column.missing & ~np.isnan(clock))
        moments, rank = np.unique(clock[known], return_inverse=True)
        keys = own_subjects[known] * (len(moments) + 1) + rank + 1
        known, keys = known[np.argsort(keys)], np.sort(keys)
        clash = (np.diff(keys) == 0) & (np.diff(column.labels.codes[known]) != 0)
        if clash.any():
            raise DataError(
                f"locf({name}) finds two different values at one time, for {self.ids(own_subjects[known[1:][clash]])}. "
                "Keep one of them."
            )
        slack = TIME_ROUNDING * np.abs(moments).max(initial=0)
        wanted = subjects * (len(moments) + 1) + np.searchsorted(moments, times + slack, side="right")
        found = np.append(known, -1)[np.searchsorted(keys, wanted, side="right") - 1]
        return np.where(own_subjects[found] == subjects, found, -1)

    def changes(self, table: Table, name: str) -> tuple[Array, Array]:
        """The subjects, in order, and the times at which a column takes a new value."""
        subjects, column, clock = self.subjects(table, "locf()"), table[name], self.clock(table, "locf()")
        known = np.flatnonzero(~column.missing & ~np.isnan(clock))
        known = known[np.lexsort([clock[known], subjects[known]])]
        new = known[1:][(np.diff(column.labels.codes[known]) != 0) & (np.diff(subjects[known]) == 0)]
        return subjects[new], clock[new]

    def clock(self, table: Table, needed_by: str) -> Array:
        if self.time is None:
            raise ArgumentError(f"{needed_by} needs to know the time. Name its column with time=.")
        values = table[self.time].values if self.time in table else None
        if not isinstance(values, np.ndarray):
            raise DataError(f"{needed_by} needs {self.time!r} as a numeric column of {table.title}.")
        return values.astype(float)


def _unite(name: str, by_table: list[pd.Index]) -> pd.Index:
    """The levels of all the tables. A number never equals text, so mixing them would split each subject in two."""
    kinds = {"numbers" if (kind := levels.inferred_type) in NUMBERS else kind for levels in by_table if len(levels)}
    problem = DataError(
        f"Column {name!r} has different types in different tables ({some(sorted(kinds))}), so its values cannot be "
        "matched. Give it one type, in every table."
    )
    if len(kinds) > 1 and not any(kind.startswith("mixed") for kind in kinds):
        raise problem
    first, *others = [levels for levels in by_table if len(levels)] or by_table
    try:
        return Categories.of(first.append(others)).levels
    except TypeError:
        raise problem from None
