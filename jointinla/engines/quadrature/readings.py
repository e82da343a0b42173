"""What is read off a block's weighted points, beside its integral. Each row of its front gets some slots."""

from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import kernel
from jointinla.algebra.simd.elementary import exp, log
from jointinla.algebra.simd.lanes import if_above, onward, spread
from jointinla.algebra.simd.matrices import dot, fill
from jointinla.engines.likelihood import ORDERS, Densities, evaluate
from jointinla.engines.quadrature.placement import VALUE, place, weighted

NONE, MOMENTS, ROWS, DRAWS = range(4)
SLOTS = 0, 3, 9, 2


@kernel
def three_moments(three: Any, row: Any, m: int, points: Array, weights: Any) -> None:
    """The mean and two central moments of `row @ z`."""
    mean, square, cube = spread(0.0), spread(0.0), spread(0.0)
    for point in range(len(points) // m):
        value = spread(0.0)
        for j in range(m - 1):
            value += row[j] * spread(points[point * m + j])
        part = weights[point] * value
        mean, square, cube = mean + part, square + part * value, cube + part * value * value
    three[0], three[1] = row[m - 1] + mean, square - mean * mean
    three[2] = cube - mean * (spread(3.0) * three[1] + mean * mean)


@kernel
def score_rows(
    slots: Any,
    rows: Any,
    m: int,
    points: Array,
    weights: Any,
    densities: Densities,
    first: int,
    count: int,
    eta: Any,
    found: Any,
    central: Any,
    registers: Any,
) -> None:
    """After each row's moments: the mean and variance of its log density, and the log of its mean density.

    Then, with the row left out, its log predictive density and its predictor's mean and variance.
    """
    stride = SLOTS[ROWS]
    for point in range(len(points) // m):
        place(eta, rows, count, m, points, point * m)
        evaluate(densities, np.int64(VALUE), first, count, eta, found, registers)
        for row in range(count):
            own, weight = onward(slots, row * stride + 3), weights[point]
            if point == 0:
                central[row] = found[row * ORDERS]
                fill(own, stride - 3, 0.0)
            level, shift = found[row * ORDERS] - central[row], eta[row] - slots[row * stride]
            density = exp(level)
            inverse = weighted(spread(1.0) / density, weight)
            own[0] += weighted(level, weight)
            own[1] += weighted(level * level, weight)
            own[2] += weighted(density, weight)
            own[3], own[4], own[5] = own[3] + inverse, own[4] + inverse * shift, own[5] + inverse * shift * shift
    for row in range(count):
        own = onward(slots, row * stride + 3)
        shift = own[4] / own[3]
        own[4], own[5] = slots[row * stride] + shift, own[5] / own[3] - shift * shift
        own[0], own[1] = central[row] + own[0], own[1] - own[0] * own[0]
        own[2], own[3] = central[row] + log(own[2]), central[row] - log(own[3])


@kernel
def draw(
    slots: Any, rows: Any, rows_t: Any, rows_z: Any, k: int, m: int, basis: Any, points: Array, weights: Any, room: Any
) -> None:
    """For a probe of each node, turn a normal number and a uniform one into a draw, which takes the second's place."""
    z, along, normals = room, onward(room, m), onward(room, 2 * m)
    fill(room, 2 * m, 0.0)
    left, z[m - 1] = slots[1], spread(1.0)
    for point in range(len(points) // m):
        for j in range(m - 1):
            z[j] = if_above(left, spread(0.0), spread(points[point * m + j]), z[j])
        left -= weights[point]
    for i in range(k - 1):
        normals[i] = slots[2 * i]
        for j in range(m - 1):
            along[j] += basis[i * m + j] * normals[i]
    for i in range(k - 1):
        rest = dot(onward(rows, i * k), normals, k - 1) - dot(onward(rows_t, i * m), along, m - 1)
        slots[2 * i + 1] = dot(onward(rows_z, i * m), z, m) + rest
