"""The solver for any sparse precision, with any linear constraints.

Nodes are eliminated in a library's fill-reducing order; then come a Lagrange multiplier for each constraint, the
springs, the coefficients and the constant. A spring is a free node tied to a pin. It changes no integral, and keeps
the pivots before the multipliers positive where only the constraints make the field proper.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Constraints, Forms
from jointinla.algebra.simd import lanes
from jointinla.algebra.simd.matrices import LEAST_PIVOT, Entries, assemble
from jointinla.algebra.solvers import cholesky, sparse_kernel
from jointinla.algebra.solvers.sparse_kernel import TOTALS, Pattern
from jointinla.threads import in_parallel

_SECONDS_PER_STEP, _SECONDS_PER_CELL = 2e-10, 1e-9  # for each of a full set of lanes
_ALONE, _LIBRARY_CALL = 6.0, 5e-4  # how many times longer a theta takes alone, and the seconds that this adds
_WORTH_A_THREAD = 1e-4  # seconds
_MOST_LANE_CELLS = 2**21  # over all threads: 540 MB

# A library's factoriser and its matrix, the cells that the matrix comes from, and those that the factor goes to.
_Library = tuple[cholesky.Cholesky, sparse.csc_matrix, Array, Array]


@dataclass(frozen=True, eq=False)
class _Probes:
    count: int
    entries: Entries
    first: int  # second moments are needed from this column on
    means: bool  # whether earlier columns' means are


class SparseSolver:
    """A batch of thetas is factorised in lanes. A few thetas of a large field go to the library, one by one."""

    def __init__(self, forms: Forms, nodes: int, coefficients: int, constraints: Constraints | None = None) -> None:
        rows, pins = constraints or Constraints.none(nodes)
        own, bound = nodes - coefficients, rows.shape[0]
        self._backend = cholesky.installed()
        self._idle: list[_Library] = []
        self.name, self.noises = f"sparse ({self._backend.name})", nodes + len(pins)
        self._upper, factor = self._analyse(forms, coefficients, nodes)
        # The position of each node, of the constant, of each multiplier and of each spring.
        springs, last = own + bound, nodes + bound + len(pins)
        self._place = np.concatenate(
            [np.arange(last - coefficients, last), np.argsort(factor.order), [last], own + np.arange(last - nodes)]
        )
        self._nodes, self._log_constant = nodes, -bound * math.log(2 * math.pi) / 2

        a, b, form, value = _augmented(forms, rows.tocoo(), pins, nodes)
        lower, (i, j) = factor.lower.tocoo(), np.tril_indices(coefficients)
        later = self._place[np.concatenate([a, i, np.full(last + 1, nodes)])]
        earlier = np.append(self._place[np.concatenate([b, j])], np.arange(last + 1))
        borders = own, springs, springs + len(pins)
        self._pattern = _pattern(np.append(later, lower.row), np.append(earlier, lower.col), last + 1, borders)
        lengths = np.diff(self._pattern.start).astype(np.int64)
        self._keys = np.repeat(np.arange(last + 1), lengths) * (last + 1) + self._pattern.row
        self._entries = self._placed(a, b, form, value)
        self._lower, self._noisy = (lower.row, lower.col), np.append(self._place[:nodes], np.arange(*borders[1:]))

        self.cells = len(self._keys)
        self._in_lanes = _SECONDS_PER_STEP * float(lengths @ lengths) + _SECONDS_PER_CELL * (self.cells + len(a))
        self._alone = _LIBRARY_CALL + _ALONE * self._in_lanes
        fits = self.cells <= _MOST_LANE_CELLS
        self.cost = self._in_lanes if fits else self._alone
        self.width = lanes.WIDTH if fits and lanes.WIDTH * self._in_lanes < 2 * self._alone else 1

    def prepare(self, probes: Forms) -> _Probes:
        a, b, last = self._place[probes.row], self._place[probes.column], self._place[self._nodes]
        earlier = np.minimum(a, b)
        first = int(earlier[np.maximum(a, b) < last].min(initial=last))
        entries = self._placed(probes.row, probes.column, probes.index, probes.value)
        return _Probes(probes.count, entries, first, bool(earlier.min(initial=last) < first))

    def integrate(self, weights: Array, probes: _Probes) -> tuple[Array, Array]:
        asked = probes.entries, probes.first, probes.means

        def in_lanes(weights: Array, totals: Array, found: Array, *room: Array) -> None:
            sparse_kernel.integrate_lanes(self._pattern, self._entries, *asked, weights, totals, found, *room)

        def alone(cells: Array, work: Array, found: Array) -> None:
            sparse_kernel.expect(self._pattern, *asked, cells, work, found)

        return self._solve(weights, probes.count, None, in_lanes, alone)

    def draw(self, weights: Array, normals: Array) -> Array:
        steps = self._by_place(normals)

        def in_lanes(*arrays: Array) -> None:
            sparse_kernel.draw_lanes(self._pattern, self._entries, *arrays)

        def alone(cells: Array, work: Array, found: Array) -> None:
            sparse_kernel.draw(self._pattern, cells, found)

        return self._solve(weights, len(steps), steps, in_lanes, alone)[1][self._place[: self._nodes]]

    def pull_back(self, weights: Array, normals: Array, slopes: Array) -> tuple[Array, Array]:
        """From a function's slopes in the field that `draw` gives, to those in the weights and the normal numbers."""
        packed, points = lanes.pack(weights, below=1.0), weights.shape[1]
        steps, found = (lanes.pack(self._by_place(own)) for own in (normals, slopes))
        of_weights, room = lanes.allocate(*packed.shape[:2]), lanes.allocate(3, self.cells + TOTALS)
        sparse_kernel.pull_back_lanes(self._pattern, self._entries, packed, steps, found, of_weights, room)
        return lanes.unpack(of_weights, points)[:-1], lanes.unpack(found, points)[self._noisy]

    def _by_place(self, rows: Array) -> Array:
        """Those of the nodes, and then of any springs."""
        found = np.zeros((len(self._place), rows.shape[1]))
        found[self._noisy[: len(rows)]] = rows
        return found

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}  # the libraries' objects do not pickle

    def _solve(
        self, weights: Array, rows: int, given: Array | None, in_lanes: Callable[..., None], alone: Callable[..., None]
    ) -> tuple[Array, Array]:
        """The log integrals, and the rows that the kernels find from those given."""
        points, size = weights.shape[1], len(self._place)
        batches = -(-points // lanes.WIDTH)
        if self.cells <= _MOST_LANE_CELLS and batches * lanes.WIDTH * self._in_lanes <= points * self._alone:
            packed, totals = lanes.pack(weights, below=1.0), lanes.allocate(batches, TOTALS)
            found = lanes.allocate(batches, rows) if given is None else lanes.pack(given)

            def run(share: slice) -> None:
                in_lanes(packed[share], totals[share], found[share], lanes.allocate(self.cells), lanes.allocate(size))

            worth = int(self._in_lanes * points / _WORTH_A_THREAD)
            in_parallel(run, batches, min(worth, _MOST_LANE_CELLS // self.cells))
            totals, found = lanes.unpack(totals, points), lanes.unpack(found, points)
        else:
            totals, found = np.full((points, TOTALS), np.nan), np.zeros((points, rows))
            found += 0 if given is None else given.T

            def run(share: slice) -> None:
                cells, work = np.empty(self.cells), np.empty(size)
                for point in range(points)[share]:
                    if self._factorise(np.append(weights[:, point], 1.0), cells, work, totals[point]):
                        alone(cells, work, found[point])

            in_parallel(run, points, points)
            totals, found = totals.T, found.T
        log_integral = self._log_constant - 0.5 * (np.log(totals[0]) + math.log(2) * totals[1] + totals[2])
        found[:, np.isnan(log_integral)] = np.nan
        return log_integral, found

    def _factorise(self, weights: Array, cells: Array, work: Array, total: Array) -> bool:
        """The library takes the rows before the multipliers."""
        if not np.isfinite(weights).all():
            return False
        own, start = self._pattern.multipliers, self._pattern.start
        assemble(cells, self.cells, self._entries, 0, weights)
        if own:
            try:
                library, upper, sources, targets = self._idle.pop()
            except IndexError:
                library, upper, sources, targets = self._new_library()
            upper.data = cells[sources]
            factor = library.factorise(upper)
            self._idle.append((library, upper, sources, targets))
            if factor is None or not np.all(factor.pivots > LEAST_PIVOT * cells[start[:own]]):
                return False
            cells[start[:own]], cells[targets] = factor.pivots, factor.lower.data
        sparse_kernel.factorise(self._pattern, own, cells, work, total)
        return True

    def _new_library(self) -> _Library:
        upper, place = self._upper.tocoo(), self._place[self._nodes - self._upper.shape[0] : self._nodes]
        sources = self._cell(place[upper.row], place[upper.col])
        return self._backend(self._upper), self._upper.copy(), sources, self._cell(*self._lower)

    def _analyse(self, forms: Forms, first: int, stop: int) -> tuple[sparse.csc_matrix, cholesky.Factor]:
        """A diagonally dominant matrix with the pattern of these nodes, and its factor."""
        low, high, size = np.minimum(forms.row, forms.column), np.maximum(forms.row, forms.column), stop - first
        inside, each = (low >= first) & (high < stop), np.arange(size)
        cells = np.append(low[inside] - first, each), np.append(high[inside] - first, each)
        upper = sparse.csc_matrix((np.ones(len(cells[0])), cells), (size, size))
        upper.data[:] = 1
        upper.data[upper.indptr[1:] - 1] = size + 1
        factor = self._backend(upper).factorise(upper) if size else cholesky.Factor(upper, upper.data, each)
        assert factor is not None
        return upper, factor

    def _cell(self, a: Array, b: Array) -> Array:
        wanted = np.minimum(a, b) * np.int64(len(self._place)) + np.maximum(a, b)
        found = np.searchsorted(self._keys, wanted)
        assert np.array_equal(self._keys[found], wanted), "these nodes are not paired by the solver's forms"
        return found

    def _placed(self, a: Array, b: Array, form: Array, value: Array) -> Entries:
        cell = self._cell(self._place[a], self._place[b])
        return Entries(np.array([0, len(cell)], np.uint64), cell.astype(np.uint32), form.astype(np.uint32), value * 1.0)


def _augmented(forms: Forms, rows: sparse.coo_array, pins: Array, nodes: int) -> tuple[Array, ...]:
    """The matrix's entries: two nodes, a form and a value. After the forms comes one more, whose weight is 1."""
    spring = np.full(nodes + 1, -1)
    spring[pins] = nodes + 1 + rows.shape[0] + np.arange(len(pins))
    tied = np.flatnonzero((forms.row == forms.column) & (spring[forms.row] >= 0))  # as stiff as its pin's diagonal
    bare = np.setdiff1d(pins, forms.row[tied[forms.value[tied] != 0]])
    pin, value = np.append(forms.row[tied], bare), np.append(forms.value[tied], np.ones(len(bare)))
    form = np.append(forms.index[tied], np.full(len(bare), forms.count))
    entries = [
        (forms.row, forms.column, forms.index, forms.matrix_value),
        (nodes + 1 + rows.row, rows.col, np.full(rows.nnz, forms.count), rows.data),
        (pin, pin, form, value),
        (pin, spring[pin], form, -value),
        (spring[pin], spring[pin], form, value),
    ]
    return tuple(map(np.concatenate, zip(*entries, strict=True)))


def _pattern(a: Array, b: Array, size: int, borders: tuple[int, int, int]) -> Pattern:
    """Of the factor of a symmetric matrix with entries at these positions."""
    matrix = sparse.csr_array((np.ones(len(a), bool), (np.maximum(a, b), np.minimum(a, b))), (size, size))
    rows, columns = sparse_kernel.fill_in(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))
    each = np.arange(size)
    by_column = sparse.csc_array((np.ones(size + len(rows)), (np.append(each, rows), np.append(each, columns))))
    by_column.data = np.arange(by_column.nnz)
    by_row = by_column.tocsr()
    below = np.delete(np.arange(by_row.nnz), by_row.indptr[1:] - 1)
    return Pattern(
        by_column.indptr.astype(np.uint64),
        by_column.indices.astype(np.uint32),
        (by_row.indptr - np.arange(size + 1)).astype(np.uint64),
        by_row.indices[below].astype(np.uint32),
        by_row.data[below].astype(np.uint32),
        *borders,
    )
