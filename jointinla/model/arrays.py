"""Array types, and algebra on batches. A batch always runs along the last axis."""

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
