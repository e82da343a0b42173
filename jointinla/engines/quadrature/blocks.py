"""Split the field into blocks that are independent given some shared nodes, and lay each one out."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointinla.algebra.arrays import Array, places_within
from jointinla.algebra.simd.matrices import Entries
from jointinla.engines.field import GaussianField, Monomials
from jointinla.engines.likelihood import Likelihood
from jointinla.engines.predictors import Predictors

_LOOSE_ROWS = 64
_DEPENDENT = 1e-14  # the share of a row's squared length that others leave unexplained


class Layout(NamedTuple):
    """For kernels. A block's front has a column for each of its nodes and one for all that is given.

    It starts with the square of the Gaussian part. Below come `height` rows: the likelihood's, and then any probes.
    """

    size: Array
    rank: Array  # of the likelihood's rows
    pivots: Array  # by block: rows that span the others
    height: Array
    first_row: Array  # among the likelihood's rows, block by block
    first_line: Array  # among all rows and probes
    entries: Entries  # whose "forms" are terms


class Plan(NamedTuple):
    """A term is a product of three atoms. Those are the shared nodes, a 1, the forms' weights, and the multipliers."""

    layout: Layout
    terms: Array
    multipliers: list[Monomials]
    lines: list[Array]  # where each of the likelihood's rows is among all, and then each probe


class Blocks:
    """Rows that touch no block go in empty ones: by their `group`, or else in runs. The last block has no rows."""

    def __init__(self, field: GaussianField, likelihood: Likelihood, shared: Array, group: Array | None = None) -> None:
        self.field, self.likelihood, self.shared = field, likelihood, shared
        nodes, rows, forms = field.model.nodes, likelihood.predictors.rows, field.forms
        self._atom = np.full(nodes + 1, len(shared))
        self._atom[shared] = np.arange(len(shared))
        self._own = self._atom == len(shared)
        self._own[nodes] = False
        _, row, node, _ = likelihood.predictors.entries
        own, inner = self._own[node], self._own[forms.row] & self._own[forms.column]
        ends = np.append(forms.row[inner], node[own]), np.append(forms.column[inner], row[own] + nodes + 1)
        graph = sparse.csr_array((np.ones(len(ends[0])), ends), (nodes + 1 + rows,) * 2)
        of_nodes, of_rows = np.split(connected_components(graph, directed=False)[1], [nodes + 1])
        kept, of_node, size = np.unique(of_nodes[self._own], return_inverse=True, return_counts=True)
        loose = np.bincount(row[own], minlength=rows) == 0
        runs, run = np.unique(
            np.arange(loose.sum()) // _LOOSE_ROWS if group is None else group[loose], return_inverse=True
        )
        self.of_row = np.asarray(np.searchsorted(kept, of_rows))
        self.of_row[loose] = len(kept) + run
        self.count = len(kept) + len(runs) + 1
        self.size, self.rows = np.pad(size, (0, len(runs) + 1)), np.bincount(self.of_row, minlength=self.count)
        self.of_node, self._position = np.full(nodes + 1, self.count - 1), np.zeros(nodes + 1, np.int64)
        self.of_node[self._own], self._position[self._own] = of_node, places_within(of_node)
        self.order, self.place = np.lexsort([likelihood.densities.kind, self.of_row]), np.empty(rows, np.int64)
        self.place[self.order] = places_within(self.of_row[self.order])

    def spans(self, scalar_values: Array) -> tuple[Array, Array]:
        """The rank of each block's rows, and rows that span them, given factors of no special value."""
        (part, row, node, value), widest = self.likelihood.predictors.entries, int(self.size.max())
        own, value = self._own[node], self.likelihood.predictors.multipliers(scalar_values)[part, 0] * value
        left = np.bincount(row[own] * widest + self._position[node[own]], value[own], len(self.order) * widest)
        left = left.reshape(len(self.order), widest)[self.order]
        # Rid of units, and then sheared so that no two rows tie: their order in the data must not decide.
        left = left / np.maximum(np.linalg.norm(left, axis=1, keepdims=True), 1e-300)
        left = left + np.cumsum(left, axis=1) * 0.3 / np.arange(1, widest + 1)
        used = np.flatnonzero(self.rows)
        starts, counts = (np.cumsum(self.rows) - self.rows)[used], self.rows[used]
        rank, pivots = np.zeros(self.count, np.int64), np.zeros((self.count, widest), np.int64)
        for j in range(widest):
            square = np.einsum("ij,ij->i", left, left)
            square[square <= _DEPENDENT] = 0
            if not square.any():
                break
            longest = np.maximum.reduceat(square, starts)
            candidates = np.where(square == np.repeat(longest, counts), np.arange(len(left)), len(left))
            chosen = np.minimum.reduceat(candidates, starts)
            rank[used], pivots[used, j] = rank[used] + (longest > 0), chosen - starts
            direction = np.repeat(left[chosen] / np.sqrt(np.where(longest > 0, longest, np.inf))[:, None], counts, 0)
            left = left - direction * np.einsum("ij,ij->i", left, direction)[:, None]
        return rank, pivots

    def plan(self, rank: Array, pivots: Array, probes: Predictors | None = None) -> Plan:
        forms, width, one = self.field.forms, self.size + 1, len(self.shared)
        block = np.minimum(self.of_node[forms.row], self.of_node[forms.column])
        i, j = self._column(forms.row, block), self._column(forms.column, block)
        atoms = np.sort([self._atom[forms.row], self._atom[forms.column]], axis=0)
        slot = np.maximum(i, j) * width[block] + np.minimum(i, j)
        found = [(block, slot, np.where(i == j, 1, 0.5) * forms.value, one + 1 + forms.index, *atoms)]
        sets, height, atom = [(self.likelihood.predictors, self.of_row, self.place)], self.rows, one + 1 + forms.count
        if probes:
            _, row, node, _ = probes.entries
            home = np.arange(probes.rows) % self.count  # any block will do for a row that touches none
            home[row[self._own[node]]] = self.of_node[node[self._own[node]]]
            sets.append((probes, home, self.rows[home] + places_within(home)))
            height = height + np.bincount(home, minlength=self.count)
        for predictors, home, place in sets:
            part, row, node, value = predictors.entries
            block = home[row]
            slot = (width[block] + place[row]) * width[block] + self._column(node, block)
            found.append((block, slot, value, atom + part, self._atom[node], np.full(len(node), one)))
            atom += len(predictors.parts)
        block, slot, value, *three = map(np.concatenate, zip(*found, strict=True))
        keys, term = np.unique(np.ravel_multi_index(three, shape := (atom, one + 1, one + 1)), return_inverse=True)
        first_row, first_line = (np.append(0, np.cumsum(own)) for own in (self.rows, height))
        entries = Entries.by_block(self.count, block, slot, term, value)
        return Plan(
            Layout(self.size, rank, pivots, height, first_row, first_line, entries),
            np.array(np.unravel_index(keys, shape)),
            [predictors.multipliers for predictors, _, _ in sets],
            [first_line[home] + place for _, home, place in sets],
        )

    def _column(self, node: Array, block: Array) -> Array:
        return np.where(self._own[node], self._position[node], self.size[block])
