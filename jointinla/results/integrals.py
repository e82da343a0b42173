"""Averages of an inverse link over a normal predictor, for whole arrays of its means and sds."""

from collections.abc import Callable

import numpy as np
from scipy import interpolate, ndimage, special

from jointinla.model.arrays import Array
from jointinla.model.families import Family
from jointinla.model.links import LINKS, ProbabilityLink

_REACH = 5.5  # in sds
_BEND = 2.0  # the inverse of a probability link bends within about this distance of zero
_HERMITE = special.roots_hermitenorm(24)
_TABLE, _FINE = (49, 25), (768, 384)
_CLOSED_FORMS: dict[str, Callable[[Array, Array], Array]] = {
    "identity": lambda mean, sd: mean,
    "log": lambda mean, sd: mean + sd**2 / 2,
    "probit": lambda mean, sd: mean / np.sqrt(1 + sd**2),
}


def marginal_mean(family: Family, parameters: Array, mean: Array, sd: Array) -> Array:
    """The response's mean. Each of the family's parameters broadcasts against `mean`."""
    if isinstance(LINKS[family.link], ProbabilityLink):
        nodes, weights = _stretched(mean, sd, 0, 0.35)
        return np.asarray(np.einsum("k...,k...->...", family.mean(nodes, *parameters), weights))
    scores, weights = _HERMITE
    nodes = mean + np.multiply.outer(scores, np.broadcast_to(sd, mean.shape))
    return np.tensordot(weights / weights.sum(), family.mean(nodes, *parameters), 1)


def marginal_predictor(link: str, mean: Array, sd: Array) -> Array:
    """The link of the average inverse link."""
    if link in _CLOSED_FORMS:
        return _CLOSED_FORMS[link](mean, sd)
    own = LINKS[link]
    if not isinstance(own, ProbabilityLink):
        return own.link(sum(w * own.inverse(mean + sd * z) for z, w in zip(*_HERMITE, strict=True)) / _HERMITE[1].sum())
    if mean.size <= np.prod(_TABLE):
        return _by_quadrature(own, mean, sd)
    # A smooth function of two numbers, which is far cheaper to look up than to integrate for every cell.
    places = np.arcsinh(mean / np.hypot(1, sd)), np.arcsinh(5 * sd)
    axes = [np.linspace(x.min(), x.max() + 1e-3, size) for x, size in zip(places, _TABLE, strict=True)]
    sds = np.sinh(axes[1]) / 5
    means = np.outer(np.sinh(axes[0]), np.hypot(1, sds))
    spline = interpolate.RectBivariateSpline(*axes, _by_quadrature(own, means, sds))
    fine = spline(*(np.linspace(axis[0], axis[-1], size) for axis, size in zip(axes, _FINE, strict=True)))
    cells = [(x - a[0]) * ((size - 1) / (a[-1] - a[0])) for x, a, size in zip(places, axes, _FINE, strict=True)]
    return np.asarray(ndimage.map_coordinates(fine, cells, order=1, mode="nearest"))


def _by_quadrature(link: ProbabilityLink, mean: Array, sd: Array) -> Array:
    """In logarithms, so that a probability may round to 0 or 1. The log odds then lead back to the link's scale."""
    nodes, weights = _stretched(mean, sd, 20, 0.12, least=64)
    log_mean, log_rest = (special.logsumexp(logs + np.log(weights), axis=0) for logs in link.logs(nodes))
    grid = np.sinh(np.linspace(np.arcsinh(nodes.min() - 1), np.arcsinh(nodes.max() + 1), 4096))
    return np.asarray(np.interp(np.arcsinh(log_mean - log_rest), np.arcsinh(np.subtract(*link.logs(grid))), grid))


def _stretched(mean: Array, sd: Array, further: float, step: float, least: int = 14) -> tuple[Array, Array]:
    """The trapezoid rule on nodes that crowd around zero, where a wide normal sees the inverse link as a step.

    It reaches up to `further` more sds toward zero, which is where a tiny probability comes from.
    """
    sd = np.maximum(sd, 1e-6)
    nearest = mean - np.clip(mean, -further * sd, further * sd)
    low = np.arcsinh((np.minimum(mean, nearest) - _REACH * sd) / _BEND)
    span = np.arcsinh((np.maximum(mean, nearest) + _REACH * sd) / _BEND) - low
    steps = np.minimum(step, 0.9 * sd / np.hypot(_BEND, mean))  # the normal itself must be resolved too
    count = int(np.clip(np.max(span / steps), least, 4 * least))
    growth = np.exp(low + np.multiply.outer(np.linspace(0, 1, count), span))
    decay = 1 / growth
    nodes = (growth - decay) * (_BEND / 2)
    weights = np.exp(-0.5 * ((nodes - mean) / sd) ** 2) * (growth + decay)
    return nodes, weights / weights.sum(axis=0)
