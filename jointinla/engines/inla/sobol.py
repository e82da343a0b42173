"""Scrambled Sobol points with fixed seeds, so that results repeat. Counts are powers of two."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from jointinla.model.arrays import Array

_MOST_KEPT = 2**17  # numbers in one cached array


def uniforms(dimensions: int, count: int, seed: int = 0) -> Array:
    from scipy.stats import qmc  # slow to import, and `ji.build` does not need it

    return np.ascontiguousarray(qmc.Sobol(dimensions, rng=np.random.default_rng(seed)).random(count).T) + 2.0**-31


def normals(dimensions: int, count: int, seed: int = 0) -> Array:
    """The result is shared between callers, and read-only."""
    return (_normals if dimensions * count <= _MOST_KEPT else _normals.__wrapped__)(dimensions, count, seed)


@lru_cache(maxsize=64)
def _normals(dimensions: int, count: int, seed: int) -> Array:
    z = ndtri(uniforms(dimensions, count, seed))
    z.flags.writeable = False
    return np.asarray(z)


def power_of_two(least: float) -> int:
    return 1 << max(0, int(np.ceil(least)) - 1).bit_length()
