"""Gaussian integrals over the latent field, by whichever solver suits its sparsity."""

from collections.abc import Iterator, Sequence

import numpy as np

from jointinla.algebra.forms import Constraints, Forms
from jointinla.algebra.solvers.arrow import ArrowSolver, Partition
from jointinla.algebra.solvers.general import SparseSolver
from jointinla.algebra.solvers.protocol import Solver
from jointinla.errors import ArgumentError

SOLVERS = ("auto", "arrow", "sparse")
_WIDEST = 700  # a dense matrix of lanes this wide takes 125 MB
_STEPS_PER_ENTRY = 50  # below this, no other split or solver can be much quicker


def choose(forms: Forms, coefficients: int, terms: Sequence[slice], constraints: Constraints, kind: str) -> Solver:
    """A solver for a field of `coefficients` nodes followed by latent `terms`."""
    nodes = terms[-1].stop if terms else coefficients
    if constraints.rows.shape[0] and kind == "arrow":
        raise ArgumentError("The arrow solver takes no constraints, and this model has some. Use solver='auto'.")
    if constraints.rows.shape[0] or (kind == "sparse" and nodes):
        return SparseSolver(forms, nodes, coefficients, constraints)
    fitting = []
    for partition in _partitions(forms, coefficients, terms, nodes):
        if partition.widest <= _WIDEST:
            fitting.append(partition)
            if partition.steps <= _STEPS_PER_ENTRY * len(forms.value):
                return ArrowSolver(forms, partition)
    arrow = [ArrowSolver(forms, min(fitting, key=lambda partition: partition.steps))] if fitting else []
    if kind == "arrow" and not arrow:
        raise ArgumentError("This model's random effects do not split into small blocks. Use solver='auto'.")
    solvers: list[Solver] = [*arrow] if kind == "arrow" else [*arrow, SparseSolver(forms, nodes, coefficients)]
    return min(solvers, key=lambda solver: solver.cost)


def _partitions(forms: Forms, coefficients: int, terms: Sequence[slice], nodes: int) -> Iterator[Partition]:
    """Split with only the coefficients in the head, then move the terms there one by one, smallest first."""
    head = np.append(np.arange(coefficients), nodes)
    yield Partition(forms, head, nodes)
    for term in sorted(terms, key=lambda term: term.stop - term.start)[:-1]:
        head = np.append(np.arange(term.start, term.stop), head)
        if len(head) <= _WIDEST:
            yield Partition(forms, head, nodes)
