"""Estimates of the errors of the approximations by sites, where nothing exact can be had to compare with."""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.sites.corrected import Corrected
from jointinla.engines.sites.influence import influences
from jointinla.engines.sites.newton import Newton
from jointinla.engines.sites.propagation import Propagation
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.strategies import simplified_laplace
from jointinla.engines.weighted import harm

_COLOURS = 2
_NEGLIGIBLE, _MOST_SKEWNESS = 0.04, 0.3


def estimate(laplace: SiteLaplace, theta: Array) -> tuple[float, float]:
    """Over these posterior draws, the error of Laplace's approximation and that of expectation propagation.

    Expectation propagation takes each row's departure from the normal alone. What it misses first are products of the
    cumulants of two rows (Opper, Paquet and Winther, 2013), which matter where the rows share a random effect.
    """
    if not len(theta):
        return 0.0, 0.0
    with np.errstate(all="ignore"):
        classical = laplace.by(Newton).log_density(theta)
        system, missed = laplace.system(theta), 0.0
        fitted = Propagation(system, laplace.start(system))
        third, fourth = fitted.cumulants
        effects = slice(len(laplace.model.coefficients.parameters), laplace.model.nodes)
        for _, rows, moves, sums in influences(system, fitted.sites, effects, _COLOURS):
            cubes = moves * moves * moves
            for shares, factor in ((third[rows] * cubes, 12), (fourth[rows] * cubes * moves, 48)):
                missed += np.sum((sums @ shares) ** 2 - abs(sums) @ shares**2, axis=0) / factor
        gap = system.means(fitted.sites)[0] + fitted.log_rest - classical
    return float(harm(gap + missed)), float(harm(0 * gap + missed))


def negligible(laplace: SiteLaplace, theta: Array) -> bool:
    """Whether expectation propagation will do, over these draws. It is rough at a separated coefficient's edge."""
    coefficients = slice(0, len(laplace.model.coefficients.parameters))
    with np.errstate(all="ignore"):
        skewness = simplified_laplace(laplace, theta.mean(axis=1, keepdims=True), coefficients)[2]
    return bool(np.all(np.abs(skewness) <= _MOST_SKEWNESS) and estimate(laplace, theta)[1] <= _NEGLIGIBLE)


def of_strategy(classical: Corrected, best: Corrected) -> float:
    """At the mean theta: the largest error in a coefficient's mean, in sds, or in the log of its sd."""
    (mean, variance, _), (right_mean, right_variance, _) = classical.central(), best.central()
    errors = (mean - right_mean) / np.sqrt(right_variance), np.log(variance / right_variance) / 2
    return float(np.abs(errors).max(initial=0))
