"""The tables of a prediction, and their rows as the fitted design reads them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.events import events_of
from jointinla.compiler.observations import Observations
from jointinla.compiler.responses import counted, read_response
from jointinla.compiler.rows import MissingValues, Rows, Source
from jointinla.compiler.survival import first_of_each, require_steady_columns
from jointinla.compiler.tables import Table, read_tables, require_distinct
from jointinla.errors import ArgumentError, DataError, suggest
from jointinla.formula.syntax import Node, names_in

_ROW = "the row"  # stands in for a subject column


class NewData(Dataset):
    """`wanted` and `given` hold a table by outcome. A subject in `given` is new, whatever its id.

    With a `landmark`, each time to an event has a table in `given`, and locf() sees nothing later outside `wanted`.
    With `by_row`, each row of `given` is a subject of its own, and the fit's subjects are only a grouping.
    """

    def __init__(
        self,
        compiled: CompiledModel,
        newdata: Any,
        given: Any,
        per_subject: Any,
        landmark: float | None = None,
        by_row: bool = False,
    ) -> None:
        self.fitted, self.landmark = (fitted := compiled.dataset), np.inf if landmark is None else landmark
        self.wanted, self.given = _by_outcome(compiled, newdata, "newdata"), _by_outcome(compiled, given, "given")
        shared, subject = None if per_subject is None else Table(per_subject, "per_subject", {}), fitted.subject
        self.by_row, self.homes = by_row, {name: seen.rows.table for name, seen in compiled.observed.items()}
        if by_row:
            numbered = {table: _numbered(table, shared, subject) for table in dict.fromkeys(self.given.values())}
            self.given, shared, subject = {name: numbered[table] for name, table in self.given.items()}, None, _ROW
        for name in events_of(compiled.observed) if landmark is not None else ():
            if shared is not None and compiled.observed[name].rows.table is fitted.per_subject and not self.wanted:
                self.given[name] = shared
            elif name not in self.given:
                ids = pd.concat(table.select([str(subject)]) for table in self.given.values()).drop_duplicates()
                self.given[name] = Table(ids, "given", {})
        tables = [table for table in (*self.wanted.values(), *self.given.values()) if table is not shared]
        super().__init__([*tables, *fitted.tables], shared, subject, fitted.time)
        self._records: dict[str, Table] = {}
        for table in dict.fromkeys(tables if self.given else []):
            if (absent := self.subjects(table, "given=") < 0).any():
                rows = table.describe(np.flatnonzero(absent))
                raise DataError(f"The id {self.subject!r} is missing in {rows}. Fill it in, or remove those rows.")

    def levels(self, name: str) -> pd.Index:
        """A new subject may have a name where the fitted ones have numbers, but not "7" beside a fitted 7."""
        if name not in self._levels:
            found = [table[name].labels[~table[name].missing].used() for table in self.tables if name in table]
            first, *others = [own for own in found if len(own)] or found
            if any(own.dtype != first.dtype for own in others):  # so that long whole ids do not become floats
                first, *others = (own.astype(object) for own in (first, *others))
            levels = first.append(others).unique()
            require_distinct(levels, name)
            self._levels[name] = levels
        return self._levels[name]

    def last_row(self, table: Table, name: str, subjects: Array, times: Array) -> Array:
        known = times if table in self.wanted.values() else np.minimum(times, self.landmark)
        return super().last_row(table, name, subjects, known)

    def changes(self, table: Table, name: str) -> tuple[Array, Array]:
        subjects, times = super().changes(table, name)
        return subjects[times <= self.landmark], times[times <= self.landmark]

    def rows(self, tables: Mapping[str, Table], outcome: str) -> NewRows:
        table = tables[outcome]
        others = tuple(other for other in dict.fromkeys(tables.values()) if other is not table)
        return NewRows(self, table, np.arange(len(table)), sources=others)

    def is_given(self, table: Table) -> Array:
        """Which rows belong to a subject in `given`."""
        if not self.given or self.subject not in table:
            return np.zeros(len(table), bool)
        return np.isin(self.subjects(table, "given="), self.given_subjects)

    @cached_property
    def given_subjects(self) -> Array:
        return np.unique(np.concatenate([self.subjects(table, "given=") for table in self.given.values()]))

    def records(self, name: str) -> Table | None:
        """All that is on record of a column: in `given`, and in the fitted tables for the other subjects."""
        if name not in self._records:
            columns = [str(self.subject), *filter(None, [self.time]), name]
            frames = [table.select(columns) for table in dict.fromkeys(self.given.values()) if name in table]
            frames += [
                table.select(columns)[~self.is_given(table)]
                for table in self.fitted.tables
                if name in table and self.subject in table
            ]
            if not frames:
                return None
            both = pd.concat([frame.astype(object) for frame in frames], ignore_index=True)
            self._records[name] = Table(both, "the subjects' earlier rows", {})
        return self._records[name]


@dataclass(frozen=True, eq=False)
class NewRows(Rows):
    """A column that the new tables lack is looked up by subject. Without ids, each row is a subject of its own."""

    dataset: NewData

    def borrowing(self, table: Table) -> Rows:
        return self

    def history(self, source: Source) -> list[Rows]:
        """The rows of `wanted`, of `given` and of the fit. A subject's rows in `given` rest on those alone."""
        data, mark, parts = self.dataset, source.marks[0], []
        is_wanted = self.table in data.wanted.values()
        for tables in (data.wanted, data.given) if is_wanted else (data.given,):
            # Another outcome's table may hold something else under the same name.
            same = (
                name for name in tables if (home := data.homes[name]) in (source.table, source.own) or mark not in home
            )
            for table in dict.fromkeys(tables[name] for name in same if mark in tables[name]):
                late = data.is_given(table) & (data.clock(table, "previous()") > data.landmark)
                parts.append(Rows.of(data, table).keep(~(late & (tables is data.given or bool(source.responses)))))
        return [*parts, Rows.of(data, source.table).keep(~data.is_given(source.table))]

    def read(self, name: str, carry_forward: bool = False) -> Any:
        value = super().read(name, carry_forward)
        if value is None and self.dataset.fitted.has(name):  # or a constant of that name would stand in for it
            raise DataError(f"The column {name!r} is not in {self.table.title}. Add it.")
        return value

    def locate(self, name: str, carry_forward: bool = False) -> tuple[Table, Array] | None:
        if self.dataset.subject not in self.table:
            return (self.table, self.positions) if name in self.table else None
        if (found := super().locate(name, carry_forward)) is not None or name == self.dataset.time:
            return found
        if (records := self.dataset.records(name)) is None:
            return None
        try:
            return Rows.locate(replace(self, sources=(records,)), name, carry_forward)
        except DataError:
            if carry_forward:
                raise
            return None  # it varies within subjects, so only the new rows can say what it is


