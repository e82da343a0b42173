"""The Beta family, for a score between two bounds."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model import priors
from jointinla.model.families.base import Defaults, Family, LogDensity, Spread
from jointinla.model.links import LINKS, PROBABILITY_LINKS

_LEAST_LOG = -150  # of the mean: derivatives divide by its fourth power
_SHRINKAGE = 0.01  # of the working response toward the mean, so that no value near a bound sets the priors' scale
_ROUNDING = 1e-9  # of `censor`: 42 - 41.99 is not quite 0.01


@dataclass(frozen=True, kw_only=True)
class Beta(Family):
    """On the scale from 0 to 1, the variance is `mean (1 - mean) / (1 + phi)`.

    bounds: the range of the response.
    censor: a response within this distance of a bound, in its own units, counts as somewhere in that interval.
    """

    name = "beta"
    parameters = ("phi",)
    links = PROBABILITY_LINKS
    support = "inside its bounds"
    remedy = (
        "The bounds are 0 and 1 unless given, as in ji.Beta(bounds=(0, 42)). A value at a bound needs censor=, such "
        "as half a point of a score. For a count out of a total, use 'binomial'."
    )
    bounds: tuple[float, float] = (0, 1)
    censor: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        bounds = tuple(self.bounds) if np.iterable(self.bounds) else ()
        if (
            len(bounds) != 2
            or not all(isinstance(b, Real) and math.isfinite(b) for b in bounds)
            or bounds[0] >= bounds[1]
        ):
            raise ArgumentError(f"bounds= must be two finite numbers, the lower first, not {self.bounds!r}.")
        object.__setattr__(self, "bounds", tuple(map(float, bounds)))
        if isinstance(self.censor, bool) or not (isinstance(self.censor, Real) and 0 <= self.censor < self._width / 2):
            raise ArgumentError(f"censor= must be a distance from 0 to under half the range, not {self.censor!r}.")

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        (a, b), (low, high) = self._shapes(eta, *parameters), self.bounds
        logs = np.log((y - low) / self._width), np.log((high - y) / self._width)
        return a * logs[0] + b * logs[1] - (sum(logs) + math.log(self._width)) - _log_beta(a, b, *parameters)

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        ends = self.ends(y)
        return [(ends == 0, self.log_density), (ends < 0, self._log_below), (ends > 0, self._log_above)]

    def ends(self, y: Array) -> Array:
        below, above = (abs(y - bound) <= self.censor * (1 + _ROUNDING) for bound in self.bounds)
        return above.astype(int) - below

    def describe(self, y: Array) -> str:
        (low, high), (below, _, above) = self.bounds, np.bincount(self.ends(y) + 1, minlength=3)
        censored = f"; within {self.censor:g} of them, {below} low and {above} high row(s) are censored"
        return f"{super().describe(y)} and bounds {low:g} and {high:g}" + censored * bool(self.censor)

    def inside(self, y: Array) -> Array:
        low, high = self.bounds
        return (low <= y) & (y <= high) if self.censor else (low < y) & (y < high)

    def working(self, y: Array) -> Array:
        ends = self.ends(y)  # a censored value stands at the middle of its interval
        share = np.where(ends, 0.5 + ends * (1 - self.censor / self._width) / 2, (y - self.bounds[0]) / self._width)
        return LINKS[self.link].link(share + _SHRINKAGE * (share.mean() - share))

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        def precision(sd: float) -> float:
            """At which the noise is about half of `sd`, on the link scale."""
            low, mean, high = LINKS[self.link].inverse(centre + np.array([-sd, 0, sd]) / 2)
            return float(mean * (1 - mean) / ((high - low) / 2) ** 2)

        centre = self.working(y).mean()
        auto = priors.LogNormal(math.log(precision(spread.sd)), 2)
        return [Defaults(precision(spread.residual_sd), auto, priors.Gamma(1, 0.1))]

    def mean(self, eta: Any, *parameters: Any) -> Any:
        return self.bounds[0] + self._width * super().mean(eta)

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        ends, edge, shapes = self.ends(np.asarray(y)), self.censor / self._width, self._shapes(eta, *parameters)
        share = (y - self.bounds[0]) / self._width
        upper = betainc(*shapes, np.where(ends, np.where(ends < 0, edge, 1), share))
        if not ends.any():
            return upper, upper
        return np.where(ends, betainc(*shapes, (ends > 0) * (1 - edge)), upper), upper

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self._width**2 * np.exp(np.add(*self._log_probabilities(eta))) / (1 + parameters[0])

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        (low, high), share = self.bounds, np.maximum(rng.beta(*self._shapes(eta, *parameters)), 1e-300)
        # A draw that would round to a bound rounds inward, and so stays in the support.
        return np.clip(low + self._width * share, np.nextafter(low, high), np.nextafter(high, low))

    @property
    def _width(self) -> float:
        return self.bounds[1] - self.bounds[0]

    def _shapes(self, eta: Any, phi: Any) -> tuple[Any, Any]:
        if self.link == "logit":  # the usual case, at a third of the cost
            odds = np.exp(eta)
            return odds * (phi / (1 + odds)), phi / (1 + odds)
        log_mean, log_rest = self._log_probabilities(eta)
        return phi * np.exp(np.maximum(log_mean, _LEAST_LOG)), phi * np.exp(np.maximum(log_rest, _LEAST_LOG))

    def _log_below(self, y: Any, eta: Any, phi: Any) -> Any:
        return _log_beta_cdf(self.censor / self._width, *self._shapes(eta, phi), phi)

    def _log_above(self, y: Any, eta: Any, phi: Any) -> Any:
        a, b = self._shapes(eta, phi)
        return _log_beta_cdf(self.censor / self._width, b, a, phi)


def _log_beta(a: Any, b: Any, total: Any) -> Any:
    return gammaln(a) + gammaln(b) - gammaln(total)


def _log_beta_cdf(x: float, a: Any, b: Any, total: Any) -> Any:
    """By the continued fraction of DLMF 8.17.22, on whichever side of x it converges quickly."""
    lower = a + 1 > x * (total + 2)
    p, q, point = np.where(lower, a, b), np.where(lower, b, a), np.where(lower, x, 1 - x)
    fraction = 1.0
    steps = min(40, 2 + math.ceil(75 * x ** (1 / 3)))  # for an error under 1e-6 while the total is at most 5,000
    for m in range(steps, -1, -1):
        fraction = 1 - (p + m) * (total + m) * point / ((p + 2 * m) * (p + 2 * m + 1) * fraction)
        if m:
            fraction = 1 + m * (q - m) * point / ((p + 2 * m - 1) * (p + 2 * m) * fraction)
    side = a * math.log(x) + b * math.log1p(-x) - _log_beta(a, b, total) - np.log(p * fraction)
    return np.where(lower, side, np.log1p(-np.exp(np.minimum(side, -1e-12))))
