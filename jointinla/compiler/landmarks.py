"""What is known at a landmark, of people who are then still free of an event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler import survival
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.events import recurs, require_no_later_visits, subjects_of
from jointinla.compiler.hazards import require_right_censoring
from jointinla.compiler.new_data import NewData, NewRows, given_responses, holds, naming, responses
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError
from jointinla.formula.syntax import Call, names_in, unwrap
from jointinla.model.families.survival import LEFT, RIGHT, records


class Fates(NamedTuple):
    """What came of the people who were at risk at the landmark."""

    people: Array
    time: Array  # of their next event, or else of the end of their follow-up
    cause: Array  # its position among the causes, or -1


class Landmark:
    """People are the subjects of `data`. They are known by their codes, in order.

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
        self._rows = {name: data.rows(data.given, name) for name in _usable(compiled, data, causes, within is not None)}
        for name, rows in self._rows.items():
            named = compiled.observed[name].rows.named and not data.by_row
            self._rows[name] = replace(rows if within is None else rows.keep(within[name]), named=named)
        if at_risk:
            people = self.fates.people
            if within is None:
                self._require_one_clock()
            self._rows = {name: rows.keep(np.isin(subjects_of(rows), people)) for name, rows in self._rows.items()}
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
        if name not in self._rows:
            return None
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
            y, kept = responses(seen, rows.keep(self._entries(seen, rows) <= self.time))
            over = np.maximum(y[:, 0], y[:, 2]) <= self.time
            if name in self.causes:
                y, kept = y[over], kept.keep(over)
                y[:, 1] *= recurs(seen)
            else:  # an event that is only known to be before some later time is not known yet
                known = np.where(y[:, 1] == LEFT, y[:, 3], np.minimum(y[:, 0], self.time))
                y = np.where(over[:, None], y, records(known, RIGHT, entry=y[:, 3]))
        if name in self.causes:
            entry, last = self._open[name]
            np.maximum.at(entry := entry.copy(), np.searchsorted(subjects_of(last), subjects_of(kept)), y[:, 0])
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
                if len(lost := np.setdiff1d(subjects_of(rows), subjects_of(read[1]))):
                    absent = rows.describe(np.isin(subjects_of(rows), lost))
                    raise DataError(f"Its response is missing in {absent}. Fill it in, or remove those rows.")
            found.append(np.column_stack([subjects_of(read[1]), read[0], np.full(len(read[0]), len(found))]))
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
        people, clock = subjects_of(rows), self._clock(rows)
        with naming(name):
            entry = self._entries(seen, rows)
            order = np.lexsort([clock, np.where(entry <= self.time, -entry, entry), people])  # NaN comes last
            first = order[np.diff(people[order], prepend=-1) > 0]
            if np.isnan(entry[first]).any():
                raise DataError(f"Its time of entry is missing in {rows.describe(first[np.isnan(entry[first])])}.")
            chosen = first[np.searchsorted(people[first], people)]
            same = np.flatnonzero(((entry == entry[chosen]) & (clock <= self.time)) | (chosen == np.arange(len(rows))))
            survival.require_steady_columns(seen.design, rows.keep(same), np.searchsorted(same, chosen[same]))
        return np.minimum(entry[first], self.time), rows.keep(first)

    def _entries(self, seen: Observations, rows: NewRows) -> Array:
        if not (node := survival.roles(_call(seen))[1].get("entry")):
            return np.zeros(len(rows))
        if not holds(rows, node):
            return np.asarray(self._first_visits()[subjects_of(rows)])
        return survival.or_nan(seen.written.evaluate, node, rows)

    def _require_one_clock(self) -> None:
        observed = {}
        for name, rows in self._rows.items():
            seen = self.compiled.observed[name]
            with naming(name):
                if found := given_responses(seen, rows):
                    observed[name] = replace(seen, rows=found[1], written=replace(seen.written, values=found[0]))
        require_no_later_visits(observed, self.data)

    def _first_visits(self) -> Array:
        """By subject: they stand in for a time of entry that is not given."""
        first = np.full(len(self.data.levels(str(self.data.subject))), self.time)
        for rows in self._rows.values():
            np.fmin.at(first, subjects_of(rows), self._clock(rows))
        return first.clip(0)

    def _has_history(self, seen: Observations) -> bool:
        return not self.data.by_row and "entry" in survival.roles(_call(seen))[1]

    def _clock(self, rows: Rows) -> Array:
        """NaN where a row has no time."""
        if self.data.time not in rows.table:
            return np.full(len(rows), np.nan)
        return np.asarray(self.data.clock(rows.table, "landmark=")[rows.positions])


def _usable(compiled: CompiledModel, data: NewData, causes: Sequence[str], own_data: bool) -> list[str]:
    """The outcomes whose rows can be matched with the people. Where those are rows, only their order can match them."""
    if not data.by_row:
        return list(data.given)
    first, names = data.given[causes[0]], [str(data.fitted.subject)]
    names += [own.name for own in names_in(survival.roles(_call(compiled.observed[causes[0]]))[1]["time"])]
    for name, table in data.given.items():
        same = len(table) == len(first) and table.select(names).equals(first.select(names))
        if table is not first and (not same if name in causes else not own_data):
            raise DataError(
                f"The rows of {table.title} cannot be matched with the people of {first.title}. Give one table, or "
                "fit with subject= as the column of single people."
            )
    return [name for name, table in data.given.items() if table is first or name in causes]


def _call(seen: Observations) -> Call:
    call = unwrap(seen.written.node)
    assert isinstance(call, Call)
    return call
