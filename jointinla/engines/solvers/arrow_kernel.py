"""The compiled block-arrow factorisation. Every value is a vector of lanes, one for each theta.

A block's front is a matrix with a column for each of its own nodes, and a row for each of those and then for each
head node that it touches (its border). The last head node is the constant 1.
"""

from typing import NamedTuple

from jointinla.engines.simd.compiled import kernel
from jointinla.engines.simd.lanes import pointer, spread
from jointinla.engines.simd.matrices import Entries, assemble, collect, factorise, invert
from jointinla.model.arrays import Array


class Shape(NamedTuple):
    size: Array  # per block
    border_start: Array
    border: Array  # positions in the head, ascending within each block
    head: int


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
