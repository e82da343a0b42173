"""One subject's observations, and the path that a fit predicts."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.new_data import NewData, responses
from jointinla.compiler.rows import Rows
from jointinla.errors import ArgumentError, DataError, require_choice, some
from jointinla.formula.syntax import names_in
from jointinla.formula.values import level_name
from jointinla.plot import canvas
from jointinla.plot.canvas import Axes
from jointinla.plot.data import times
from jointinla.results.fit import Fit

_TIMES = 60


def path(
    fit: Fit,
    subject: Any,
    outcome: str | None = None,
    *,
    given: Any = None,
    landmark: float | None = None,
    at: Any = None,
    profile: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A subject's predicted mean, with 95% bands for it and for a new observation of a continuous outcome.

    subject: an id in the fitted data, or in `given`, which is a history as `fit.predict` takes it.
    landmark: as for `fit.predict`. Later observations are drawn, and not used.
    at: the times; by default they span those of all fitted subjects.
    profile: a value for each covariate that changes within subjects. Others are the subject's own.

    With previous(), each time is predicted as the next visit after those observed before it.
    """
    name, dataset = canvas.outcome(fit, outcome), fit.written.dataset
    if dataset.time is None or dataset.subject is None:
        raise ArgumentError("A path needs to know the time and the subjects. Fit with time= and subject=.")
    profile = _checked(profile, dataset.names(), [dataset.time, dataset.subject])
    seen, (x, y) = fit.written.observed[name], _history(fit, name, subject, given)
    if at is None:
        clock = np.concatenate([dataset.clock(seen.rows.table, "A path")[seen.rows.positions], x])
        grid = np.linspace(np.nanmin(clock), np.nanmax(clock), _TIMES)
    else:
        grid = np.sort(arguments.numbers("at", at))
    new = pd.DataFrame({dataset.time: grid, dataset.subject: [subject] * len(grid), **profile})

    def predict(kind: str) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*as if it were the subject's next visit")  # which is what a path shows
            return fit.predict(new, given, outcome=name, landmark=landmark, kind=kind)

    try:
        mean = predict("mean")
    except DataError as error:
        raise DataError(f"{error} A path takes the value of a column that changes over time from profile=.") from None
    ax = canvas.axes(ax, dataset.time, canvas.response(fit, name))
    if not seen.family.discrete:
        wide = predict("observation")
        canvas.band(ax, grid, wide["q025"], wide["q975"], alpha=0.12, label="New observation")
    canvas.band(ax, grid, mean["q025"], mean["q975"], alpha=0.25)
    ax.plot(grid, mean["mean"].to_numpy(), label="Mean", **canvas.line(0))
    ax.plot(x, y, "o", color="black", markersize=3.5, label="Observed")
    if landmark is not None:
        canvas.rule(ax, landmark, vertical=True)
    canvas.legend(ax, f"{dataset.subject} {level_name(subject)}")
    return ax


def _checked(profile: Any, columns: list[str], own: list[str]) -> Mapping[str, Any]:
    if not isinstance(profile, Mapping | None) or not all(map(pd.api.types.is_scalar, (profile or {}).values())):
        raise ArgumentError("profile= must be a dict from columns to single values, such as {'dose': 10}.")
    for column in profile or {}:
        require_choice("column in profile=:", column, (name for name in columns if name not in own))
    return profile or {}


def _history(fit: Fit, name: str, subject: Any, given: Any) -> tuple[Array, Array]:
    """The subject's times and responses; a count out of trials is a share."""
    seen, dataset = fit.written.observed[name], fit.written.dataset
    rows: Rows | None = seen.rows
    known = np.arange(len(dataset.levels(str(dataset.subject))))
    if given is not None:
        dataset = data = NewData(fit.written, None, given, None)
        rows, known = data.rows(data.given, name) if name in data.given else None, data.given_subjects
    ids = dataset.levels(str(dataset.subject))[known]
    if not pd.api.types.is_scalar(subject) or subject not in ids:
        where = "the fitted data" if given is None else "given"
        raise ArgumentError(f"There is no subject {subject!r} in {where}. The ids are {some(ids.tolist())}.")
    if rows is None or not any(own.name in rows.table for own in names_in(seen.written.node)):
        return np.zeros(0), np.zeros(0)
    own = dataset.subjects(rows.table, "A path")[rows.positions] == known[ids.get_loc(subject)]
    y, rows = responses(seen, rows.keep(own))
    return times(rows), seen.family.values(y) / seen.family.trials(y)
