"""The batched solver for a block-arrow precision: small independent blocks, and a dense head that they share."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointinla.algebra.arrays import Array, places_within
from jointinla.algebra.forms import Forms
from jointinla.algebra.simd import lanes
from jointinla.algebra.simd.matrices import Entries
from jointinla.algebra.solvers import arrow_kernel
from jointinla.threads import in_parallel

_SECONDS_PER_STEP = 1e-10
_WORTH_A_THREAD = 1e-4  # seconds


class Partition:
    """The blocks that are left when the nodes of `head` are taken out of the graph."""

    def __init__(self, forms: Forms, head: Array, nodes: int) -> None:
        in_head = np.zeros(nodes + 1, bool)
        in_head[head] = True
        row_in_head, column_in_head = in_head[forms.row], in_head[forms.column]
        inner = ~(row_in_head | column_in_head)
        graph = sparse.csr_array((np.ones(inner.sum()), (forms.row[inner], forms.column[inner])), (nodes + 1,) * 2)
        own = np.flatnonzero(~in_head)
        _, block, self.size = np.unique(
            connected_components(graph, directed=False)[1][own], return_inverse=True, return_counts=True
        )
        self.blocks, self.width = len(self.size), len(head)
        self.block = np.full(nodes + 1, self.blocks)  # the head counts as the last block
        self.block[own] = block
        self.position = np.empty(nodes + 1, np.int64)
        self.position[head] = np.arange(self.width)
        self.position[own] = places_within(block)

        crossing = row_in_head != column_in_head
        block, row, _, _ = self._locate(forms.row[crossing], forms.column[crossing])
        firsts = np.arange(self.blocks + 1) * self.width
        keys = np.sort(np.concatenate([block * self.width + row, firsts[1:] - 1]))
        self.border_keys = keys[np.diff(keys, prepend=-1) > 0]
        self.border_start = np.searchsorted(self.border_keys, firsts)
        self.rows = self.size + np.diff(self.border_start)

    @property
    def steps(self) -> float:
        """About how many multiplications one factorisation takes."""
        size, rows = self.size.astype(float), self.rows.astype(float)
        return float(np.sum(size * (rows * (rows - size) / 2 + size * size / 6 + 2 * rows)) + self.width**3 / 6)

    @property
    def widest(self) -> int:
        return max(self.width, int(self.rows.max(initial=0)))

    def _locate(self, a: Array, b: Array) -> tuple[Array, Array, Array, Array]:
        """For pairs of nodes: the block, the positions of the later and the earlier node, and whether they cross."""
        block_a, block_b, at_a, at_b = self.block[a], self.block[b], self.position[a], self.position[b]
        crossing = block_a != block_b
        later = np.where(crossing, block_a > block_b, at_a > at_b)
        return np.minimum(block_a, block_b), np.where(later, at_a, at_b), np.where(later, at_b, at_a), crossing

    def entries(self, forms: Forms, value: Array, stride: Array) -> Entries:
        """Place the forms in the blocks' matrices, whose rows have length `stride`."""
        block, row, column, crossing = self._locate(forms.row, forms.column)
        crossed = block[crossing]
        found = np.searchsorted(self.border_keys, crossed * self.width + row[crossing])
        row[crossing] = found + (self.size - self.border_start[:-1])[crossed]
        slot = row * np.append(stride, self.width)[block] + column
        return Entries.by_block(self.blocks + 1, block, slot, forms.index, value)


@dataclass(frozen=True, eq=False)
class _Probes:
    count: int
    entries: Entries
    first: int  # the head's moments are needed from this position on


class ArrowSolver:
    name, width = "block arrow", lanes.WIDTH

    def __init__(self, forms: Forms, partition: Partition) -> None:
        self.partition, self.noises = partition, len(partition.block) - 1
        self.cost = _SECONDS_PER_STEP * (partition.steps + len(forms.value))
        self._entries = partition.entries(forms, forms.matrix_value, partition.size)
        border = partition.border_keys % partition.width
        self._shape = arrow_kernel.Shape(partition.size, partition.border_start, border, partition.width)

    def prepare(self, probes: Forms) -> _Probes:
        entries, width = self.partition.entries(probes, probes.value, self.partition.rows), self.partition.width
        in_blocks = entries.start[-2] > 0
        return _Probes(probes.count, entries, 0 if in_blocks else int((entries.slot % width).min(initial=width - 1)))

    def integrate(self, weights: Array, probes: _Probes) -> tuple[Array, Array]:
        points, packed = weights.shape[1], lanes.pack(weights)
        batches = len(packed)
        totals, expectations = lanes.allocate(batches, 3), lanes.allocate(batches, probes.count)

        def run(share: slice) -> None:
            arrays = packed[share], totals[share], expectations[share], *self._scratch()
            arrow_kernel.integrate(self._shape, self._entries, probes.entries, probes.first, *arrays)

        in_parallel(run, batches, int(self.cost * points / _WORTH_A_THREAD))
        mantissa, exponent, least = lanes.unpack(totals, points)
        return -0.5 * (np.log(mantissa) + math.log(2) * exponent + least), lanes.unpack(expectations, points)

    def draw(self, weights: Array, normals: Array) -> Array:
        partition, packed = self.partition, lanes.pack(weights)
        nodes = lanes.pack(np.insert(normals, partition.width - 1, 0, axis=0))

        def run(share: slice) -> None:
            arrow_kernel.draw(self._shape, self._entries, packed[share], nodes[share], *self._scratch())

        in_parallel(run, len(packed), int(self.cost * weights.shape[1] / _WORTH_A_THREAD))
        starts = np.append(partition.width + np.cumsum(partition.size) - partition.size, 0)
        return lanes.unpack(nodes, weights.shape[1])[(starts[partition.block] + partition.position)[:-1]]

    def _scratch(self) -> tuple[Array, Array]:
        rows = int(self.partition.rows.max(initial=2))
        return lanes.allocate(2, rows * rows), lanes.allocate(2, self.partition.width**2)
