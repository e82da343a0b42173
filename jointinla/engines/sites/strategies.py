"""The latent marginals given theta: the Gaussian one, corrected in its mean, its sd and its skewness."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.special import softmax

from jointinla.engines.quadrature import rules
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.system import Sites, System
from jointinla.model.arrays import Array, chunks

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
    for chosen, signs, rows, moves in nudged(laplace, system, sites, nodes, _COLOURS):
        skewness[chosen] = signs * (rows @ (third * moves * moves * moves))
    move = (moved - mean) / sd
    return np.array([move, np.zeros_like(sd), skewness, move])[:, nodes]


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
    designs = [reduce(add, (abs(part.design) for part in own.parts)) for own in laplace.structure.likelihood.outcomes]
    touched = sparse.csr_array(sparse.vstack(designs).T)
    for block in (block for block in model.effects if nodes.start <= block.start < nodes.stop):
        order = np.argsort(mean[block.nodes, 0][:: block.size])  # and not that of their ids
        for colour in range(min(block.levels, colours)):
            firsts = block.start + block.size * order[colour::colours]
            rows = sum(touched[firsts + j] for j in range(block.size)) > 0
            groups += [(firsts + j, rows) for j in range(block.size)]
    for field in (field for field in model.fields if nodes.start <= field.start < nodes.stop):
        own = np.arange(field.start, field.nodes.stop)
        if len(own) <= colours:
            groups += [(node, every) for node in own[:, None]]
        else:  # a node in a smooth stretch pools many rows, and is nearly normal; any other accounts for its own rows
            groups += [(own[colour::colours], touched[own[colour::colours]] > 0) for colour in range(colours)]
    count = eta.shape[1]
    together = max(1, min(system.width // count, len(groups)))  # so that few thetas still fill the solver's lanes
    columns = np.tile(np.arange(count), together)
    if together > 1:
        system, sites = system.take(columns), Sites(*(own[:, columns] for own in sites))
    for first in range(0, len(groups), together):
        turn = [
            (chosen, (-1.0) ** np.arange(len(chosen))[:, None], rows, slice(j * count, (j + 1) * count))
            for j, (chosen, rows) in enumerate(groups[first : first + together])
        ]
        for chosen, signs, _, own in turn:
            system.on_nodes.linear[chosen, own] = signs / sd[chosen]
        moved = system.means(sites)[1]
        system.on_nodes.linear[:] = 0
        yield from ((chosen, signs, rows, moved[:, own] - eta) for chosen, signs, rows, own in turn)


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
