"""Compiled LDL' factorisation on a fixed sparse pattern. Its numbers are floats, or vectors of lanes.

All work is in place, in the cells of the factor: each column holds its diagonal first, and the constant node last.
Constraints come as Lagrange multipliers, whose pivots are negative.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import kernel
from jointinla.algebra.simd.lanes import alike, exponent, if_above, mantissa, pointer, spread, sqrt
from jointinla.algebra.simd.matrices import LEAST_PIVOT, Entries, assemble, collect, fill

TOTALS = 3  # the determinant's mantissa and power of two, and the least value of the forms' sum


class Pattern(NamedTuple):
    start: Array  # by column
    row: Array  # by cell
    row_start: Array  # by row, into the next two
    column: Array
    cell: Array
    multipliers: int  # the first of them
    springs: int  # the first node after them
    coefficients: int


@kernel
def fill_in(start: Array, earlier: Array) -> tuple[Array, Array]:
    """From a matrix's lower triangle, row by row, the rows and columns of its factor below the diagonal."""
    size, count = len(start) - 1, 0
    parent, seen = np.full(size, -1), np.full(size, -1)
    rows, columns = np.empty(0, np.int64), np.empty(0, np.int64)
    for storing in range(2):
        rows, columns, count = np.empty(count, np.int64), np.empty(count, np.int64), 0
        seen[:] = -1
        for k in range(size):
            seen[k] = k
            for e in range(start[k], start[k + 1]):
                j = earlier[e]
                while seen[j] != k:  # up the elimination tree
                    if storing:
                        rows[count], columns[count] = k, j
                    if parent[j] < 0:
                        parent[j] = k
                    seen[j], count, j = k, count + 1, parent[j]
    return rows, columns


def _tally(total: Any, pivot: Any, floor: Any) -> None:
    """Multiply the determinant by a pivot, or spoil it if that is not above the floor."""


def _root(x: Any) -> Any:
    """The square root."""


@overload(_tally)
def _tally_for(total, pivot, floor):  # type: ignore[no-untyped-def]  # numba wants equal signatures
    def of_float(total, pivot, floor):  # type: ignore[no-untyped-def]
        total[1] += math.log2(pivot) if pivot > floor else math.nan

    def of_lanes(total, pivot, floor):  # type: ignore[no-untyped-def]
        grown = total[0] * pivot
        total[0] = mantissa(grown)
        total[1] += if_above(pivot, floor, exponent(grown), spread(math.nan))

    return of_float if pivot == types.float64 else of_lanes


@overload(_root)
def _root_for(x):  # type: ignore[no-untyped-def]
    return (lambda x: np.sqrt(x)) if x == types.float64 else (lambda x: sqrt(x))


@kernel
def factorise(pattern: Pattern, done: int, cells: Any, work: Any, total: Any) -> None:
    """Row by row, from row `done` on. The diagonal is left holding the pivots' reciprocals."""
    start, row, row_start, column, cell, multipliers, springs, coefficients = pattern
    last, zero, one = len(start) - 2, alike(cells, 0.0), alike(cells, 1.0)
    total[0], total[1] = one, zero
    fill(work, last + 1, 0.0)
    for k in range(last + 1):
        pivot = diagonal = cells[start[k]]
        for f in range(row_start[k], row_start[k + 1] if k >= done else row_start[k]):
            j, own = column[f], cell[f]
            left = cells[own] - work[j]
            work[j] = zero
            for e in range(start[j] + np.uint64(1), np.uint64(own)):
                work[row[e]] += cells[e] * left
            cells[own] = left * cells[start[j]]
            pivot -= cells[own] * left
        if k == last:
            total[2] = pivot
        elif multipliers <= k < springs:
            _tally(total, zero - pivot, zero)
        else:  # a spring's own integral is taken out again
            _tally(total, pivot / diagonal if springs <= k < coefficients else pivot, zero)
            if k >= done and not springs <= k < coefficients:
                total[1] += _spoilt(pivot, diagonal * alike(cells, LEAST_PIVOT))
        cells[start[k]] = one / pivot


