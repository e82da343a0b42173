"""The rows that a design is evaluated on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.tables import Table
from jointinla.errors import DataError
from jointinla.formula.values import Categories


class MissingValues(DataError):
    """A column has no value for some of the rows being read."""

    column: str
    where: Array


class Source(NamedTuple):
    """Where a `previous()` finds its values."""

    label: str
    own: Table  # of the sub-model that it is in
    table: Table  # that holds the values
    columns: tuple[str, ...]  # that it reads there
    marks: tuple[str, ...]  # a row that has all of these is a visit
    responses: frozenset[str]  # those of `marks` that a sub-model explains


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table, read at their own times or at others."""

    dataset: Dataset
    table: Table
    positions: Array
    times: Array | None = None  # if not the rows' own
    sources: tuple[Table, ...] = ()  # the tables of copied sub-models, for the columns that `table` lacks
    profile: Mapping[str, Any] = field(default_factory=dict)  # values that replace columns
    held: bool = False  # whether the rows' own columns still hold at `times`, as they do during a survival record
    nudge: Array | None = None  # added to the time as it is read, and so unseen by locf()
    named: bool = False  # whether messages give the subjects' ids
    drawn: Mapping[Table, Mapping[str, Any]] = field(default_factory=dict)  # simulated columns, for previous()

    @staticmethod
    def of(dataset: Dataset, table: Table) -> Rows:
        return Rows(dataset, table, np.arange(len(table)))

    def __len__(self) -> int:
        return len(self.positions)

    def keep(self, where: Array) -> Self:
        times, nudge = (None if own is None else own[where] for own in (self.times, self.nudge))
        return replace(self, positions=self.positions[where], times=times, nudge=nudge)

    def present(self, read: Callable[[Rows], Array]) -> tuple[Rows, Array]:
        """The rows that have all that is read, and what is read from them."""
        rows = self
        while len(rows):
            try:
                return rows, read(rows)
            except MissingValues as missing:
                rows = rows.keep(~missing.where)
        return rows, np.zeros(0)

    def lagged(self, lag: float) -> Rows:
        return replace(self, times=self.clock("lag=") - lag, held=False) if lag else self

    def nudged(self, step: Array) -> Rows:
        nudge = step if self.nudge is None else self.nudge + step
        return replace(self, times=self.clock("A slope"), held=self.held or self.times is None, nudge=nudge)

    def at(self, times: Array, held: bool = False) -> Rows:
        return replace(self, times=times, held=held, nudge=None)

    def borrowing(self, table: Table) -> Rows:
        return self if table is self.table else replace(self, sources=(table, *self.sources))

    def history(self, source: Source) -> list[Rows]:
        """The rows that previous() reads in place of the fitted table, if any."""
        return []

    def describe(self, where: Array) -> str:
        if not self.named:
            return self.table.describe(self.positions[where])
        positions, dataset = np.unique(self.positions[where]), self.dataset
        subjects = dataset.subjects(self.table, "")[positions] if dataset.subject in self.table else positions[:0]
        known = subjects[subjects >= 0]
        return self.table.describe(positions) + (f", for {dataset.ids(known)}" if len(known) else "")

    def names(self) -> list[str]:
        return [name for table in self._tables() for name in table.names]

    def read(self, name: str, carry_forward: bool = False) -> Any:
        if name in self.profile:
            if isinstance(given := self.profile[name], Categories):
                return given
            given = np.full(len(self), given)
            if given.dtype == bool:
                return given
            return given.astype(float) if given.dtype.kind in "iuf" else Categories.of(given.astype(object))
        if name == self.dataset.time and self.times is not None:
            return self.times if self.nudge is None else self.times + self.nudge
        if (found := self.locate(name, carry_forward)) is None:
            return None
        table, rows = found
        what = f"locf({name}) has no earlier value" if carry_forward else f"Column {name!r} is missing"
        self.require(name, np.append(table[name].missing, True)[rows], what)
        values = table[name].values[rows]
        if isinstance(values, np.ndarray) and np.isinf(values).any():
            raise DataError(
                f"Column {name!r} is infinite in {table.describe(np.unique(rows[np.isinf(values)]))}. "
                "Correct those values, or set them to missing."
            )
        return values

    def codes(self, name: str) -> Array | None:
        """Each row's position among the column's levels, or -1; None if there is no such column."""
        if (found := self.locate(name)) is None:
            return None
        return np.append(self.dataset.codes(found[0][name]), -1)[found[1]]

    def require(self, name: str, absent: Array, what: str) -> None:
        if absent.any():
            error = MissingValues(f"{what} in {self.describe(absent)}.")
            error.column, error.where = name, absent
            raise error

    def locate(self, name: str, carry_forward: bool = False) -> tuple[Table, Array] | None:
        """The table that holds the column, and for each of these rows the row of it to read, or -1."""
        dataset, shared = self.dataset, self.dataset.per_subject
        holders = [table for table in self._tables() if name in table]
        if not holders:
            return None
        table = holders[0]
        if shared is not None and shared in holders and table is not shared and name != dataset.subject:
            dataset.require_agreement(table, name)
            table = shared
        if table is self.table and (
            name == dataset.subject or ((self.times is None or self.held) and not carry_forward)
        ):
            return table, self.positions
        needed_by = "locf()" if carry_forward else f"Reading {name!r} for other rows"
        subjects = dataset.subjects(self.table, needed_by)[self.positions]
        if carry_forward and table is not shared:
            return table, dataset.last_row(table, name, subjects, self.clock("locf()"))
        return table, dataset.row_by_subject(table, name)[subjects]

    def _tables(self) -> list[Table]:
        return [table for table in (self.table, *self.sources, self.dataset.per_subject) if table is not None]

    def clock(self, needed_by: str) -> Array:
        if self.times is not None:
            return self.times
        self.dataset.clock(self.table, needed_by)
        return np.asarray(self.read(str(self.dataset.time)), float)
