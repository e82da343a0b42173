"""R-INLA's functions of a marginal: a density at some points, in the columns `x` and `y`. It need not sum to 1."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, require_choice
from jointinla.results.summaries.curves import peaks
from jointinla.rinla.helpers import floats
from jointinla.rinla.results.named import Named

__all__ = [
    "dmarginal",
    "emarginal",
    "hpdmarginal",
    "mmarginal",
    "pmarginal",
    "qmarginal",
    "rmarginal",
    "smarginal",
    "tmarginal",
    "zmarginal",
]

_POINTS = 4096
_NEGLIGIBLE = 1e-6  # the probability that a transformation may lose to rounding
_LEVELS = 0.025, 0.25, 0.5, 0.75, 0.975


class _Law:
    """Between the given points the log density is a cubic, or the density a line if it is zero at either end."""

    def __init__(self, marginal: Any, points: int = _POINTS) -> None:
        self.knots, self._heights = _read(marginal)
        steps = -(-points // (len(self.knots) - 1))
        inner = self.knots[:-1, None] + np.diff(self.knots)[:, None] * np.arange(steps) / steps
        self.x = np.unique(np.append(inner, self.knots[-1]))
        heights = self._interpolated(self.x)
        below = np.append(0, np.cumsum(np.diff(self.x) * (heights[1:] + heights[:-1]) / 2))
        self._total, self.y, self.below = below[-1], heights / below[-1], below / below[-1]

    def density(self, x: Array) -> Array:
        inside = x.clip(self.x[0], self.x[-1])
        return np.asarray(self._interpolated(inside) * (inside == x) / self._total)

    def quantile(self, levels: Array) -> Array:
        rising = np.flatnonzero(np.diff(self.below) > 0)
        ends = np.union1d(rising, rising + 1)
        return np.asarray(np.interp(levels, self.below[ends], self.x[ends]))

    def mean(self, values: Array) -> Array:
        return np.asarray(np.trapezoid(np.where(self.y > 0, values, 0) * self.y, self.x))

    def _interpolated(self, x: Array) -> Array:
        knots, heights, logs = self.knots, self._heights, np.log(np.maximum(self._heights, 1e-300))
        widths, rises, positive = np.diff(knots), np.diff(logs), heights > 0
        slopes = np.zeros(len(knots))
        if positive.sum() > 2:
            slopes[positive] = np.gradient(logs[positive], knots[positive], edge_order=2)
        j = (np.searchsorted(knots, x, side="right") - 1).clip(0, len(widths) - 1)
        t, most = (x - knots[j]) / widths[j], 3 * abs(rises[j]) + 1  # which keeps a jump from making a wave
        first, second = ((slopes[k] * widths[j]).clip(-most, most) - rises[j] for k in (j, j + 1))
        cubic = logs[j] + t * rises[j] + t * (1 - t) * ((1 - t) * first - t * second)
        return np.where(positive[j] & positive[j + 1], np.exp(cubic.clip(max=700)), np.interp(x, knots, heights))


def _read(marginal: Any) -> tuple[Array, Array]:
    if isinstance(marginal, pd.DataFrame | Mapping) and "x" in marginal and "y" in marginal:
        points = floats("A marginal", [marginal["x"], marginal["y"]]).T
    else:
        points = np.zeros(0) if isinstance(marginal, Mapping) else floats("A marginal", marginal)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ArgumentError('A marginal has the two columns x and y, as r.marginals_fixed["(Intercept)"] does.')
    x, y = points[np.argsort(points[:, 0])].T
    if len(x) < 2 or not np.isfinite(points).all() or (np.diff(x) == 0).any() or (y < 0).any() or not y.any():
        raise ArgumentError("A marginal needs finite densities y, from 0 and not all 0, at two or more distinct x.")
    return x, y / y.max()


def dmarginal(x: Any, marginal: Any, log: bool = False) -> Any:
    """The density, which is zero beyond the marginal's points."""
    return _logged(_Law(marginal).density(floats("x", x)), log)[()]


def pmarginal(q: Any, marginal: Any, normalize: bool = True, len: int = _POINTS) -> Any:
    """The probability of a value below `q`. The density is always normalised."""
    law = _Law(marginal, max(_POINTS, arguments.count("len", len)))
    return np.interp(floats("q", q), law.x, law.below)


def qmarginal(p: Any, marginal: Any, len: int = _POINTS) -> Any:
    """The quantiles."""
    return _Law(marginal, max(_POINTS, arguments.count("len", len))).quantile(_probabilities(p))[()]


def rmarginal(n: int, marginal: Any, *, seed: Any = None) -> Array:
    """Random draws."""
    return _Law(marginal).quantile(arguments.generator(seed).random(arguments.count("n", n)))


def emarginal(fun: Callable[..., Any], marginal: Any, *args: Any, **kwargs: Any) -> Any:
    """The mean of `fun(x, ...)`, or of each of the values that it gives."""
    law = _Law(marginal)
    values = _evaluated(fun, law.x, args, kwargs)
    lost = ~np.isfinite(values)
    if lost[:, 1:-1][:, law.y[1:-1] > 0].any():
        raise _not_finite(law)
    means = law.mean(np.where(lost, 0, values))
    return float(means[0]) if len(means) == 1 else means