@contextmanager
def naming(outcome: str) -> Iterator[None]:
    """Say which outcome an error about new rows belongs to."""
    try:
        yield
    except DataError as error:
        remedy = " Fill it in, or remove those rows." * isinstance(error, MissingValues)
        raise DataError(f"Outcome {outcome!r}: {error}{remedy}") from None


def _numbered(table: Table, shared: Table | None, subject: str | None) -> Table:
    frame = table.to_pandas().assign(**{_ROW: np.arange(len(table))})
    if shared is not None:
        rows = Rows.of(Dataset([table], shared, subject, None), table)
        for name in (name for name in shared.names if name not in table):
            found = rows.locate(name)
            assert found is not None
            frame[name] = shared[name].series.array.take(found[1], allow_fill=True)
    return Table(frame, table.title, {})


def _by_outcome(compiled: CompiledModel, data: Any, title: str) -> dict[str, Table]:
    tables, names = {} if data is None else read_tables(data, title, {}), list(compiled.observed)
    for name, table in tables.items():
        if name is not None and name not in names:
            raise ArgumentError(f"{title} has a table {name!r}, but no sub-model has that name. {suggest(name, names)}")
        if not len(table):
            raise DataError(f"{table.title} has no rows.")
    if None in tables:
        return dict.fromkeys(names, tables[None])
    return {name: tables[name] for name in names if name in tables}


def holds(rows: NewRows, node: Node) -> bool:
    """Whether the new tables have every column that an expression needs."""
    tables = rows.table, *rows.sources, rows.dataset.per_subject or ()
    columns = [own.name for own in names_in(node) if rows.dataset.fitted.has(own.name)]
    return all(any(column in table for table in tables) for column in columns)


def responses(seen: Observations, rows: Rows) -> tuple[Array, Rows]:
    """The responses that are present, with their rows. A count out of no trials is not."""
    written = seen.written
    rows, values = rows.present(
        lambda own: read_response(written.evaluate, written.node, seen.family, own, written.levels).values
    )
    if not len(rows):
        return seen.response[:0], rows
    if seen.design.submodel.is_survival:
        require_steady_columns(seen.design, rows, first_of_each(values, rows))
    tried = counted(replace(written, values=values), seen.family, rows)
    return values[tried], rows.keep(tried)


def given_responses(seen: Observations, rows: NewRows) -> tuple[Array, Rows] | None:
    """None if there are none, or the rows' table lacks the response."""
    data = rows.dataset
    columns = [node.name for node in names_in(seen.written.node) if data.fitted.has(node.name)]
    shared = data.per_subject or ()
    if columns[0] not in rows.table and not (seen.design.submodel.is_survival and columns[0] in shared):
        return None
    for column in columns:
        if column not in rows.table and column not in shared:
            raise DataError(f"Its response needs the column {column!r} in {rows.table.title}. Add it.")
    y, kept = responses(seen, rows)
    return (y, kept) if len(kept) else None
