"""An outcome whose observations are survival records, and whose rows are the terms of their log likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jointinla.algebra.arrays import Array, chunks
from jointinla.model.families.hazards import HAPPENED
from jointinla.model.families.steps import Stepped
from jointinla.model.families.survival import Survival
from jointinla.model.model import Outcome

_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Piecewise(Outcome):
    """Engines see only the rows. Each record has one or more, in the order of time."""

    records: Outcome  # its predictor is that at each record's end, and lacks the baseline hazard
    record: Array  # of each row
    baseline: Array  # the nodes of the log baseline hazard

    @cached_property
    def starts(self) -> Array:
        """Where each record's rows begin, and where the last ends."""
        return np.searchsorted(self.record, np.arange(len(self.records.response) + 1))

    def censored(self) -> Piecewise:
        """Without its events, so that the log densities are minus the hazard's integral."""
        response = self.response.copy()
        response[:, HAPPENED] = 0
        return replace(self, response=response)

    def of_records(self, chosen: slice) -> Piecewise:
        start, stop, _ = chosen.indices(len(self.records.response))
        own = self.keep(rows := np.arange(self.starts[start], self.starts[stop]))
        return replace(own, records=self.records.keep(np.arange(start, stop)), record=self.record[rows] - start)

    def by_record(self, of_rows: Array) -> Array:
        return np.add.reduceat(of_rows, self.starts[:-1])


def has_law(outcome: Outcome) -> bool:
    """Whether one value of the predictor gives the law of an observation, as `as_observed` needs."""
    return not isinstance(outcome, Piecewise) or isinstance(outcome.records.family, Stepped)


def as_observed(outcome: Outcome, scalars: Array, nodes: Callable[[Array], Array]) -> tuple[Outcome, Array]:
    """With a row for each observation, and the values of its scalars. `nodes` gives the draws of some nodes."""
    if not (isinstance(outcome, Piecewise) and has_law(outcome)):
        return unsplit(outcome), scalars
    steps = outcome.baseline[: len(outcome.records.family.parameters)]
    places = tuple(range(len(scalars), len(scalars) + len(steps)))
    return replace(outcome.records, scalars=places), np.vstack([scalars, nodes(steps)])


def log_likelihoods(outcome: Outcome, nodes: Array, scalars: Array) -> Array:
    """Of each observation, for a batch of fields."""
    if not isinstance(outcome, Piecewise):
        return outcome.log_density(outcome.predictor(nodes, scalars), scalars)
    parts = (outcome.of_records(own) for own in record_chunks(outcome, nodes.shape[1]))
    return np.vstack([own.by_record(own.log_density(own.predictor(nodes, scalars), scalars)) for own in parts])


def cumulative_hazards(outcome: Outcome, nodes: Array, scalars: Array) -> Array:
    """Of each survival record, from its entry to its time."""
    if isinstance(outcome, Piecewise):
        return -log_likelihoods(outcome.censored(), nodes, scalars)
    assert isinstance(outcome.family, Survival)
    given = outcome.predictor(nodes, scalars), scalars[list(outcome.scalars)]
    time, _, _, entry = outcome.columns
    return np.asarray(outcome.family.log_survival(entry, *given) - outcome.family.log_survival(time, *given))


def record_chunks(outcome: Piecewise, draws: int) -> list[slice]:
    count = len(outcome.records.response)
    return list(chunks(count, draws * len(outcome.record) // max(1, count), _CELLS_AT_ONCE))


def by_row(outcome: Outcome, of_observations: Array) -> Array:
    """For each row, its observation's value."""
    return of_observations[outcome.record] if isinstance(outcome, Piecewise) else of_observations


def unsplit(outcome: Outcome) -> Outcome:
    """With a row for each observation."""
    return outcome.records if isinstance(outcome, Piecewise) else outcome


def observation_count(outcome: Outcome) -> int:
    return len(unsplit(outcome).response)
