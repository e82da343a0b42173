"""Cut the data of `fit_many` into what all fits share, and what is each one's own."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.compiler.tables import Table, is_table, read_tables
from jointinla.errors import ArgumentError, DataError, some, suggest
from jointinla.formula.submodels import statements
from jointinla.formula.syntax import names_in

PER_SUBJECT = ("per_subject",)  # the key of that table; the others have a sub-model's name, or None

Frames = dict[Hashable, pd.DataFrame]
Own = dict[Hashable, dict[str, Any] | pd.DataFrame]  # by table: the columns to put into it, or the whole of it


@dataclass(frozen=True, eq=False)
class Shared:
    frames: Frames
    env: Mapping[str, Any]

    def tables(self, own: Own) -> tuple[Any, Any]:
        """One fit's `data` and `per_subject`."""
        found: dict[Hashable, Any] = dict(self._tables)
        for key, part in own.items():
            found[key] = found[key].with_columns(part) if isinstance(part, dict) else part
        per_subject = found.pop(PER_SUBJECT, None)
        return found.get(None, found), per_subject

    @cached_property
    def _tables(self) -> dict[Hashable, Table]:
        titles: dict[Hashable, str] = {None: "data", PER_SUBJECT: "per_subject"}
        return {key: Table(own, titles.get(key, f"data[{key!r}]"), self.env) for key, own in self.frames.items()}


@dataclass(frozen=True, eq=False)
class Jobs:
    keys: pd.DataFrame  # a row for each fit
    shared: Shared
    own: Sequence[Own]


def read_jobs(formula: str, data: Any, over: Any, by: Any, options: Mapping[str, Any]) -> Jobs:
    several, env, per_subject = isinstance(data, list | tuple), options.get("env") or {}, options.get("per_subject")
    if several + (over is not None) + (by is not None) != 1:
        raise ArgumentError(
            'Say what differs between the fits in one way: over={"x": columns}, by=, or a list of data.'
        )
    people: Frames = {} if per_subject is None else {PER_SUBJECT: Table(per_subject, "per_subject", env).to_pandas()}
    if several:
        if not data or not all(map(is_table, data)):
            raise ArgumentError("A list of data must hold one or more tables, or dicts of tables.")
        own: list[Own] = [dict(_frames(one, env)) for one in data]
        return Jobs(pd.DataFrame({"data": range(len(data))}), Shared(people, env), own)
    frames = _frames(data, env) | people
    if by is not None:
        return _by_level(frames, by, env)
    written = {name.name for node in statements(formula) for name in names_in(node)}
    return _over_columns(frames, over, written, [options.get("subject"), options.get("time")], env)


def _frames(data: Any, env: Mapping[str, Any]) -> Frames:
    return {key: table.to_pandas(copy=False) for key, table in read_tables(data, "data", env).items()}


def _over_columns(frames: Frames, over: Any, written: set[str], kept: list[Any], env: Mapping[str, Any]) -> Jobs:
    if not isinstance(over, Mapping) or not over:
        raise ArgumentError('over= must be a dict from a name in the formula to columns, such as {"x": ["a", "b"]}.')
    lists = {name: arguments.listed(columns) for name, columns in over.items()}
    for name in lists:
        if name not in written:
            raise ArgumentError(f"over= has {name!r}, which is not in the formula. {suggest(name, written)}")
    if len({len(own) for own in lists.values()}) > 1 or not all(lists.values()):
        raise ArgumentError("The lists in over= are paired, and so must have the same length, above zero.")
    keys = pd.DataFrame(lists)
    if (twice := keys.duplicated()).any():
        raise ArgumentError(f"over= repeats {some(keys[twice].iloc[:, 0])}. Name each column once.")
    listed = {column for own in lists.values() for column in own}
    found = {key: _columns(frame, listed) for key, frame in frames.items()}
    if absent := [own for own in keys.to_numpy().ravel() if not any(own in columns for columns in found.values())]:
        raise DataError(f"over= names columns that are not in the data: {some(absent)}.")
    owns: list[Own] = []
    for row in zip(*lists.values(), strict=True):
        pairs = list(zip(lists, row, strict=True))
        parts = {key: {name: columns[own] for name, own in pairs if own in columns} for key, columns in found.items()}
        owns.append({key: part for key, part in parts.items() if part})
    # A column that has a placeholder's name must not stand in where one fit's table lacks its own.
    unused = (listed - written - set(kept)) | set(lists)
    shared = {key: frame.loc[:, ~frame.columns.isin(unused)].copy() for key, frame in frames.items()}
    return Jobs(keys, Shared(shared, env), owns)


def _columns(frame: pd.DataFrame, wanted: set[Any]) -> dict[Any, Any]:
    if len(twice := frame.columns[frame.columns.duplicated() & frame.columns.isin(wanted)]):
        raise DataError(f"The data have more than one column called {some(twice)}. Rename or drop the others.")
    return {name: column.array for name, column in frame.items() if name in wanted}


def _by_level(frames: Frames, by: Any, env: Mapping[str, Any]) -> Jobs:
    """A table that lacks the column is shared."""
    tables = {key: Table(frame, "data", env) for key, frame in frames.items()}
    if not isinstance(by, str) or not (split := {key: own[by].labels for key, own in tables.items() if by in own}):
        known = [name for own in tables.values() for name in own.names]
        raise ArgumentError(f"by={by!r} is not a column. {suggest(by, known)}")
    rows: dict[Any, dict[Hashable, Any]] = {}
    for key, labels in split.items():
        if (labels.codes < 0).any():
            absent = tables[key].describe(np.flatnonzero(labels.codes < 0))
            raise DataError(f"{by!r} is missing in {absent}. Fill it in, or remove those rows.")
        for code, positions in sorted(frames[key].groupby(labels.codes).indices.items()):
            rows.setdefault(labels.levels[code], dict.fromkeys(split, positions[:0]))[key] = positions
    owns: list[Own] = [{key: frames[key].iloc[own] for key, own in parts.items()} for parts in rows.values()]
    shared = {key: frame for key, frame in frames.items() if key not in split}
    return Jobs(pd.DataFrame({by: list(rows)}), Shared(shared, env), owns)
