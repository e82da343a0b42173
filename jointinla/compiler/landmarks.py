"""What is known at a landmark, of people who are then still free of an event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler import survival
from jointinla.compiler.columns import one_number_per_row
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.events import subjects_of
from jointinla.compiler.hazards import require_right_censoring
from jointinla.compiler.new_data import NewData, given_responses, holds, naming, responses
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError
from jointinla.formula.syntax import Call, unwrap
from jointinla.model.families.survival import LEFT, RIGHT, records


class Fates(NamedTuple):
    """What came of the people who were at risk at the landmark."""

    people: Array
    time: Array  # of their next event, or else of the end of their follow-up
    cause: Array  # its position among the causes, or -1


class Landmark:
    """People are subjects, or rows where a subject is a cluster of them. They are known by their codes, in order.

    within: by outcome, the only rows to use. at_risk: keep only those whose records show them to be at risk.
    fitted: whether these are the model's own data.
    """

    def __init__(
        self,
        compiled: CompiledModel,
        data: NewData,
        causes: Sequence[str],
        within: Mapping[str, Array] | None = None,
        at_risk: bool = False,
        fitted: bool = False,
    ) -> None:
        self.fitted = fitted
        self.compiled, self.data, self.causes, self.time = compiled, data, causes, data.landmark
        self.by_row = data.time is None and not all(_in_sequence(compiled.observed[name]) for name in causes)
        self._rows = {name: data.rows(data.given, name) for name in data.given}
        for name, rows in self._rows.items():
            named = compiled.observed[name].rows.named and data.fitted.subject is not None
            self._rows[name] = replace(rows if within is None else rows.keep(within[name]), named=named)
        if at_risk:
            people = self.fates.people
            subjects = data.subjects(data.given[causes[0]], "")[people] if self.by_row else people
            for name, rows in self._rows.items():
                own = np.isin(self._people(rows), people) if name in causes else np.isin(subjects_of(rows), subjects)
                self._rows[name] = rows.keep(own)
        self._open = {name: self._open_records(name) for name in causes}
        everyone = np.unique(np.concatenate([subjects_of(rows) for rows in self._rows.values()]))
        for name, (_, last) in self._open.items():
            if len(absent := np.setdiff1d(everyone, subjects_of(last))):
                raise DataError(
                    f"{last.table.title} has no row for {data.ids(absent)}, and {name!r} needs one. Add it."
                )

    def current(self, cause: str) -> Rows:
        """For each person, the row whose columns hold from the landmark on."""
        return self._open[cause][1]

    def positions(self, name: str) -> Array:
        """Of the people's rows in an outcome's table."""
        return self._rows[name].positions

    def observe(self, name: str) -> tuple[Array, Rows] | None:
        """An outcome's responses up to the landmark, with their rows."""
        seen, rows = self.compiled.observed[name], self._rows[name]
        if not seen.design.submodel.is_survival:
            found = given_responses(seen, rows.keep(~(self._clock(rows) > self.time)))
            if found and self.data.time is not None:
                found[1].clock("landmark=")
                found[1].require(self.data.time, np.isnan(self._clock(found[1])), f"{self.data.time!r} is missing")
            return found
        kept: Rows
        y, kept = seen.response[:0], rows.keep(np.zeros(0, int))
        if holds(rows, seen.written.node) and (name not in self.causes or self._has_history(seen)):
            y, kept = responses(seen, rows)
            over, begun = np.maximum(y[:, 0], y[:, 2]) <= self.time, y[:, 3] <= self.time
            if name in self.causes:
                y, kept = y[over], kept.keep(over)
                y[:, 1] *= _recurs(seen)
            else:  # an event that is only known to be before some later time is not known yet
                known = np.where(y[:, 1] == LEFT, y[:, 3], np.minimum(y[:, 0], self.time))
                y, kept = np.where(over[:, None], y, records(known, RIGHT, entry=y[:, 3]))[begun], kept.keep(begun)
        if name in self.causes:
            entry, last = self._open[name]
            np.maximum.at(entry := entry.copy(), np.searchsorted(self._people(last), self._people(kept)), y[:, 0])
            y = np.vstack([y, records(self.time, RIGHT, entry=entry)])
            kept = replace(last, positions=np.append(kept.positions, last.positions))
        return (y, kept) if len(y) else None

    @cached_property
    def fates(self) -> Fates:
        found: list[Array] = []
        for name in self.causes:
            seen, rows = self.compiled.observed[name], self._rows[name]
            with naming(name):
                if not (read := given_responses(seen, rows)):
                    raise DataError(f"Scores need its response in {rows.table.title}. Add those columns.")
                require_right_censoring(*read, "Following people from a landmark")
                if len(lost := np.setdiff1d(self._people(rows), self._people(read[1]))):
                    absent = rows.describe(np.isin(self._people(rows), lost))
                    raise DataError(f"Its response is missing in {absent}. Fill it in, or remove those rows.")
            found.append(np.column_stack([self._people(read[1]), read[0], np.full(len(read[0]), len(found))]))
        person, time, status, _, entry, cause = np.vstack(found).T
        if not len(people := np.unique(person[(entry <= self.time) & (time > self.time)])):
            raise DataError(
                f"No one is at risk at the landmark {self.time:g}: follow-up runs from {entry.min():g} to "
                f"{time.max():g}. Choose a landmark between those."
            )
        later = np.flatnonzero(np.isin(person, people) & (time > self.time))
        later = later[np.lexsort([np.where(status, time, -time)[later], -status[later], person[later]])]
        first = later[np.diff(person[later], prepend=-1) > 0]
        return Fates(people.astype(int), time[first], np.where(status, cause, -1)[first].astype(int))

    def _open_records(self, name: str) -> tuple[Array, Rows]:
        """For each person, the entry and the row of the last record that has begun, or else of the first."""
        seen, rows = self.compiled.observed[name], self._rows[name]
        people, clock, entry = self._people(rows), self._clock(rows), np.zeros(len(rows))
        with naming(name):
            if (node := survival.roles(_call(seen))[1].get("entry")) and holds(rows, node):
                kept, values = rows.present(lambda own: one_number_per_row(seen.written.evaluate, node, own))
                entry[:] = np.nan
                entry[np.isin(rows.positions, kept.positions)] = values
            elif node:
                entry = self._first_visits()[subjects_of(rows)]
            order = np.lexsort([clock, np.where(entry <= self.time, -entry, entry), people])  # NaN comes last
            first = order[np.diff(people[order], prepend=-1) > 0]
            if np.isnan(entry[first]).any():
                raise DataError(f"Its time of entry is missing in {rows.describe(first[np.isnan(entry[first])])}.")
            chosen = first[np.searchsorted(people[first], people)]
            same = np.flatnonzero(((entry == entry[chosen]) & (clock <= self.time)) | (chosen == np.arange(len(rows))))
            survival.require_steady_columns(seen.design, rows.keep(same), np.searchsorted(same, chosen[same]))
        return np.minimum(entry[first], self.time), rows.keep(first)

    def _first_visits(self) -> Array:
        """By subject: they stand in for a time of entry that is not given."""
        first = np.full(len(self.data.levels(str(self.data.subject))), self.time)
        for rows in self._rows.values():
            np.fmin.at(first, subjects_of(rows), self._clock(rows))
        return first.clip(0)

    def _has_history(self, seen: Observations) -> bool:
        return not self.by_row and "entry" in survival.roles(_call(seen))[1]

    def _people(self, rows: Rows) -> Array:
        return rows.positions if self.by_row else subjects_of(rows)

    def _clock(self, rows: Rows) -> Array:
        """NaN where a row has no time."""
        if self.data.time not in rows.table:
            return np.full(len(rows), np.nan)
        return np.asarray(self.data.clock(rows.table, "landmark=")[rows.positions])


def _call(seen: Observations) -> Call:
    call = unwrap(seen.written.node)
    assert isinstance(call, Call)
    return call


def _successive(seen: Observations) -> tuple[Array, Array]:
    """The pairs of fitted records that follow each other within a subject."""
    order = np.lexsort([seen.response[:, 3], subjects := subjects_of(seen.rows)])
    same = np.diff(subjects[order]) == 0
    return seen.response[order[:-1][same]], seen.response[order[1:][same]]


def _in_sequence(seen: Observations) -> bool:
    """Whether a subject's records are the spells of one person."""
    earlier, later = _successive(seen)
    return seen.rows.dataset.subject in seen.rows.table and bool(np.all(later[:, 3] >= earlier[:, 0]))


def _recurs(seen: Observations) -> bool:
    return bool(_successive(seen)[0][:, 1].any())
