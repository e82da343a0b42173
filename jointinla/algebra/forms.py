"""Sparse quadratic forms in the latent field: the one language that models and solvers share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array


@dataclass(frozen=True, eq=False)
class Forms:
    """Form `j` is the sum of `value * x[row] * x[column]` over the entries whose `index` is `j`.

    The field has one more node at its end, which is always 1, so a form may have linear and constant terms.
    """

    count: int
    index: Array
    row: Array
    column: Array
    value: Array

    @staticmethod
    def join(parts: Sequence[Forms]) -> Forms:
        starts = np.cumsum([0, *(part.count for part in parts)])
        return Forms(
            int(starts[-1]),
            np.concatenate([part.index + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.row for part in parts]),
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.value for part in parts]),
        )

    @staticmethod
    def of_matrices(matrices: Sequence[sparse.sparray], first: int = 0) -> Forms:
        """One form per symmetric matrix, whose rows are the nodes from `first` on. Stored zeros are kept."""
        found = []
        for matrix in map(sparse.coo_array, matrices):
            row, column, value = (own[matrix.row >= matrix.col] for own in (matrix.row, matrix.col, matrix.data))
            nodes = row + np.int64(first), column + np.int64(first)
            found.append(Forms(1, np.zeros(len(row), int), *nodes, np.where(row == column, 1.0, 2.0) * value))
        return Forms.join(found)

    @staticmethod
    def linear(rows: sparse.csr_array, constant: int) -> Forms:
        """One form per row `a`: `a'x`. The node `constant` is the 1."""
        count = rows.shape[0]
        index = np.repeat(np.arange(count), np.diff(rows.indptr))
        return Forms(count, index, np.full(rows.nnz, constant), rows.indices, rows.data)

    @staticmethod
    def products(rows: sparse.csr_array, left: Array, right: Array) -> Forms:
        """One form per pair of rows, `a = rows[left[j]]` and `b = rows[right[j]]`: `(a'x)(b'x)`."""
        lengths = np.diff(rows.indptr)
        sizes = lengths[left] * lengths[right]
        index = np.repeat(np.arange(len(left)), sizes)
        i, j = np.divmod(np.arange(len(index)) - (np.cumsum(sizes) - sizes)[index], lengths[right][index])
        i, j = i + rows.indptr[left][index], j + rows.indptr[right][index]
        # A square holds each cross term twice.
        times = np.where((left == right)[index], np.sign(i - j) + 1, 1)
        index, i, j, times = (array[times > 0] for array in (index, i, j, times))
        return Forms(len(left), index, rows.indices[i], rows.indices[j], times * rows.data[i] * rows.data[j])

    @staticmethod
    def moments(rows: sparse.csr_array, left: Array, right: Array) -> Forms:
        """The `linear` forms of rows without a constant, and then their `products`."""
        return Forms.join([Forms.linear(rows, rows.shape[1]), Forms.products(rows, left, right)])

    @property
    def matrix_value(self) -> Array:
        """The entries of the forms' symmetric matrices, which hold each cross term twice."""
        return np.where(self.row == self.column, self.value, 0.5 * self.value)


class Constraints(NamedTuple):
    """Each row times the field, with its 1, is zero. Integrals are against the delta function of those products.

    `pins` are nodes that, if they were held instead, would also make the field proper.
    """

    rows: sparse.csr_array
    pins: Array

    @staticmethod
    def none(nodes: int) -> Constraints:
        return Constraints(sparse.csr_array((0, nodes + 1)), np.zeros(0, int))
