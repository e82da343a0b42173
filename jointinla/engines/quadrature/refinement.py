"""Measure the error of each block's rule, and raise those that matter.

An error in a log density moves a posterior mean by at most its own spread over the posterior, in posterior sds. So that
spread, over some draws, is the measure; a constant error does no harm.
"""

import numpy as np

from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.model.arrays import Array

_SHARE = 0.9  # of the error, that the blocks raised in one round account for


def refine(marginal: Marginal, theta: Array, tolerance: float) -> tuple[Marginal, float]:
    """Rules that the next finer ones change by less than `tolerance` over the draws `theta`, and that change."""
    levels, top = marginal.levels.copy(), marginal.top
    chosen = np.flatnonzero(marginal.rank)
    own, finer = np.zeros((2, len(levels), theta.shape[1]))
    own[chosen] = marginal.by_block(theta, chosen)
    while True:
        finer[chosen] = marginal.at_levels(levels + 1).by_block(theta, chosen)
        changes = _centred(finer - own)
        error, sizes = _spread(changes.sum(axis=0)), _spread(changes) * (levels < top)
        if error <= tolerance or not sizes.any():
            return marginal.at_levels(levels), float(error)
        worst = np.argsort(-sizes, kind="stable")
        raised = np.sort(worst[: np.searchsorted(np.cumsum(sizes[worst]), _SHARE * sizes.sum()) + 1])
        levels[raised] += 1
        chosen = raised[levels[raised] < top[raised]]  # the finest rule keeps the change that it made as its error
        own[chosen] = finer[chosen]


def laplace_error(marginal: Marginal, theta: Array) -> float:
    """By how much Laplace's approximation of each block would be off."""
    laplace = marginal.at_levels(np.full_like(marginal.levels, rules.LAPLACE))
    return float(_spread(_centred(laplace.log_density(theta) - marginal.log_density(theta))))


def _centred(changes: Array) -> Array:
    changes = np.where(np.isfinite(changes), changes, 0)
    return np.asarray(changes - changes.mean(axis=-1, keepdims=True))


def _spread(centred: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(centred**2, axis=-1)))
