"""Transition terms: `previous(x, lag)` is an expression at one of the subject's earlier visits."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.rows import Rows, Source
from jointinla.compiler.tables import Table
from jointinla.compiler.visits import Visits
from jointinla.errors import DataError, some
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import Call, Node, is_call, names_in, text, unwrap, walk


class Previous:
    """One call, on the fitted rows or on any others."""

    def __init__(self, node: Call, steps: int, source: Source, dataset: Dataset, drop: bool) -> None:
        self.node, self.argument, self.source = node, node.args[0], source
        self._steps, self._dataset, self._drop = steps, dataset, drop

    def known(self, rows: Rows) -> Array:
        """Which rows have the history that it needs."""
        if self._is_stated(rows):
            return np.ones(len(rows), bool)
        subjects, times = self._when(rows)
        return self._visits(rows).before(subjects, times, self._steps) >= 0

    def ahead(self, rows: Rows, unseen: Array) -> Array:
        """Which rows come after one of the `unseen` ones that is itself later than every value on record."""
        if self._is_stated(rows):
            return np.zeros(len(rows), bool)
        (subjects, times), visits = self._when(rows), self._visits(rows)
        beyond = unseen & (visits.before(subjects, times, 1) == visits.before(subjects, times + np.inf, 1))
        soonest = np.full(subjects.max() + 1, np.inf)
        np.minimum.at(soonest, subjects[beyond], times[beyond])
        return np.asarray(times > soonest[subjects])

    def read(self, rows: Rows, evaluate: Evaluator) -> Any:
        if self._is_stated(rows):
            stated = rows.read(self.source.label)
            return evaluate(self.argument, rows) if stated is None else stated
        (subjects, times), visits = self._when(rows), self._visits(rows)
        found = visits.before(subjects, times, self._steps)
        rows.require(self.source.label, found < 0, f"{self.source.label} has no earlier visit")
        drawn, earlier = rows.drawn.get(visits.table, {}), Rows(rows.dataset, visits.table, found)
        if (whole := text(unwrap(self.argument))) in drawn:
            return drawn[whole][found]
        values = {name: drawn[name][found] if name in drawn else earlier.read(name) for name in self.source.columns}
        return evaluate(self.argument, replace(rows, profile=values | dict(rows.profile)))

    def _is_stated(self, rows: Rows) -> bool:
        """Whether new rows have it as a column, or a profile sets all that it reads."""
        is_new = rows.table not in self._dataset.tables
        return (is_new and self.source.label in rows.table) or set(self.source.marks) <= set(rows.profile)

    def _when(self, rows: Rows) -> tuple[Array, Array]:
        dataset, label = rows.dataset, self.source.label
        if rows.table not in self._dataset.tables and dataset.subject not in rows.table:
            raise DataError(f"{rows.table.title} needs the column {dataset.subject!r}, or a column {label!r}. Add one.")
        times, subjects = rows.clock("previous()"), dataset.subjects(rows.table, "previous()")[rows.positions]
        rows.require(str(dataset.subject), subjects < 0, f"The id {dataset.subject!r} is missing")
        return subjects, times

    def _visits(self, rows: Rows) -> Visits:
        return Visits(self.source, parts, self._drop) if (parts := rows.history(self.source)) else self._fitted

    @cached_property
    def _fitted(self) -> Visits:
        return Visits(self.source, [Rows.of(self._dataset, self.source.table)], self._drop)


class Transitions:
    """The calls in one sub-model. They read the same history wherever it is copied."""

    def __init__(
        self, submodel: SubModel, tables: Mapping[SubModel, Table], dataset: Dataset, env: Mapping[str, Any], drop: bool
    ) -> None:
        self._submodel, self._tables, self._dataset, self._env, self._drop = submodel, tables, dataset, env, drop
        self._calls: dict[Node, Previous] = {}

    def __call__(self, node: Call, rows: Any, evaluate: Evaluator) -> Any:
        return self.within(node)[0].read(rows, evaluate)

    def within(self, node: Node) -> tuple[Previous, ...]:
        calls = [call for call in walk(node) if is_call(call, "previous") and not callable(self._env.get("previous"))]
        for call in calls:
            if call not in self._calls:
                self._calls[call] = Previous(call, self._steps(call), self._source(call), self._dataset, self._drop)
        return tuple(self._calls[call] for call in calls)

    def _steps(self, call: Call) -> int:
        if call.names not in ((None,), (None, None), (None, "lag")):
            raise call.error("Write previous(y) for the last visit, or previous(y, 2) for the one before it.")
        for inner in walk(call.args[0]):
            if is_call(inner, "previous", "locf"):
                raise inner.error("This cannot be inside previous(). To go further back, write previous(y, 2).")
        if len(call.args) == 1:
            return 1
        steps = Evaluator(self._env)(call.args[1])
        if isinstance(steps, bool) or not isinstance(steps, int | float | np.integer) or not steps >= 1 or steps % 1:
            raise call.args[1].error("The lag counts visits, so it must be a whole number from 1.")
        return int(steps)

    def _source(self, call: Call) -> Source:
        """A response is read where it is modelled. With the time alone, the visits are the sub-model's own."""
        dataset, label, own = self._dataset, text(call), self._tables[self._submodel]
        if not (marks := self._changing(call.args[0]) or self._changing(self._submodel.response)):
            dataset.clock(own, "previous()")
            marks = [str(dataset.time)]
        modelled = {
            other: found
            for other, table in self._tables.items()
            if not other.is_survival
            and (found := {name for name in self._changing(other.response) if name in marks and name in table})
        }
        tables = [self._tables[other] for other in modelled] or dataset.tables
        holders = [table for table in dict.fromkeys(tables) if all(name in table for name in marks)]
        if own not in holders and len(holders) != 1:
            raise DataError(
                f"{label} needs {some(marks)} from one table, and {len(holders) or 'none'} of them could give that. "
                "Put those columns in one table, under names of their own."
            )
        table = own if own in holders else holders[0]
        responses = frozenset().union(*(found for other, found in modelled.items() if self._tables[other] is table))
        columns = [name.name for name in names_in(call.args[0]) if name.name in (*marks, dataset.time)]
        marks.sort(key=lambda name: name not in responses)
        return Source(label, own, table, tuple(dict.fromkeys(columns)), tuple(marks), responses)

    def _changing(self, node: Node) -> list[str]:
        """The columns of an expression that belong to a visit, but for its time."""
        dataset = self._dataset
        names = dict.fromkeys(name.name for name in names_in(node) if name.name not in (dataset.subject, dataset.time))
        return [name for name in names if dataset.has(name) and name not in (dataset.per_subject or ())]
