"""Sites that match each row's log density to second order at the field's mode: Laplace's approximation."""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.sites.system import NEWTON, OF_CURVATURE, OF_SLOPE, OF_VALUE, Sites, System

_MOST_STEPS, _MOST_CUTS = 100, 20
_CONVERGED = 1e-7  # the squared length of a step, in sds
_CLOSE = 1.0  # the same, from which convex rows keep their own curvature, so that convergence is quadratic


class Newton:
    """A convex row counts as flat in `sites`. This keeps the approximation proper where modes split."""

    def __init__(self, system: System, start: Sites) -> None:
        self._system = system
        self._eta, distance = system.means(start)[1], np.full(start.linear.shape[1], np.inf)
        # The gradient of the Gaussian part along the rows. It gives that part's change from the predictors alone.
        self._pull = start.linear - start.precision * self._eta
        self._own = system.derivatives(NEWTON, self._eta)[0]
        for _ in range(_MOST_STEPS):
            sites = self._expansion(np.where(distance < _CLOSE, 1, -1))
            eta = system.means(sites)[1]
            if ((indefinite := np.isnan(eta[0])) & (distance < _CLOSE)).any():
                sites = self._expansion(np.where((distance < _CLOSE) & ~indefinite, 1, -1))
                eta = system.means(sites)[1]
            pull = sites.linear - sites.precision * eta
            distance = np.einsum("rb,rb->b", self._own[1] - self._pull, eta - self._eta)
            self._climb(eta, pull)
            if not (distance > _CONVERGED).any():
                break
        self.sites = self._expansion(convex=0)
        rest = np.sum(self._own[0] - self.sites.log(self._eta), axis=0)
        self.log_rest = np.where(distance > _CLOSE, np.nan, rest)

    def slopes(self) -> tuple[Array, Array, Array]:
        """The log integral, and the gradient of `log p(y, theta)` in the weights and the scalars."""
        system = self._system
        log_integral, of_weights, of_values, _, variance = system.slopes(self.sites)
        half = variance * (self.sites.precision > 0) / 2
        own, of_curvature = system.derivatives(OF_CURVATURE, self._eta, half)
        # The determinant changes as the mode moves. Nudged sites show by how much; the effect is exactly quadratic.
        exact, nudge = self._expansion(convex=1), half * own[3] / 2
        up, down = (system.slopes(exact._replace(linear=exact.linear + sign * nudge)) for sign in (1, -1))
        of_slope = system.derivatives(OF_SLOPE, self._eta, up[3] - down[3])[1]
        of_density = system.derivatives(OF_VALUE, self._eta)[1]
        return (
            log_integral,
            of_weights + up[1] - down[1],
            of_values + up[2] - down[2] + of_curvature + of_slope + of_density,
        )

    def departure(self) -> tuple[Array, Array]:
        """The rows' third derivatives, and the linear terms by which those move the field's mean from its mode."""
        third = self._system.derivatives(OF_CURVATURE, self._eta)[0][3]
        return third, third * self._system.moments(self.sites)[2] / 2

    def _expansion(self, convex: Array | float) -> Sites:
        """`convex` is the share of its curvature that a convex row keeps."""
        precision = -self._own[2] * np.where(self._own[2] > 0, convex, 1)
        return Sites(self._own[1] + precision * self._eta, precision)

    def _climb(self, eta: Array, pull: Array) -> None:
        """Go as far toward these as raises the posterior."""
        for _ in range(_MOST_CUTS):
            own = self._system.derivatives(NEWTON, eta)[0]
            gain = np.sum(own[0] - self._own[0] - (pull + self._pull) * (eta - self._eta) / 2, axis=0)
            if not (failed := ~(gain > -_CLOSE / 100) & ~np.isnan(eta[0])).any():
                break
            share = np.where(failed, 0.3, 1)
            eta, pull = self._eta + share * (eta - self._eta), self._pull + share * (pull - self._pull)
        self._eta, self._pull, self._own = eta, pull, own
