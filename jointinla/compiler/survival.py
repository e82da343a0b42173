"""Read `Surv(...)` as R's survival package does, and find the rows whose records count."""

from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.columns import one_number_per_row, per_row
from jointinla.compiler.design import Design
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError, some, suggest
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.syntax import Call, Literal, Node, text
from jointinla.formula.values import Categories
from jointinla.model.families.survival import BETWEEN, EVENT, LEFT, RIGHT, records

_ARGUMENTS = "time", "time2", "event", "type"
_ROLES = {  # by type, of the arguments in order
    "right": ("time", "event"),
    "left": ("time", "event"),
    "counting": ("entry", "time", "event"),
    "interval": ("time", "until", "event"),
    "interval2": ("time", "until"),
}


def roles(call: Call) -> tuple[str, dict[str, Node]]:
    """The type, and the expression that has each of its roles."""
    given = dict(call.named)
    if unknown := [name for name in given if name not in _ARGUMENTS]:
        raise call.error(f"Surv() has no argument {unknown[0]!r}. {suggest(unknown[0], _ARGUMENTS)}")
    given |= zip((name for name in _ARGUMENTS if name not in call.named), call.positional, strict=False)
    nodes, written = [given[name] for name in _ARGUMENTS[:3] if name in given], given.get("type")
    kind = "counting" if len(nodes) == 3 else "right"
    if written is not None and (kind := str(written.value) if isinstance(written, Literal) else "") not in _ROLES:
        raise written.error(f"type= must be one of {some(_ROLES)}.")
    whole = len(nodes) == len(_ROLES[kind]) or (kind == "right" and len(nodes) == 1)
    if not whole or "time" not in given or len(given) < len(call.args):
        raise call.error(
            'Write Surv(time, event), Surv(start, stop, event), or Surv(earliest, latest, type="interval2").'
        )
    return kind, dict(zip(_ROLES[kind], nodes, strict=False))


def read_records(evaluate: Evaluator, call: Call, rows: Rows) -> Array:
    kind, nodes = roles(call)
    if kind == "interval2":
        time, until = (or_nan(evaluate, node, rows) for node in nodes.values())
        rows.require(text(call), np.isnan(time) & np.isnan(until), f"{text(call)} is missing")
        status = np.select([np.isnan(time), np.isnan(until), time == until], [LEFT, RIGHT, EVENT], BETWEEN)
        return records(np.where(status == LEFT, until, time), status, np.where(status == BETWEEN, until, 0))
    found: dict[str, Any] = {
        role: one_number_per_row(evaluate, nodes[role], rows) for role in ("time", "entry") if role in nodes
    }
    status = _codes(evaluate, nodes["event"], rows, kind) if "event" in nodes else np.full(len(rows), EVENT)
    if kind == "interval":
        found["until"] = np.where(status == BETWEEN, or_nan(evaluate, nodes["until"], rows), 0)
    return records(status=np.where(status == RIGHT, LEFT, status) if kind == "left" else status, **found)


def as_columns(call: Call, values: Array) -> dict[str, Array]:
    """Those from which events that are all seen would be read."""
    columns = {"time": values[:, 0], "until": values[:, 0], "event": values[:, 1]}
    return {text(node): columns[role] for role, node in roles(call)[1].items() if role in columns}


def or_nan(evaluate: Evaluator, node: Node, rows: Rows) -> Array:
    kept, values = rows.present(lambda own: one_number_per_row(evaluate, node, own))
    found = np.full(len(rows), np.nan)
    found[np.isin(rows.positions, kept.positions)] = values
    return found


def _codes(evaluate: Evaluator, node: Node, rows: Rows, kind: str) -> Array:
    if isinstance(value := per_row(evaluate, node, rows), Categories):
        codes, where = value.used().tolist(), ""
    elif np.isin(status := one_number_per_row(evaluate, node, rows), range(4 if kind == "interval" else 2)).all():
        return status
    else:
        codes = [int(code) if code.is_integer() else code for code in np.unique(status).tolist()]
        where = f" It is neither 0 nor 1 in {rows.describe(~np.isin(status, (0, 1)))}."
    if kind == "interval":
        raise DataError(f"{text(node)} must be 0 (right censored), 1, 2 (left) or 3 (interval), not {some(codes)}.")
    raise DataError(
        f"{text(node)} must be 1 or TRUE for an event and otherwise 0 or FALSE, but holds "
        f"{some(codes)}.{where} Name the event, as in Surv(time, {text(node)} == {codes[-1]!r})."
    )


