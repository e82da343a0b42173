"""Linear maps of the latent field whose weights are products of the factors on copies."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.model.model import Factors, Part
from jointinla.rinla.plan import Rows


def picking(columns: Array, width: int, weights: Array | float = 1.0) -> sparse.csr_array:
    """The matrix with one weight in each row. A row whose column is -1 is empty."""
    weights = np.broadcast_to(np.asarray(weights, float), columns.shape)
    used = (columns >= 0) & (weights != 0)
    return sparse.csr_array((weights[used], columns[used], np.append(0, np.cumsum(used))), (len(columns), width))


def plain(design: sparse.csr_array) -> Rows:
    return (Part((), design, np.zeros(design.shape[0])),)


def through(matrix: sparse.csr_array, rows: Rows, offset: Array | float = 0.0) -> Rows:
    """`matrix @ rows + offset`. The part without factors comes first, and is the only one that may be empty."""
    first, *others = (Part(part.factors, matrix @ part.design, matrix @ part.offset) for part in rows)
    kept = (Part((), first.design, first.offset + offset), *(p for p in others if p.design.nnz or p.offset.any()))
    for part in kept:
        part.design.sort_indices()
    return kept


def scaled(rows: Rows, factor: int) -> Rows:
    """Times the scalar at that position."""
    parts = (Part(tuple(sorted((*part.factors, factor))), part.design, part.offset) for part in rows)
    return tuple(parts)


def stacked(pieces: Sequence[Rows], width: int) -> Rows:
    """One above another, with the part without factors first."""
    stops = np.cumsum([0, *(len(rows[0].offset) for rows in pieces)])
    by_factors: dict[Factors, list[tuple[int, Part]]] = {(): []}
    for start, rows in zip(stops, pieces, strict=False):
        for part in rows:
            by_factors.setdefault(part.factors, []).append((start, part))
    found = []
    for factors, own in by_factors.items():
        lengths, offset = np.zeros(stops[-1], int), np.zeros(stops[-1])
        for start, part in own:
            span = slice(start, start + len(part.offset))
            lengths[span], offset[span] = np.diff(part.design.indptr), part.offset
        data = np.concatenate([np.zeros(0), *(part.design.data for _, part in own)])
        indices = np.concatenate([np.zeros(0, int), *(part.design.indices for _, part in own)])
        design = sparse.csr_array((data, indices, np.append(0, np.cumsum(lengths))), (stops[-1], width))
        found.append(Part(factors, design, offset))
    return tuple(found)
