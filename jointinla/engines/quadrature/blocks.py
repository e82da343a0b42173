"""Split the random effects into blocks that are independent given the coefficients, and lay each one out."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointinla.engines.field import GaussianField
from jointinla.engines.likelihood import Likelihood
from jointinla.engines.simd.matrices import Entries
from jointinla.model.arrays import Array

_LOOSE_ROWS = 64  # rows without random effects go in empty blocks, this many in each
_DEPENDENT = 1e-14  # the share of a row's squared length that others leave unexplained


class Layout(NamedTuple):
    """For kernels. A block's front has a column for each of its nodes and one for all that is given.

    It starts with the square of the Gaussian part. Below come `height` rows: the predictors, then any other probes.
    """

    size: Array
    rank: Array  # of the predictors' rows
    pivots: Array  # by block: rows that span the others
    height: Array
    first_row: Array
    first_probe: Array  # the last rows of each front have their moments taken
    entries: Entries  # whose "forms" are terms


class Blocks:
    """A term is a product of three atoms. Those are the coefficients, a 1, the forms' weights, and the multipliers."""

    def __init__(self, field: GaussianField, likelihood: Likelihood) -> None:
        self._field, self._nodes = field, field.model.nodes
        self.fixed = len(field.model.coefficients.parameters)
        parts = [part.tocoo() for part in likelihood.predictors]
        self._row, self._node, self._value = (np.concatenate([getattr(own, name) for own in parts]) for name in _COO)
        self._part = np.repeat(np.arange(len(parts)), [part.nnz for part in parts])
        self.atoms = self.fixed + 1 + field.forms.count + len(parts)

        rows, own, forms = len(likelihood.working), self._own(self._node), field.forms
        inner = self._own(forms.row) & self._own(forms.column)
        ends = (
            np.append(forms.row[inner], self._node[own]),
            np.append(forms.column[inner], self._row[own] + self._nodes),
        )
        graph = sparse.csr_array((np.ones(len(ends[0])), ends), (self._nodes + rows,) * 2)
        component = connected_components(graph, directed=False)[1]
        kept, of_node, size = np.unique(component[self.fixed : self._nodes], return_inverse=True, return_counts=True)
        loose = np.bincount(self._row[own], minlength=rows) == 0
        self._of_row = np.searchsorted(kept, component[self._nodes :])
        self._of_row[loose] = len(kept) + np.arange(loose.sum()) // _LOOSE_ROWS
        self.count = len(kept) + loose.sum() // _LOOSE_ROWS + 1  # the last also takes the forms of coefficients alone
        self.size = np.pad(size, (0, self.count - len(kept)))
        self._of_node = np.concatenate([np.full(self.fixed, self.count - 1), of_node, [self.count - 1]])
        self._position = np.concatenate([np.zeros(self.fixed, int), _places(of_node), [0]])
        self.order, self.rows = (
            np.lexsort([likelihood.densities.kind, self._of_row]),
            np.bincount(self._of_row, minlength=self.count),
        )
        self._place = np.empty(rows, np.int64)
        self._place[self.order] = _places(self._of_row[self.order])

    def spans(self, multipliers: Array) -> tuple[Array, Array]:
        """The rank of each block's predictors, and rows that span them, given multipliers of no special value."""
        own, widest = self._own(self._node), int(self.size.max())
        generic = multipliers[self._part[own]] * self._value[own]
        cell = self._row[own].astype(np.int64) * widest + self._position[self._node[own]]
        left = np.bincount(cell, generic, len(self.order) * widest).reshape(len(self.order), widest)[self.order]
        block, used = self._of_row[self.order], np.flatnonzero(self.rows)
        starts = (np.cumsum(self.rows) - self.rows)[used]
        rank, pivots = np.zeros(self.count, np.int64), np.zeros((self.count, widest), np.int64)
        # Rid of units, and then sheared so that no two rows tie: their order in the data must not decide.
        left = left / np.maximum(np.linalg.norm(left, axis=1, keepdims=True), 1e-300)
        left += np.cumsum(left, axis=1) * 0.3 / np.arange(1, widest + 1)
        for j in range(widest):
            square = np.einsum("ij,ij->i", left, left)
            square[square <= _DEPENDENT] = 0
            if not square.any():
                break
            longest = np.maximum.reduceat(square, starts)
            nearly = square == np.repeat(longest, self.rows[used])
            chosen = np.minimum.reduceat(np.where(nearly, np.arange(len(block)), len(block)), starts)
            rank[used], pivots[used, j] = rank[used] + (longest > 0), chosen - starts
            direction = np.repeat(
                left[chosen] / np.sqrt(np.where(longest > 0, longest, np.inf))[:, None], self.rows[used], 0
            )
            left = left - direction * np.einsum("ij,ij->i", left, direction)[:, None]
        return rank, pivots

    def lay_out(self, rank: Array, pivots: Array, effects: bool = False) -> tuple[Layout, Array]:
        """The layout, and each term's three atoms. The probes are the predictors, or else the user's `effects`."""
        forms, width = self._field.forms, self.size + 1
        block = np.minimum(self._of_node[forms.row], self._of_node[forms.column])
        i, j = self._column(forms.row, block), self._column(forms.column, block)
        atoms = np.sort([self._atom(forms.row), self._atom(forms.column)], axis=0)
        slot = np.maximum(i, j) * width[block] + np.minimum(i, j)
        found = [(block, slot, np.where(i == j, 1, 0.5) * forms.value, self.fixed + 1 + forms.index, *atoms)]

        def add_rows(block: Array, place: Array, node: Array, value: Array, atom: Array) -> None:
            slot = (width[block] + place) * width[block] + self._column(node, block)
            found.append((block, slot, value, atom, self._atom(node), np.full(len(node), self.fixed)))

        multiplier = self.fixed + 1 + forms.count + self._part
        add_rows(self._of_row[self._row], self._place[self._row], self._node, self._value, multiplier)
        if effects:
            basis = self._field.basis[self.fixed :].tocoo()
            node, block = self.fixed + basis.row, self._of_node[basis.col]
            add_rows(
                block, self.rows[block] + self._position[node], basis.col, basis.data, np.full(len(node), self.fixed)
            )
        block, slot, value, *three = map(np.concatenate, zip(*found, strict=True))
        shape = self.atoms, self.fixed + 1, self.fixed + 1
        keys, term = np.unique(np.ravel_multi_index(three, shape), return_inverse=True)
        first_row, first_probe = (
            np.append(0, np.cumsum(own)) for own in (self.rows, self.size if effects else self.rows)
        )
        entries = Entries.by_block(self.count, block, slot, term, value)
        layout = Layout(self.size, rank, pivots, self.rows + effects * self.size, first_row, first_probe, entries)
        return layout, np.array(np.unravel_index(keys, shape))

    @property
    def effect_places(self) -> Array:
        """Where each node after the coefficients is among the probes."""
        return np.asarray(((np.cumsum(self.size) - self.size)[self._of_node] + self._position)[self.fixed : -1])

    def _own(self, node: Array) -> Array:
        return (node >= self.fixed) & (node < self._nodes)

    def _column(self, node: Array, block: Array) -> Array:
        return np.where(self._own(node), self._position[node], self.size[block])

    def _atom(self, node: Array) -> Array:
        return np.minimum(node, self.fixed)


_COO = "row", "col", "data"


def _places(group: Array) -> Array:
    """Each item's place within its own group."""
    places, counts = np.empty(len(group), np.int64), np.bincount(group)
    places[np.argsort(group, kind="stable")] = np.arange(len(group)) - np.repeat(np.cumsum(counts) - counts, counts)
    return places
