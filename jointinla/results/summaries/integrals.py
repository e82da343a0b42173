"""Averages of an inverse link over a normal predictor, for whole arrays of its means and sds."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import interpolate, ndimage, special

from jointinla.algebra.arrays import Array, chunks
from jointinla.model.families import Family
from jointinla.model.links import LINKS, ProbabilityLink

_REACH = 5.5  # in sds
_BEND = 2.0  # the inverse of a probability link bends within about this distance of zero
_HERMITE = special.roots_hermitenorm(24)
_AXES = np.linspace(-3.7, 3.7, 95), np.linspace(0, 6.2, 63)  # of the table: to 20 sds from zero, and to an sd of 50
_FINE = 1536, 768
_NODES, _CELLS_AT_ONCE = 256, 2**20
_CLOSED_FORMS: dict[str, Callable[[Array, Array], Array]] = {
    "identity": lambda mean, sd: mean,
    "log": lambda mean, sd: mean + sd**2 / 2,
    "probit": lambda mean, sd: mean / np.sqrt(1 + sd**2),
}


def marginal_mean(family: Family, parameters: Array, mean: Array, sd: Array) -> Array:
    """The response's mean. Each of the family's parameters broadcasts against `mean`."""
    if isinstance(LINKS[family.link], ProbabilityLink):
        nodes, weights = _stretched(mean, sd, 0)
        return np.asarray(np.einsum("k...,k...->...", family.mean(nodes, *parameters), weights))
    return normal_mean(lambda eta: family.mean(eta, *parameters), mean, sd)


def normal_mean(function: Callable[[Array], Array], mean: Array, sd: Array) -> Array:
    """Of a smooth function that grows no faster than an exponential."""
    scores, weights = _HERMITE
    return np.asarray(sum(w * function(mean + sd * z) for z, w in zip(scores, weights / weights.sum(), strict=True)))


def marginal_predictor(link: str, mean: Array, sd: Array) -> Array:
    """The link of the average inverse link. No cell's value depends on the others."""
    if link in _CLOSED_FORMS:
        return _CLOSED_FORMS[link](mean, sd)
    own = LINKS[link]
    if not isinstance(own, ProbabilityLink):
        return own.link(normal_mean(own.inverse, mean, sd))
    mean, sd = np.broadcast_arrays(mean, sd)
    places = np.arcsinh(mean / np.hypot(1, sd)), np.arcsinh(5 * sd)
    cells = [(x - a[0]) * ((size - 1) / (a[-1] - a[0])) for x, a, size in zip(places, _AXES, _FINE, strict=True)]
    found = np.asarray(ndimage.map_coordinates(_table(own), cells, order=1, cval=np.nan))
    beyond = np.isnan(found)
    found[beyond] = _by_quadrature(own, mean[beyond], sd[beyond])
    return found


@cache
def _table(link: ProbabilityLink) -> Array:
    """A smooth function of two numbers is far cheaper to look up than to integrate for every cell."""
    place, sd = np.meshgrid(np.sinh(_AXES[0]), np.sinh(_AXES[1]) / 5, indexing="ij")
    coarse = _by_quadrature(link, (place * np.hypot(1, sd)).ravel(), sd.ravel()).reshape(sd.shape)
    fine = (np.linspace(axis[0], axis[-1], size) for axis, size in zip(_AXES, _FINE, strict=True))
    return np.asarray(interpolate.RectBivariateSpline(*_AXES, coarse)(*fine))


def _by_quadrature(link: ProbabilityLink, mean: Array, sd: Array) -> Array:
    """In logarithms, so that a probability may round to 0 or 1. The log odds then lead back to the link's scale."""
    found = np.empty(len(mean))
    for own in chunks(len(mean), _NODES, _CELLS_AT_ONCE):
        nodes, weights = _stretched(mean[own], sd[own], 20, _NODES)
        log_mean, log_rest = (special.logsumexp(logs, b=weights, axis=0) for logs in link.logs(nodes))
        grid = np.sinh(np.linspace(-14, 14, 2**14))
        found[own] = np.interp(np.arcsinh(log_mean - log_rest), np.arcsinh(np.subtract(*link.logs(grid))), grid)
    return found


def _stretched(mean: Array, sd: Array, further: float, count: int | None = None) -> tuple[Array, Array]:
    """The trapezoid rule on nodes that crowd around zero, where a wide normal sees the inverse link as a step.

    It reaches up to `further` more sds toward zero, which is where a tiny probability comes from.
    """
    sd = np.maximum(sd, 1e-6)
    nearest = mean - np.clip(mean, -further * sd, further * sd)
    low = np.arcsinh((np.minimum(mean, nearest) - _REACH * sd) / _BEND)
    span = np.arcsinh((np.maximum(mean, nearest) + _REACH * sd) / _BEND) - low
    if count is None:
        steps = np.minimum(0.35, 0.9 * sd / np.hypot(_BEND, mean))  # the normal itself must be resolved too
        count = int(np.clip(np.max(span / steps), 14, 56))
    growth = np.exp(low + np.multiply.outer(np.linspace(0, 1, count), span))
    decay = 1 / growth
    nodes = (growth - decay) * (_BEND / 2)
    weights = np.exp(-0.5 * ((nodes - mean) / sd) ** 2) * (growth + decay)
    return nodes, weights / weights.sum(axis=0)
