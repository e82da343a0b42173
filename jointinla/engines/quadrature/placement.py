"""Where a block's rule goes: the directions that its rows touch, and the mode and the curvature along them."""

from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import inlined, kernel
from jointinla.algebra.simd.lanes import any_above, if_above, onward, spread, sqrt
from jointinla.algebra.simd.matrices import dot, factorise, fill, set_identity, substitute_back
from jointinla.engines.likelihood import ORDERS, Densities, Task, evaluate

TASKS = Task(0), Task(1, in_scalars=0), Task(2)
VALUE, GRADIENT, NEWTON = range(len(TASKS))

_MOST_STEPS = 40
_CLOSE = 1.0  # the squared distance to the mode, in sds


@inlined
def evaluate_without(
    densities: Densities, task: int, first: int, count: int, omitted: int, eta: Any, found: Any, registers: Any
) -> Any:
    total = evaluate(densities, task, first, count, eta, found, registers)
    if omitted >= 0:
        fill(onward(found, omitted * ORDERS), np.int64(ORDERS), 0.0)
        total = spread(0.0)
        for row in range(count):
            total += found[row * ORDERS]
    return total


@inlined
def weighted(value: Any, weight: Any) -> Any:
    """Zero where the weight is, even if the value has overflowed."""
    return if_above(weight, spread(0.0), value * weight, spread(0.0))


@inlined
def place(result: Any, rows: Any, count: int, m: int, nodes: Array, z: int) -> None:
    for row in range(count):
        total = rows[row * m + m - 1]
        for j in range(m - 1):
            total += rows[row * m + j] * spread(nodes[np.uint64(z + j)])
        result[row] = total


@kernel
def directions(basis: Any, rows: Any, k: int, m: int, pivots: Array, block: int) -> None:
    """Orthonormal columns that span the pivot rows, by Gram and Schmidt."""
    fill(basis, k * m, 0.0)
    basis[k * m - 1] = spread(1.0)
    for j in range(m - 1):
        for i in range(k - 1):
            basis[i * m + j] = rows[pivots[block, j] * k + i]
        for earlier in range(j + 1):
            overlap = spread(0.0)
            for i in range(k - 1):
                overlap += basis[i * m + j] * basis[i * m + earlier]
            if earlier < j:
                for i in range(k - 1):
                    basis[i * m + j] -= overlap * basis[i * m + earlier]
            else:
                # A factor at zero can take a direction away.
                own = onward(rows, pivots[block, j] * k)
                scale = if_above(
                    overlap, spread(1e-20) * dot(own, own, k - 1), spread(1.0) / sqrt(overlap), spread(0.0)
                )
                for i in range(k - 1):
                    basis[i * m + j] *= scale


@kernel
def find_mode(
    to_t: Any,
    rows: Any,
    m: int,
    densities: Densities,
    start: Array,
    tolerance: float,
    first: int,
    count: int,
    omitted: int,
    eta: Any,
    found: Any,
    registers: Any,
    system: Any,
    fresh: Any,
    points: Any,
    determinant: Any,
) -> None:
    """Newton's method, with shorter steps where one fails to climb.

    A convex row, such as an outlier, counts as concave by as much on the way, and as flat at the end.
    """
    n, zero = m - 1, spread(0.0)
    t, best = points, onward(points, m)
    fill(points, 2 * m, 0.0)
    t[n], highest, distance = spread(1.0), spread(-np.inf), spread(np.inf)
    for step in range(_MOST_STEPS):
        for row in range(count):
            eta[row] = dot(onward(rows, row * m), t, m) if step else spread(start[first + row])
        height = evaluate_without(densities, np.int64(NEWTON), first, count, omitted, eta, found, registers)
        height -= spread(0.5) * dot(t, t, n)
        afar = if_above(distance, spread(_CLOSE), spread(1.0), zero)
        set_identity(system, m)
        for row in range(count):
            own = onward(rows, row * m)
            bend = found[row * ORDERS + 2]
            curvature = if_above(bend, zero, bend * afar, zero - bend)
            pull = curvature * (own[n] - eta[row]) - found[row * ORDERS + 1]
            for j in range(n):
                system[n * m + j] += pull * own[j]
                scaled = curvature * own[j]
                for i in range(j, n):
                    system[i * m + j] += scaled * own[i]
        factorise(system, m, m, n, determinant)
        set_identity(fresh, m)
        substitute_back(system, m, fresh, m)
        gap = zero
        for j in range(n):
            whitened = t[j] / system[j * m + j]
            for i in range(j + 1, m):
                whitened += system[i * m + j] * t[i]
            gap += whitened * whitened
        gain = height - highest + zero * gap if step else spread(1.0)  # NaN if the system has overflowed
        slack = spread(-1e-9)
        for cell in range(m * m):
            to_t[cell] = if_above(gain, slack, fresh[cell], to_t[cell])
        if step:
            highest, distance = if_above(gain, slack, height, highest), if_above(gain, slack, gap, distance)
        for j in range(n):
            best[j] = if_above(gain, slack, t[j], best[j])
            t[j] = if_above(gain, slack, to_t[j * m + n], best[j] + spread(0.25) * (t[j] - best[j]))
        if not any_above(distance, spread(tolerance)):
            break
