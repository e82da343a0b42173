"""The plot of many fits."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.errors import ArgumentError
from jointinla.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_CHANCE = 1e-16  # below it, a sign probability is 1


def volcano(
    table: pd.DataFrame, parameter: str | None = None, *, fdr: float = 0.05, named: int = 5, ax: Axes | None = None
) -> Axes:
    """Each fit's estimate against the evidence for its sign, from the table of `ji.fit_many`.

    Discoveries at the rate `fdr` stand out, and the `named` strongest have their names. `parameter` may be left out
    if the table has one association, or else one factor on a copy.
    """
    if not isinstance(table, pd.DataFrame) or not {"parameter", "sign_probability", "fdr"} <= set(table.columns):
        raise ArgumentError("A volcano plot takes the table of ji.fit_many.")
    if not 0 < arguments.number("fdr", fdr) < 1 or arguments.number("named", named) < 0 or named % 1:
        raise ArgumentError("fdr= must lie between 0 and 1, and named= must be a whole number from 0.")
    if (tested := table[table["fdr"].notna()]).empty:
        raise ArgumentError("No fit in this table has the status 'ok'.")
    usual = next((own for kind in ("association", "scale") if len(own := tested[tested["kind"] == kind])), tested)
    parameter = canvas.sole("parameter", parameter, (usual if parameter is None else tested)["parameter"])
    rows = tested[tested["parameter"] == parameter].sort_values("sign_probability", ascending=False, kind="stable")
    x, found = rows["mean"].to_numpy(), rows["fdr"].to_numpy() <= fdr
    y = -np.log10(np.maximum(1 - rows["sign_probability"].to_numpy(), _LEAST_CHANCE))
    ax = canvas.axes(ax, parameter, "\N{MINUS SIGN}log10 chance of the other sign")
    canvas.rule(ax, vertical=True)
    canvas.dots(ax, x[~found], y[~found], canvas.GREY, label=f"Others ({np.sum(~found):,})")
    canvas.dots(ax, x[found], y[found], label=f"Found at an FDR of {100 * fdr:g}% ({found.sum():,})", alpha=0.9)
    names = rows.iloc[: int(min(named, found.sum())), : table.columns.get_loc("parameter")].astype(str).to_numpy()
    for name, *place in zip(names, x, y, strict=False):
        ax.annotate(
            canvas.literal(", ".join(name)),
            (place[0], place[1]),
            (3, 0),
            textcoords="offset points",
            size="x-small",
            va="center",
        )
    canvas.legend(ax, markerscale=2)
    return ax
