"""A ladder of rules for integrals of functions that are roughly a standard normal density, in any dimension.

Subjects are alike, so one rule would make the same error for each, and those would add up. Each level therefore has
several variants, shifted against each other, whose errors cancel.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.model.priors import LOG_2PI

LAPLACE, NEARLY_NORMAL, SKEWED = 0, 1, 2  # the first levels
VARIANTS = 32
NEGLIGIBLE = -60.0  # the log of a weight, against the central one

_MOST_GRID = 3  # dimensions; above, a grid takes too many points
_TOP = {0: LAPLACE, 1: 12, 2: 9, 3: 7}  # by dimension; that of the last holds for more
_FIRST_STEP, _FIRST_REACH, _REFINEMENT = 1.6, 7.0, 0.78
_HARD = 5
_STRETCH = 0.45
_SHIFTS = np.array([1, 7, 13])  # over `VARIANTS`, they spread the variants evenly over a cell of the grid
_WIDENING = 0.4  # of the lattice's normal law, in one dimension


class Rules(NamedTuple):
    """For kernels."""

    start: Array  # by block
    length: Array  # by block
    points: Array  # for each, its coordinates and then the log of its weight; the most central comes first


def top_level(dimensions: int) -> int:
    return _TOP[min(dimensions, _MOST_GRID)]


def first_levels(dimensions: Array, discrete: bool) -> Array:
    """Past a grid's dimensions, even the first rule has many points."""
    return np.where(discrete & (dimensions <= _MOST_GRID), SKEWED, NEARLY_NORMAL)


def finer(dimensions: Array, levels: Array) -> Array:
    """The levels to compare with. A steep edge is resolved slowly, so one level more would hide its error."""
    return np.asarray(levels + np.where((levels >= _HARD) | ((dimensions == 1) & (levels >= SKEWED)), 2, 1))


def for_one_block(dimensions: Array, levels: Array) -> Array:
    """The levels at which a block is right by itself, with no other block to cancel its error."""
    least = np.where(dimensions == 1, 6, np.where(dimensions == 2, 4, 3))
    return np.where(
        levels <= NEARLY_NORMAL, SKEWED + (dimensions != _MOST_GRID), np.maximum(levels + 2 * (dimensions == 1), least)
    )


def tabulate(dimensions: Array, levels: Array, variants: Array) -> Rules:
    shape = dimensions.max() + 1, levels.max() + 1, VARIANTS
    keys, index = np.unique(np.ravel_multi_index((dimensions, levels, variants), shape), return_inverse=True)
    return _joined([table(*key) for key in np.transpose(np.unravel_index(keys, shape)).tolist()], index)


def gauss_hermite(dimensions: Array, nodes: int) -> Rules:
    """The classical rule, with so many nodes along each axis."""
    return _joined([_central_first(*_hermite(own, nodes)) for own in range(dimensions.max() + 1)], dimensions)


def _joined(tables: list[Array], index: Array) -> Rules:
    starts, counts = np.cumsum([0, *(own.size for own in tables)]), np.array([len(own) for own in tables])
    return Rules(starts[index], counts[index], np.concatenate([own.ravel() for own in tables]))


@cache
def table(dimensions: int, level: int, variant: int) -> Array:
    if level == LAPLACE:
        return np.zeros((1, dimensions + 1))
    if dimensions > _MOST_GRID:
        return _central_first(*_scattered(dimensions, level, variant))
    return _central_first(*(_hermite(dimensions, 3) if level == NEARLY_NORMAL else _grid(dimensions, level, variant)))


def _central_first(z: Array, log_weights: Array) -> Array:
    return np.vstack([z, log_weights]).T[np.argsort(np.sum(z * z, axis=0), kind="stable")]


@cache
def _hermite(dimensions: int, nodes: int) -> tuple[Array, Array]:
    """A product of Gauss-Hermite rules, without its far corners."""
    line, weights = roots_hermitenorm(nodes)
    cells = np.indices((nodes,) * dimensions).reshape(dimensions, nodes**dimensions)
    cells = cells[:, np.linalg.norm(line[cells], axis=0) <= max(line[-1], _FIRST_REACH)]
    return line[cells], np.sum((np.log(weights) + (line * line - LOG_2PI) / 2)[cells], axis=0)


def _grid(dimensions: int, level: int, variant: int) -> tuple[Array, Array]:
    """The trapezoid rule on a close packing, with the radius stretched by a sinh.

    A subject whose response never changes has a steep edge near the mode, and a long tail on the other side.
    """
    shrink = _REFINEMENT ** (level - SKEWED)
    step, reach = (
        _FIRST_STEP * shrink,
        np.arcsinh(_STRETCH * _FIRST_REACH * (2 if dimensions == 1 else 1) / shrink) / _STRETCH,
    )
    cell = np.linalg.cholesky(np.eye(dimensions) - 1 / (dimensions + 1)).T
    cell *= step / np.linalg.det(cell) ** (1 / dimensions)
    most = int(1.3 * reach / step) + 2
    shift = (variant * _SHIFTS[:dimensions, None] + 0.5) / VARIANTS % 1
    u = cell @ (np.indices((2 * most + 1,) * dimensions).reshape(dimensions, -1) - most + shift)
    radius = np.linalg.norm(u, axis=0)
    u, angle = u[:, radius < reach], _STRETCH * radius[radius < reach]
    stretch = np.sinh(angle) / angle
    z, weights = u * stretch, np.cosh(angle) * stretch ** (dimensions - 1)
    return z, _calibrated(z, np.log(weights) + dimensions * (np.log(step) - LOG_2PI / 2))


def _calibrated(z: Array, log_weights: Array) -> Array:
    """Nudge the central weights, so that the normal law's moments up to the second are exact."""
    square, (i, j) = np.sum(z * z, axis=0), np.tril_indices(len(z) + 1)
    padded = np.vstack([z, np.ones(z.shape[1])])
    products, normal = padded[i] * padded[j], np.exp(log_weights - square / 2)
    nudges = products * np.exp(-square / 8)
    return log_weights + np.log1p(np.linalg.solve(products * normal @ nudges.T, (i == j) - products @ normal) @ nudges)


def _scattered(dimensions: int, level: int, variant: int) -> tuple[Array, Array]:
    """Mirrored lattice points of a wider normal law, moved so that the moments up to the third are exact."""
    width = 1 + _WIDENING / np.sqrt(dimensions)
    z = width * lattice.normals(dimensions, lattice.power_of_two(2 * dimensions << level), seed=variant)
    z = np.hstack([z, -z])
    log_weights = np.sum(z * z, axis=0) * (width**-2 - 1) / 2
    log_weights -= np.logaddexp.reduce(log_weights)
    z = np.linalg.solve(np.linalg.cholesky((z * np.exp(log_weights)) @ z.T), z)
    return z, log_weights + np.sum(z * z, axis=0) / 2
