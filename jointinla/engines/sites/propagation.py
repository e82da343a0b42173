"""Sites that match the mean and the variance that each row gives its predictor: expectation propagation."""

import numpy as np

from jointinla.engines.likelihood import ORDERS, Densities, evaluate, share
from jointinla.engines.quadrature import rules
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
_LEVEL = 5
_LEAST_STEP = 0.05
_MOMENTS = 5


class Propagation:
    """All sites move at once. None gets a negative precision."""

    def __init__(self, system: System, start: Sites, thorough: bool = False) -> None:
        self._system, self.sites = system, start
        step, last = np.ones(start.linear.shape[1]), np.inf
        before = Sites(*np.zeros_like(start))
        for _ in range(5 * _MOST_SWEEPS if thorough else _MOST_SWEEPS):
            self._mean, variance = system.moments(self.sites)[1:]
            self._sd = np.sqrt(variance) + 1e-50
            (log_mass, shift, square, cube, fourth), _ = self._tilt(VALUE)
            own = np.clip(square - shift * shift, 0.05, 20)
            # In units of each predictor's sd, and about its mean.
            precision = np.maximum(1 / own - 1, -self.sites.precision * variance)
            change = Sites(shift * (1 + precision), precision)
            mismatch = np.sum(change.linear**2 + change.precision**2 / 2, axis=0)
            if not (mismatch > (_CONVERGED**3 if thorough else _CONVERGED)).any():
                break
            # Rows that share a node all correct it, and so overshoot: then successive changes point apart.
            turn = sum(np.einsum("rb,rb->b", a, b) for a, b in zip(change, before, strict=True)) / (2 * last)
            step = np.clip(step / (1 - np.clip(turn, -3, 0.2)), _LEAST_STEP, 1)
            precision = step * change.precision / self._sd**2
            linear = step * change.linear / self._sd + precision * self._mean
            self.sites = Sites(self.sites.linear + linear, np.maximum(self.sites.precision + precision, 0))
            before, last = change, mismatch
        # Over powers of the variance, they stand for the rows' third and fourth derivatives. The shift is nil by now.
        self.cumulants = (cube - 3 * shift * own) / self._sd**3, (fourth - 3 * own * own) / self._sd**4
        self.log_rest = np.where(mismatch > _FAILED, np.nan, log_mass.sum(axis=0))

    def slopes(self) -> tuple[Array, Array, Array]:
        """The log integral, and the gradient of `log p(y, theta)` in the weights and the scalars."""
        log_integral, of_weights, of_values, _, _ = self._system.slopes(self.sites)
        return log_integral, of_weights, of_values + self._tilt(OF_VALUE)[1]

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

    def _tilt(self, task: int) -> tuple[Array, Array]:
        """With each row in its site's place: the log mass and four moments of z; and the gradient in the scalars."""
        system, (rows, points) = self._system, self._mean.shape
        likelihood, rule = system.structure.likelihood, rules.table(1, _LEVEL, 0)
        given = lanes.pack(np.stack([self._mean, self._sd, *self.sites], axis=1).reshape(-1, points))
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
                of_scalars[j] += if_above(weight, zero, registers[j] * weight, zero)
            for power in range(_MOMENTS):
                moments[power] += weight
                weight *= spread(z)
        per_mass = spread(1.0) / moments[0]
        moments[0] = peak + log(moments[0])
        for power in range(1, _MOMENTS):
            moments[power] *= per_mass
        for j in range(len(sums)):
            total[j] += of_scalars[j] * per_mass
