"""Plots of raw data, before any model."""

from typing import Any

import numpy as np

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.columns import one_number_per_row
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.rows import Rows
from jointinla.compiler.tables import Table
from jointinla.errors import ArgumentError, DataError, require_choice
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.parser import parse
from jointinla.formula.values import level_name
from jointinla.plot import canvas
from jointinla.plot.canvas import Axes
from jointinla.plot.trend import trend


def trajectories(
    data: Any,
    outcome: str,
    *,
    time: str,
    subject: str,
    by: str | None = None,
    span: float = 0.5,
    ax: Axes | None = None,
) -> Axes:
    """A line for each subject, under a smooth trend.

    outcome: a column, or an expression such as "log(bili)". Rows that lack it are left out.
    by: a column with a trend for each of its levels.
    span: the share of the rows that each point of the trend rests on.
    """
    if not 0 < arguments.number("span", span) <= 1:
        raise ArgumentError(f"span= must be above 0 and at most 1, not {span!r}.")
    rows, y = _observed(_rows(data, time, subject), outcome)
    x, subjects = times(rows), _codes(rows, subject)
    groups = np.zeros(len(rows), int) if by is None else _codes(rows, by)
    if len(levels := np.unique(groups)) > len(canvas.COLOURS):
        raise ArgumentError(f"by={by!r} has {len(levels)} levels; the limit is {len(canvas.COLOURS)}. Merge some.")
    ax, alpha = canvas.axes(ax, time, outcome), float(np.clip(3 / np.sqrt(len(np.unique(subjects))), 0.05, 0.6))
    from matplotlib.collections import LineCollection
    from matplotlib.patheffects import withStroke

    for series, level in enumerate(levels):
        own = np.flatnonzero(groups == level)
        own = own[np.lexsort((x[own], subjects[own]))]
        paths = np.split(np.column_stack([x[own], y[own]]), np.flatnonzero(np.diff(subjects[own])) + 1)
        style = canvas.line(series)
        style.update(linewidth=2.2, path_effects=[withStroke(linewidth=4, foreground="white")])
        colour = canvas.GREY if by is None else style["color"]
        ax.add_collection(LineCollection(paths, colors=colour, lw=0.6, alpha=alpha, rasterized=len(x) > canvas.MANY))
        lone = np.reshape([path for path in paths if len(path) == 1], (-1, 2))  # one visit makes no line
        canvas.dots(ax, lone[:, 0], lone[:, 1], colour, markersize=2, alpha=min(1, 2 * alpha))
        label = None if by is None else canvas.literal(level_name(rows.dataset.levels(by)[level]))
        ax.plot(*trend(x[own], y[own], span), label=label, zorder=3, **style)
    ax.autoscale_view()
    canvas.legend(ax, by)
    return ax


def visits(data: Any, outcome: str | None = None, *, time: str, subject: str, ax: Axes | None = None) -> Axes:
    """A row of dots for each subject's visits, in the order of the last one. Those that lack `outcome` are crosses."""
    rows = _rows(data, time, subject)
    x, subjects = times(rows), np.unique(_codes(rows, subject), return_inverse=True)[1]
    seen = np.isin(rows.positions, (rows if outcome is None else _observed(rows, outcome)[0]).positions)
    last = np.full(subjects.max() + 1, -np.inf)
    np.maximum.at(last, subjects, x)
    rank = np.argsort(np.argsort(last, kind="stable"))[subjects] + 1
    ax = canvas.axes(ax, time, "Subjects, by last visit")
    size = float(np.clip(150 / len(last), 1.8, 4))
    label = None if outcome is None else canvas.literal(f"{outcome} observed")
    canvas.dots(ax, x[seen], rank[seen], markersize=size, alpha=0.9, label=label)
    if not seen.all():
        cross = {"marker": "x", "markeredgewidth": 0.6, "markersize": 1.2 * size, "alpha": 0.9}
        canvas.dots(ax, x[~seen], rank[~seen], canvas.RED, label="missing", **cross)
    ax.locator_params(axis="y", integer=True)
    canvas.legend(ax, markerscale=4 / size)
    return ax


def _rows(data: Any, time: str, subject: str) -> Rows:
    table = Table(data, "data", {})
    for argument, name in (("time", time), ("subject", subject)):
        require_choice(f"column for {argument}=:", name, table.names)
    if not len(table):
        raise DataError("data has no rows.")
    return Rows.of(Dataset([table], None, subject, time), table)


def _observed(rows: Rows, outcome: str) -> tuple[Rows, Array]:
    """The rows that have the outcome, and its values."""
    if not isinstance(outcome, str) or len(nodes := parse(f"`{outcome}`" if outcome in rows.table else outcome)) != 1:
        raise ArgumentError(f'The outcome must be one column or expression, such as "log(y)", not {outcome!r}.')
    rows, values = rows.present(lambda own: one_number_per_row(Evaluator({}), nodes[0], own))
    if not len(rows):
        raise DataError(f"Every row lacks {outcome}.")
    return rows, values


def times(rows: Rows) -> Array:
    rows.dataset.clock(rows.table, "This plot")
    return np.asarray(rows.read(str(rows.dataset.time)), float)


def _codes(rows: Rows, column: str) -> Array:
    require_choice("column", column, rows.table.names)
    codes = np.asarray(rows.codes(column))
    rows.require(column, codes < 0, f"Column {column!r} is missing")
    return codes
