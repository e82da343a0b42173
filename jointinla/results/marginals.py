"""Posterior densities of single parameters."""

import numpy as np

from jointinla.engines import weighted
from jointinla.model.arrays import Array

_POINTS = 256
_REACH = np.array([2e-4, 1 - 2e-4])
_CELLS_AT_ONCE = 2**20


def mixture_density(means: Array, variances: Array, weights: Array) -> tuple[Array, Array]:
    kept = weights > 1e-12
    means, sds, weights = means[kept], np.sqrt(variances[kept]), weights[kept]
    (low, _), (_, high) = weighted.quantiles(
        np.array([means - 3 * sds, means + 3 * sds]), weights, np.array([0.01, 0.99])
    )
    x = np.linspace(low - 0.1 * (high - low), high + 0.1 * (high - low), _POINTS)
    return x, _mix(x, means, sds, weights)


def smoothed_density(values: Array, weights: Array, kind: str) -> tuple[Array, Array]:
    """A kernel estimate that keeps the draws' variance. Kernels are reflected at the ends of the parameter's range."""
    bounds = {"cor": [-1, 1], "sd": [0], "family": [0]}.get(kind, [])
    (mean,), (sd,) = weighted.mean_and_sd(values[None], weights)
    ((first, lower, upper, last),) = weighted.quantiles(
        values[None], weights, np.array([_REACH[0], 0.25, 0.75, _REACH[1]])
    )
    width = min(sd, (upper - lower) / 1.35) * (weights @ weights) ** 0.2
    centres = mean + (values - mean) * np.sqrt(max(0, 1 - (width / sd) ** 2))
    x = np.linspace(max([first - 2 * width, *bounds[:1]]), min([last + 2 * width, *bounds[1:]]), _POINTS)
    widths = np.full(len(values), width)
    return x, np.sum([_mix(at, centres, widths, weights) for at in (x, *(2 * bound - x for bound in bounds))], axis=0)


def _mix(x: Array, means: Array, sds: Array, weights: Array) -> Array:
    heights = weights / (sds * np.sqrt(2 * np.pi))
    chunks = np.array_split(x, min(len(x), 1 + len(x) * len(means) // _CELLS_AT_ONCE))
    return np.concatenate([np.exp(-0.5 * ((chunk[:, None] - means) / sds) ** 2) @ heights for chunk in chunks])
