"""Integrals over each row's predictor, with the row itself in the place of its site."""

from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd import lanes
from jointinla.algebra.simd.compiled import kernel
from jointinla.algebra.simd.elementary import exp, log
from jointinla.algebra.simd.lanes import if_above, onward, pointer, spread
from jointinla.algebra.simd.matrices import fill
from jointinla.engines.likelihood import ORDERS, Densities, evaluate, share
from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.placement import weighted
from jointinla.engines.sites.system import VALUE, Sites, System
from jointinla.threads import in_parallel

_LEVEL = 5
_SLOTS = 5
_ROWS_FOR_A_THREAD = 50


class Tilted(NamedTuple):
    """`z` is the predictor in sds from its mean. `slots` has the log mass, and four moments of z.

    When scoring, the last three are instead the mean and the variance of the log density, and its log mean density.
    """

    slots: Array
    of_scalars: Array


def tilt(
    system: System, sites: Sites, mean: Array, sd: Array, task: int = VALUE, scored: Array | None = None
) -> Tilted:
    """Of all rows, or of the `scored` ones."""
    likelihood, rule, points = system.structure.likelihood, rules.table(1, _LEVEL, 0), mean.shape[1]
    rows = np.arange(len(mean)) if scored is None else scored
    given = [lanes.pack(own if scored is None else own[scored]) for own in (mean, sd, *sites)]
    batches = len(given[0])
    parts = -(-2 // batches) if task == VALUE else 1  # so that one batch also takes two threads
    found, sums = (
        lanes.allocate(batches, len(rows) * _SLOTS),
        lanes.allocate(batches, parts, len(system.weighing.values)),
    )

    def run(jobs: slice) -> None:
        room = lanes.allocate(likelihood.registers), lanes.allocate(1 + ORDERS + sums.shape[2])
        for batch, part in (divmod(job, parts) for job in range(jobs.start, jobs.stop)):
            ends = len(rows) * part // parts, len(rows) * (part + 1) // parts
            arrays = *(own[batch] for own in given), system.shared[batch], found[batch], sums[batch, part], *room
            _tilted(likelihood.densities, task, scored is not None, rule, likelihood.working, rows, *ends, *arrays)

    in_parallel(run, batches * parts, len(rows) * batches // _ROWS_FOR_A_THREAD)
    slots = lanes.unpack(found, points).reshape(len(rows), _SLOTS, points).swapaxes(0, 1)
    return Tilted(slots, lanes.unpack(sums[:, 0], points))


@kernel
def _tilted(
    densities: Densities,
    task: int,
    scoring: bool,
    rule: Array,
    working: Array,
    rows: Array,
    first: int,
    stop: int,
    means: Array,
    sds: Array,
    linears: Array,
    precisions: Array,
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
    for j in range(first, stop):
        mean, sd, linear, precision = pointer(means)[j], pointer(sds)[j], pointer(linears)[j], pointer(precisions)[j]
        slots, peak, central = onward(pointer(found), _SLOTS * j), zero, zero
        fill(slots, np.int64(_SLOTS), 0.0)
        fill(of_scalars, len(sums), 0.0)
        for point in range(len(rule)):
            z = rule[point, 0]
            eta = mean + sd * spread(z)
            at[0] = eta + spread(working[rows[j]])
            density = evaluate(densities, task, rows[j], np.int64(1), at, derivatives, registers)
            level = density + spread(rule[point, 1] - z * z / 2) - (linear - spread(0.5) * precision * eta) * eta
            if point == 0:
                peak, central = level, density
            weight = if_above(level - peak, spread(rules.NEGLIGIBLE), exp(level - peak), zero)
            for k in range(len(sums)):
                of_scalars[k] += weighted(registers[k], weight)
            slots[0], slots[1] = slots[0] + weight, slots[1] + weight * spread(z)
            if scoring:
                density -= central
                slots[2] += weighted(density, weight)
                slots[3] += weighted(density * density, weight)
                slots[4] += weighted(exp(density), weight)
            else:
                for power in range(2, _SLOTS):
                    slots[power] += weight * spread(z**power)
        per_mass = spread(1.0) / slots[0]
        slots[0] = peak + log(slots[0])
        for k in range(1, _SLOTS):
            slots[k] *= per_mass
        if scoring:
            slots[2], slots[3], slots[4] = central + slots[2], slots[3] - slots[2] * slots[2], central + log(slots[4])
        for k in range(len(sums)):
            total[k] += of_scalars[k] * per_mass