def tmarginal(
    fun: Callable[..., Any],
    marginal: Any,
    n: int = 2048,
    h_diff: float | None = None,
    method: str = "quantile",
    **kwargs: Any,
) -> pd.DataFrame:
    """The marginal of a rising or falling function, at up to `n` points.

    They are as dense as the given marginal's, or with `method="linear"` evenly spaced before the transformation.
    The derivative comes from a fine grid, and needs no step `h_diff`.
    """
    require_choice("method", method, ["quantile", "linear"])
    law = _Law(marginal, max(_POINTS, n := arguments.count("n", n)))
    values, *more = _evaluated(fun, law.x, (), kwargs)
    if more:
        raise ArgumentError("tmarginal's function must give one number for each x.")
    if law.mean(~np.isfinite(values) & (law.x > law.x[0]) & (law.x < law.x[-1])) > _NEGLIGIBLE:
        raise _not_finite(law)
    kept = np.flatnonzero(np.isfinite(values))
    kept = kept if values[kept[-1]] > values[kept[0]] else kept[::-1]
    rising = np.append(True, values[kept[1:]] > np.maximum.accumulate(values[kept[:-1]]))
    if rising.sum() < 3 or abs(np.diff(law.below[kept]))[~rising[1:]].sum() > _NEGLIGIBLE:
        raise ArgumentError(
            f"tmarginal needs a function that only rises or only falls from {law.x[0]:g} to {law.x[-1]:g}. "
            "For any other, transform draws from rmarginal."
        )
    x, values, y = law.x[kept[rising]], values[kept[rising]], law.y[kept[rising]]
    places = np.arange(len(x)) if method == "quantile" else abs(x - x[0])
    chosen = np.unique(np.searchsorted(places, np.linspace(0, places[-1], max(n, 3))))
    return pd.DataFrame({"x": values[chosen], "y": (y / abs(np.gradient(values, x)))[chosen]})


def zmarginal(marginal: Any, silent: bool = False) -> Named:
    """The mean, the sd and five quantiles, which are also printed unless `silent`."""
    law = _Law(marginal)
    mean, quantiles = float(law.mean(law.x)), law.quantile(np.array(_LEVELS)).tolist()
    sd = float(np.sqrt(law.mean((law.x - mean) ** 2)))
    if not silent:
        titles = ["Mean", "Stdev", *(f"Quantile  {level}" for level in _LEVELS)]
        print("\n".join(f"{title:16}{value:.6g}" for title, value in zip(titles, [mean, sd, *quantiles], strict=True)))
    found = {f"quant{level}": value for level, value in zip(_LEVELS, quantiles, strict=True)}
    return Named.of("zmarginal", {"mean": mean, "sd": sd} | found)


def hpdmarginal(p: Any, marginal: Any, len: int = _POINTS) -> pd.DataFrame:
    """The shortest interval that has each probability."""
    points = max(_POINTS, arguments.count("len", len))
    law, levels, found = _Law(marginal, points), _probabilities(p).ravel(), []
    for level in levels:
        starts = np.linspace(0, 1 - level, points)
        low, high = law.quantile(starts), law.quantile(starts + level)
        found.append([own[np.argmin(high - low)] for own in (low, high)])
    return pd.DataFrame(found, [f"level:{level:g}" for level in levels], ["low", "high"])


def mmarginal(marginal: Any) -> float:
    """The mode."""
    law = _Law(marginal)
    return float(peaks(law.x[None], law.y[None])[0])


def smarginal(
    marginal: Any, log: bool = False, extrapolate: float = 0, keep_type: bool = False, factor: int = 15
) -> pd.DataFrame:
    """The marginal at `factor` times as many points, to plot. It is always a table."""
    if extrapolate:
        raise ArgumentError("A marginal is zero beyond its points, so extrapolate= must be 0.")
    law = _Law(marginal)
    count = arguments.count("factor", factor) * len(law.knots)
    x = np.interp(np.linspace(0, 1, count), np.linspace(0, 1, len(law.knots)), law.knots)
    return pd.DataFrame({"x": x, "y": _logged(law.density(x), log)})


def _evaluated(fun: Callable[..., Any], x: Array, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Array:
    """A row for each of the function's values. It may take a vector, or only one number."""
    if not callable(fun):
        raise ArgumentError("The first argument must be a function, such as lambda x: x**-0.5. The marginal is next.")

    def at(value: Any) -> Array:
        return np.asarray(fun(value, *args, **kwargs), float)

    with np.errstate(all="ignore"):
        try:
            found = at(x.copy())
            return (found.T if found.ndim == 2 and len(found) == len(x) else found).reshape(-1, len(x))
        except TypeError, ValueError:
            return np.column_stack([at(value).ravel() for value in x])


def _not_finite(law: _Law) -> ArgumentError:
    return ArgumentError(f"The function must be finite over the marginal, from {law.x[0]:g} to {law.x[-1]:g}.")


def _probabilities(p: Any) -> Array:
    if not ((levels := floats("p", p)) >= 0).all() or (levels > 1).any():
        raise ArgumentError("p must hold probabilities, from 0 to 1.")
    return levels


def _logged(density: Array, log: bool) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(density) if log else density)
