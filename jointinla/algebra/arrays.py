"""Array types, and algebra on batches. A batch always runs along the last axis."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def product(left: Array, right: Array) -> Array:
    """Multiply two batches of matrices."""
    return np.einsum("ijb,jkb->ikb", left, right)


def transpose(matrices: Array) -> Array:
    return matrices.swapaxes(0, 1)


def transform(matrix: Array, batch: Array) -> Array:
    """Multiply a batch of matrices by one matrix, from the left."""
    return np.einsum("ij,jkb->ikb", matrix, batch)


def invert_lower(lower: Array) -> Array:
    """Invert a batch of lower triangular matrices."""
    inverse = np.zeros_like(lower)
    for i in range(len(lower)):
        inverse[i, i] = 1 / lower[i, i]
        if i:
            inverse[i, :i] = np.einsum("jb,jkb->kb", lower[i, :i], inverse[:i, :i]) * -inverse[i, i]
    return inverse


def chunks(count: int, cells_each: int, most_cells: int, multiple: int = 1) -> Iterator[slice]:
    """Slices that cover `range(count)`, and keep temporary arrays small. Their length is a multiple of `multiple`."""
    step = multiple * max(1, most_cells // multiple // max(1, cells_each))
    return (slice(start, start + step) for start in range(0, count, step))


def places_within(group: Array) -> Array:
    """Each item's place within its own group."""
    places, counts = np.empty(len(group), np.int64), np.bincount(group)
    places[np.argsort(group, kind="stable")] = np.arange(len(group)) - np.repeat(np.cumsum(counts) - counts, counts)
    return places


def ranges(first: Array, counts: Array) -> tuple[Array, Array]:
    """For runs of whole numbers, one after another: the run that each belongs to, and the number."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (first - np.cumsum(counts) + counts)[run]


@cache
def gauss_legendre(count: int) -> tuple[Array, Array]:
    """The nodes and the weights on the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
