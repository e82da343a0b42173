"""Evenly spread points: randomly shifted rank-1 lattices, with fixed seeds so that results repeat.

Counts are powers of two. Each half, quarter and so on of the points is a shifted lattice too. SciPy's Sobol points do
about as well here, and importing them takes as long as ten fits.
"""

from functools import cache, lru_cache

import numpy as np
from scipy.special import ndtri

from jointinla.algebra.arrays import Array

_MOST_KEPT = 2**17  # numbers in one cached array
_CANDIDATES = 24  # for each component of a generator
_INTERACTION = 0.15  # the weight of each further coordinate in a term of the integrand
_COARSE = 16  # a generator also has to suit this part of its lattice


def bit_reversal(count: int) -> Array:
    """An order of `range(count)` in which every run is evenly spread."""
    order = np.zeros(1, int)
    while len(order) < count:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def uniforms(dimensions: int, count: int, seed: int = 0) -> Array:
    order = bit_reversal(count)
    shift = np.random.default_rng(seed).random((dimensions, 1))
    return np.asarray((np.outer(_generator(dimensions, count), order) % count / count + shift) % 1)


def normals(dimensions: int, count: int, seed: int = 0) -> Array:
    """The result is shared between callers, and read-only."""
    return (_normals if dimensions * count <= _MOST_KEPT else _normals.__wrapped__)(dimensions, count, seed)


@lru_cache(maxsize=64)
def _normals(dimensions: int, count: int, seed: int) -> Array:
    z = ndtri(uniforms(dimensions, count, seed))
    z.flags.writeable = False
    return np.asarray(z)


@cache
def _generator(dimensions: int, count: int) -> Array:
    """Chosen one component at a time, for the least worst-case error over smooth periodic integrands."""
    rng, steps = np.random.default_rng(0), np.arange(count)
    factors = 1 + _INTERACTION * 6 * (steps / count * (steps / count - 1) + 1 / 6)
    chosen, product = [1], factors.copy()
    for _ in range(1, dimensions):
        candidates = 2 * rng.integers(count // 2, size=_CANDIDATES) + 1
        products = product * factors[np.outer(candidates, steps) & (count - 1)]
        best = np.argmin((products.mean(axis=1) - 1) * (products[:, ::_COARSE].mean(axis=1) - 1))
        chosen.append(candidates[best])
        product = products[best]
    return np.array(chosen)


def power_of_two(least: float) -> int:
    return 1 << max(0, int(np.ceil(least)) - 1).bit_length()
