"""Families of counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, expit, gammainc, gammaincc, gammaln

from jointinla.algebra.arrays import Array
from jointinla.model import priors
from jointinla.model.complexity_priors import PCSize
from jointinla.model.families.base import Defaults, Family, LogDensity, Spread
from jointinla.model.links import LINKS, PROBABILITY_LINKS


def _is_count(y: Array) -> Array:
    return (y >= 0) & (y == np.round(y))


def steps(at_most: Callable[[Array], Array], y: Any) -> tuple[Array, Array]:
    """The distribution function on both sides of its step at a count."""
    return np.where(y > 0, at_most(np.maximum(y - 1, 0)), 0), at_most(y)


def _log_binary(y: Any, eta: Any) -> Any:
    """One trial under the logit link: the usual case, at half the cost."""
    return -np.log1p(np.exp((y[1] - y[0]) * eta))


@dataclass(frozen=True, kw_only=True)
class Binomial(Family):
    """Successes among trials. The response has two columns, successes and failures; a binary one is one trial."""

    name = "binomial"
    links = PROBABILITY_LINKS
    support = "0 or 1, or cbind(successes, failures) of whole numbers from 0"
    remedy = (
        "For another coding, name the success, as in (y == 2) ~ ... For a count out of n, write cbind(y, n - y); for "
        "a proportion with no total, use 'beta'."
    )
    discrete = True

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        (successes, failures), (log_success, log_failure) = y, self._log_probabilities(eta)
        ways = gammaln(successes + failures + 1) - gammaln(successes + 1) - gammaln(failures + 1)
        return ways + successes * log_success + failures * log_failure

    def cases(self, y: Array) -> list[tuple[Array, LogDensity]]:
        if self.link == "logit" and type(self).log_density is Binomial.log_density and (y.sum(axis=1) == 1).all():
            return [(np.ones(len(y), bool), _log_binary)]
        return super().cases(y)

    def form(self, values: Array, trials: Array) -> Array:
        return np.column_stack([values, trials - values])

    def details(self, y: Array) -> dict[str, Array]:
        return {"trials": self.trials(y)}

    def trials(self, y: Array) -> Array:
        return np.asarray(y.sum(axis=1))

    def inside(self, y: Array) -> Array:
        return np.asarray(_is_count(y).all(axis=1))

    def ends(self, y: Array) -> Array:
        return (y[:, 1] == 0).astype(int) - (y[:, 0] == 0)

    def working(self, y: Array) -> Array:
        # One more trial at the overall rate, so that a rare outcome starts near its own level.
        rate = (y[:, 0].sum() + 0.5) / (y.sum() + 1)
        return LINKS[self.link].link((y[:, 0] + rate) / (y.sum(axis=1) + 1))

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        trials, failure = y[0] + y[1], np.exp(self._log_probabilities(eta)[1])
        return steps(lambda k: np.where(k < trials, betainc(np.maximum(trials - k, 1), k + 1, failure), 1), y[0])

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return (y[0] + y[1]) * np.exp(np.add(*self._log_probabilities(eta)))

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        successes = rng.binomial(y.sum(axis=1).astype(np.int64), self.mean(eta))
        return np.column_stack([successes, y.sum(axis=1) - successes])


@dataclass(frozen=True, kw_only=True)
class Bernoulli(Binomial):
    """The binomial with one trial in each row."""

    name = "bernoulli"
    support = "0 or 1"
    remedy = "For another coding, name the success, as in (y == 2) ~ ... For several trials, use 'binomial'."

    def inside(self, y: Array) -> Array:
        return super().inside(y) & (y.sum(axis=1) <= 1)


@dataclass(frozen=True, kw_only=True)
class Poisson(Family):
    """A count whose variance is its mean."""

    name = "poisson"
    links = ("log",)
    support = "a whole number from 0"
    remedy = "For a rate, give the count and add offset(log(exposure)); for other positive values, use 'gamma'."
    discrete = True

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return y * eta - np.exp(eta) - gammaln(y + 1)

    def inside(self, y: Array) -> Array:
        return _is_count(y)

    def ends(self, y: Array) -> Array:
        return -(y == 0).astype(int)

    def working(self, y: Array) -> Array:
        return np.log(y + min(0.5, (y.sum() + 0.5) / len(y)))

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        return steps(lambda k: gammaincc(k + 1, self.mean(eta)), y)

    def above(self, count: Any, eta: Any, *parameters: Any) -> Any:
        """P(Y > count), exact in its own tail."""
        return gammainc(count + 1, np.exp(eta))

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.mean(eta)

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        return rng.poisson(self.mean(eta))


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(Poisson):
    """A count whose variance is `mean + mean^2 / size`."""

    name = "negative_binomial"
    parameters = ("size",)

    def log_density(self, y: Any, eta: Any, *parameters: Any) -> Any:
        (size,) = parameters
        odds = eta - np.log(size)
        return gammaln(y + size) - gammaln(size) - gammaln(y + 1) + y * odds - (y + size) * np.logaddexp(odds, 0)

    def defaults(self, y: Array, spread: Spread) -> list[Defaults]:
        return [Defaults(3, priors.Exponential(0.1 / (1 + y.mean())), PCSize(7))]

    def cdf(self, y: Any, eta: Any, *parameters: Any) -> tuple[Array, Array]:
        (size,) = parameters
        return steps(lambda k: betainc(size, k + 1, expit(np.log(size) - eta)), y)

    def above(self, count: Any, eta: Any, *parameters: Any) -> Any:
        return betainc(count + 1, parameters[0], expit(eta - np.log(parameters[0])))

    def variance(self, y: Any, eta: Any, *parameters: Any) -> Any:
        return self.mean(eta) * (1 + self.mean(eta) / parameters[0])

    def sample(self, y: Array, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
        return rng.poisson(rng.gamma(parameters[0], self.mean(eta) / parameters[0]))
