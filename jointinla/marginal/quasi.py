"""A family's mean and variance, with the variance known only up to a factor: the dispersion."""

from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError
from jointinla.model.families import Bernoulli, Beta, Binomial, Family, Gamma, Gaussian, Poisson
from jointinla.model.links import LINKS, ProbabilityLink

_STEP = 1e-5
_LEAST_VARIANCE = 1e-300
_INSTEAD = {
    "lognormal": "Write log(y) ~ ..., or use 'gamma' for the mean of y itself.",
    "t": "Use 'gaussian': its sandwich errors do not assume normal tails.",
    "negative_binomial": "Use 'poisson': its dispersion and sandwich errors allow for the extra variance.",
}


class Fitted(NamedTuple):
    """Each row, at one value of the coefficients."""

    eta: Array
    mean: Array
    variance: Array  # at a dispersion of 1
    residual: Array  # Pearson's
    weight: Array  # the slope of the row's mean in its predictor, in sds

    @property
    def mean_square(self) -> float:
        return float(self.residual @ self.residual) / len(self.residual)


class Quasi:
    def __init__(self, family: Family, y: Array) -> None:
        _require_quasi_likelihood(family)
        if isinstance(family, Beta):  # its variance is that of one trial, times 1 / (1 + phi)
            (low, high), family = family.bounds, Binomial(link=family.link)
            y = family.form((y - low) / (high - low), np.ones(len(y)))
        self.family, self.y, self.values, self._trials = family, y, family.values(y).copy(), family.trials(y)
        self._ones = [1.0] * len(family.parameters)
        self.binary = isinstance(family, Binomial) and bool((self._trials == 1).all() and family.ends(y).all())
        self._density = family.cases(y)[0][1] if self.binary else family.log_density  # a binary one is quicker

    def at(self, eta: Array) -> Fitted:
        family = self.family
        mean = family.mean(eta)
        variance = np.maximum(family.variance(self.y.T, eta, *self._ones), _LEAST_VARIANCE)
        sd = np.sqrt(variance)
        weight = sd if family.link == "logit" else self._trials * slope(family.link, eta) / sd
        return Fitted(eta, mean, variance, (self.values - self._trials * mean) / sd, weight)

    def log_likelihood(self, eta: Array) -> float:
        """At a dispersion of 1."""
        return float(np.sum(self._density(self.y.T, eta, *self._ones)))

    def deviance(self, eta: Array) -> float:
        """A response at an end of its range can be given a probability of 1."""
        inner = self.family.ends(self.y) == 0
        exact = LINKS[self.family.link].link(self.values[inner] / self._trials[inner])
        most = np.sum(self.family.log_density(self.y[inner].T, exact, *self._ones))
        return 2 * (float(most) - self.log_likelihood(eta))


def slope(link: str, eta: Array) -> Array:
    """Of the inverse link. That of a probability comes from its log odds, which stay exact in both tails."""
    if not isinstance(own := LINKS[link], ProbabilityLink):
        return np.exp(eta) if link == "log" else np.ones(len(eta))
    below, above = (np.subtract(*own.logs(eta + step)) for step in (-_STEP, _STEP))
    return np.asarray(np.exp(np.add(*own.logs(eta))) * (above - below) / (2 * _STEP))


def _require_quasi_likelihood(family: Family) -> None:
    if type(family) not in (Gaussian, Binomial, Bernoulli, Poisson, Gamma, Beta):
        instead = _INSTEAD.get(family.name, "Use 'gaussian', 'binomial', 'poisson', 'gamma' or 'beta', or ji.fit.")
        raise ArgumentError(
            f"ji.gee needs a mean that the link gives and a variance that the mean gives, up to a factor. It has no "
            f"such form of the family {family.name!r}. {instead}"
        )
    if isinstance(family, Beta) and family.censor:
        raise ArgumentError(
            "Censoring needs a likelihood, which ji.gee lacks. Leave censor= out, or use ji.fit. For a score that "
            "reaches its bounds, write cbind(y, highest - y) with family='binomial'."
        )