@kernel
def _spoilt(pivot: Any, floor: Any) -> Any:
    """Zero, or NaN where the pivot has lost all but a few digits."""
    root = _root(pivot - floor)
    return root - root


@kernel
def substitute_back(pattern: Pattern, cells: Any, x: Any) -> None:
    """Turn steps into the field: with steps of zero, its mean."""
    start, row = pattern.start, pattern.row
    x[len(start) - 2] = alike(cells, 1.0)
    for j in range(len(start) - 3, -1, -1):
        found = x[j]
        for e in range(start[j] + np.uint64(1), start[j + 1]):
            found -= cells[e] * x[row[e]]
        x[j] = found


@kernel
def _times_later(pattern: Pattern, j: int, cells: Any, later: Any, work: Any) -> None:
    """Multiply column `j` of the factor, into `work`, by the symmetric matrix in the `later` columns' cells."""
    start, row, step = pattern.start, pattern.row, np.uint64(1)
    low, high = start[j] + step, start[j + 1]
    fill(work, np.int64(high - low), 0.0)
    for e in range(low, high):
        f, weight = start[row[e]], cells[e]
        found = work[e - low] + later[f] * weight
        for g in range(e + step, high):
            f += step
            while row[f] != row[g]:
                f += step
            found += later[f] * cells[g]
            work[g - low] += later[f] * weight
        work[e - low] = found


@kernel
def _invert(pattern: Pattern, first: int, cells: Any, work: Any) -> None:
    """Takahashi's recursion: second moments take the factor's place, back to column `first`."""
    start = pattern.start
    for j in range(len(start) - 3, first - 1, -1):
        _times_later(pattern, j, cells, cells, work)
        low, diagonal = start[j] + np.uint64(1), cells[start[j]]
        for e in range(low, start[j + 1]):
            diagonal += work[e - low] * cells[e]
            cells[e] = alike(cells, 0.0) - work[e - low]
        cells[start[j]] = diagonal


@kernel
def expect(pattern: Pattern, probes: Entries, first: int, means: bool, cells: Any, work: Any, found: Any) -> None:
    """Add the probes' expectations to `found`. They pair nodes from `first` on, and with `means` need earlier means."""
    last = len(pattern.start) - 2
    if means:
        fill(work, last, 0.0)
        substitute_back(pattern, cells, work)
        for j in range(first):
            cells[pattern.start[j + 1] - np.uint64(1)] = work[j]
    cells[pattern.start[last]] = alike(cells, 1.0)
    _invert(pattern, first, cells, work)
    collect(cells, probes, np.int64(0), found)


@kernel
def draw(pattern: Pattern, cells: Any, x: Any) -> None:
    """Turn normal numbers into the field. The multipliers start at zero, and take up what would break a constraint."""
    start, row = pattern.start, pattern.row
    for j in range(len(start) - 2):
        reciprocal = cells[start[j]]
        pull = x[j] if pattern.multipliers <= j < pattern.springs else x[j] / _root(reciprocal)
        x[j] = pull * reciprocal
        for e in range(start[j] + np.uint64(1), start[j + 1]):
            if pattern.multipliers <= row[e] < pattern.springs:
                x[row[e]] -= cells[e] * pull
    substitute_back(pattern, cells, x)