def first_of_each(values: Array, rows: Rows) -> Array:
    """For each row, the first that holds its record. Only in a long table, which `time=` marks, do rows repeat one."""
    dataset = rows.dataset
    if dataset.time is None and (dataset.subject is None or dataset.subject not in rows.table):
        return np.arange(len(rows))
    subjects = dataset.subjects(rows.table, "With time=, Surv()")[rows.positions]
    if dataset.time is not None and (subjects < 0).any():
        raise DataError(f"The id {dataset.subject!r} is missing in {rows.describe(subjects < 0)}. Fill it in.")
    keys = np.column_stack([subjects, values[:, 3], values[:, :3]])
    distinct, first, each = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    (subject, entry, time, _, until), same = distinct.T, np.diff(distinct[:, 0]) == 0
    if dataset.time is None:  # subjects may be clusters, whose members can tie by chance
        if len(distinct) < len(rows) and not (same & (entry[1:] < time[:-1])).any() and len(np.unique(time)) > 1:
            raise DataError(
                f"the rows of {dataset.ids(subjects[first[each.ravel()] != np.arange(len(rows))])} repeat one survival "
                "record. Pass time= to count it once, or give this sub-model a table with one row for each record."
            )
        return np.arange(len(rows))
    if (clash := same & (entry[1:] < np.maximum(time, until)[:-1])).any():
        raise DataError(
            f"the survival records of {dataset.ids(subject[1:][clash].astype(int))} differ and overlap in time. "
            "Give each subject one record, or start-stop rows that follow each other."
        )
    return np.asarray(first[each.ravel()])


def require_no_transitions(design: Design) -> None:
    for _, own in design.previous:
        raise own.node.error(
            f"The hazard of {design.submodel.name!r} runs between the visits too, and previous() is for visits. In a "
            'hazard, write locf(column) for the last value; of a marker with previous(), copy what="random".'
        )


def require_steady_columns(design: Design, rows: Rows, first: Array) -> None:
    """A column that a hazard reads from a record's rows must be the same in all of them."""
    for copy in design.submodel.copies:
        if copy.term is None and rows.dataset.time is None:
            raise copy.node.error(
                "A hazard that copies a sub-model needs to know the time. Name its column with time=."
            )
    for name in dict.fromkeys(name for read in design.reads() for name in read.plain):
        if name != rows.dataset.time and name in rows.table and (codes := rows.codes(name)) is not None:
            rows.require(name, codes < 0, f"Column {name!r} is missing")
            if (differs := codes != codes[first]).any():
                raise DataError(
                    f"its predictor uses {name!r}, which changes while a subject is at risk, in "
                    f"{rows.describe(differs)}. Write locf({name}) to carry its last value forward, use a baseline "
                    "value, or give start-stop rows."
                )


def require_steady_sources(design: Design, rows: Rows) -> None:
    """A subject's only record cannot speak for a column that varies between the visits of a copied marker."""
    dataset = rows.dataset
    for table, name in dict.fromkeys((table, name) for table, read in design.copied_reads() for name in read.plain):
        if name != dataset.time and name in table and dataset.subject in table:
            records = np.bincount(dataset.subjects(rows.table, "A hazard")[rows.positions])
            subjects, codes = dataset.subjects(table, "A hazard"), dataset.codes(table[name])
            known = np.isin(subjects, np.flatnonzero(records == 1)) & (codes >= 0)
            one = np.zeros(len(records), int)
            one[subjects[known]] = codes[known]
            if (differs := one[subjects[known]] != codes[known]).any():
                raise DataError(
                    f"it copies a predictor that uses {name!r}, which changes between the visits of "
                    f"{dataset.ids(subjects[known][differs])}. Write locf({name}) there to carry its last value "
                    "forward, or give start-stop rows."
                )
