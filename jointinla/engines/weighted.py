"""Statistics of weighted draws. Each row of `values` is one quantity."""

import numpy as np

from jointinla.algebra.arrays import Array


def mean_and_sd(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = values @ weights
    return mean, np.sqrt((values - mean[:, None]) ** 2 @ weights)


def quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Interpolated, so that they move smoothly with the weights."""
    found = np.empty((len(values), len(levels)))
    for j, row in enumerate(values):
        order = np.argsort(row)
        ordered = weights[order]
        found[j] = np.interp(levels, np.cumsum(ordered) - ordered / 2, row[order])
    return found


def harm(errors: Array) -> Array:
    """The spread of a log density's errors over posterior draws, which bounds how many sds they move any mean by.

    A constant error does no harm. A draw at which the density failed has no mass.
    """
    known = np.isfinite(errors)
    errors, count = np.where(known, errors, 0), known.sum(axis=-1, keepdims=True).clip(min=1)
    return np.asarray(
        np.sqrt(np.sum(known * (errors - errors.sum(axis=-1, keepdims=True) / count) ** 2 / count, axis=-1))
    )


def trimmed(log_weights: Array) -> Array:
    """Cut the largest hundredth down to the next, so that no single draw decides."""
    rank = -len(log_weights) // 100 - 1
    return np.asarray(np.minimum(log_weights, np.partition(log_weights, rank)[rank]))


@np.errstate(invalid="ignore")  # NaN if no draw has any weight
def efficiency(log_weights: Array) -> float:
    """Effective draws per draw, once the weights are trimmed."""
    log_weights = trimmed(log_weights)
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / np.mean(weights**2))


def pareto_shape(weights: Array) -> float:
    """The shape of a generalised Pareto law fitted to the largest weights, by Zhang and Stephens's (2009) method."""
    count = int(3 * np.sqrt(len(weights)))
    largest = np.sort(np.partition(weights, -count - 1)[-count - 1 :])
    excess = (largest[1:] - largest[0]) / largest[-1]
    if (quartile := excess[count // 4]) <= 0:
        return np.inf if excess[-1] > 0.5 else -np.inf
    grid = 1 / excess[-1] + (1 - np.sqrt(40 / np.arange(0.5, 40))) / (3 * quartile)
    shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    support = np.exp(profile - profile.max())
    return float(np.log1p(-(grid @ support) / support.sum() * excess).mean())
