"""Plots that check one outcome's fit. `outcome` may be left out if the model has only one."""

import warnings
from typing import Any

import numpy as np
from scipy.special import ndtri

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, require_choice
from jointinla.plot import canvas
from jointinla.plot.canvas import Axes
from jointinla.plot.trend import trend
from jointinla.results.fit import Fit

_MOST_FOR_P = 5000  # rows, beyond which the Shapiro-Wilk p-value is not accurate
_BINS = 24


def residuals(
    fit: Fit, outcome: str | None = None, *, kind: str = "quantile", against: str | None = None, ax: Axes | None = None
) -> Axes:
    """Residuals of a `kind` of `fit.residuals`, with their trend, against the fitted values or a numeric column."""
    name = canvas.outcome(fit, outcome)
    y, rows = _used(fit, name, fit.residuals(kind)), fit.written.observed[name].rows
    if against is None:
        x, label = _used(fit, name, fit.fitted()), f"Fitted {canvas.response(fit, name)}"
    else:
        require_choice("column", against, rows.names())
        x, label = rows.read(against), against
        if not isinstance(x, np.ndarray):
            raise ArgumentError(f"against= must be a numeric column, and {against!r} is not.")
    ax = canvas.axes(ax, label, f"{kind.capitalize()} residual")
    canvas.rule(ax)
    canvas.dots(ax, x, y)
    ax.plot(*trend(x.astype(float), y, span=0.67), color=canvas.RED, linewidth=1.8)
    return ax


def qq(fit: Fit, outcome: str | None = None, *, kind: str = "quantile", ax: Axes | None = None) -> Axes:
    """Sorted residuals against normal quantiles, with a line through the quartiles and the Shapiro-Wilk test."""
    from scipy.stats import shapiro

    name = canvas.outcome(fit, outcome)
    y = np.sort(_used(fit, name, fit.residuals(kind)))
    if len(y) < 3:
        raise ArgumentError(f"A Q-Q plot needs three or more rows, and {name!r} has {len(y)}.")
    x, quartiles = ndtri((np.arange(len(y)) + 0.5) / len(y)), np.array([0.25, 0.75])
    ax = canvas.axes(ax, "Normal quantile", f"{kind.capitalize()} residual of {canvas.response(fit, name)}")
    ends = x[[0, -1]]
    ax.plot(ends, np.polyval(np.polyfit(ndtri(quartiles), np.quantile(y, quartiles), 1), ends), color=canvas.GREY, lw=1)
    canvas.dots(ax, x, y, alpha=0.9)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*N > 5000")
        statistic, p = shapiro(y / y.std())
    level = "" if len(y) > _MOST_FOR_P else ", p < 0.001" if p < 0.001 else f", p = {p:.3f}"
    ax.text(0.03, 0.98, f"Shapiro-Wilk\nW = {statistic:.3f}{level}", transform=ax.transAxes, va="top", size="small")
    return ax


def pit(fit: Fit, outcome: str | None = None, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """A histogram of the leave-one-out PIT values, over the range in which 95% of uniform ones' bars would end."""
    from scipy.stats import binom

    name, bins = canvas.outcome(fit, outcome), arguments.count("bins", bins)
    values = fit.loo(outcome=name)["uniform_pit"].to_numpy()
    if np.isnan(values).all():
        raise ArgumentError(f"The family of {name!r} has no method cdf, which PIT needs. Add it to the class.")
    density, edges = np.histogram(values.clip(0, 1), bins, (0, 1), density=True)
    ax = canvas.axes(ax, f"Leave-one-out PIT of {canvas.response(fit, name)}", "Density")
    low, high = np.multiply(binom.interval(0.95, len(values), 1 / bins), bins / len(values))
    canvas.band(ax, edges, low, high, canvas.GREY, 0.25, label="95% range if uniform")
    canvas.rule(ax, 1)
    ax.stairs(density, edges, baseline=None, label="Observed", **canvas.line(0))
    ax.set(xlim=(0, 1), ylim=(0, None))
    canvas.legend(ax)
    return ax


def predictive(
    fit: Fit,
    outcome: str | None = None,
    *,
    subjects: str = "same",
    n: int = 200,
    seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """The response's histogram, over those of `n` data sets from `fit.simulate`. The end bins are open."""
    name = canvas.outcome(fit, outcome)
    replicates = fit.simulate(n, seed, subjects=subjects).loc[[name]].to_numpy(float)
    seen = fit.written.observed[name]
    seen.family.require_whole(seen.response, "A histogram of the response", "plot.pit or plot.qq")
    y = seen.family.values(seen.response)
    edges = _edges(y, replicates, seen.family.discrete)
    observed, *others = (np.histogram(own.clip(edges[0], edges[-1]), edges)[0] for own in (y, *replicates.T))
    low, middle, high = np.quantile(others, [0.025, 0.5, 0.975], axis=0)
    ax = canvas.axes(ax, canvas.response(fit, name), "Rows")
    ax.stairs(high, edges, baseline=low, fill=True, color=canvas.BLUE, alpha=0.25, lw=0, label="Replicates, 95%")
    ax.hlines(middle, edges[:-1], edges[1:], color=canvas.BLUE, linewidth=1)
    ax.plot((edges[1:] + edges[:-1]) / 2, observed, "o", color="black", markersize=3.5, label="Observed", clip_on=False)
    ax.set_ylim(0, 1.05 * max(observed.max(), high.max()))
    if seen.family.discrete:
        ax.locator_params(axis="x", integer=True)
    canvas.legend(ax)
    return ax


def _edges(y: Array, replicates: Array, discrete: bool) -> Array:
    """Over the data, and some way beyond if the replicates go there."""
    reach = np.ptp(y) / 4
    low, high = np.quantile(replicates.clip(y.min() - reach, y.max() + reach), [0.001, 0.999])
    low, high = min(low, y.min()), max(high, y.max())
    if not discrete:
        return np.linspace(low, high, _BINS + 1)
    step = np.ceil((high - low + 1) / (2 * _BINS))
    return np.arange(np.floor(low), np.ceil(high) + step + 0.5, step) - 0.5


def _used(fit: Fit, name: str, aligned: Any) -> Array:
    if name not in aligned:
        raise ArgumentError(f"{name!r} has no such values. For a hazard, use plot.cox_snell, or give against=.")
    return np.asarray(aligned[name].to_numpy()[fit.written.observed[name].rows.positions])
