"""Each block's integral by adaptive quadrature, compiled. Every value is a vector of lanes, one for each theta.

A block's nodes `x` are first whitened by their Gaussian part. The rows' predictors then depend on a few directions `t`,
which are standard normal; the others integrate exactly. A rule's points `z` are placed on the posterior of `t`.
Each of `x`, `t` and `z` has a 1 at its end, so that one matrix is a whole affine map.
"""

from typing import Any, NamedTuple

import numpy as np

from jointinla.engines.likelihood import ORDERS, Densities, Task, evaluate, share
from jointinla.engines.quadrature.blocks import Layout
from jointinla.engines.quadrature.rules import NEGLIGIBLE, Rules
from jointinla.engines.simd.compiled import inlined, kernel
from jointinla.engines.simd.elementary import LOG_2, exp, log
from jointinla.engines.simd.lanes import any_above, if_above, onward, pointer, spread, sqrt
from jointinla.engines.simd.matrices import (
    assemble,
    collect,
    dot,
    factorise,
    fill,
    invert,
    multiply,
    set_identity,
    substitute_back,
)
from jointinla.model.arrays import Array

TASKS = Task(0), Task(1, in_scalars=0), Task(2)
VALUE, GRADIENT, NEWTON = range(len(TASKS))
SQUARES, STRIPS = 8, 6  # how many matrices of room are needed: with a row for each node, and for each row

_MOST_STEPS = 40
_CLOSE = 1.0  # the squared distance to the mode, in sds


class Job(NamedTuple):
    task: int
    blocks: Array
    chunks: Array  # where each begins among `blocks`, and where the last ends
    total: Array  # by block: the row that its log integral is added to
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
    moments: Array


@kernel
def integrate(
    layout: Layout, densities: Densities, rules: Rules, job: Job, batches: Batches, room: Room, start: int, stop: int
) -> None:
    """Take some pairs of a batch and a chunk."""
    for item in range(start, stop):
        batch, chunk = divmod(item, len(job.chunks) - 1)
        blocks = job.blocks[job.chunks[chunk] : job.chunks[chunk + 1]]
        terms, shared, totals, slopes, moments = batches
        own = terms[batch], shared[batch], totals[batch], slopes[batch, chunk], moments[batch]
        _integrate(layout, densities, rules, job, blocks, own[0], own[1], own[2], own[3], own[4], room)


@inlined
def _integrate(
    layout: Layout,
    densities: Densities,
    rules: Rules,
    job: Job,
    blocks: Array,
    terms: Array,
    shared: Array,
    totals: Array,
    slopes: Array,
    moments: Array,
    room: Room,
) -> None:
    front, rows_t, rows_z = pointer(room.strips[0]), pointer(room.strips[1]), pointer(room.strips[2])
    work, found, scores = pointer(room.strips[3]), pointer(room.strips[4]), pointer(room.strips[5])
    to_x, to_t, of_z = pointer(room.squares[0]), pointer(room.squares[1]), pointer(room.squares[2])
    a, b, c = pointer(room.squares[3]), pointer(room.squares[4]), pointer(room.squares[5])
    determinant, second = pointer(room.squares[6]), pointer(room.squares[7])
    weights, registers, sums = pointer(room.weights), pointer(room.registers), pointer(room.sums)
    given, total, slope, probed = pointer(terms), pointer(totals), pointer(slopes), pointer(moments)
    scalars = densities.scalars
    share(densities, shared, registers)
    for block in blocks:
        k, m = layout.size[block] + 1, layout.rank[block] + 1
        first, count = layout.first_row[block], layout.first_row[block + 1] - layout.first_row[block]
        height, rows = layout.height[block], onward(front, k * k)

        assemble(front, (k + height) * k, layout.entries, block, given)
        determinant[0], determinant[1] = spread(1.0), spread(0.0)
        factorise(front, k + height, k, k - 1, determinant)
        for row in range(k - 1, k + height):
            front[row * k + k - 1] -= dot(onward(front, row * k), onward(front, (k - 1) * k), k - 1)
        log_integral = spread(-0.5) * (log(determinant[0]) + spread(LOG_2) * determinant[1] + front[k * k - 1])
        _directions(to_x, rows, k, m, layout.pivots, block)
        multiply(rows_t, rows, to_x, height, k, m, np.bool_(False))

        set_identity(to_t, m)
        if m > 1:
            _find_mode(to_t, rows_t, m, densities, job, first, count, work, found, registers, a, b, c, determinant)
        multiply(rows_z, rows_t, to_t, height, m, m, np.bool_(False))

        origin, points = rules.start[block], rules.length[block]
        fill(scores, count * m * (job.task == GRADIENT), 0.0)
        fill(sums, scalars, 0.0)
        peak, mass = spread(0.0), spread(0.0)
        for point in range(points):
            z = origin + point * m
            _place(work, rows_z, count, m, rules.points, z)
            _place(a, to_t, m - 1, m, rules.points, z)
            level = evaluate(densities, job.task, first, count, work, found, registers)
            level += spread(rules.points[z + m - 1]) - spread(0.5) * dot(a, a, m - 1)
            if point == 0:
                peak = level
            weights[point] = weight = if_above(level - peak, spread(NEGLIGIBLE), exp(level - peak), spread(0.0))
            mass += weight
            if job.task == GRADIENT:
                for row in range(count):
                    score = _weighted(found[row * ORDERS + 1], weight)
                    for j in range(m - 1):
                        scores[row * m + j] += score * spread(rules.points[z + j])
                    scores[row * m + m - 1] += score
                for j in range(scalars):
                    sums[j] += _weighted(registers[j], weight)
        per_mass = spread(1.0) / mass
        for j in range(m - 1):
            mass *= to_t[j * m + j]
        total[job.total[block]] += log_integral + peak + log(mass)

        if len(moments):
            probes = layout.first_probe[block + 1] - layout.first_probe[block]
            for j in range(probes):
                row = height - probes + j
                own, whole, part = onward(rows_z, row * m), onward(rows, row * k), onward(rows_t, row * m)
                three = onward(probed, 3 * (layout.first_probe[block] + j))
                _three_moments(three, own, m, rules.points, origin, points, weights, per_mass)
                three[1] += dot(whole, whole, k - 1) - dot(part, part, m - 1)

        if job.task == GRADIENT:
            for j in range(scalars):
                slope[len(terms) + j] += sums[j] * per_mass
            _second_moments(of_z, m, rules.points, origin, points, weights, per_mass)
            second[k * k - 1] = spread(1.0)
            invert(front, k, k, np.int64(0), k - 1, second)
            substitute_back(front, k, to_x, m)
            _adjoint(front, second, to_x, to_t, of_z, scores, per_mass, k, m, count, a, b, c)
            collect(front, layout.entries, block, slope)


