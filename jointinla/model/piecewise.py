"""An outcome whose observations are survival records, and whose rows are the pieces of their follow-up."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.model.model import Outcome


@dataclass(frozen=True, eq=False)
class Piecewise(Outcome):
    """Engines see only the pieces. Their log densities add up to that of their record."""

    records: Outcome  # its predictor lacks the baseline hazard, which its family takes as parameters
    record: Array  # of each piece
    baseline: Array  # the nodes of the log baseline hazard


def as_observed(outcome: Outcome, scalars: Array, nodes: Callable[[Array], Array]) -> tuple[Outcome, Array]:
    """With a row for each observation, and the values of its scalars. `nodes` gives the draws of some nodes."""
    if not isinstance(outcome, Piecewise):
        return outcome, scalars
    places = tuple(range(len(scalars), len(scalars) + len(outcome.baseline)))
    return replace(outcome.records, scalars=places), np.vstack([scalars, nodes(outcome.baseline)])


def by_row(outcome: Outcome, of_observations: Array) -> Array:
    """For each row, its observation's value."""
    return of_observations[outcome.record] if isinstance(outcome, Piecewise) else of_observations


def unsplit(outcome: Outcome) -> Outcome:
    """With a row for each observation."""
    return outcome.records if isinstance(outcome, Piecewise) else outcome


def observation_count(outcome: Outcome) -> int:
    return len(unsplit(outcome).response)
