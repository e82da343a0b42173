"""Split the posterior smoothly among its modes, and straighten each share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.inla.margins import fit_margins
from jointinla.engines.inla.surrogate import Surrogate, fit_surrogate
from jointinla.engines.inla.warp import fit_warp
from jointinla.engines.mode import Mode
from jointinla.engines.posterior import Moments, Report
from jointinla.engines.target import Target

_EXPENSIVE = 3e-5  # seconds for one theta, above which a surrogate is tried
_DF = 10  # of the Student t laws that divide the posterior: their border is soft


class Evaluation(NamedTuple):
    theta: Array
    log_jacobian: Array
    log_density: Array  # of z
    coefficients: Moments


class Basin:
    """One mode's share of `p(y, theta)`, in coordinates `z` where it is nearly standard normal."""

    def __init__(self, target: Target, modes: Sequence[Mode], own: int, report: Report, whitened: bool = False) -> None:
        """`whitened`: whether the nodes among the coordinates are so, which leaves their sds nearly independent."""
        margins = fit_margins(target, modes[own]) if whitened and len(modes) == 1 else ()
        self.target, self._modes, self._own = target, modes, own
        self.warp = fit_warp(self._gradient, modes[own], target.cost > _EXPENSIVE, report, margins)
        self.surrogate: Surrogate | None = None
        self.seconds = 0.0  # spent on exact values, by the target's own estimate

    def settle(self, target: Target, report: Report) -> None:
        """Take the target that draws will be weighed by. It may be more accurate than the one that shaped the warp."""
        self.target = target
        if target.cost > _EXPENSIVE:
            self.surrogate = fit_surrogate(
                lambda z: self._exact(z)[2:], lambda z: target.values(self.warp(z)[0]), len(target.parameters), report
            )

    def evaluate(self, z: Array) -> Evaluation:
        return Evaluation(*self.warp(z)[:2], *self.surrogate(z)) if self.surrogate else self._exact(z)

    def _exact(self, z: Array) -> Evaluation:
        theta, log_jacobian, _ = self.warp(z)
        log_density, coefficients = self.target.coefficients(theta)
        self.seconds += self.target.cost * len(log_density)
        return Evaluation(theta, log_jacobian, log_density + log_jacobian + self._share(theta)[0], coefficients)

    def _gradient(self, theta: Array) -> tuple[Array, Array]:
        (log_density, slope), (log_share, of_share) = self.target.gradient(theta), self._share(theta)
        return log_density + log_share, slope + of_share

    def _share(self, theta: Array) -> tuple[Array | float, Array | float]:
        """The log of this basin's share of the density, and its gradient."""
        if len(self._modes) == 1:
            return 0.0, 0.0
        whiteners = np.linalg.inv([mode.root for mode in self._modes])
        z = whiteners @ (theta - np.array([mode.theta for mode in self._modes])[:, :, None])
        distance, power = 1 + np.einsum("mib,mib->mb", z, z) / _DF, (_DF + len(theta)) / 2
        logs = np.array([[mode.log_density] for mode in self._modes]) - power * np.log(distance)
        logs -= np.logaddexp.reduce(logs)
        slopes = whiteners.mT @ (z * (-2 * power / _DF / distance)[:, None])
        return logs[self._own], slopes[self._own] - np.einsum("mb,mib->ib", np.exp(logs), slopes)
