"""Sites that match the mean and the variance that each row gives its predictor: expectation propagation."""

import math

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.rowwise import Others
from jointinla.engines.sites.system import OF_VALUE, Sites, System
from jointinla.engines.sites.tilting import tilt

_MOST_SWEEPS = 200
_CONVERGED = 1e-3  # the sum of the rows' squared mismatches, in sds. The log integral's error is about as large.
_FAILED = 1.0
_JITTER, _PATIENCE = 0.2, 10  # a mismatch that is accepted, once this many sweeps have barely lowered its least
_LEAST_STEP = 0.05


class Progress:
    """By theta: whether its sites still have to move, and how far toward their targets."""

    def __init__(self, count: int, thorough: bool) -> None:
        self._thorough, self._tolerance = thorough, _CONVERGED**3 if thorough else _CONVERGED
        self.mismatch, self.unsettled = np.full(count, np.inf), np.ones(count, bool)
        self._steps, self._record = np.ones(count), np.full((_PATIENCE, count), np.inf)

    def steps(self, going: Array | slice, change: Array, before: Array | None) -> Array:
        """For the thetas that are going, given the changes that their rows ask for now, and asked for before."""
        last, squares = self.mismatch[going].copy(), np.einsum("krb,krb->kb", change, change)
        self.mismatch[going] = squares[0] + squares[1] / 2
        self._record = record = np.vstack([self._record[1:], np.minimum(self._record[-1], self.mismatch)])
        # A separated row's density is a step, which a rule sees jump between its points: sites then only jitter.
        stalled = (record[-1] > 0.9 * record[0]) & (self.mismatch < _JITTER) & (not self._thorough)
        self.unsettled &= (self.mismatch > self._tolerance) & ~stalled
        if before is not None and self.unsettled.any():
            # Rows that share a node all correct it, and so overshoot: then successive changes point apart.
            turn = np.einsum("krb,krb->b", change, before) / (2 * last)
            self._steps[going] = np.clip(self._steps[going] / (1 - np.clip(turn, -3, 0.2)), _LEAST_STEP, 1)
        return np.asarray(np.where(self.unsettled[going], self._steps[going], 0))


class Propagation:
    """All sites move at once. None gets a negative precision."""

    def __init__(self, system: System, start: Sites, thorough: bool = False) -> None:
        self._system, self.sites = system, Sites(*map(np.array, start))
        progress, before = Progress(start.linear.shape[1], thorough), None
        going: Array | slice = slice(None)
        for left in reversed(range(_MOST_SWEEPS * (5 if thorough else 1))):
            change = self._wanted(system, going)
            steps = progress.steps(going, change, before)
            if not (left and progress.unsettled.any()):
                break
            self._move(going, steps * (before := change))
            unsettled = progress.unsettled
            if _work(system, unsettled.sum()) <= 0.75 * _work(system, len(steps)):  # a few must not hold up all
                before, going = before[..., unsettled[going]], np.flatnonzero(unsettled)
                system = self._system.take(going)
        self.log_rest = np.where(progress.mismatch > _FAILED, np.nan, self._tilted[0].sum(axis=0))

    @property
    def cumulants(self) -> tuple[Array, Array]:
        """Over powers of the variance, they stand for the rows' third and fourth derivatives. The shift is nil."""
        _, shift, square, cube, fourth = self._tilted
        own, variance = _variance(shift, square), self._sd * self._sd
        return (cube - 3 * shift * own) / (variance * self._sd), (fourth - 3 * own * own) / (variance * variance)

    def slopes(self) -> tuple[Array, Array, Array]:
        """The log integral, and the gradient of `log p(y, theta)` in the weights and the scalars."""
        log_integral, of_weights, of_values, _, _ = self._system.slopes(self.sites)
        if any(outcome.scalars for outcome in self._system.structure.likelihood.outcomes):
            of_values = of_values + tilt(self._system, self.sites, self._mean, self._sd, OF_VALUE).of_scalars
        return log_integral, of_weights, of_values

    def departure(self) -> tuple[Array, Array]:
        """What stands for the rows' third derivatives. The mean needs no further move."""
        return self.cumulants[0], np.zeros_like(self._sd)

    def scores(self, rows: Array) -> Others:
        """Each predictor's law without its site is normal. With its row in the site's place, it is the posterior."""
        log_mass, shift, *of_density = tilt(self._system, self.sites, self._mean, self._sd, scored=rows).slots
        mean, sd, sites = self._mean[rows], self._sd[rows], Sites(*(own[rows] for own in self.sites))
        freedom, pull = 1 - sites.precision * sd * sd, (sites.linear - sites.precision * mean) * sd
        left_out = log_mass + sites.log(mean) + (np.log(freedom) - pull * pull / freedom) / 2
        mean = mean + self._system.structure.likelihood.working[rows, None]
        level, variance, log_mean = of_density
        without = mean - sd * pull / freedom, sd * sd / freedom
        return Others(mean + sd * shift, level, variance, log_mean, left_out, *without)

    def _wanted(self, system: System, going: Array | slice) -> Array:
        """The changes to the sites' two terms, in units of each predictor's sd and about its mean."""
        sites = Sites(*(part[:, going] for part in self.sites))
        mean, variance = system.moments(sites)[1:]
        tilted = tilt(system, sites, mean, sd := np.sqrt(variance) + 1e-50).slots
        if isinstance(going, slice):
            self._mean, self._sd, self._tilted = mean, sd, tilted
        else:
            self._mean[:, going], self._sd[:, going], self._tilted[..., going] = mean, sd, tilted
        precision = np.maximum(1 / _variance(tilted[1], tilted[2]) - 1, -sites.precision * variance)
        return np.array([tilted[1] * (1 + precision), precision])

    def _move(self, going: Array | slice, change: Array) -> None:
        linear, precision = change / (sd := self._sd[:, going])
        precision /= sd
        self.sites.linear[:, going] += linear + precision * self._mean[:, going]
        self.sites.precision[:, going] = np.maximum(self.sites.precision[:, going] + precision, 0)


def _variance(shift: Array, square: Array) -> Array:
    return np.clip(square - shift * shift, 0.05, 20)


def _work(system: System, thetas: int) -> int:
    return math.ceil(thetas / system.width)
