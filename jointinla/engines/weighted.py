"""Statistics of weighted draws, and their Monte Carlo errors. Each row of `values` is one quantity."""

from typing import NamedTuple

import numpy as np

from jointinla.model.arrays import Array

_TAILS = np.array([0.025, 0.975])
_WINDOW = 0.0125  # of probability, on each side of a quantile, for its density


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


class Errors(NamedTuple):
    """The largest Monte Carlo standard errors over all quantities, in posterior sds."""

    mean: float
    sd: float
    limit: float  # of the 95% interval


def standardise(values: Array, weights: Array) -> Array:
    mean, sd = mean_and_sd(values, weights)
    return (values - mean[:, None]) / sd[:, None]


def errors(values: Array, weights: Array, chains: int) -> Errors:
    """By the delta method. Draw `i` belongs to chain `i % chains`, and only the chains are independent."""
    z = standardise(values, weights)
    bounds = quantiles(z, weights, np.concatenate([_TAILS - _WINDOW, _TAILS, _TAILS + _WINDOW]))
    sparsity = (bounds[:, 4:] - bounds[:, :2]) / (2 * _WINDOW)
    limits = [standard_error((z <= bounds[:, [2 + j]]) - _TAILS[j], weights, chains) * sparsity[:, j] for j in (0, 1)]
    mean, sd = standard_error(z, weights, chains), standard_error(z * z - 1, weights, chains) / 2
    return Errors(float(mean.max()), float(sd.max()), float(np.max(limits)))


def standard_error(influence: Array, weights: Array, chains: int) -> Array:
    totals = influence * weights
    if chains < len(weights):
        totals = totals.reshape(len(totals), -1, chains).sum(axis=1)
    return np.sqrt(np.einsum("ij,ij->i", totals, totals))


def disagreement(values: Array, weights: Array, chains: int) -> float:
    """The largest gap in a mean or a variance between the two halves of the draws, in standard errors."""
    z, half = standardise(values, weights), len(weights) // 2
    gaps = []
    for quantity in (z, z * z):
        means, variances = [], []
        for own in (slice(half), slice(half, None)):
            share = weights[own] / weights[own].sum()
            means.append(quantity[:, own] @ share)
            variances.append(standard_error(quantity[:, own] - means[-1][:, None], share, chains) ** 2)
        gaps.append(np.abs(means[0] - means[1]) / np.sqrt(variances[0] + variances[1]))
    return float(np.max(gaps))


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
