"""The solver for any sparse precision: a sparse Cholesky factor, and its inverse on the factor's own pattern."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointinla.engines.simd.compiled import kernel
from jointinla.engines.simd.matrices import LEAST_PIVOT
from jointinla.engines.solvers import cholesky
from jointinla.model.arrays import Array
from jointinla.model.forms import Forms


@dataclass(frozen=True, eq=False)
class _Probes:
    forms: Forms
    paired: Array  # the entries between two nodes of the field, which need a covariance


class SparseSolver:
    width = 1

    def __init__(self, forms: Forms, nodes: int, coefficients: int) -> None:
        low, high = np.minimum(forms.row, forms.column), np.maximum(forms.row, forms.column)
        i, j = np.triu_indices(coefficients)  # kept in the pattern, so that any two coefficients can be probed
        wanted = [high * np.int64(nodes + 1) + low, j * (nodes + 1) + i, nodes * (nodes + 1) + np.arange(nodes + 1)]
        keys, cell = np.unique(np.concatenate(wanted), return_inverse=True)
        # Maps weights to the matrix's upper triangle, column by column; the constant's column comes last and is full.
        self._cells = sparse.csr_array((forms.matrix_value, (cell[: len(low)], forms.index)), (len(keys), forms.count))
        column, row = np.divmod(keys[: -nodes - 1], nodes + 1)
        self._pattern = sparse.csc_matrix((np.where(row == column, nodes + 1.0, 1.0), (row, column)), (nodes, nodes))
        self._backend = cholesky.installed()
        self.name = f"sparse ({self._backend.name})"
        factor = self._backend(self._pattern).factorise(self._pattern)
        assert factor is not None  # the pattern's own values are diagonally dominant
        self.cost = 2e-4 + 5e-8 * len(keys) + 5e-10 * float(np.sum(np.diff(factor.lower.indptr) ** 2.0))

    def prepare(self, probes: Forms) -> _Probes:
        return _Probes(probes, np.flatnonzero(np.maximum(probes.row, probes.column) < self._pattern.shape[0]))

    def integrate(self, weights: Array, probes: _Probes) -> tuple[Array, Array]:
        log_integral = np.full(weights.shape[1], np.nan)
        expectations = np.full((probes.forms.count, weights.shape[1]), np.nan)
        for point, factor, linear, constant in self._factors(weights):
            arrays, rank = _columns(factor), np.argsort(factor.order)
            mean = _solve(*arrays, factor.pivots, -linear[factor.order], np.zeros(len(rank)))[rank]
            log_integral[point] = -0.5 * (np.log(factor.pivots).sum() + constant + linear @ mean)
            forms, mean = probes.forms, np.append(mean, 1.0)
            moments = mean[forms.row] * mean[forms.column]
            if len(probes.paired):
                a, b = rank[forms.row[probes.paired]], rank[forms.column[probes.paired]]
                moments[probes.paired] += _covariances(*arrays, factor.pivots, np.maximum(a, b), np.minimum(a, b))
            expectations[:, point] = np.bincount(forms.index, forms.value * moments, forms.count)
        return log_integral, expectations

    def draw(self, weights: Array, normals: Array) -> Array:
        nodes = np.full(normals.shape, np.nan)
        for point, factor, linear, _ in self._factors(weights):
            noise = normals[:, point] / np.sqrt(factor.pivots)
            nodes[factor.order, point] = _solve(*_columns(factor), factor.pivots, -linear[factor.order], noise)
        return nodes

    def _factors(self, weights: Array) -> Iterator[tuple[int, cholesky.Factor, Array, float]]:
        """For each column whose precision is positive definite: its factor, and the linear and constant terms."""
        backend, upper = self._backend(self._pattern), self._pattern.copy()  # not kept: they do not pickle
        for point in np.flatnonzero(np.isfinite(weights).all(axis=0)).tolist():
            cells = self._cells @ weights[:, point]
            upper.data = cells[: upper.nnz]
            factor, diagonal = backend.factorise(upper), upper.data[upper.indptr[1:] - 1]
            if factor is not None and np.all(factor.pivots > LEAST_PIVOT * diagonal[factor.order]):
                factor.lower.sort_indices()
                yield point, factor, cells[upper.nnz : -1], cells[-1]


def _columns(factor: cholesky.Factor) -> tuple[Array, Array, Array]:
    return factor.lower.indptr.astype(np.int64), factor.lower.indices.astype(np.uint32), factor.lower.data


@kernel
def _solve(start: Array, row: Array, lower: Array, pivots: Array, x: Array, noise: Array) -> Array:
    for j in range(len(x)):
        for e in range(start[j], start[j + 1]):
            x[row[e]] -= lower[e] * x[j]
    for j in range(len(x) - 1, -1, -1):
        x[j] = x[j] / pivots[j] + noise[j]
        for e in range(start[j], start[j + 1]):
            x[j] -= lower[e] * x[row[e]]
    return x


@kernel
def _covariances(start: Array, row: Array, lower: Array, pivots: Array, later: Array, earlier: Array) -> Array:
    """Entries of the inverse by Takahashi's recursion, which stops at the earliest column that is asked for."""
    first = len(pivots)
    for j in earlier:
        first = min(first, j)
    below, diagonal = np.zeros(len(lower)), np.zeros(len(pivots))
    column, result = np.zeros(len(pivots)), np.zeros(len(pivots))
    for j in range(len(pivots) - 1, first - 1, -1):
        for e in range(start[j], start[j + 1]):
            column[row[e]], result[row[e]] = lower[e], 0.0
        for e in range(start[j], start[j + 1]):
            t, weight = row[e], lower[e]
            total = diagonal[t] * weight
            for f in range(start[t], start[t + 1]):
                total += below[f] * column[row[f]]
                result[row[f]] -= below[f] * weight
            result[t] -= total
        diagonal[j] = 1 / pivots[j]
        for e in range(start[j], start[j + 1]):
            below[e], column[row[e]] = result[row[e]], 0.0
            diagonal[j] -= below[e] * lower[e]
    found = np.zeros(len(later))
    for k in range(len(later)):
        low, high = start[earlier[k]], start[earlier[k] + 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if row[middle] <= later[k] else (low, middle)
        found[k] = diagonal[later[k]] if later[k] == earlier[k] else below[low]
    return found
