"""Fixed precision matrices over one variance: random walks, seasons, neighbours in a graph, and any other."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Constraints, Forms
from jointinla.algebra.solvers.general import SparseSolver
from jointinla.model.fields.structures import Structure

_EVEN = 1e-6  # relative differences between gaps that are only rounding
_MOST_PLAIN = 150  # nodes of a second-order walk that need no basis
_RIDGE, _SINGULAR = 1e-13, 1e-8  # against a matrix's own diagonal


class Scaled(Structure):
    """One matrix over `sd^2`. That is the one parameter."""

    def __init__(self, matrix: sparse.sparray, null: sparse.sparray | None = None, pins: Array | None = None) -> None:
        super().__init__(matrix)
        if null is not None and pins is not None:
            self.null, self.pins = sparse.csc_array(null), pins
        self.summed = super().sums()

    def weights(self, values: Array) -> Array:
        return values**-2.0

    def log_det(self, values: Array, rank: int) -> Array:
        return np.asarray(-2 * rank * np.log(values[0]))

    def keeps_log_det(self, constraints: sparse.csr_array) -> bool:
        return True

    def sums(self) -> sparse.csr_array:
        return self.summed

    def variances(self, shares: Array | float = 1.0) -> Array:
        """At an sd of 1, of the part that is orthogonal to the null space. Each node counts by its share."""
        each, rows = np.arange(self.size), sparse.csr_array(self.null.T * shares) @ self.basis
        rows.resize(rows.shape[0], self.size + 1)
        squares = Forms.products(self.basis, each, each)
        solver = SparseSolver(
            Forms.join([Forms.of_matrices(self.matrices), squares]), self.size, 0, Constraints(rows, self.pins)
        )
        return solver.integrate(np.eye(1 + self.size, 1), solver.prepare(squares))[1][:, 0]

    def standardised(self, shares: Array | None = None) -> Scaled:
        """Rescaled in place, so that the geometric mean of `variances` is 1."""
        variances = self.variances(1.0 if shares is None else shares / shares.mean())
        self.matrices = [self.matrices[0] * np.exp(np.average(np.log(variances), weights=shares))]
        return self


def random_walk(positions: Array, order: int, cyclic: bool = False, scaled: bool = False) -> Scaled:
    """Of order 1 or 2, at increasing positions. A cycle takes one step from node to node, whatever the positions.

    The first order has increments whose variance is their gap. The second is that of Lindgren and Rue (2008).
    """
    size = len(positions)
    gaps = np.ones(size) if cyclic else np.diff(positions)
    even = np.ptp(gaps) <= _EVEN * gaps.mean()
    unit, gaps = gaps.mean(), np.ones(len(gaps)) if even else gaps / gaps.mean()
    places, slopes = np.append(0, np.cumsum(gaps))[:size], sparse.diags_array(1 / gaps) @ _differences(size, cyclic)
    if order == 1:
        basis, changes, variances = sparse.eye_array(size, format="csr"), slopes, 1 / gaps
    else:
        basis = _two_levels(places, size > _MOST_PLAIN or not even)
        changes, variances = _differences(len(gaps), cyclic) @ slopes, abs(_differences(len(gaps), cyclic)) @ gaps / 2
        exact = changes @ basis
        changes = exact * (abs(exact) > 1e-12 * (abs(changes) @ basis))  # a straight line has no change of slope
    dimensions = 1 if cyclic else order
    null = np.column_stack([np.ones(size), np.linspace(-1, 1, 2) @ [1 - places / places[-1], places / places[-1]]])
    matrix = changes.T @ sparse.diags_array(unit ** (1.0 - 2 * order) / variances) @ changes
    walk = Scaled(matrix, sparse.csc_array(null[:, :dimensions]), np.array([0, size - 1])[:dimensions])
    walk.basis = basis
    return walk.standardised(None if even else np.append(gaps, 0) + np.append(0, gaps)) if scaled else walk


def _differences(size: int, cyclic: bool) -> sparse.csr_array:
    first = np.arange(size if cyclic else size - 1)
    cells = np.tile(first, 2), np.append(first, (first + 1) % size)
    return sparse.csr_array((np.repeat([-1.0, 1.0], len(first)), cells), (len(first), size))


def _two_levels(places: Array, wanted: bool) -> sparse.csr_array:
    """A broken line through some of the nodes, plus each other node's distance from it.

    A second-order walk's condition number is the fourth power of its length. This makes it two short walks.
    """
    size = len(places)
    knots = np.unique(np.append(np.arange(0, size, round(size**0.45) if wanted else 1), size - 1))
    rest = np.setdiff1d(np.arange(size), knots)
    right = np.searchsorted(knots, rest)
    low, high = knots[right - 1], knots[right]
    share = (places[rest] - places[low]) / (places[high] - places[low])
    lines = sparse.csr_array((np.append(1 - share, share), (np.tile(rest, 2), np.append(low, high))), (size, size))
    return sparse.csr_array(sparse.eye_array(size) + lines)


def seasonal(size: int, length: int, cyclic: bool = False, scaled: bool = False) -> Scaled:
    """The sums of `length` neighbours are independent."""
    first = np.arange(size if cyclic else size - length + 1)
    cells = first.repeat(length), np.add.outer(first, np.arange(length)).ravel() % size
    sums = sparse.csr_array((np.ones(len(cells[0])), cells), (len(first), size))
    period = np.gcd(size, length) if cyclic else length  # the null space: patterns that repeat, and sum to zero
    phases = sparse.csr_array((np.ones(size), (np.arange(size), np.arange(size) % period)))
    season = Scaled(sums.T @ sums, phases @ _differences(period, False).T, np.arange(period - 1))
    return season.standardised() if scaled else season


def besag(adjacency: sparse.sparray, scaled: bool = False, by_component: bool = True) -> Scaled:
    """Neighbours differ by independent normal amounts. `adjacency` is symmetric, with ones off the diagonal.

    Each connected component is scaled by itself, and a region without neighbours is then standard normal.
    `by_component` says whether `sums` has a row for each component of two or more regions, or one for all.
    """
    size, component = adjacency.shape[0], connected_components(adjacency, directed=False)[1]
    (_, first, counts), neighbours = np.unique(component, return_index=True, return_counts=True), adjacency.sum(axis=1)
    members = sparse.csc_array((np.ones(size), (np.arange(size), component)))
    matrix, linked = sparse.diags_array(neighbours + 1.0 * scaled * (neighbours == 0)) - adjacency, counts > 1
    field = Scaled(matrix, members[:, linked | (not scaled)], first[linked | (not scaled)])
    if by_component:
        field.summed = sparse.csr_array(members[:, linked].T)
    if scaled:
        factors = np.exp(np.log(field.variances()) @ members / counts)
        field.matrices = [sparse.csr_array(sparse.diags_array(factors[component]) @ matrix)]
    return field


def generic(matrix: sparse.sparray, scaled: bool = False) -> Scaled:
    """Any symmetric matrix. It raises ValueError unless that is positive semi-definite."""
    from scipy.sparse.linalg import splu  # slow to import

    def factor(square: sparse.sparray):  # type: ignore[no-untyped-def]
        return splu(sparse.csc_array(square), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    matrix, size = sparse.csr_array(matrix, dtype=float), matrix.shape[0]
    diagonal = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1)
    # Along a null vector, a pivot is only the ridge, and grows with it.
    low, high = (factor(matrix + sparse.diags_array(ridge * diagonal)) for ridge in (_RIDGE, 10 * _RIDGE))
    pivots, raised = low.U.diagonal()[low.perm_c], high.U.diagonal()[high.perm_c]
    if (pivots < -_SINGULAR * diagonal).any():
        raise ValueError("it is not positive semi-definite")
    singular = (raised > 2 * pivots) | (raised < _SINGULAR * diagonal / size)
    pins, rest = np.flatnonzero(singular), np.flatnonzero(~singular)
    null = sparse.lil_array((size, len(pins)))
    null[pins, np.arange(len(pins))] = 1
    if len(pins) and len(rest):
        solve, border = factor(matrix[rest][:, rest]).solve, sparse.csc_array(matrix[rest][:, pins])
        for j in range(len(pins)):
            null[rest, j] = -solve(border[:, [j]].toarray()[:, 0])
    field = Scaled(matrix, null, pins)
    return field.standardised() if scaled else field
