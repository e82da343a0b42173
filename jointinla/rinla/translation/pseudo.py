"""Pseudo-observations: rows such as `0 = predictor - u`, with next to no noise, which make `u` stand for a predictor.

Solving them for `u` gives the model that a copy of the predictor would, with no huge precision left in it.
"""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.stacked_scales import Seen
from jointinla.model.model import Outcome
from jointinla.rinla.translation.independent import Independent
from jointinla.rinla.translation.latent import Latent

NEGLIGIBLE = 0.01  # noise of this share of a spread adds a ten-thousandth to its variance


class Equations(NamedTuple):
    """Each of `nodes`, which are R-INLA's, is its row of `matrix` times the other nodes, plus its offset."""

    family: Array  # whose row it was
    nodes: Array
    sds: Array  # of the node's own prior
    weights: Array  # that it had in the row
    matrix: sparse.csr_array
    offset: Array


def solve(latent: Latent, outcomes: Sequence[Outcome], noises: Mapping[int, float]) -> Equations:
    """The outcomes are on R-INLA's nodes, and `noises` are the sds of the Gaussian ones that fix theirs."""
    found = [_none(latent.size)]
    free = [own for j, own in enumerate(outcomes) if j not in noises and len(own.response)]
    taken = np.zeros(latent.size, bool)
    for j in sorted(noises, key=noises.__getitem__):
        louder = [outcomes[k] for k in noises if noises[k] * NEGLIGIBLE > noises[j] and len(outcomes[k].response)]
        spread = min((Seen(own, len(latent.columns)).spread.residual_sd for own in free + louder), default=0)
        own = _solved(latent, j, outcomes[j], noises[j], spread, taken)
        if own is not None and _is_ordered(latent, _joined([*found, own])):
            found.append(own)
            taken[own.nodes] = True
    return _joined(found)


def dependencies(latent: Latent, equations: Equations) -> dict[str, set[str]]:
    """For each term, those that its nodes are functions of."""
    needs = {name: {latent.copies[name].source} if name in latent.copies else set() for name in latent.terms}
    names, stops = list(latent.terms), [own.stop for own in latent.slices.values()]
    entries = equations.matrix.tocoo()
    of_terms = entries.col >= len(latent.columns)
    pairs = np.searchsorted(stops, [equations.nodes[entries.row[of_terms]], entries.col[of_terms]], "right")
    for solved, other in set(zip(*pairs.tolist(), strict=True)):
        needs[names[solved]].add(names[other])
    return needs


def _solved(
    latent: Latent, family: int, outcome: Outcome, noise: float, spread: float, taken: Array
) -> Equations | None:
    """Find each row a node of a loose iid term that is in no other. None if a row has none, or its noise matters."""
    (part,), size = outcome.parts, len(outcome.response)
    row, node = np.repeat(np.arange(size), np.diff(part.design.indptr)), part.design.indices
    once = (np.bincount(node, minlength=latent.size) == 1) & ~taken
    entry, sds = np.full(size, -1), np.zeros(size)
    loose = [(own.held_sd, name) for name, own in latent.terms.items() if isinstance(own, Independent) and own.held_sd]
    for sd, name in sorted(loose, reverse=True):
        own = (latent.slices[name].start <= node) & (node < latent.slices[name].stop)
        alone = np.bincount(row[own], minlength=size) == 1
        sharp = noise <= NEGLIGIBLE * min(spread, sd) * np.abs(part.design.data)
        chosen = np.flatnonzero(own & alone[row] & once[node] & sharp & (entry[row] < 0))
        entry[row[chosen]], sds[row[chosen]] = chosen, sd
    if not size or (entry < 0).any():
        return None
    weights, rest = part.design.data[entry], part.design.copy()
    rest.data /= -weights[row]
    rest.data[entry] = 0
    rest.eliminate_zeros()
    return Equations(np.full(size, family), node[entry], sds, weights, rest, (outcome.working - part.offset) / weights)


def _is_ordered(latent: Latent, equations: Equations) -> bool:
    """Whether no solved term depends on itself."""
    try:
        TopologicalSorter(dependencies(latent, equations)).prepare()
    except CycleError:
        return False
    return True


def _none(size: int) -> Equations:
    whole, real = np.zeros(0, int), np.zeros(0)
    return Equations(whole, whole, real, real, sparse.csr_array((0, size)), real)


def _joined(parts: Sequence[Equations]) -> Equations:
    if len(parts) == 1:
        return parts[0]
    family, nodes, sds, weights, matrices, offsets = zip(*parts, strict=True)
    vectors = map(np.concatenate, (family, nodes, sds, weights))
    return Equations(*vectors, sparse.vstack(matrices, format="csr"), np.concatenate(offsets))  # type: ignore[call-arg]