@kernel
def _undraw(pattern: Pattern, cells: Any, x: Any, slope: Any, of_cells: Any) -> None:
    """`draw` in reverse. A `slope` in the field `x` becomes that in the normal numbers, and in the factor's cells."""
    start, row, last, zero = pattern.start, pattern.row, len(pattern.start) - 2, alike(cells, 0.0)
    for j in range(last):
        step = x[j]
        for e in range(start[j] + np.uint64(1), start[j + 1]):
            step += cells[e] * x[row[e]]
            of_cells[e] = zero - slope[j] * x[row[e]]
            slope[row[e]] -= cells[e] * slope[j]
        of_cells[start[j]] = step
    for j in range(last - 1, -1, -1):
        reciprocal, step, of_pull = cells[start[j]], of_cells[start[j]], zero
        for e in range(start[j] + np.uint64(1), start[j + 1]):
            if pattern.multipliers <= row[e] < pattern.springs:
                of_pull -= cells[e] * slope[row[e]]
                of_cells[e] -= slope[row[e]] * step / reciprocal
        of_cells[start[j]] = zero - slope[j] * step * reciprocal
        slope[j] = of_pull + slope[j] * reciprocal
        if not pattern.multipliers <= j < pattern.springs:
            of_cells[start[j]] += alike(cells, 0.5) * slope[j] * step
            slope[j] = slope[j] / _root(reciprocal)


@kernel
def _unfactorise(pattern: Pattern, cells: Any, of_cells: Any, work: Any) -> None:
    """`factorise` in reverse: from slopes in the factor and the pivots to those in the matrix.

    On the way the diagonal's are doubled, which makes them a symmetric matrix.
    """
    start, last, half = pattern.start, len(pattern.start) - 2, alike(cells, 0.5)
    of_cells[start[last]] = alike(cells, 0.0)
    for j in range(last - 1, -1, -1):
        _times_later(pattern, j, cells, of_cells, work)
        low, of_pivot = start[j] + np.uint64(1), of_cells[start[j]]
        for e in range(low, start[j + 1]):
            of_cells[e] = of_cells[e] * cells[start[j]] - work[e - low]
            of_pivot -= cells[e] * (of_cells[e] + half * work[e - low])
        of_cells[start[j]] = of_pivot + of_pivot
    for j in range(last):
        of_cells[start[j]] *= half


@kernel
def pull_back_lanes(
    pattern: Pattern, entries: Entries, weights: Array, normals: Array, slopes: Array, of_weights: Array, room: Array
) -> None:
    cells, of_cells, work = pointer(room[0]), pointer(room[1]), pointer(room[2])
    for batch in range(len(weights)):
        x, found = pointer(normals[batch]), pointer(of_weights[batch])
        assemble(cells, np.int64(pattern.start[-1]), entries, np.int64(0), pointer(weights[batch]))
        factorise(pattern, np.int64(0), cells, work, of_cells)
        draw(pattern, cells, x)
        _undraw(pattern, cells, x, pointer(slopes[batch]), of_cells)
        _unfactorise(pattern, cells, of_cells, work)
        fill(found, of_weights.shape[1], 0.0)
        collect(of_cells, entries, np.int64(0), found)


@kernel
def integrate_lanes(
    pattern: Pattern,
    entries: Entries,
    probes: Entries,
    first: int,
    means: bool,
    weights: Array,
    totals: Array,
    expectations: Array,
    room: Array,
    more_room: Array,
) -> None:
    cells, work = pointer(room), pointer(more_room)
    for batch in range(len(weights)):
        assemble(cells, len(room), entries, np.int64(0), pointer(weights[batch]))
        factorise(pattern, np.int64(0), cells, work, pointer(totals[batch]))
        fill(pointer(expectations[batch]), expectations.shape[1], 0.0)
        expect(pattern, probes, first, means, cells, work, pointer(expectations[batch]))


@kernel
def draw_lanes(
    pattern: Pattern, entries: Entries, weights: Array, totals: Array, nodes: Array, room: Array, more_room: Array
) -> None:
    cells = pointer(room)
    for batch in range(len(weights)):
        assemble(cells, len(room), entries, np.int64(0), pointer(weights[batch]))
        factorise(pattern, np.int64(0), cells, pointer(more_room), pointer(totals[batch]))
        draw(pattern, cells, pointer(nodes[batch]))
