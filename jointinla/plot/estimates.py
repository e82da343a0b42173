"""Plots of what a fit has estimated. Bands and bars are 95% intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointinla import arguments
from jointinla.errors import ArgumentError, require_choice
from jointinla.formula.values import level_name
from jointinla.plot import canvas
from jointinla.plot.canvas import Axes
from jointinla.results import priors
from jointinla.results.fit import Fit

_TIMES = 31
_MOST_NAMED = 30  # levels that get their ids on the axis


def association(
    fits: Fit | Mapping[str, Fit],
    outcome: str,
    covariate: str,
    *,
    at: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """`fit.association` over time, for one fit or a dict of them. `options` are that method's, such as `lag`."""
    if not isinstance(covariate, str):
        raise ArgumentError("The plot takes one covariate. Hold the others fixed with adjust=.")
    tables = []
    for name, fit in canvas.named_fits(fits):
        times = fit.association(outcome, covariate, **options).index if at is None else None
        grid = at if times is None else np.unique(np.linspace(times.min(), times.max(), _TIMES))
        tables.append((name, fit.association(outcome, covariate, at=grid, **options).sort_index()))
    shown = [canvas.response(fit, own) for own in (outcome, covariate)]
    ax = canvas.axes(ax, tables[0][1].index.name, f"Slope of {shown[0]} on {shown[1]}")
    canvas.rule(ax)
    for series, (name, table) in enumerate(tables):
        x, style, label = table.index.to_numpy(float), canvas.line(series), name and canvas.literal(name)
        if len(x) > 1:
            canvas.band(ax, x, table["q025"], table["q975"], style["color"])
            ax.plot(x, table["mean"], label=label, **style)
        else:
            ax.vlines(x, table["q025"], table["q975"], color=style["color"])
            ax.plot(x, table["mean"], label=label, **canvas.marker(series))
    canvas.legend(ax)
    return ax


def posterior(fit: Fit, label: str, *, ax: Axes | None = None) -> Axes:
    """A parameter's posterior density, with its prior's, which the legend says is magnified if it is low."""
    if canvas.one_fit(fit).posterior.maximum:
        raise ArgumentError("A fit by maximum likelihood has no posterior. Plot its estimates with ji.plot.forest.")
    curve = fit.marginal(label)
    x, density = curve["x"].to_numpy(), curve["density"].to_numpy()
    domain = next(own.domain for own in fit.model.model.parameters if own.label == label)
    prior = priors.marginals(fit.written, fit.posterior.draws.moments()[0])[label]
    ax = canvas.axes(ax, label, "Density")
    canvas.band(ax, x, 0, density)
    ax.plot(x, density, label="Posterior", **canvas.line(0))
    low, high = max(domain.low, x[0] - np.ptp(x) / 4), min(domain.high, x[-1] + np.ptp(x) / 4)
    top = density.max()
    if prior is None or not prior.proper:
        ax.plot([], [], linestyle="none", label="Prior: " + ("improper" if prior else "no closed form"))
    else:
        grid = np.linspace(low, high, 402)[1:-1]
        heights = priors.density(prior, domain, grid)
        # A low prior is magnified, since its slope is what moves the posterior.
        room = top / max(heights.max(), 1e-250)
        factor = float(f"{room / 2:.1g}") if room > 10 else 1
        ax.plot(
            grid,
            factor * heights,
            label="Prior" + f" \N{MULTIPLICATION SIGN} {factor:g}" * int(factor > 1),
            **canvas.line(1),
        )
        top = np.clip(heights.max(), top, 3 * top)  # a spike in the prior must not flatten the posterior
    ax.locator_params(axis="x", nbins=6)
    ax.set(xlim=(low, high), ylim=(-0.02 * top, 1.05 * top))
    canvas.legend(ax)
    return ax


def forest(
    fits: Fit | Mapping[str, Fit],
    labels: str | Sequence[str] | None = None,
    *,
    kind: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Means and intervals of the parameters in `labels`, or of one `kind`, for one fit or a dict of them.

    By default these are the coefficients other than intercepts.
    """
    tables = [(name, fit.summary()) for name, fit in canvas.named_fits(fits)]
    known = {label: (row["kind"], row["term"]) for _, table in tables for label, row in table.iterrows()}
    chosen = _chosen(known, labels, kind)
    size = 2.8 + 0.08 * max(map(len, chosen)), 1.1 + len(chosen) * (0.14 + 0.1 * len(tables))
    ax = canvas.axes(ax, "Mean and 95% interval", "", (max(canvas.WIDTH, size[0]), size[1]))
    canvas.rule(ax, vertical=True)
    for series, (name, table) in enumerate(tables):
        own, style = table.reindex(chosen), canvas.marker(series)
        y = np.arange(len(chosen)) + 0.6 * ((series + 0.5) / len(tables) - 0.5)
        ax.hlines(y, own["q025"], own["q975"], color=style["color"], linewidth=1.4)
        ax.plot(own["mean"], y, markersize=4, label=name and canvas.literal(name), **style)
    ax.set_yticks(range(len(chosen)), [canvas.literal(label) for label in chosen])
    ax.set_ylim(len(chosen) - 0.5, -0.5)
    canvas.legend(ax)
    return ax


def _chosen(known: Mapping[str, tuple[str, str]], labels: Any, kind: str | None) -> list[str]:
    if labels is not None:
        if kind is not None or not (listed := arguments.listed(labels)):
            raise ArgumentError("Give one or more labels, or else kind=.")
        for label in listed:
            require_choice("label", label, known)
        return listed
    if kind is not None:
        require_choice("kind", kind, dict.fromkeys(own for own, _ in known.values()))
        return [label for label, (own, _) in known.items() if own == kind]
    return [label for label, (own, term) in known.items() if own == "fixed" and term != "Intercept"] or list(known)


def random_effects(fit: Fit, effect: str | None = None, *, group: str | None = None, ax: Axes | None = None) -> Axes:
    """Each level's mean and interval for one random effect, such as "y~Intercept", in the order of their means."""
    table = canvas.one_fit(fit).random
    if table.empty:
        raise ArgumentError("This model has no random effects.")
    table["effect"] = table["outcome"] + "~" + table["term"]
    effect = canvas.sole("effect", effect, table["effect"])
    group = canvas.sole("group", group, table.loc[table["effect"] == effect, "group"])
    table = table[(table["effect"] == effect) & (table["group"] == group)].sort_values("mean", kind="stable")
    y, named = np.arange(1, len(table) + 1), len(table) <= _MOST_NAMED
    height = max(canvas.HEIGHT, 0.7 + 0.15 * len(table) * named)
    ax = canvas.axes(ax, f"Random effect {effect}", group if named else f"{group}, by rank", (canvas.WIDTH, height))
    canvas.rule(ax, vertical=True)
    width, many = float(np.clip(150 / len(y), 0.3, 1.4)), len(y) > canvas.MANY
    ax.hlines(y, table["q025"], table["q975"], color=canvas.BLUE, alpha=0.5, linewidth=width, rasterized=many)
    canvas.dots(ax, table["mean"].to_numpy(), y, alpha=1)
    if named:
        ax.set_yticks(y, [canvas.literal(level_name(level)) for level in table["level"]], fontsize="small")
    return ax
