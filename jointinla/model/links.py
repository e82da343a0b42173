"""Link functions. Their inverses are plain NumPy, so that they also run on symbols."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array


@dataclass(frozen=True)
class Link:
    link: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


@dataclass(frozen=True)
class ProbabilityLink(Link):
    logs: Callable[[Array], tuple[Array, Array]]  # of the mean and of one less the mean, exact in both tails


def _logit_logs(eta: Array) -> tuple[Array, Array]:
    total = np.logaddexp(eta, 0)
    return eta - total, -total


def _cloglog_logs(eta: Array) -> tuple[Array, Array]:
    rate = np.exp(np.minimum(eta, 200))
    return np.where(eta > -30, np.log(-np.expm1(-np.maximum(rate, 1e-14))), eta), -rate


def _cauchy_cdf(eta: Array) -> Array:
    return 0.5 + np.arctan(eta) / np.pi


LINKS: dict[str, Link] = {
    "identity": Link(lambda mean: mean, lambda eta: eta),
    "log": Link(np.log, np.exp),
    "logit": ProbabilityLink(special.logit, special.expit, _logit_logs),
    "probit": ProbabilityLink(special.ndtri, special.ndtr, lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta))),
    "cloglog": ProbabilityLink(
        lambda mean: np.log(-np.log1p(-mean)), lambda eta: -np.expm1(-np.exp(np.minimum(eta, 200))), _cloglog_logs
    ),
    "loglog": ProbabilityLink(
        lambda mean: -np.log(-np.log(mean)),
        lambda eta: np.exp(-np.exp(np.minimum(-eta, 200))),
        lambda eta: _cloglog_logs(-eta)[::-1],
    ),
    "cauchit": ProbabilityLink(
        lambda mean: np.tan(np.pi * (mean - 0.5)),
        _cauchy_cdf,
        lambda eta: (np.log(_cauchy_cdf(eta)), np.log(1 - _cauchy_cdf(eta))),
    ),
}
PROBABILITY_LINKS = tuple(name for name, link in LINKS.items() if isinstance(link, ProbabilityLink))
