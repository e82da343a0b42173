"""A smooth trend through a scatter."""

import numpy as np

from jointinla.algebra.arrays import Array

_POINTS = 80


def trend(x: Array, y: Array, span: float = 0.5) -> tuple[Array, Array]:
    """Local straight lines with tricube weights, each through the nearest `span` of the points, as in loess."""
    distinct, position, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(position, y) / counts
    if len(distinct) < 3:
        return distinct, means
    grid, found = np.linspace(distinct[0], distinct[-1], _POINTS), []
    for at in grid:
        distance = abs(distinct - at)
        # With visits at a few fixed times, the window must still take in two of them.
        reach = max(np.quantile(distance[position], span), 1.5 * np.partition(distance, 1)[1])
        root = np.sqrt(counts * np.clip(1 - (distance / reach) ** 3, 0, 1) ** 3)
        found.append(np.linalg.lstsq(np.column_stack([root, root * (distinct - at) / reach]), root * means)[0][0])
    return grid, np.array(found)
