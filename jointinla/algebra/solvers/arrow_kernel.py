"""The compiled block-arrow factorisation. Every value is a vector of lanes, one for each theta.

A block's front is a matrix with a column for each of its own nodes, and a row for each of those and then for each
head node that it touches (its border). The last head node is the constant 1.
"""

from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import kernel
from jointinla.algebra.simd.lanes import onward, pointer, spread
from jointinla.algebra.simd.matrices import Entries, assemble, collect, factorise, invert, substitute_back


class Shape(NamedTuple):
    size: Array  # per block
    border_start: Array
    border: Array  # positions in the head, ascending within each block
    head: int


@kernel
def _eliminate(shape: Shape, entries: Entries, weights: Any, front: Any, head: Any, total: Any) -> None:
    """Take each block out of the head, and factorise what is left."""
    blocks, width = len(shape.size), shape.head
    total[0], total[1] = spread(1.0), spread(0.0)
    assemble(head, width * width, entries, blocks, weights)
    for block in range(blocks):
        size, start = shape.size[block], shape.border_start[block]
        rows = size + shape.border_start[block + 1] - start
        assemble(front, rows * size, entries, block, weights)
        factorise(front, rows, size, size, total)
        for i in range(size, rows):
            for j in range(size, i + 1):
                update = front[i * size] * front[j * size]
                for t in range(1, size):
                    update += front[i * size + t] * front[j * size + t]
                head[shape.border[start + i - size] * width + shape.border[start + j - size]] -= update
    factorise(head, width, width, width - 1, total)


@kernel
def draw(shape: Shape, entries: Entries, all_weights: Array, all_nodes: Array, fronts: Array, heads: Array) -> None:
    """Turn normal numbers into the field, in place: the head comes first, and then block after block."""
    front, spare, head, width = pointer(fronts[0]), pointer(fronts[1]), pointer(heads[0]), shape.head
    for batch in range(len(all_weights)):
        weights, shared = pointer(all_weights[batch]), pointer(all_nodes[batch])
        _eliminate(shape, entries, weights, front, head, spare)
        shared[width - 1] = spread(1.0)
        substitute_back(head, width, shared, np.int64(1))
        own = onward(shared, width)
        for block in range(len(shape.size)):
            size, start = shape.size[block], shape.border_start[block]
            rows = size + shape.border_start[block + 1] - start
            assemble(front, rows * size, entries, block, weights)
            factorise(front, rows, size, size, spare)
            for j in range(size - 1, -1, -1):
                for i in range(j + 1, rows):
                    own[j] -= front[i * size + j] * (own[i] if i < size else shared[shape.border[start + i - size]])
                own[j] *= front[j * size + j]
            own = onward(own, size)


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
        _eliminate(shape, entries, weights, front, head, total)
        total[2] = head[width * width - 1]
        for cell in range(width * (width - 1), width * width - 1):
            total[2] -= head[cell] * head[cell]

        expectations = pointer(all_expectations[batch])
        for j in range(all_expectations.shape[1]):
            expectations[j] = spread(0.0)
        head_moments[width * width - 1] = spread(1.0)
        invert(head, width, width, first_probed, width - 1, head_moments)
        collect(head_moments, probes, blocks, expectations)
        for block in range(blocks):
            if probes.start[block] == probes.start[block + 1]:
                continue
            size, start = shape.size[block], shape.border_start[block]
            rows = size + shape.border_start[block + 1] - start
            assemble(front, rows * size, entries, block, weights)  # cheaper than keeping every factor in memory
            factorise(front, rows, size, size, moments)
            for i in range(size, rows):
                for j in range(size, rows):
                    cell = shape.border[start + i - size] * width + shape.border[start + j - size]
                    moments[i * rows + j] = head_moments[cell]
            invert(front, rows, size, 0, size, moments)
            collect(moments, probes, block, expectations)
