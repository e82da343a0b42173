"""What a set of design columns says about scales, collinearity and a well-conditioned basis."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from jointinla.algebra.arrays import Array

_ALIASED = 1e-11  # the share of a column's length that earlier columns leave unexplained
_NEARLY_ALIASED = 0.1


class Conditioning:
    """
    `basis`: an upper triangular T such that the columns of `X @ T` have unit mean square and are far from collinear.
    It only mixes columns that need it, such as calendar years with the intercept, and so keeps sparsity.

    `spread`: the root mean square of what the other columns leave unexplained of each column.

    `aliased`: the columns that earlier ones explain whole.
    """

    def __init__(self, columns: Array) -> None:
        rows, width = columns.shape
        length = np.sqrt(np.einsum("ij,ij->j", columns, columns) / rows)
        length[length == 0] = 1
        whole: Any = np.linalg.qr(columns / (length * np.sqrt(rows)), mode="r")
        kept, triangle = np.arange(width), whole
        while True:
            left = np.abs(np.pad(np.diag(triangle), (0, len(kept) - min(triangle.shape))))
            if not len(lost := np.flatnonzero(left < _ALIASED)):
                break
            kept, triangle = np.delete(kept, lost[0]), np.linalg.qr(np.delete(triangle, lost[0], axis=1), mode="r")
        inverse = solve_triangular(triangle[: len(kept)], np.eye(len(kept))) if len(kept) else np.eye(0)
        self.aliased = np.setdiff1d(np.arange(width), kept)
        self.spread = length.copy()
        self.spread[kept] /= np.linalg.norm(inverse, axis=1)
        self._kept, self._root = kept, inverse / length[kept, None]
        basis = np.eye(width)
        near = left < _NEARLY_ALIASED
        basis[np.ix_(kept, kept[near])] = inverse[:, near] * np.sign(np.diag(inverse)[near])
        for j in self.aliased:
            basis[kept[kept < j], j] = -np.linalg.lstsq(whole[:, kept[kept < j]], whole[:, j])[0]
        self.basis = basis / length[:, None]
        self.length, self._columns = length, columns

    def regress(self, response: Array) -> Array:
        """Least-squares coefficients; zero for aliased columns."""
        coefficients = np.zeros(len(self.basis))
        coefficients[self._kept] = self._root @ (response @ self.orthonormal()) / len(response)
        return coefficients

    def residual_sd(self, response: Array, sd: float) -> float:
        """What the columns leave of a response whose spread is `sd`: the scale that variances start from."""
        rows, width = self._columns.shape
        left = float(np.std(response - self._columns @ self.regress(response)))
        return max(left, 1e-6 * sd) if rows > width else sd

    def orthonormal(self) -> Array:
        """Orthogonal columns of unit mean square, with the same span."""
        return np.asarray(self._columns[:, self._kept] @ self._root)

    def involved(self) -> Array:
        """Which columns take part in an exact collinearity."""
        return (np.abs(self.basis[:, self.aliased]) * self.length[:, None] > 1e-7).any(axis=1)
