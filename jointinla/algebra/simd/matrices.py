"""Small dense matrices whose cells are vectors of lanes, stored row by row."""

from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import inlined, kernel
from jointinla.algebra.simd.lanes import alike, exponent, if_above, mantissa, spread, sqrt

# A pivot that is a smaller share than this of its diagonal entry has lost all but a few digits.
LEAST_PIVOT = 1e-13


class Entries(NamedTuple):
    """What adds `value * weights[form]` to a cell of a block's matrix, block by block."""

    start: Array
    slot: Array  # in the matrix, row by row
    form: Array
    value: Array

    @staticmethod
    def by_block(blocks: int, block: Array, slot: Array, form: Array, value: Array) -> Entries:
        order = np.argsort(block, kind="stable")
        start = np.concatenate([[0], np.cumsum(np.bincount(block, minlength=blocks))]).astype(np.uint64)
        return Entries(start, slot[order].astype(np.uint32), form[order].astype(np.uint32), value[order])


@kernel
def assemble(front: Any, cells: int, entries: Entries, block: int, weights: Any) -> None:
    fill(front, cells, 0.0)
    start, slot, form, value = entries
    for e in range(start[block], start[block + 1]):
        front[slot[e]] += alike(front, value[e]) * weights[form[e]]


@kernel
def factorise(front: Any, rows: int, size: int, pivots: int, determinant: Any) -> None:
    """Cholesky in place, leaving reciprocals on the diagonal. The determinant is a mantissa and a power of two."""
    for j in range(pivots):
        pivot = front[j * size + j]
        floor = pivot * spread(LEAST_PIVOT)
        for t in range(j):
            pivot -= front[j * size + t] * front[j * size + t]
        grown = determinant[0] * pivot
        determinant[0] = mantissa(grown)
        determinant[1] += exponent(grown)
        reciprocal = spread(1.0) / sqrt(if_above(pivot, floor, pivot, spread(np.nan)))
        front[j * size + j] = reciprocal
        for i in range(j + 1, rows):
            total = front[i * size + j]
            for t in range(j):
                total -= front[i * size + t] * front[j * size + t]
            front[i * size + j] = total * reciprocal


@kernel
def invert(factor: Any, rows: int, size: int, first: int, last: int, moments: Any) -> None:
    """Takahashi's recursion: extend the second moments of the nodes from `last` on, back to node `first`."""
    for j in range(last - 1, first - 1, -1):
        reciprocal = factor[j * size + j]
        for i in range(rows - 1, j - 1, -1):
            total = reciprocal if i == j else spread(0.0)
            for t in range(j + 1, rows):
                total -= moments[i * rows + t] * factor[t * size + j]
            moments[i * rows + j] = moments[j * rows + i] = total * reciprocal


@kernel
def collect(moments: Any, probes: Entries, block: int, expectations: Any) -> None:
    start, slot, form, value = probes
    for e in range(start[block], start[block + 1]):
        expectations[form[e]] += alike(moments, value[e]) * moments[slot[e]]


@kernel
def fill(cells: Any, count: int, value: float) -> None:
    for cell in range(count):
        cells[cell] = alike(cells, value)


@kernel
def scale(cells: Any, count: int, factor: Any) -> None:
    for cell in range(count):
        cells[cell] *= factor


@kernel
def set_identity(matrix: Any, size: int) -> None:
    for i in range(size):
        for j in range(size):
            matrix[i * size + j] = spread(1.0 if i == j else 0.0)


@inlined
def dot(left: Any, right: Any, count: int) -> Any:
    total = spread(0.0)
    for j in range(count):
        total += left[j] * right[j]
    return total


@kernel
def multiply(result: Any, left: Any, right: Any, rows: int, inner: int, columns: int, flipped: bool) -> None:
    """`left @ right`, or `left @ right.T` if `flipped`."""
    down, across = (1, inner) if flipped else (columns, 1)
    for i in range(rows):
        for j in range(columns):
            total = spread(0.0)
            for t in range(inner):
                total += left[i * inner + t] * right[t * down + j * across]
            result[i * columns + j] = total


@kernel
def substitute_back(factor: Any, size: int, right: Any, columns: int) -> None:
    """Solve `factor.T @ x = right` in place. The factor's last pivot counts as 1."""
    for i in range(size - 2, -1, -1):
        for j in range(columns):
            total = right[i * columns + j]
            for t in range(i + 1, size):
                total -= factor[t * size + i] * right[t * columns + j]
            right[i * columns + j] = total * factor[i * size + i]
