"""Joint draws of the coefficients and theta."""

import numpy as np

from jointinla.engines.posterior import Posterior
from jointinla.model.arrays import Array
from jointinla.results import skewed, statistics

_CELLS_AT_ONCE = 2**22


def coefficients_at(posterior: Posterior, theta: Array, chosen: Array, normal: Array) -> Array:
    """Turn each row of `normal` into a draw of the coefficients at its chosen column of theta."""
    size, order = normal.shape[1], np.argsort(chosen)
    found, shape = np.empty_like(normal), skewed.shape(skewness(posterior))
    # In order of theta, so that one that is drawn many times is solved for once.
    for chunk in statistics.chunks(len(chosen) if size else 0, size * size, _CELLS_AT_ONCE):
        rows = order[chunk]
        distinct, each = np.unique(chosen[rows], return_inverse=True)
        mean, root = posterior.conditional.coefficient_root(theta[:, distinct])
        steps = np.einsum("ijb,bj->bi", root[:, :, each], normal[rows])
        if posterior.coefficients.third is not None:  # skewed margins on a normal copula
            sd = np.linalg.norm(root, axis=1).T[each]
            steps = sd * skewed.from_normal(steps / np.where(sd > 0, sd, 1), shape)
        found[rows] = mean.T[each] + steps
    return found


def skewness(posterior: Posterior) -> Array:
    """Of each coefficient given theta, on average."""
    return np.asarray(skewed.skewness(posterior.coefficients) @ posterior.points.weights)