@inlined
def _weighted(value: Any, weight: Any) -> Any:
    """Zero where the weight is, even if the value has overflowed."""
    return if_above(weight, spread(0.0), value * weight, spread(0.0))


@inlined
def _place(result: Any, rows: Any, count: int, m: int, nodes: Array, z: int) -> None:
    for row in range(count):
        total = rows[row * m + m - 1]
        for j in range(m - 1):
            total += rows[row * m + j] * spread(nodes[np.uint64(z + j)])
        result[row] = total


@kernel
def _directions(basis: Any, rows: Any, k: int, m: int, pivots: Array, block: int) -> None:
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
def _find_mode(
    to_t: Any,
    rows: Any,
    m: int,
    densities: Densities,
    job: Job,
    first: int,
    count: int,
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
            eta[row] = dot(onward(rows, row * m), t, m) if step else spread(job.start[first + row])
        height = evaluate(densities, np.int64(NEWTON), first, count, eta, found, registers) - spread(0.5) * dot(t, t, n)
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
        if not any_above(distance, spread(job.tolerance)):
            break


@kernel
def _second_moments(moments: Any, m: int, nodes: Array, origin: int, points: int, weights: Any, scale: Any) -> None:
    for i in range(m):
        for j in range(i + 1):
            total = spread(0.0)
            for point in range(points):
                z = np.uint64(origin + point * m)
                left = nodes[z + np.uint64(i)] if i < m - 1 else 1.0
                total += weights[point] * spread(left * nodes[z + np.uint64(j)] if j < m - 1 else 1.0)
            moments[i * m + j] = moments[j * m + i] = total * scale


@kernel
def _three_moments(
    three: Any, row: Any, m: int, nodes: Array, origin: int, points: int, weights: Any, scale: Any
) -> None:
    mean, square, cube = spread(0.0), spread(0.0), spread(0.0)
    for point in range(points):
        value = spread(0.0)
        for j in range(m - 1):
            value += row[j] * spread(nodes[origin + point * m + j])
        part = weights[point] * scale * value
        mean, square, cube = mean + part, square + part * value, cube + part * value * value
    three[0], three[1] = row[m - 1] + mean, square - mean * mean
    three[2] = cube - mean * (spread(3.0) * three[1] + mean * mean)


@kernel
def _adjoint(
    front: Any,
    second: Any,
    t_to_x: Any,
    to_t: Any,
    of_z: Any,
    scores: Any,
    scale: Any,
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
    for cell in range(k * m):
        to_x[cell] *= scale
    multiply(onward(front, k * k), scores, to_x, count, m, k, flipped)
