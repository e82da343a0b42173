"""The compiled block-arrow factorisation. Every value is a vector of lanes, one for each theta.

A block's front is a matrix with a column for each of its own nodes, and a row for each of those and then for each
head node that it touches (its border). The last head node is the constant 1.
"""

from typing import Any, NamedTuple

from jointinla.engines.simd.compiled import kernel
from jointinla.engines.simd.lanes import above, exponent, mantissa, pointer, spread, sqrt
from jointinla.engines.solvers.protocol import LEAST_PIVOT
from jointinla.model.arrays import Array


class Shape(NamedTuple):
    size: Array  # per block
    border_start: Array
    border: Array  # positions in the head, ascending within each block
    head: int


class Entries(NamedTuple):
    """The entries of forms, block by block, and those of the head last."""

    start: Array
    slot: Array  # in the block's front or matrix of moments, row by row
    form: Array
    value: Array


@kernel
def _assemble(front: Any, cells: int, entries: Entries, block: int, weights: Any) -> None:
    for cell in range(cells):
        front[cell] = spread(0.0)
    start, slot, form, value = entries
    for e in range(start[block], start[block + 1]):
        front[slot[e]] += spread(value[e]) * weights[form[e]]


@kernel
def _factorise(front: Any, rows: int, size: int, pivots: int, determinant: Any) -> None:
    """Cholesky in place, leaving reciprocals on the diagonal. The determinant is a mantissa and a power of two."""
    for j in range(pivots):
        pivot = front[j * size + j]
        floor = pivot * spread(LEAST_PIVOT)
        for t in range(j):
            pivot -= front[j * size + t] * front[j * size + t]
        grown = determinant[0] * pivot
        determinant[0] = mantissa(grown)
        determinant[1] += exponent(grown)
        reciprocal = spread(1.0) / sqrt(above(pivot, floor))
        front[j * size + j] = reciprocal
        for i in range(j + 1, rows):
            total = front[i * size + j]
            for t in range(j):
                total -= front[i * size + t] * front[j * size + t]
            front[i * size + j] = total * reciprocal


@kernel
def _invert(factor: Any, rows: int, size: int, first: int, last: int, moments: Any) -> None:
    """Takahashi's recursion: extend the second moments of the nodes from `last` on, back to node `first`."""
    for j in range(last - 1, first - 1, -1):
        reciprocal = factor[j * size + j]
        for i in range(rows - 1, j - 1, -1):
            total = reciprocal if i == j else spread(0.0)
            for t in range(j + 1, rows):
                total -= moments[i * rows + t] * factor[t * size + j]
            moments[i * rows + j] = moments[j * rows + i] = total * reciprocal


@kernel
def _collect(moments: Any, probes: Entries, block: int, expectations: Any) -> None:
    start, slot, form, value = probes
    for e in range(start[block], start[block + 1]):
        expectations[form[e]] += spread(value[e]) * moments[slot[e]]


@kernel
def integrate(
    shape: Shape,
    entries: Entries,
    probes: Entries,
    first_probed: int,
    all_weights: Array,
    totals: Array,
    all_expectations: Array,
    fronts: Array,
    heads: Array,
) -> None:
    """Fill `totals` with the determinant and the least value of the forms' sum, and find the probes' expectations."""
    blocks, width = len(shape.size), shape.head
    front, moments = pointer(fronts[0]), pointer(fronts[1])
    head, head_moments = pointer(heads[0]), pointer(heads[1])
    for batch in range(len(all_weights)):
        weights, total = pointer(all_weights[batch]), pointer(totals[batch])
        total[0], total[1] = spread(1.0), spread(0.0)
        _assemble(head, width * width, entries, blocks, weights)
        for block in range(blocks):
            size, start = shape.size[block], shape.border_start[block]
            rows = size + shape.border_start[block + 1] - start
            _assemble(front, rows * size, entries, block, weights)
            _factorise(front, rows, size, size, total)
            for i in range(size, rows):
                for j in range(size, i + 1):
                    update = front[i * size] * front[j * size]
                    for t in range(1, size):
                        update += front[i * size + t] * front[j * size + t]
                    head[shape.border[start + i - size] * width + shape.border[start + j - size]] -= update
        _factorise(head, width, width, width - 1, total)
        total[2] = head[width * width - 1]
        for cell in range(width * (width - 1), width * width - 1):
            total[2] -= head[cell] * head[cell]

        expectations = pointer(all_expectations[batch])
        for j in range(all_expectations.shape[1]):
            expectations[j] = spread(0.0)
        head_moments[width * width - 1] = spread(1.0)
        _invert(head, width, width, first_probed, width - 1, head_moments)
        _collect(head_moments, probes, blocks, expectations)
        for block in range(blocks):
            if probes.start[block] == probes.start[block + 1]:
                continue
            size, start = shape.size[block], shape.border_start[block]
            rows = size + shape.border_start[block + 1] - start
            _assemble(front, rows * size, entries, block, weights)  # cheaper than keeping every factor in memory
            _factorise(front, rows, size, size, moments)
            for i in range(size, rows):
                for j in range(size, rows):
                    cell = shape.border[start + i - size] * width + shape.border[start + j - size]
                    moments[i * rows + j] = head_moments[cell]
            _invert(front, rows, size, 0, size, moments)
            _collect(moments, probes, block, expectations)
