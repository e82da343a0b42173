"""Sites that match the mean and the variance that each row gives its predictor: expectation propagation."""

import math

import numpy as np

from jointinla.engines.likelihood import ORDERS, Densities, evaluate, share
from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.placement import weighted
from jointinla.engines.rowwise import Others
from jointinla.engines.simd import lanes
from jointinla.engines.simd.compiled import kernel
from jointinla.engines.simd.elementary import exp, log
from jointinla.engines.simd.lanes import if_above, onward, pointer, spread
from jointinla.engines.simd.matrices import fill
from jointinla.engines.sites.system import OF_VALUE, VALUE, Sites, System
from jointinla.model.arrays import Array
from jointinla.threads import in_parallel

_MOST_SWEEPS = 200
_CONVERGED = 1e-3  # the sum of the rows' squared mismatches, in sds. The log integral's error is about as large.
_FAILED = 1.0
_JITTER, _PATIENCE = 0.2, 10  # a mismatch that is accepted, once this many sweeps have barely lowered its least
_LEVEL = 5
_LEAST_STEP = 0.05
_MOMENTS = 5


class Propagation:
    """All sites move at once. None gets a negative precision."""

    def __init__(self, system: System, start: Sites, thorough: bool = False) -> None:
        sweeps, tolerance = (5 * _MOST_SWEEPS, _CONVERGED**3) if thorough else (_MOST_SWEEPS, _CONVERGED)
        self._system, self.sites = system, Sites(*map(np.array, start))
        count = start.linear.shape[1]
        self._mean, self._sd, *tilted = found = np.empty((2 + _MOMENTS, *start.linear.shape))
        step, mismatch, before = np.ones(count), np.full(count, np.inf), np.zeros((2, *start.linear.shape))
        record, unsettled = np.full((_PATIENCE, count), np.inf), np.ones(count, bool)
        going: Array | slice = slice(None)
        for sweep in range(sweeps):
            sites = Sites(*(part[:, going] for part in self.sites))
            mean, variance = system.moments(sites)[1:]
            sd = np.sqrt(variance) + 1e-50
            found[0][:, going], found[1][:, going] = mean, sd
            found[2:, :, going] = _, shift, square, _, _ = _tilt(system, sites, mean, sd, VALUE)[0]
            # In units of each predictor's sd, and about its mean.
            precision = np.maximum(1 / _variance(shift, square) - 1, -sites.precision * variance)
            change, last = np.array([shift * (1 + precision), precision]), mismatch[going].copy()
            mismatch[going] = np.sum(change[0] ** 2 + change[1] ** 2 / 2, axis=0)
            record = np.vstack([record[1:], np.minimum(record[-1], mismatch)])
            # A separated row's density is a step, which a rule sees jump between its points: sites then only jitter.
            stalled = (record[-1] > 0.9 * record[0]) & (mismatch < _JITTER) & (not thorough)
            unsettled &= (mismatch > tolerance) & ~stalled
            if not unsettled.any() or sweep == sweeps - 1:
                break
            # Rows that share a node all correct it, and so overshoot: then successive changes point apart.
            turn = np.einsum("krb,krb->b", change, before) / (2 * last)
            step[going] = np.clip(step[going] / (1 - np.clip(turn, -3, 0.2)), _LEAST_STEP, 1)
            linear, precision = step[going] * unsettled[going] * change / sd
            precision, before = precision / sd, change
            self.sites.linear[:, going] += linear + precision * mean
            self.sites.precision[:, going] = np.maximum(sites.precision + precision, 0)
            if _work(system, unsettled.sum()) <= 0.75 * _work(system, len(last)):  # a few must not hold up all
                before, going = before[..., unsettled[going]], np.flatnonzero(unsettled)
                system = self._system.take(going)
        log_mass, shift, square, cube, fourth = tilted
        own = _variance(shift, square)
        # Over powers of the variance, they stand for the rows' third and fourth derivatives. The shift is nil by now.
        self.cumulants = (cube - 3 * shift * own) / self._sd**3, (fourth - 3 * own * own) / self._sd**4
        self.log_rest = np.where(mismatch > _FAILED, np.nan, log_mass.sum(axis=0))

    def slopes(self) -> tuple[Array, Array, Array]:
        """The log integral, and the gradient of `log p(y, theta)` in the weights and the scalars."""
        log_integral, of_weights, of_values, _, _ = self._system.slopes(self.sites)
        return log_integral, of_weights, of_values + _tilt(self._system, self.sites, self._mean, self._sd, OF_VALUE)[1]

    def departure(self) -> tuple[Array, Array]:
        """What stands for the rows' third derivatives. The mean needs no further move."""
        return self.cumulants[0], np.zeros_like(self._sd)

    def scores(self) -> Others:
        """Each predictor's law without its site is normal. With its row in the site's place, it is the posterior."""
        system, mean, sd, sites = self._system, self._mean, self._sd, self.sites
        central, sums = system.derivatives(VALUE, mean)[0][0], np.zeros((5, *mean.shape))
        for z, log_weight in rules.table(1, _LEVEL, 0):
            eta = mean + sd * z
            level = system.derivatives(VALUE, eta)[0][0] - central
            weight = np.exp(log_weight - z * z / 2 + level - sites.log(eta) + sites.log(mean))
            sums += weight * np.array([np.ones_like(eta), eta, level, level * level, np.exp(level)])
        (predictor, level, square, density), working = sums[1:] / sums[0], system.structure.likelihood.working[:, None]
        freedom, pull = 1 - sites.precision * sd * sd, (sites.linear - sites.precision * mean) * sd
        left_out = central + np.log(sums[0]) + (np.log(freedom) - pull * pull / freedom) / 2
        without = working + mean - sd * pull / freedom, sd * sd / freedom
        return Others(
            working + predictor, central + level, square - level**2, central + np.log(density), left_out, *without
        )


