"""Joint draws of the coefficients and theta."""

from collections.abc import Callable

import numpy as np

from jointinla.algebra.arrays import Array, chunks
from jointinla.engines import skewed
from jointinla.engines.posterior import Conditional, Points, Posterior
from jointinla.model.model import Model

_CELLS_AT_ONCE = 2**22
_DRAWS = 4096
_LEAST_SOLVES, _SECONDS = 256, 0.05
_LEAST_EVALUATIONS = 128


def affordable(posterior: Posterior, points: Points) -> Points:
    """Thinned to as many thetas as the coefficients' covariance can quickly be found for."""
    return points.thinned(int(np.clip(_SECONDS / max(posterior.conditional.cost, 1e-9), _LEAST_SOLVES, _DRAWS)))


def joint_draws(model: Model, posterior: Posterior) -> Points:
    """Some thousands of thetas with the coefficients below them, the same every time."""
    size = len(model.initial())
    if not posterior.coefficients.variance.any():
        theta, weights = posterior.points
        return Points(np.vstack([theta[:size], posterior.coefficients.mean]), weights)
    theta, weights = affordable(posterior, posterior.draws)
    half = np.searchsorted(np.cumsum(weights), (np.arange(_DRAWS // 2) + 0.5) / (_DRAWS // 2))
    normal = np.random.default_rng(0).standard_normal((len(half), len(posterior.coefficients.mean)))
    normal /= np.sqrt(np.mean(normal**2, axis=0))
    chosen = np.tile(half, 2)  # in mirrored pairs, which get the mean right
    coefficients = coefficients_at(posterior, theta, chosen, np.vstack([normal, -normal]))
    return Points(np.vstack([theta[:size, chosen], coefficients.T]), np.full(_DRAWS, 1 / _DRAWS))


def emulated(function: Callable[[Array], Array], draws: Points, count: int) -> Array:
    """A costly smooth function at every draw, from about `count` evaluations. Each row is one quantity.

    A linear fit carries it to all draws, and each borrows the residual of an evaluation with a like fitted value.
    """
    count = max(count, _LEAST_EVALUATIONS, 4 * len(draws.theta))
    if count >= len(draws.weights):
        return function(draws.theta)
    few = draws.thinned(count).theta
    values, centre = function(few), few.mean(axis=1, keepdims=True)
    unit = few.std(axis=1, keepdims=True) + 1e-9 * abs(centre) + 1e-300
    slopes = np.linalg.lstsq(((few - centre) / unit).T, (values.T - values.mean(axis=1)), rcond=1e-4)[0].T
    fitted, found = (slopes @ ((theta - centre) / unit) for theta in (few, draws.theta))
    for row, own, residuals in zip(found, fitted, values - fitted, strict=True):
        order = np.argsort(own)
        row += residuals[order[np.searchsorted((own[order][1:] + own[order][:-1]) / 2, row)]]
    return np.asarray(found)


def coefficients_at(posterior: Posterior, theta: Array, chosen: Array, normal: Array) -> Array:
    """Turn each row of `normal` into a draw of the coefficients at its chosen column of theta."""
    size, order = normal.shape[1], np.argsort(chosen)
    found, shape = np.empty_like(normal), skewed.shape(skewness(posterior))
    # In order of theta, so that one that is drawn many times is solved for once.
    for chunk in chunks(len(chosen) if size else 0, size * size, _CELLS_AT_ONCE):
        rows = order[chunk]
        distinct, each = np.unique(chosen[rows], return_inverse=True)
        mean, root = posterior.conditional.coefficient_root(theta[:, distinct])
        steps = np.einsum("ijb,bj->bi", root[:, :, each], normal[rows])
        if posterior.coefficients.third is not None:  # skewed margins on a normal copula
            sd = np.linalg.norm(root, axis=1).T[each]
            steps = sd * skewed.from_normal(steps / np.where(sd > 0, sd, 1), shape)
        found[rows] = mean.T[each] + steps
    return found


def match_coefficients(nodes: Array, conditional: Conditional, points: Points) -> None:
    """Move draws of the field a little, in place, so that the coefficients get their exact mean and covariance.

    Every other node follows by its regression on them, which keeps sums that the data fix as tight as they were.
    """
    (means, roots), count = conditional.coefficient_root(points.theta), nodes.shape[1]
    size, mean = len(means), means @ points.weights
    spreads = np.concatenate([roots, (means - mean[:, None])[:, None]], axis=1) * np.sqrt(count * points.weights)
    centre = nodes[:size].mean(axis=1)
    # Square roots, since a covariance of nearly collinear coefficients would lose its small directions.
    (basis, own), wanted = (
        np.linalg.qr((nodes[:size] - centre[:, None]).T),
        np.linalg.qr(spreads.reshape(size, -1).T, "r"),
    )
    wanted *= np.sign(np.diag(wanted) * np.diag(own))[:, None]
    steps = np.linalg.solve(own.T, (wanted - own).T @ basis.T + (mean - centre)[:, None])
    for rows in chunks(len(nodes), count, _CELLS_AT_ONCE):
        nodes[rows] += (nodes[rows] - nodes[rows].mean(axis=1, keepdims=True)) @ basis @ steps


def skewness(posterior: Posterior) -> Array:
    """Of each coefficient given theta, on average."""
    return np.asarray(skewed.skewness(posterior.coefficients) @ posterior.points.weights)
