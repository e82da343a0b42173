"""The subjects and times that an association is evaluated on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.design import Piece
from jointinla.compiler.groups import Group
from jointinla.compiler.rows import Rows
from jointinla.errors import ArgumentError, require_choice, some
from jointinla.formula.latent import Index
from jointinla.formula.syntax import Node, names_in

_DEFAULT_TIMES = 5

Key = tuple[str, ...]  # the columns of a grouping


def require_no_feedback(compiled: CompiledModel, names: Sequence[str], what: str) -> None:
    """Earlier responses carry the random effects too, so they cannot be held fixed while those are integrated out."""
    for name in names:
        for _, own in compiled.observed[name].design.earlier_responses():
            raise ArgumentError(
                f"{what} averages over subjects, but {name!r} is modelled given each one's {own.source.label}. Read "
                "its coefficients in summary(), or fit the model without previous()."
            )


def subjects(
    compiled: CompiledModel, names: Sequence[str], with_means: Sequence[str], profile: Mapping[str, Any], timed: bool
) -> Rows:
    """A row for each subject of the first outcome, or one row if all are alike, with the time column settled."""
    _check_profile(compiled, with_means, profile)
    time = compiled.dataset.time or _infer_time(compiled, names, profile, timed)
    dataset = compiled.dataset.with_time(time or _trend_time(compiled, with_means, profile, timed))
    rows = replace(compiled.observed[names[0]].rows, dataset=dataset, profile=profile)
    own_index = all(str(index) == group.name for name in names for _, index, group in _random(compiled, name))
    if own_index and columns(compiled, names, with_means) <= {dataset.time, *profile}:
        return rows.keep(np.zeros(1, int))
    if dataset.subject is None or dataset.subject not in rows.table:
        return rows
    return rows.keep(np.unique(dataset.subjects(rows.table, "association")[rows.positions], return_index=True)[1])


def columns(compiled: CompiledModel, names: Sequence[str], with_means: Sequence[str]) -> set[str]:
    """All but the groupings that the random parts of `names`, and the fixed parts of `with_means`, depend on."""
    pieces = [piece for name in names for piece in compiled.observed[name].pieces if piece.index or name in with_means]
    by = [scale.copy.by for piece in pieces for scale in piece.scales if scale.copy.by is not None]
    return _columns_in(compiled.dataset, [*_expressions(compiled, names), *_trends(compiled, with_means), *by])


def default_times(compiled: CompiledModel, names: Sequence[str], dataset: Dataset, lag: float) -> Array:
    """Evenly spaced over the outcome's times, as far as the lagged times stay within the observed ones."""
    clocks = [clock[np.isfinite(clock)] for name in names if (clock := _clock(compiled, name, dataset)) is not None]
    if not (clocks := [clock for clock in clocks if len(clock)]):
        return np.zeros(1)
    first, last = clocks[0].min(), clocks[0].max()
    if lag:
        seen = np.concatenate(clocks)
        first, last = max(first, seen.min() + lag), min(last, seen.max() + lag)
        if first > last:
            raise ArgumentError(f"lag={lag:g} reaches beyond the observed times. To extrapolate, give times in at=.")
    return np.unique(np.linspace(first, last, _DEFAULT_TIMES))


def occasions(compiled: CompiledModel, names: Sequence[str], dataset: Dataset) -> set[Key]:
    """The groupings, such as visits, in which a subject meets each level at one time only: a lag changes the level."""
    if all(block.group.name == dataset.subject for block in compiled.layout.blocks):
        return set()
    if dataset.time is None:
        raise ArgumentError("With several groupings, lag= needs to know the time. Fit with time= to name its column.")
    changing, lasting = set(), set()
    for name in dict.fromkeys(names):
        if (clock := _clock(compiled, name, dataset)) is None:
            continue
        levels = {index.key: group.codes(piece.rows, index) for piece, index, group in _random(compiled, name)}
        rows = compiled.observed[name].rows
        if dataset.subject is not None and dataset.subject in rows.table:
            subject = dataset.subjects(rows.table, "association")[rows.positions]
        else:  # the finest grouping that is followed over time stands in
            followed = [codes for codes in levels.values() if _count(codes, clock) > _count(codes)]
            subject = max(followed, key=_count, default=np.zeros(len(rows)))
        for key, codes in levels.items():
            met = _count(subject, codes)
            if _count(subject, codes, clock) > met:
                lasting.add(key)
            elif met > _count(subject):
                changing.add(key)
    return changing - lasting


