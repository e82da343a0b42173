"""The mean of an outcome given observed covariates of any family, with the random effects integrated out.

The predictors are jointly normal. Normal covariates update that law exactly; the predictors of the others are then
integrated over, weighted by their likelihoods. Arrays run over the two values that are compared, then over cells,
each of which is a subject at a draw.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import product

import numpy as np
from scipy.special import softmax

from jointinla.algebra.arrays import Array
from jointinla.results.association.covariates import Covariate
from jointinla.results.association.predictors import Key

MOST_NON_NORMAL = 3
_MOST_PASSES = 30

Average = Callable[[Array, Array], Array]  # of the outcome's mean, given its predictor's mean and sd


def change(
    moments: Mapping[Key, Array],
    covariates: Sequence[Covariate],
    ends: Sequence[Array],
    parameters: Mapping[str, Array],
    average: Average,
) -> Array:
    """How much the outcome's mean changes from the covariates' first values to their second, for each cell."""
    normal = [j for j, covariate in enumerate(covariates) if covariate.normal]
    others = [j for j, covariate in enumerate(covariates) if not covariate.normal]
    order = [j + 1 for j in (*normal, *others)] + [0]
    root = _root(moments, order, [parameters[covariates[j].name][0] ** 2 for j in normal])
    means = np.array([moments[a,] for a in order])[:, None]
    for k, j in enumerate(normal):
        surprise = (covariates[j].seen.family.working(ends[j])[:, None] - means[k]) / root[k, k]
        means = means + root[:, k, None] * surprise
    means, root = means[len(normal) :], root[len(normal) :, len(normal) :]

    def predictors(scores: Array) -> Array:
        return np.asarray(means[:, :, None] + np.einsum("ijc,jkc->ikc", root[:, :-1], scores)[:, None])

    def log_likelihood(scores: Array) -> Array:
        total = np.zeros((2, *scores.shape[1:]))
        for j, etas in zip(others, predictors(scores), strict=False):
            for end, eta in enumerate(np.broadcast_to(etas, total.shape)):
                total[end] += covariates[j].log_density(ends[j][end], eta, parameters[covariates[j].name])
        return total

    scores, weights = _adapted(log_likelihood, len(others), means.shape[-1])
    first, second = np.sum(weights * average(predictors(scores)[-1], root[-1, -1]), axis=1)
    return np.asarray(second - first)


@cache
def grid(dimension: int) -> tuple[Array, Array]:
    """Nodes in sds, a column for each, and their log weights: a cubic lattice within a ball."""
    if dimension == 1:  # few enough to stretch, for a sharp peak with long tails
        steps = np.linspace(-3.6, 3.6, 45)
        return np.sinh(steps)[None], np.log(np.cosh(steps))
    step = 0.7 if dimension == 2 else 1.0
    nodes = step * np.array([*product(range(-7, 8), repeat=dimension)])
    nodes = nodes[np.linalg.norm(nodes, axis=1) < 5]
    return nodes.T, np.zeros(len(nodes))


def _root(moments: Mapping[Key, Array], order: Sequence[int], noise: Sequence[Array]) -> Array:
    """The Cholesky factor of the covariance. The jitter allows for a predictor that is a pure copy of another."""
    covariance = np.array([[moments[min(a, b), max(a, b)] for b in order] for a in order])
    for k in range(len(order)):
        covariance[k, k] = abs(covariance[k, k]) * (1 + 1e-9) + (noise[k] if k < len(noise) else 1e-14)
    return np.linalg.cholesky(covariance.transpose(2, 0, 1)).transpose(1, 2, 0)


def _adapted(log_likelihood: Callable[[Array], Array], dimension: int, cells: int) -> tuple[Array, Array]:
    """Nodes for standard normal scores given the likelihood, moved until they match that law's mean and covariance.

    Both values share the nodes, so that their difference is smooth.
    """
    nodes, log_weights = grid(dimension)
    scores, identity = np.repeat(nodes[:, :, None], cells, axis=2), np.eye(dimension)
    centre, root = np.zeros((cells, dimension, 1)), identity
    for _ in range(_MOST_PASSES):
        weights = softmax(log_weights[:, None] + log_likelihood(scores) - np.sum(scores**2, axis=0) / 2, axis=1)
        pooled = weights.mean(axis=0).T
        move = (pooled @ nodes.T)[:, :, None]
        square = np.tensordot(pooled, np.einsum("ik,jk->kij", nodes, nodes), 1)
        if (abs(np.log(np.linalg.eigvalsh(square) + 1e-9)) < 0.9).all() and (abs(move) < 0.5).all():
            break
        # The additions keep the nodes from collapsing on one, or from stalling on the way to a distant peak.
        spread = square - 0.9 * move * move.swapaxes(1, 2) + 0.02 * identity
        centre, root = centre + root @ move, root @ np.linalg.cholesky(spread)
        scores = (centre + root @ nodes).transpose(1, 2, 0)
    return scores, weights
