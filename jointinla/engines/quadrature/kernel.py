"""Each block's integral by adaptive quadrature, compiled. Every value is a vector of lanes, one for each theta.

A block's nodes `x` are first whitened by their Gaussian part. The rows' predictors then depend on a few directions `t`,
which are standard normal; the others integrate exactly. A rule's points `z` are placed on the posterior of `t`.
Each of `x`, `t` and `z` has a 1 at its end, so that one matrix is a whole affine map.
"""

from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import kernel
from jointinla.algebra.simd.elementary import LOG_2, exp, log
from jointinla.algebra.simd.lanes import if_above, onward, pointer, spread
from jointinla.algebra.simd.matrices import (
    assemble,
    collect,
    dot,
    factorise,
    fill,
    invert,
    multiply,
    scale,
    set_identity,
    substitute_back,
)
from jointinla.engines.likelihood import ORDERS, Densities, share
from jointinla.engines.quadrature import readings
from jointinla.engines.quadrature.blocks import Layout
from jointinla.engines.quadrature.placement import GRADIENT, directions, evaluate_without, find_mode, place, weighted
from jointinla.engines.quadrature.rules import NEGLIGIBLE, Rules

SQUARES, STRIPS = 8, 6  # how many matrices of room are needed: with a row for each node, and for each row


class Job(NamedTuple):
    task: int
    reading: int
    blocks: Array
    chunks: Array  # where each begins among `blocks`, and where the last ends
    total: Array  # by block: the row that its log integral is added to
    omitted: Array  # by block: the place of a row to leave out, or -1
    tolerance: float  # of the squared distance to a block's mode, in its sds
    start: Array  # by row: a guess at the predictor


class Room(NamedTuple):
    squares: Array
    strips: Array
    weights: Array  # of a rule's points
    registers: Array
    sums: Array  # of the derivatives in the scalars


class Batches(NamedTuple):
    """Each has an entry for each batch of lanes."""

    terms: Array
    shared: Array
    totals: Array
    slopes: Array  # by chunk: in the terms, and then in the scalars
    readings: Array


@kernel
def integrate(
    layout: Layout, densities: Densities, rules: Rules, job: Job, batches: Batches, room: Room, start: int, stop: int
) -> None:
    """Take some pairs of a batch and a chunk."""
    front, rows_t, rows_z = pointer(room.strips[0]), pointer(room.strips[1]), pointer(room.strips[2])
    work, found, scores = pointer(room.strips[3]), pointer(room.strips[4]), pointer(room.strips[5])
    to_x, to_t, of_z = pointer(room.squares[0]), pointer(room.squares[1]), pointer(room.squares[2])
    a, b, c = pointer(room.squares[3]), pointer(room.squares[4]), pointer(room.squares[5])
    determinant, second = pointer(room.squares[6]), pointer(room.squares[7])
    weights, registers, sums = pointer(room.weights), pointer(room.registers), pointer(room.sums)
    scalars = densities.scalars
    for item in range(start, stop):
        batch, chunk = divmod(item, len(job.chunks) - 1)
        given, total = pointer(batches.terms[batch]), pointer(batches.totals[batch])
        slope, read = pointer(batches.slopes[batch, chunk]), pointer(batches.readings[batch])
        share(densities, batches.shared[batch], registers)
        for block in job.blocks[job.chunks[chunk] : job.chunks[chunk + 1]]:
            k, m = layout.size[block] + 1, layout.rank[block] + 1
            first, count = layout.first_row[block], layout.first_row[block + 1] - layout.first_row[block]
            height, rows, omitted = layout.height[block], onward(front, k * k), job.omitted[block]

            assemble(front, (k + height) * k, layout.entries, block, given)
            determinant[0], determinant[1] = spread(1.0), spread(0.0)
            factorise(front, k + height, k, k - 1, determinant)
            for row in range(k - 1, k + height):
                front[row * k + k - 1] -= dot(onward(front, row * k), onward(front, (k - 1) * k), k - 1)
            log_integral = spread(-0.5) * (log(determinant[0]) + spread(LOG_2) * determinant[1] + front[k * k - 1])
            directions(to_x, rows, k, m, layout.pivots, block)
            multiply(rows_t, rows, to_x, height, k, m, np.bool_(False))

            set_identity(to_t, m)
            if m > 1:
                find_mode(
                    to_t,
                    rows_t,
                    m,
                    densities,
                    job.start,
                    job.tolerance,
                    first,
                    count,
                    omitted,
                    work,
                    found,
                    registers,
                    a,
                    b,
                    c,
                    determinant,
                )
            multiply(rows_z, rows_t, to_t, height, m, m, np.bool_(False))

            points = rules.points[rules.start[block] : rules.start[block] + rules.length[block] * m]
            own = first, count, omitted
            log_mass = _weigh(
                weights, scores, sums, points, rows_z, to_t, m, densities, job.task, own, work, found, registers
            )
            total[job.total[block]] += log_integral + log_mass

            stride = readings.SLOTS[job.reading]
            slots = onward(read, stride * layout.first_line[block])
            if job.reading == readings.DRAWS and k > 1:
                probes = onward(rows, count * k), onward(rows_t, count * m), onward(rows_z, count * m)
                readings.draw(onward(slots, count * stride), *probes, k, m, to_x, points, weights, work)
            for row in range(height if job.reading in (readings.MOMENTS, readings.ROWS) else 0):
                three, whole, part = onward(slots, row * stride), onward(rows, row * k), onward(rows_t, row * m)
                readings.three_moments(three, onward(rows_z, row * m), m, points, weights)
                three[1] += dot(whole, whole, k - 1) - dot(part, part, m - 1)
            if job.reading == readings.ROWS:
                readings.score_rows(
                    slots, rows_z, m, points, weights, densities, first, count, work, found, scores, registers
                )

            if job.task == GRADIENT:
                for j in range(scalars):
                    slope[batches.terms.shape[1] + j] += sums[j]
                _second_moments(of_z, m, points, weights)
                second[k * k - 1] = spread(1.0)
                invert(front, k, k, np.int64(0), k - 1, second)
                substitute_back(front, k, to_x, m)
                _adjoint(front, second, to_x, to_t, of_z, scores, k, m, count, a, b, c)
                collect(front, layout.entries, block, slope)


