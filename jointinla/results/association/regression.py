"""The slopes of a predictor on normal covariates: a closed form, the same at every value of theirs."""

from collections.abc import Sequence

import numpy as np

from jointinla.algebra.arrays import Array, chunks
from jointinla.results.association.predictors import Key, Parameters, Predictors

_CELLS_AT_ONCE = 2**17


def mean_slopes(predictors: Predictors, parameters: Parameters, covariates: Sequence[str]) -> Array:
    """For each draw, averaged over subjects. The outcome is the first predictor."""
    noise = [parameters.of_family[name][0] ** 2 for name in covariates]
    total = np.zeros((len(noise), parameters.size))
    for rows in chunks(len(predictors.counts), parameters.size, _CELLS_AT_ONCE):
        total += [predictors.counts[rows] @ slope for slope in _regress(predictors.moments(parameters, rows), noise)]
    return np.asarray(total / predictors.counts.sum())


def _regress(upper: dict[Key, Array], noise: Sequence[Array]) -> list[Array]:
    """Gaussian elimination on whole arrays, since LAPACK is slow on many tiny systems. `upper` is overwritten."""
    last = len(noise)
    for b in range(1, last + 1):
        upper[b, b] += noise[b - 1]
    for pivot in range(last, 1, -1):
        for b in range(1, pivot):
            ratio = upper[b, pivot] / upper[pivot, pivot]
            for a in range(b + 1):
                upper[a, b] -= ratio * upper[a, pivot]
    slopes: list[Array] = []
    for b in range(1, last + 1):
        for a, slope in enumerate(slopes, 1):
            upper[0, b] -= upper[a, b] * slope
        slopes.append(upper[0, b] / upper[b, b])
    return slopes
