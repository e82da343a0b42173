"""What all plots share: their axes, colours and text. Matplotlib is imported here, on first use."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, require_choice, some
from jointinla.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

# Okabe and Ito's colours, which all kinds of colour vision tell apart. Lines and markers differ too, for print in grey.
COLOURS = BLUE, RED, *_ = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
GREY = "#666666"
_LINES, _MARKERS = ("-", "--", "-.", ":"), "osD^v"
WIDTH, HEIGHT = 4.2, 3.0  # inches
_LETTERS = 50  # in one line of a legend
MANY = 5000  # marks, above which they are drawn as an image so that a PDF stays small


def axes(ax: Axes | None, x: str, y: str, size: tuple[float, float] = (WIDTH, HEIGHT)) -> Axes:
    """The given axes or new ones, with their labels. Only new ones are styled."""
    try:
        from matplotlib import axes as module
    except ImportError as error:
        raise ImportError('Plots need matplotlib. Install it with: pip install "jointinla[plot]"') from error
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, module.Axes):
        raise ArgumentError(f"ax= must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.set(xlabel=literal(x), ylabel=literal(y))
    return ax


def literal(text: object) -> str:
    """Escaped, as matplotlib reads $...$ as mathematics, and hides a legend's label that starts with _."""
    from matplotlib import rcParams

    shown = str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)
    return " " * shown.startswith("_") + shown


def line(series: int) -> dict[str, Any]:
    return {"color": COLOURS[series % len(COLOURS)], "linestyle": _LINES[series % len(_LINES)], "linewidth": 1.8}


def marker(series: int) -> dict[str, Any]:
    return {"color": COLOURS[series % len(COLOURS)], "marker": _MARKERS[series % len(_MARKERS)], "linestyle": "none"}


def dots(ax: Axes, x: Array, y: Array, colour: str = BLUE, **style: Any) -> None:
    """A scatter that grows finer and fainter with its size."""
    size, alpha = (4, 0.9) if len(x) < 100 else (2.5, 0.6) if len(x) < 1000 else (1.8, 0.4)
    style = {"markersize": size, "alpha": alpha, "markeredgewidth": 0, "marker": "o"} | style
    ax.plot(x, y, linestyle="none", color=colour, rasterized=len(x) > MANY, **style)


def band(ax: Axes, x: Array, low: Any, high: Any, colour: str = BLUE, alpha: float = 0.2, **style: Any) -> None:
    ax.fill_between(x, low, high, color=colour, alpha=alpha, linewidth=0, **style)


def rule(ax: Axes, at: float = 0, vertical: bool = False) -> None:
    (ax.axvline if vertical else ax.axhline)(at, color=GREY, linewidth=0.7, zorder=1)


def legend(ax: Axes, title: str | None = None, markerscale: float = 1) -> None:
    """Above the axes, where it hides nothing."""
    if labels := ax.get_legend_handles_labels()[1]:
        widths = [len(label) + 5 for label in labels]
        columns = len(labels) if sum(widths) <= _LETTERS else max(1, _LETTERS // max(widths))
        ax.legend(
            title=title and literal(title),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=columns,
            markerscale=markerscale,
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            borderaxespad=0,
            handlelength=1.8,
            handletextpad=0.5,
            columnspacing=1,
        )


def one_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise ArgumentError(f"This plot takes a result of ji.fit, not {type(fit).__name__}.")
    return fit


def named_fits(fits: Any) -> list[tuple[str | None, Fit]]:
    """With their labels for a legend; a lone fit has none."""
    if not isinstance(fits, Mapping | Fit) or (isinstance(fits, Mapping) and not fits):
        raise ArgumentError('Give a result of ji.fit, or a dict of them by name, such as {"mixed": fit}.')
    return [(None, fits)] if isinstance(fits, Fit) else [(str(name), one_fit(fit)) for name, fit in fits.items()]


def sole(what: str, given: str | None, choices: Iterable[str]) -> str:
    """The given choice, which may be left out if there is only one."""
    known = list(dict.fromkeys(choices))
    if given is None and len(known) > 1:
        raise ArgumentError(f"Name the {what}, one of {some(known, 20)}.")
    require_choice(what, chosen := known[0] if given is None else given, known)
    return chosen


def outcome(fit: Fit, given: str | None) -> str:
    return sole("outcome", given, one_fit(fit).model.observed)


def response(fit: Fit, outcome: str) -> str:
    """As it is written in the formula."""
    return str(fit.written.outcomes.loc[outcome, "response"])
