"""What must hold between a model's times to an event and its other outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import ArgumentError, DataError, require_choice, some
from jointinla.model.families.survival import EVENT

_ROUNDING = 1e-9  # relative


def events_of(observed: Mapping[str, Observations]) -> list[str]:
    return [name for name, seen in observed.items() if seen.design.submodel.is_survival]


def subjects_of(rows: Rows) -> Array:
    """Of each row. Without a subject column, each row of the table is a subject."""
    if rows.dataset.subject not in rows.table:
        return rows.positions
    return np.asarray(rows.dataset.subjects(rows.table, "")[rows.positions])


def read_competing(given: Any, observed: Mapping[str, Observations]) -> tuple[str, ...]:
    """The causes must have the same records, and each record at most one event."""
    if given is None:
        return ()
    causes = arguments.listed(given)
    for name in causes:
        require_choice("Surv() sub-model in competing=:", name, events_of(observed))
    if len(set(causes)) < max(2, len(causes)):
        raise ArgumentError("competing= must name two or more Surv() sub-models, each once.")
    every = [observed[name] for name in causes]
    keys = np.vstack([np.column_stack([subjects_of(seen.rows), seen.response[:, [3, 0]]]) for seen in every])
    record = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    own = np.split(record, np.cumsum([len(seen.rows) for seen in every])[:-1])
    counts = np.array([np.bincount(rows, minlength=record.max() + 1) for rows in own])
    events = np.bincount(record, np.concatenate([seen.response[:, 1] == EVENT for seen in every]))
    for seen, rows in zip(every, own, strict=True):
        if (odd := (counts != counts[0]).any(axis=0)[rows] | (seen.response[:, 1] > EVENT)).any():
            raise DataError(
                f"The competing causes {some(causes)} must have the same times, censored only on the right. They do "
                f"not in {seen.rows.describe(odd)}. Each cause's event censors the others."
            )
        if (twice := (events > counts[0])[rows]).any():
            raise DataError(
                f"More than one of the competing causes {some(causes)} happens in {seen.rows.describe(twice)}. "
                "Give each record one cause, as in Surv(time, status == 1) and Surv(time, status == 2)."
            )
    return tuple(causes)


def require_no_later_visits(observed: Mapping[str, Observations], dataset: Dataset) -> None:
    for name, late in after_the_event(observed, dataset, {key: own.response for key, own in observed.items()}).items():
        if late.any():
            rows = replace(observed[name].rows, named=True)
            raise DataError(
                f"Outcome {name!r} is measured after the event in {rows.describe(late)}. Remove those visits, or check "
                f"that {dataset.time!r} and the survival times have one unit and origin."
            )


def after_the_event(
    observed: Mapping[str, Observations], dataset: Dataset, responses: Mapping[str, Array]
) -> dict[str, Array]:
    """By marker, the rows that come after an event that ends their subject's follow-up."""
    if dataset.time is None or not (events := events_of(observed)):
        return {}
    subjects = np.concatenate([subjects_of(observed[name].rows) for name in events])
    time, status, until, _ = np.vstack([responses[name] for name in events]).T
    end, event = np.full((2, len(dataset.levels(str(dataset.subject))) + 1), -np.inf)
    np.maximum.at(end, subjects, np.maximum(time, until))
    np.maximum.at(event, subjects[status == EVENT], time[status == EVENT])
    last = np.where((event == end) & np.isfinite(end), end * (1 + _ROUNDING), np.inf)
    return {
        name: dataset.clock(rows.table, "Surv()")[rows.positions] > last[subjects_of(rows)]
        for name, seen in observed.items()
        if name not in events and dataset.time in (rows := seen.rows).table and dataset.subject in rows.table
    }


def people_are_rows(observed: Mapping[str, Observations], causes: Sequence[str]) -> bool:
    """Whether there are no subjects, or they are clusters, whose records are not the spells of one person."""
    for seen in (observed[name] for name in causes):
        earlier, later = _successive(seen)
        if seen.rows.dataset.subject not in seen.rows.table or np.any(later[:, 3] < earlier[:, 0]):
            return True
    return False


def recurs(seen: Observations) -> bool:
    return bool(_successive(seen)[0][:, 1].any())


def _successive(seen: Observations) -> tuple[Array, Array]:
    """The pairs of records that follow each other within a subject."""
    order = np.lexsort([seen.response[:, 3], subjects := subjects_of(seen.rows)])
    same = np.diff(subjects[order]) == 0
    return seen.response[order[:-1][same]], seen.response[order[1:][same]]
