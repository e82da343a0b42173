"""Which new rows a transition model can predict: it looks one visit ahead of what is on record."""

import warnings

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.new_data import NewData
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import AccuracyWarning, DataError
from jointinla.formula.syntax import names_in
from jointinla.results.prediction.evidence import OWN_FILES


def with_history(seen: Observations, rows: Rows, data: NewData) -> Rows:
    """Those that have the earlier visits which previous() reads."""
    design = seen.design
    if not design.previous:
        return rows
    if not len(rows := rows.keep(design.has_history(rows))):
        raise DataError(
            f"No row of {rows.table.title} has the earlier visits that previous() reads. Add them to it or to given=, "
            f"or state the value in a column such as {design.previous[0][1].source.label!r}."
        )
    for _, own in design.previous:
        if (ahead := own.ahead(rows, _unseen(seen, rows, data))).any():
            warnings.warn(
                f"Outcome {design.submodel.name!r}: {own.source.label} is not known for {rows.describe(ahead)}, which "
                "follow other visits that are still to come. Each is predicted as if it were the subject's next visit. "
                f"Predict one visit at a time, or state the value in a column {own.source.label!r}.",
                AccuracyWarning,
                skip_file_prefixes=OWN_FILES,
            )
            break
    return rows


def _unseen(seen: Observations, rows: Rows, data: NewData) -> Array:
    """Which rows lack their response, or have it only after the landmark."""
    table, columns = rows.table, [own.name for own in names_in(seen.written.node) if data.fitted.has(own.name)]
    lacking = [table[name].missing if name in table else np.ones(len(table), bool) for name in columns]
    if data.time in table:
        lacking.append(data.clock(table, "previous()") > data.landmark)
    return np.asarray(np.any(lacking, axis=0)[rows.positions])
