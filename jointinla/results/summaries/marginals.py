"""Posterior densities of single parameters."""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines import skewed, weighted
from jointinla.engines.posterior import Moments
from jointinla.errors import ArgumentError
from jointinla.model.domains import REAL, Domain
from jointinla.results.summaries import mixtures

_POINTS = 256
_REACH = 2e-4  # the probability that a kernel estimate may leave out at each end


def mixture_density(moments: Moments, weights: Array) -> tuple[Array, Array]:
    """Of the one mixture in `moments`."""
    if not moments.variance.any():
        return smoothed_density(moments.mean[0], weights, REAL)
    (mean,), (sd,), own = mixtures.standardised(moments, weights)
    own, weights = mixtures.pooled(own, weights)
    reach = skewed.from_normal(np.array([[-3.5], [3.5]]), skewed.shape(skewed.skewness(own)))
    ends = own.mean + reach * np.sqrt(own.variance)
    (low, _), (_, high) = weighted.quantiles(ends, weights, np.array([0.005, 0.995]))
    z = _grid(low, high, 0, 1)
    return mean + sd * z, mixtures.Components.of(own).density(z, weights) / sd


def smoothed_density(values: Array, weights: Array, domain: Domain) -> tuple[Array, Array]:
    """A kernel estimate that keeps the draws' variance. Kernels are reflected at the ends of the parameter's range."""
    bounds = [end for end in (domain.low, domain.high) if np.isfinite(end)]
    (mean,), (sd,) = weighted.mean_and_sd(values[None], weights)
    levels = np.array([_REACH, 0.25, 0.5, 0.75, 1 - _REACH])
    ((first, lower, median, upper, last),) = weighted.quantiles(values[None], weights, levels)
    if upper == lower:
        raise ArgumentError(f"The engine left this parameter at the one value {median:g}, so it has no density.")
    width = min(sd, (upper - lower) / 1.35) * (weights @ weights) ** 0.2
    low, high = max([first - 2 * width, *bounds[:1]]), min([last + 2 * width, *bounds[1:]])
    centres = mean + (values - mean) * np.sqrt(max(0, 1 - (width / sd) ** 2))
    # Draws that are much closer than a kernel's width share one kernel.
    cell = np.searchsorted(_grid(low - 4 * width, high + 4 * width, median, upper - lower, 4 * _POINTS), centres)
    total = np.bincount(cell, weights)
    kept = np.flatnonzero(total > 1e-14)
    kernels = mixtures.Components(np.bincount(cell, weights * centres)[kept] / total[kept], np.array(1 / width), None)
    x = _grid(low, high, median, upper - lower)
    return x, np.sum([kernels.density(at, total[kept]) for at in (x, *(2 * b - x for b in bounds))], axis=0)


def _grid(low: float, high: float, centre: float, scale: float, points: int = _POINTS) -> Array:
    """Closest near the centre, so that a long tail does not leave the peak between two points."""
    steps = np.linspace(np.arcsinh((low - centre) / scale), np.arcsinh((high - centre) / scale), points)
    return np.asarray(np.clip(centre + scale * np.sinh(steps), low, high))