def _check_profile(compiled: CompiledModel, with_means: Sequence[str], profile: Mapping[str, Any]) -> None:
    groupings = {key for name in compiled.observed for _, index, _ in _random(compiled, name) for key in index.key}
    responses = _columns_in(compiled.dataset, [seen.design.submodel.response for seen in compiled.observed.values()])
    used = columns(compiled, list(compiled.observed), with_means)
    for name, value in profile.items():
        require_choice("column in profile=:", name, compiled.dataset.names())
        if name == compiled.dataset.time:
            raise ArgumentError(f"profile= cannot set the time, {name!r}. Times go in at=.")
        if name in groupings - used:
            raise ArgumentError(f"profile= cannot set the grouping {name!r}: its effects are integrated out.")
        if name in responses - used:
            raise ArgumentError(f"profile= cannot set the response {name!r}. To hold an outcome fixed, use adjust=.")
        if not pd.api.types.is_scalar(value) or pd.isna(value) or value in (np.inf, -np.inf):
            raise ArgumentError(f"profile[{name!r}] must be one finite number or one level, not {value!r}.")


def _infer_time(compiled: CompiledModel, names: Sequence[str], profile: Mapping[str, Any], timed: bool) -> str | None:
    dataset = compiled.dataset
    numeric = {name for name in _columns_in(dataset, _expressions(compiled, names)) if _is_numeric(dataset, name)}
    return _sole(numeric, profile, timed, "random")


def _trend_time(compiled: CompiledModel, names: Sequence[str], profile: Mapping[str, Any], timed: bool) -> str | None:
    """Failing the random effects: the one numeric column of the fixed terms that varies within a subject."""
    dataset = compiled.dataset
    numeric = {name for name in _columns_in(dataset, _trends(compiled, names)) if _is_numeric(dataset, name)}
    changing = {name for name in numeric if _changes(dataset, name)}
    return _sole(changing, profile, timed, "fixed")


def _sole(candidates: set[str], profile: Mapping[str, Any], timed: bool, kind: str) -> str | None:
    free = candidates - set(profile)
    if len(free) > 1 or (timed and candidates and not free):
        raise ArgumentError(
            f"The {kind} effects vary with {some(sorted(candidates))}, and the time is not known. "
            "Fit with time= to name it, or set all other columns, but not the time, in profile=."
        )
    return free.pop() if free else None


def _changes(dataset: Dataset, name: str) -> bool:
    table = next(table for table in dataset.tables if name in table)
    if dataset.subject is None or dataset.subject not in table:
        return True
    known = ~table[name].missing
    subject, values = dataset.subjects(table, "association")[known], table[name].labels.codes[known]
    return _count(subject, values) > _count(subject)


def _is_numeric(dataset: Dataset, name: str) -> bool:
    values = next(table for table in dataset.tables if name in table)[name].values
    return isinstance(values, np.ndarray) and values.dtype != bool


def _expressions(compiled: CompiledModel, names: Sequence[str]) -> list[Node]:
    return [node for name in names for node in compiled.observed[name].design.random_expressions()]


def _trends(compiled: CompiledModel, names: Sequence[str]) -> list[Node]:
    """The expressions of the fixed terms and offsets, those of copies too."""
    pieces = [piece for name in names for piece in compiled.observed[name].pieces]
    own = [compiled.observed[piece.target[0]].design.submodel for piece in pieces if piece.target and not piece.index]
    return [node for submodel in own for node in (*submodel.fixed.variables.values(), *submodel.offsets)]


def _columns_in(dataset: Dataset, nodes: Sequence[Node]) -> set[str]:
    return {found.name for node in nodes for found in names_in(node) if dataset.has(found.name)}


def _random(compiled: CompiledModel, name: str) -> Iterator[tuple[Piece, Index, Group]]:
    """The random pieces on the outcome's fitted rows."""
    for piece in compiled.observed[name].pieces:
        if piece.index is not None and (group := compiled.layout.group_of(piece)) is not None:
            yield piece, piece.index, group


def _clock(compiled: CompiledModel, name: str, dataset: Dataset) -> Array | None:
    """The times of the outcome's fitted rows, if its table has any."""
    rows = compiled.observed[name].rows
    if dataset.time is None or dataset.time not in rows.table:
        return None
    return dataset.clock(rows.table, "association")[rows.positions]


def _count(*vectors: Array) -> int:
    """The number of distinct combinations."""
    return len(pd.DataFrame(dict(enumerate(vectors))).drop_duplicates())
