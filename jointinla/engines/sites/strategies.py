"""The latent marginals given theta: the Gaussian one, corrected in its mean, its sd and its skewness."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy import sparse

from jointinla.engines.posterior import Moments, Points, Rowwise
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.system import Sites, System
from jointinla.model.arrays import Array

# For some nodes and each theta: the mean's move in sds, the log of the factor on the sd, and the skewness.
Strategy = Callable[[SiteLaplace, Array, slice], Array]

MOST_PINNED = 2000  # random effects; the Laplace strategy's cost grows as their square

_THETAS = 32
_COLOURS = 16
_PIN = 1e4  # a pinned node's precision over its own
_PIN_POINTS = 7
_CELLS_AT_ONCE = 2**20


def gaussian(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    return np.zeros((3, nodes.stop - nodes.start, theta.shape[1]))


def simplified_laplace(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    """The expansion to third order of Rue, Martino and Chopin (2009)."""
    system = laplace.system(theta)
    fitted = laplace.fit_sites(system)
    (third, move), sites = fitted.departure(), fitted.sites
    (mean, sd), (moved, _) = system.nodes(sites), system.nodes(sites._replace(linear=sites.linear + move))
    skewness = np.zeros_like(mean)
    for chosen, signs, rows, moves in nudged(laplace, system, sites, nodes, _COLOURS):
        skewness[chosen] = signs * (rows @ (third * moves**3))
    return np.array([(moved - mean) / sd, np.zeros_like(sd), skewness])[:, nodes]


def nudged(
    laplace: SiteLaplace, system: System, sites: Sites, nodes: slice, colours: int
) -> Iterator[tuple[Array, Array, sparse.csr_array, Array]]:
    """Some nodes, with signs and the rows that each accounts for; and the covariances of the predictors with them.

    The covariances are per sd of a node, and are how far a nudge to it moves the predictors. Many levels are nudged
    at once: they barely feel each other, and alternating signs cancel what they do feel.
    """
    model, (mean, sd), eta = laplace.model, system.nodes(sites), system.means(sites)[1]
    every = sparse.csr_array(np.ones((1, len(eta))))
    groups = [(np.array([node]), every) for node in range(len(model.coefficients.parameters))[nodes]]
    touched = sparse.csr_array(reduce(add, map(abs, laplace.structure.predictors.parts)).T)
    for block in (block for block in model.effects if nodes.start <= block.start < nodes.stop):
        order = np.argsort(mean[block.nodes, 0][:: block.size])  # and not that of their ids
        for colour in range(min(block.levels, colours)):
            firsts = block.start + block.size * order[colour::colours]
            rows = sum(touched[firsts + j] for j in range(block.size)) > 0
            groups += [(firsts + j, rows) for j in range(block.size)]
    for chosen, rows in groups:
        signs = (-1.0) ** np.arange(len(chosen))[:, None]
        system.on_nodes.linear[chosen] = signs / sd[chosen]
        moves = system.means(sites)[1] - eta
        system.on_nodes.linear[chosen] = 0
        yield chosen, signs, rows, moves


def full_laplace(laplace: SiteLaplace, theta: Array, nodes: slice) -> Array:
    """Pin each node at some values in turn, and take the Laplace step over the rest (Tierney and Kadane, 1986)."""
    found = simplified_laplace(laplace, theta, nodes)
    if nodes.stop - nodes.start > MOST_PINNED:
        return found
    system = laplace.system(theta)
    mean, sd = system.nodes(laplace.fit_sites(system).sites)
    points, weights = np.polynomial.hermite_e.hermegauss(_PIN_POINTS)
    z = found[0][..., None] + points
    node, column, _ = np.indices(z.shape).reshape(3, -1)
    node, logs = nodes.start + node, np.empty(z.size)
    value, precision = mean[node, column] + sd[node, column] * z.ravel(), _PIN / sd[node, column] ** 2
    step = 32 * max(1, _CELLS_AT_ONCE // 32 // laplace.structure.forms.count)
    for own in (slice(start, start + step) for start in range(0, z.size, step)):
        system, cells = laplace.system(theta[:, column[own]]), (node[own], np.arange(len(node[own])))
        for part, pins in zip(system.on_nodes, Sites(value * precision, precision), strict=True):
            part[cells] = pins[own]
        fitted = laplace.fit_sites(system)
        logs[own] = system.means(fitted.sites)[0] + fitted.log_rest - precision[own] * value[own] ** 2 / 2
    logs = np.nan_to_num(logs, nan=-np.inf).reshape(z.shape) + points**2 / 2
    weights = weights * np.exp(logs - logs.max(axis=-1, keepdims=True))
    move = np.average(z, axis=-1, weights=weights)
    variance, third = (np.average((z - move[..., None]) ** power, axis=-1, weights=weights) for power in (2, 3))
    return np.array([move, np.log(variance) / 2, third / variance**1.5])


STRATEGIES: dict[str, Strategy] = {
    "gaussian": gaussian,
    "simplified_laplace": simplified_laplace,
    "laplace": full_laplace,
}


class Corrected:
    """The latent field given theta, under a strategy.

    Corrections change slowly with theta. The coefficients' are linear in it, and the effects' are those at its mean.
    """

    def __init__(self, laplace: SiteLaplace, strategy: Strategy, points: Points) -> None:
        self._laplace, self._strategy, self.cost = laplace, strategy, laplace.cost
        self._fixed, self._centre = len(laplace.model.coefficients.parameters), points.moments()[0][:, None]
        theta, weights = points.thinned(max(_THETAS, 3 * len(self._centre)))
        found, root = self._corrections(theta, slice(0, self._fixed)), np.sqrt(weights)
        self._slopes = found * root @ np.linalg.pinv(self._regressors(theta) * root, rtol=1e-8)

    def coefficients(self, theta: Array, gaussian: Moments) -> Moments:
        return _apply(self._slopes @ self._regressors(theta), gaussian)

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        mean, root = self._laplace.coefficient_root(theta)
        move, log_factor, _ = self._slopes @ self._regressors(theta)
        return mean + move * np.linalg.norm(root, axis=1), root * np.exp(log_factor)[:, None]

    def effects(self, theta: Array) -> Moments:
        return _apply(self._of_effects, self._laplace.effects(theta))

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        """Moved, but not skewed."""
        moments = self._laplace.coefficients(self._centre)[1], self._laplace.effects(self._centre)
        moves = np.vstack([self._slopes[0, :, :1], self._of_effects[0]]) * np.sqrt(
            np.vstack([own.variance for own in moments])
        )
        return np.asarray(self._laplace.draw(theta, rng) + moves)

    def log_density(self, theta: Array) -> Array:
        return self._laplace.log_density(theta)

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        return self._laplace.rowwise(chosen)

    @cached_property
    def _of_effects(self) -> Array:
        return self._corrections(self._centre, slice(self._fixed, self._laplace.model.nodes))

    def _corrections(self, theta: Array, nodes: slice) -> Array:
        with np.errstate(all="ignore"):
            return self._strategy(self._laplace, theta, nodes)

    def _regressors(self, theta: Array) -> Array:
        return np.vstack([np.ones(theta.shape[1]), theta - self._centre])


def _apply(corrections: Array, gaussian: Moments) -> Moments:
    (move, log_factor, skewness), sd = corrections, np.sqrt(gaussian.variance)
    own = sd * np.exp(log_factor)
    return Moments(gaussian.mean + move * sd, own * own, skewness * own**3)
