"""Simulate transition models visit by visit, so that each new response feeds the later ones."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.events import subjects_of
from jointinla.compiler.observations import Observations
from jointinla.compiler.responses import read_response
from jointinla.compiler.tables import Table
from jointinla.formula.syntax import names_in, text, unwrap
from jointinla.formula.values import Categories


def forward(drawn: Mapping[str, Observations], draw: Callable[[Observations], Array]) -> dict[str, Observations]:
    """Draw again the responses that depend on earlier ones. Those that are read also get the rows that start them."""
    led = {name: seen for name, seen in drawn.items() if seen.design.earlier_responses()}
    if not led:
        return dict(drawn)
    feeding = {name: _with_unused_rows(seen) for name, seen in drawn.items() if _feeds(seen, led)}
    found = dict(drawn) | feeding
    for step in _steps(led):
        columns: dict[Table, dict[str, Any]] = {}
        for seen in feeding.values():
            written = seen.written.columns(seen.response, seen.rows)
            columns.setdefault(seen.rows.table, {}).update({key: _as_read(own) for key, own in written.items()})
        for name, now in step.items():
            rows, y = replace(led[name].rows.keep(now), drawn=columns), found[name].response
            y[now] = draw(led[name].on_rows(y[now], rows))
    return found


def _feeds(seen: Observations, led: Mapping[str, Observations]) -> bool:
    """Whether a previous() reads this response. What it reads must then follow from the columns that are drawn."""
    table, names = seen.rows.table, {name.name for name in names_in(seen.written.node)}
    written, feeds = set(seen.written.columns(seen.response, seen.rows)), False
    stale = set() if written <= names else names - written
    for other in led.values():
        for read, own in other.design.earlier_responses():
            if own.source.table is not table or not own.source.responses & names:
                continue
            if read.is_index or read.lag < 0:
                raise own.node.error("This cannot be simulated as the index of a term, or under a negative lag=.")
            if stale & own.source.responses & set(own.source.columns) and text(unwrap(own.argument)) not in written:
                raise own.node.error(
                    f"The simulation draws {text(seen.written.node)}, which does not give this. Write the same "
                    "expression in previous(), or make the response a column of the data."
                )
            feeds = True
    return feeds


def _with_unused_rows(seen: Observations) -> Observations:
    """After the used ones come the rows that are history only, such as first visits, as they were observed."""
    written, used = seen.written, seen.rows
    others = replace(used, positions=np.setdiff1d(np.arange(len(used.table)), used.positions))
    rows, y = others.present(
        lambda own: read_response(written.evaluate, written.node, seen.family, own, written.levels).values
    )
    values = np.concatenate([seen.response, y]) if len(rows) else seen.response
    return seen.with_response(values, replace(used, positions=np.append(used.positions, rows.positions)))


def _steps(led: Mapping[str, Observations]) -> list[dict[str, Array]]:
    """By outcome, the rows at each subject's first time, then those at the second, and so on."""
    frames = {
        name: pd.DataFrame({"subject": subjects_of(seen.rows), "time": seen.rows.clock("previous()")})
        for name, seen in led.items()
    }
    ranks = pd.concat(frames).groupby("subject")["time"].rank(method="dense")
    steps: list[dict[str, Array]] = [{} for _ in range(int(ranks.max()))]
    for name in led:
        for rank, rows in ranks[name].groupby(ranks[name]).indices.items():
            steps[int(rank) - 1][name] = rows
    return steps


def _as_read(column: Any) -> Array | Categories:
    if isinstance(column, pd.Categorical):
        return Categories.of(column)
    return np.asarray(column.to_numpy(bool, na_value=False) if column.dtype == "boolean" else column)
