"""The latent marginals given theta: the Gaussian one, corrected in its mean, its sd and its skewness."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from jointinla.algebra.arrays import Array, chunks
from jointinla.engines.quadrature import rules
from jointinla.engines.sites.influence import influences
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.system import Sites

# For some nodes and each theta: the mean's move in sds, the log of the factor on the sd, the skewness, and that
# part of the move which the expansion gives.
Strategy = Callable[[SiteLaplace, Array, slice], Array]

MOST_PINNED = 2000  # random effects; the Laplace strategy's cost grows as their square

_COLOURS = 16
_PIN = 1e4  # a pinned node's precision over its own
_PIN_LEVELS, _PIN_REACH = (3, 8, 8), 7.0  # of the rule in each round, and in sds
_SETTLED = 0.1  # the change in the log of an sd
_SKEWED = 0.15
_CELLS_AT_ONCE = 2**20


def gaussian(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    return np.zeros((4, nodes.stop - nodes.start, theta.shape[1]))


def simplified_laplace(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    """The expansion to third order of Rue, Martino and Chopin (2009)."""
    system = laplace.system(theta)
    fitted = laplace.fit_sites(system)
    (third, move), sites = fitted.departure(), fitted.sites
    (mean, sd), (moved, _) = system.nodes(sites), system.nodes(sites._replace(linear=sites.linear + move))
    skewness = np.zeros_like(mean)
    for own in influences(system, sites, nodes, _COLOURS):
        skewness[own.nodes] = own.sums @ (third[own.rows] * own.moves * own.moves * own.moves)
    move = (moved - mean) / sd
    return np.array([move, np.zeros_like(sd), skewness, move])[:, nodes]


def full_laplace(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    """Pin each node at some values in turn, and take the Laplace step over the rest (Tierney and Kadane, 1986)."""
    found = simplified_laplace(laplace, theta, nodes)
    if nodes.stop - nodes.start <= MOST_PINNED:
        found[:3] = _pinned(laplace, theta, np.arange(nodes.start, nodes.stop), found[0])
    return found


def adaptive(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    """The expansion, mended by pins at the mean theta for the coefficients that it shows to be far from normal."""
    found = simplified_laplace(laplace, theta, nodes)
    typical = found[:3].mean(axis=2, keepdims=True)
    chosen = np.flatnonzero(np.abs(typical[2, :, 0]) > _SKEWED)
    if len(chosen) and nodes.start < len(laplace.model.coefficients.parameters):
        pinned = _pinned(laplace, theta.mean(axis=1, keepdims=True), nodes.start + chosen, typical[0, chosen])
        found[:3, chosen] += pinned - typical[:, chosen]
    return found


def _pinned(laplace: SiteLaplace, theta: Array, nodes: Array, moves: Array) -> Array:
    """The first three corrections. A separated coefficient proves much wider than it seemed, and gets finer pins."""
    found, again = np.array([moves, 0 * moves, 0 * moves]), np.arange(len(nodes))
    for level in _PIN_LEVELS:
        (move, log_factor, _), (points, log_weights) = found[:, again], _pins(level)
        z = move[..., None] + np.exp(log_factor)[..., None] * points
        weights = softmax(_log_marginals(laplace, theta, nodes[again], z) + log_weights, axis=-1)
        move = np.average(z, axis=-1, weights=weights)
        variance, third = (np.average((z - move[..., None]) ** power, axis=-1, weights=weights) for power in (2, 3))
        found[:, again] = move, np.log(variance) / 2, third / variance**1.5
        if not len(again := again[(np.abs(found[1, again] - log_factor) > _SETTLED).any(axis=1)]):
            break
    return found


def _log_marginals(laplace: SiteLaplace, theta: Array, nodes: Array, z: Array) -> Array:
    """Up to a constant, by node and theta, at `z` sds from the Gaussian mean."""
    system = laplace.system(theta)
    mean, sd = system.nodes(laplace.fit_sites(system).sites)
    node, column, _ = np.indices(z.shape).reshape(3, -1)
    node, logs = nodes[node], np.empty(z.size)
    value, precision = mean[node, column] + sd[node, column] * z.ravel(), _PIN / sd[node, column] ** 2
    for own in chunks(z.size, laplace.structure.forms.count, _CELLS_AT_ONCE, 32):
        system, cells = laplace.system(theta[:, column[own]]), (node[own], np.arange(len(node[own])))
        for part, pins in zip(system.on_nodes, Sites(value * precision, precision), strict=True):
            part[cells] = pins[own]
        fitted = laplace.fit_sites(system)
        logs[own] = system.means(fitted.sites)[0] + fitted.log_rest - precision[own] * value[own] ** 2 / 2
    return np.nan_to_num(logs, nan=-np.inf).reshape(z.shape)


def _pins(level: int) -> Array:
    """In sds, with their log weights."""
    rule = rules.table(1, level, 0)
    return np.asarray(rule[np.abs(rule[:, 0]) < _PIN_REACH].T)


STRATEGIES: dict[str, Strategy] = {
    "gaussian": gaussian,
    "simplified_laplace": simplified_laplace,
    "laplace": full_laplace,
}
