"""What must hold between a model's times to an event and its other outcomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.observations import Observations
from jointinla.errors import ArgumentError, DataError, require_choice, some
from jointinla.model.families.survival import EVENT

_ROUNDING = 1e-9  # of the latest time


def events_of(observed: Mapping[str, Observations]) -> list[str]:
    return [name for name, seen in observed.items() if seen.design.submodel.is_survival]


def subjects_of(seen: Observations) -> Array:
    """Of each row. Without a subject column, each row of the table is a subject."""
    rows = seen.rows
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
    keys = np.vstack([np.column_stack([subjects_of(seen), seen.response[:, [3, 0]]]) for seen in every])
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
    """After the event that ends a subject's follow-up."""
    if dataset.time is None or not (events := events_of(observed)):
        return
    subjects = np.concatenate([subjects_of(observed[name]) for name in events])
    time, status, until, _ = np.vstack([observed[name].response for name in events]).T
    end, event = np.full((2, len(dataset.levels(str(dataset.subject))) + 1), -np.inf)
    np.maximum.at(end, subjects, np.maximum(time, until))
    np.maximum.at(event, subjects[status == EVENT], time[status == EVENT])
    last = np.where((event == end) & np.isfinite(end), end + _ROUNDING * end.max(), np.inf)
    for name, seen in observed.items():
        table = seen.rows.table
        if name not in events and dataset.time in table and dataset.subject in table:
            own = subjects_of(seen)
            if (late := dataset.clock(table, "Surv()")[seen.rows.positions] > last[own]).any():
                raise DataError(
                    f"Outcome {name!r} is measured after the event for {dataset.ids(own[late])}, in "
                    f"{seen.rows.describe(late)}. Remove those visits, or check that {dataset.time!r} and the "
                    "survival times have one unit and origin."
                )
