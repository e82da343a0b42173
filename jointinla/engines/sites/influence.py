"""The covariances of nodes with the predictors of the rows that they account for."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.engines.sites.system import Sites, System


class Influence(NamedTuple):
    """`moves` are the covariances of some rows' predictors with a node, per sd of that node."""

    nodes: Array
    rows: Array | slice
    moves: Array
    sums: sparse.csr_array  # adds up the moves of each node. Where it holds -1, they have the opposite sign.


def influences(system: System, sites: Sites, nodes: slice, colours: int) -> Iterator[Influence]:
    """A coefficient accounts for all rows, and so does a node of a field of at most `colours`. Others, for their own.

    A node in a smooth stretch of a larger field pools many rows beside its own, but is then nearly normal.
    """
    model, (mean, sd), eta = system.structure.field.model, system.nodes(sites), system.means(sites)[1]
    fields = [np.arange(own.start, own.nodes.stop) for own in model.fields if nodes.start <= own.start < nodes.stop]
    alone = np.concatenate(
        [np.arange(len(model.coefficients.parameters))[nodes], *(own for own in fields if len(own) <= colours)]
    )
    every = sparse.csr_array(np.ones((1, len(eta))))
    groups = [(node, every) for node in alone[:, None]]
    if nodes.stop > len(model.coefficients.parameters):
        outcomes = system.structure.likelihood.outcomes
        touched = sparse.csr_array(
            sparse.vstack([reduce(add, (abs(p.design) for p in own.parts)) for own in outcomes]).T
        )
        for block in (block for block in model.effects if nodes.start <= block.start < nodes.stop):
            order = np.argsort(mean[block.nodes, 0][:: block.size])  # and not that of their ids
            for colour in range(min(block.levels, colours)):
                firsts = block.start + block.size * order[colour::colours]
                rows = sum(touched[firsts + j] for j in range(block.size)) > 0
                # Many levels are nudged at once. They barely feel each other, and alternating signs cancel the rest.
                signed = sparse.diags_array((-1.0) ** np.arange(len(firsts))) @ rows
                groups += [(firsts + j, signed) for j in range(block.size)]
        for own in (own for own in fields if len(own) > colours):
            found = touched[own]
            node, rows = np.repeat(own, np.diff(found.indptr)), found.indices
            sums = sparse.csr_array((np.ones(len(rows)), np.arange(len(rows)), found.indptr), (len(own), len(rows)))
            yield Influence(own, rows, (_products(system, sites, rows, node) - eta[rows] * mean[node]) / sd[node], sums)
    yield from _nudged(system, sites, groups, eta, sd)


def _nudged(
    system: System, sites: Sites, groups: list[tuple[Array, sparse.csr_array]], eta: Array, sd: Array
) -> Iterator[Influence]:
    """The covariances are how far a nudge to the nodes moves the predictors."""
    count = eta.shape[1]
    together = max(1, min(system.width // count, len(groups)))  # so that few thetas still fill the solver's lanes
    if together > 1:
        columns = np.tile(np.arange(count), together)
        system, sites = system.take(columns), Sites(*(own[:, columns] for own in sites))
    places = [slice(j * count, (j + 1) * count) for j in range(together)]
    for first in range(0, len(groups), together):
        turn = list(zip(groups[first : first + together], places, strict=False))
        for (chosen, _), place in turn:
            system.on_nodes.linear[chosen, place] = (-1.0) ** np.arange(len(chosen))[:, None] / sd[chosen]
        moved = system.means(sites)[1]
        system.on_nodes.linear[:] = 0
        yield from (Influence(chosen, slice(None), moved[:, place] - eta, sums) for (chosen, sums), place in turn)


def _products(system: System, sites: Sites, rows: Array, nodes: Array) -> Array:
    """The mean of each row's predictor times a node in it. A field's nodes are too tied to be nudged together."""
    predictors, basis = system.structure.predictors, system.structure.field.basis
    stacked = sparse.vstack(
        [*predictors.parts, sparse.hstack([basis, sparse.csr_array((basis.shape[0], 1))])], format="csr"
    )
    left = np.add.outer(predictors.rows * np.arange(len(predictors.parts)), rows)
    right = np.broadcast_to(predictors.rows * len(predictors.parts) + nodes, left.shape)
    expected = system.integrate(sites, system.solver.prepare(Forms.products(stacked, left.ravel(), right.ravel())))[1]
    multipliers = predictors.multipliers(system.weighing.values)
    return np.asarray(np.einsum("krb,kb->rb", expected.reshape(*left.shape, multipliers.shape[1]), multipliers))
