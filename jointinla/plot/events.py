"""Plots of a time to an event. Each takes a result of `ji.fit` or of `ji.two_stage`."""

from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.compiler.events import events_of, subjects_of
from jointinla.compiler.rows import Rows
from jointinla.errors import ArgumentError, some
from jointinla.formula.values import level_name
from jointinla.plot import canvas
from jointinla.plot.canvas import Axes
from jointinla.results.events.censoring import Counts
from jointinla.results.events.prognosis import Prognosis

_TIMES = 40


def survival(
    fit: Prognosis,
    subject: Any = None,
    outcome: str | None = None,
    *,
    landmark: float,
    given: Any = None,
    per_subject: Any = None,
    at: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One subject's chance to stay free of the event, with its 95% band, and the incidence of any competing causes.

    subject: an id in the fitted data, or in `given`; it may be left out if that holds only one.
    at: the times; by default from the landmark to the end of the fitted follow-up.
    """
    compiled, landmark = _model(fit).written, arguments.landmark(landmark)
    dataset, events = compiled.dataset, [compiled.observed[name] for name in events_of(compiled.observed)]
    if given is None:
        ids = pd.Index([]) if dataset.subject is None else dataset.levels(dataset.subject)
        if per_subject is not None or not pd.api.types.is_scalar(subject) or subject not in ids:
            raise ArgumentError(f"Pass given=, or name a fitted subject alone. The ids are {some(ids.tolist())}.")
        kept = {table: subjects_of(Rows.of(dataset, table)) == ids.get_loc(subject) for table in dataset.tables}
        given, per_subject = compiled.frames(kept)
        given = {name: own for name, own in given.items() if len(own)} if isinstance(given, dict) else given
    end = max(landmark, *(seen.response[:, 0].max() for seen in events), 0)
    grid = np.linspace(landmark, end, _TIMES) if at is None else np.sort(arguments.numbers("at", at))
    options = {"landmark": landmark, "at": grid, "outcome": outcome, "per_subject": per_subject}
    curves = {} if outcome in compiled.competing else {"Free of the event": fit.survival(given, **options)}
    if compiled.competing and outcome in (None, *compiled.competing):
        curves |= dict(iter(fit.incidence(given, **options).groupby("cause", sort=False)))
    ax = canvas.axes(ax, dataset.time or "Time", "Probability")
    for series, (label, table) in enumerate(curves.items()):
        own = table if subject is None or dataset.subject is None else table[table.iloc[:, 0] == subject]
        if len(own) != len(grid):
            raise ArgumentError("Name one of the subjects in given=, or give only that one's rows.")
        canvas.band(ax, grid, own["q025"], own["q975"], canvas.line(series)["color"])
        ax.plot(grid, own["mean"].to_numpy(), label=canvas.literal(label), **canvas.line(series))
    canvas.rule(ax, landmark, vertical=True)
    ax.set_ylim(0, 1.02)
    canvas.legend(ax, None if subject is None else f"{dataset.subject} {level_name(subject)}")
    return ax


def cox_snell(fit: Prognosis, outcome: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The Kaplan-Meier curve of the Cox-Snell residuals, with its 95% band, against the unit exponential law."""
    found = _model(fit).residuals("cox_snell")
    seen = fit.written.observed[name := canvas.sole("outcome", outcome, found)]
    counts = Counts.of(found[name].to_numpy()[seen.rows.positions], seen.response[:, 1])
    x, curve = np.append(0, counts.times), np.append(1, counts.survival)
    reach = np.exp(1.96 * np.sqrt(np.append(0, np.cumsum(counts.greenwood))))
    ax = canvas.axes(ax, f"Cox-Snell residual of {name}", "Share above it")
    canvas.band(ax, x, curve / reach, np.minimum(curve * reach, 1), step="post")
    ax.step(x, curve, where="post", label="Kaplan-Meier", **canvas.line(0))
    ax.plot(grid := np.linspace(0, x[-1], 100), np.exp(-grid), label="Unit exponential", **canvas.line(1))
    ax.set(xlim=(0, None), ylim=(0, 1.02))
    canvas.legend(ax)
    return ax


def calibration(fit: Prognosis, data: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Observed against predicted risks, with 95% intervals. The arguments are those of `fit.calibration`."""
    table = _model(fit).calibration(data, **options)
    ax = canvas.axes(ax, f"Predicted risk by {options['at']:g}", "Observed risk")
    ax.axline((0, 0), slope=1, color=canvas.GREY, linewidth=0.7)
    ax.vlines(table["predicted"], table["lower"], table["upper"], color=canvas.BLUE)
    ax.plot(table["predicted"].to_numpy(), table["observed"].to_numpy(), **canvas.marker(0))
    ax.set(xlim=(0, None), ylim=(0, None))
    return ax


def _model(fit: Any) -> Prognosis:
    if not isinstance(fit, Prognosis):
        raise ArgumentError(f"This plot takes a result of ji.fit or ji.two_stage, not {type(fit).__name__}.")
    return fit
