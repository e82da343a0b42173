"""Hamiltonian moves on p(theta | y), for posteriors that importance sampling cannot cover.

Many short chains advance together, so that every gradient call is a full batch, and their spread measures the error.
"""

import math

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.inla import bridge
from jointinla.engines.inla.accuracy import Assessment, Integration
from jointinla.engines.posterior import Points, Report
from jointinla.engines.target import Target

_WINDOWS, _WINDOW = 4, 4  # of warm-up, in iterations
_LEAST_DRAWS = 3_000
_MOST_ITERATIONS = 2_000
_BUDGET = 30.0  # seconds, by the target's own estimate
_ACCEPTANCE = 0.85
_TRAVEL = 1.7  # posterior sds; about a quarter of a Gaussian's period
_MOST_LEAPS = 48


class _Chains:
    def __init__(self, target: Target, theta: Array, root: Array) -> None:
        self.target, self.theta, self.root = target, theta, root
        self.log_density, self.slope = target.gradient(theta)
        self.log_step = math.log(len(theta) ** -0.25)
        self.gradients = 0
        self._rng = np.random.default_rng(0)

    def advance(self, iterations: int, adapt: bool = False) -> list[Array]:
        visited = []
        for _ in range(iterations):
            acceptance = self._move()
            if adapt:
                self.log_step += min(acceptance - _ACCEPTANCE, 0.15) * 1.5
            visited.append(self.theta)
        return visited

    def reshape(self, visited: list[Array]) -> None:
        """Move the metric toward the covariance of the visited points, as far as their number supports."""
        theta = np.hstack(visited)
        trust = theta.shape[1] / (theta.shape[1] + 10 * len(theta))
        self.root = np.linalg.cholesky(trust * np.atleast_2d(np.cov(theta)) + (1 - trust) * self.root @ self.root.T)

    def _move(self) -> float:
        # Rounded, so that a rounding error in one chain does not reach the others.
        step = math.exp(round(8 * self.log_step) / 8)
        leaps = min(math.ceil(_TRAVEL / step), _MOST_LEAPS)
        steps = step * (1.25 - 0.9 * self._rng.random(self.theta.shape[1]) ** 2)  # some are short, for narrow necks
        momentum = self._rng.standard_normal(self.theta.shape)
        energy = 0.5 * np.sum(momentum**2, axis=0) - self.log_density
        theta, slope = self.theta, self.slope
        with np.errstate(all="ignore"):  # a trajectory that diverges is rejected
            for leap in range(leaps):
                momentum = momentum + (0.5 if leap == 0 else 1) * steps * (self.root.T @ slope)
                theta = theta + steps * (self.root @ momentum)
                log_density, slope = self.target.gradient(theta)
            momentum = momentum + 0.5 * steps * (self.root.T @ slope)
            chance = np.nan_to_num(np.exp(np.minimum(0, energy + log_density - 0.5 * np.sum(momentum**2, axis=0))))
        accepted = self._rng.random(len(chance)) < chance
        self.theta, self.slope = np.where(accepted, theta, self.theta), np.where(accepted, slope, self.slope)
        self.log_density = np.where(accepted, log_density, self.log_density)
        self.gradients += leaps * len(chance)
        return float(chance.mean())


def hamiltonian_sample(target: Target, start: Points, root: Array, report: Report) -> Integration:
    chains = _Chains(target, start.thinned(512 if target.cost < 1e-5 else 128).theta, root)
    count = chains.theta.shape[1]
    for window in range(_WINDOWS):
        report(f"Hamiltonian moves: warm-up {window + 1} of {_WINDOWS}")
        visited = chains.advance(_WINDOW, adapt=True)
        if chains.gradients * target.cost > _BUDGET / 2:
            break
        if window < _WINDOWS - 1:
            chains.reshape(visited)
    visited, more, iterations = [], max(8, _LEAST_DRAWS / count), 0
    while True:
        more = 2 * math.ceil(more / 2)
        report(f"Hamiltonian moves: {more} more for each of {count} chains")
        visited += chains.advance(more)
        iterations += more
        points = Points.from_logs(np.hstack(visited), np.zeros(count * len(visited)))
        assessment = Assessment(target.values(points.theta), points.weights, count)
        agreement = assessment.agreement()
        spent = iterations >= _MOST_ITERATIONS or chains.gradients * target.cost > _BUDGET
        if spent or (agreement.ok and assessment.shortfall <= 1):
            method = f"Hamiltonian moves, {count} chains of {len(visited)} draws"
            return Integration(
                method,
                points,
                target.coefficients(points.theta)[1],
                [*assessment.checks(), agreement],
                bridge.log_integral(target, points),
            )
        if agreement.ok:
            more = len(visited) * min(1.1 * assessment.shortfall - 1, 2)
        else:  # still warming up
            chains.reshape(visited[len(visited) // 2 :])
            chains.advance(_WINDOW, adapt=True)
            visited, more = [], 1.5 * len(visited)