@kernel
def _weigh(
    weights: Any,
    scores: Any,
    sums: Any,
    points: Array,
    rows: Any,
    to_t: Any,
    m: int,
    densities: Densities,
    task: int,
    own: tuple[int, int, int],
    eta: Any,
    found: Any,
    registers: Any,
) -> Any:
    """Give each point its share of the posterior, and return the log integral.

    For the gradient, `scores` gets the mean of each row's slope times `z`, and `sums` the mean slope in each scalar.
    """
    (first, count, omitted), scalars, t = own, densities.scalars, onward(eta, own[1])
    fill(scores, count * m, 0.0)
    fill(sums, scalars, 0.0)
    peak, mass = spread(0.0), spread(0.0)
    for point in range(len(points) // m):
        z = point * m
        place(eta, rows, count, m, points, z)
        place(t, to_t, m - 1, m, points, z)
        level = evaluate_without(densities, task, first, count, omitted, eta, found, registers)
        level += spread(points[z + m - 1]) - spread(0.5) * dot(t, t, m - 1)
        if point == 0:
            peak = level
        weights[point] = weight = if_above(level - peak, spread(NEGLIGIBLE), exp(level - peak), spread(0.0))
        mass += weight
        if task == GRADIENT:
            for row in range(count):
                score = weighted(found[row * ORDERS + 1], weight)
                for j in range(m - 1):
                    scores[row * m + j] += score * spread(points[z + j])
                scores[row * m + m - 1] += score
            for j in range(scalars):
                sums[j] += weighted(registers[j], weight)
    for cells, length in ((weights, len(points) // m), (scores, count * m), (sums, scalars)):
        scale(cells, length, spread(1.0) / mass)
    for j in range(m - 1):
        mass *= to_t[j * m + j]
    return peak + log(mass)


@kernel
def _second_moments(moments: Any, m: int, points: Array, weights: Any) -> None:
    for i in range(m):
        for j in range(i + 1):
            total = spread(0.0)
            for point in range(len(points) // m):
                left = points[np.uint64(point * m + i)] if i < m - 1 else 1.0
                total += weights[point] * spread(left * points[np.uint64(point * m + j)] if j < m - 1 else 1.0)
            moments[i * m + j] = moments[j * m + i] = total


@kernel
def _adjoint(
    front: Any,
    second: Any,
    t_to_x: Any,
    to_t: Any,
    of_z: Any,
    scores: Any,
    k: int,
    m: int,
    count: int,
    to_x: Any,
    half: Any,
    whole: Any,
) -> None:
    """Overwrite the front with the log integral's derivative in each cell, which is a posterior mean (Fisher).

    `second` holds the second moments of `x` under the Gaussian part alone.
    """
    straight, flipped = np.bool_(False), np.bool_(True)
    multiply(whole, t_to_x, t_to_x, k, m, k, flipped)
    for cell in range(k * k):
        second[cell] -= whole[cell]
    multiply(to_x, t_to_x, to_t, k, m, m, straight)
    multiply(half, to_x, of_z, k, m, m, straight)
    multiply(whole, half, to_x, k, m, k, flipped)
    for i in range(k):
        for j in range(i + 1):
            front[i * k + j] = spread(-0.5 if i == j else -1.0) * (second[i * k + j] + whole[i * k + j])
    multiply(onward(front, k * k), scores, to_x, count, m, k, flipped)