def _variance(shift: Array, square: Array) -> Array:
    return np.clip(square - shift * shift, 0.05, 20)


def _work(system: System, thetas: int) -> int:
    return math.ceil(thetas / system.width)


def _tilt(system: System, sites: Sites, mean: Array, sd: Array, task: int) -> tuple[Array, Array]:
    """With each row in its site's place: the log mass and four moments of z; and the gradient in the scalars."""
    rows, points = mean.shape
    likelihood, rule = system.structure.likelihood, rules.table(1, _LEVEL, 0)
    given = lanes.pack(np.stack([mean, sd, *sites], axis=1).reshape(-1, points))
    found = lanes.allocate(len(given), rows * _MOMENTS)
    sums = lanes.allocate(len(given), len(system.weighing.values))

    def run(batches: slice) -> None:
        room = lanes.allocate(likelihood.registers), lanes.allocate(1 + ORDERS + sums.shape[1])
        for batch in range(batches.start, batches.stop):
            arrays = given[batch], system.shared[batch], found[batch], sums[batch], *room
            _tilted(likelihood.densities, task, rule, likelihood.working, *arrays)

    in_parallel(run, len(given), rows // 100)
    return lanes.unpack(found, points).reshape(rows, _MOMENTS, points).swapaxes(0, 1), lanes.unpack(sums, points)


@kernel
def _tilted(
    densities: Densities,
    task: int,
    rule: Array,
    working: Array,
    given: Array,
    shared: Array,
    found: Array,
    sums: Array,
    room: Array,
    more_room: Array,
) -> None:
    registers, at, total, zero = pointer(room), pointer(more_room), pointer(sums), spread(0.0)
    derivatives, of_scalars = onward(at, 1), onward(at, 1 + ORDERS)
    share(densities, shared, registers)
    fill(total, len(sums), 0.0)
    for row in range(len(working)):
        own, moments, peak = onward(pointer(given), 4 * row), onward(pointer(found), _MOMENTS * row), zero
        fill(moments, np.int64(_MOMENTS), 0.0)
        fill(of_scalars, len(sums), 0.0)
        for point in range(len(rule)):
            z = rule[point, 0]
            eta = own[0] + own[1] * spread(z)
            at[0] = eta + spread(working[row])
            level = evaluate(densities, task, row, np.int64(1), at, derivatives, registers)
            level += spread(rule[point, 1] - z * z / 2) - (own[2] - spread(0.5) * own[3] * eta) * eta
            if point == 0:
                peak = level
            weight = if_above(level - peak, spread(rules.NEGLIGIBLE), exp(level - peak), zero)
            for j in range(len(sums)):
                of_scalars[j] += weighted(registers[j], weight)
            for power in range(_MOMENTS):
                moments[power] += weight
                weight *= spread(z)
        per_mass = spread(1.0) / moments[0]
        moments[0] = peak + log(moments[0])
        for power in range(1, _MOMENTS):
            moments[power] *= per_mass
        for j in range(len(sums)):
            total[j] += of_scalars[j] * per_mass
