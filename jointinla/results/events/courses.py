"""Each person's chance of each cause from a landmark on, for each draw from the posterior."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array, chunks
from jointinla.compiler.history import History
from jointinla.compiler.landmarks import Landmark
from jointinla.compiler.new_data import naming
from jointinla.compiler.new_predictor import NewPredictor
from jointinla.compiler.observations import Observations
from jointinla.model.families.survival import RIGHT, Survival, records
from jointinla.model.model import Outcome
from jointinla.model.piecewise import Piecewise
from jointinla.results.prediction.evidence import Evidence
from jointinla.results.result import Draws

_CELLS_AT_ONCE = 2**18
_SHARING_CELLS = 16  # within each, competing hazards are taken to keep their ratio
_MOST_CELLS = 64
_CERTAIN = 700.0  # a cumulative hazard


class Chances(NamedTuple):
    """Of some people."""

    incidence: Array  # by person, time, cause and draw
    weights: Array  # by person and draw


def chances(known: Landmark, at: Array, latent: Callable[[Array], Draws], draws: int) -> Iterator[Chances]:
    """A few people at a time. `latent` gives draws that hold some of the fitted nodes, and those of all fields."""
    compiled, grid, ahead = known.compiled, _grid(known, at), []
    for name in known.causes:
        rows = known.current(name)
        with naming(name):
            y = records(np.full(len(rows), grid[-1]), RIGHT, entry=known.time)
            ahead.append(compiled.observed[name].on_rows(y, rows, grid))
    history = History(compiled, known.data, [piece for seen in ahead for piece in seen.every_piece], known)
    evidence = Evidence.of(
        compiled.model, latent(history.fitted_nodes()), history.fields, history, draws, not known.fitted
    )
    scalars, units = compiled.model.scalar_values(evidence.theta), history.units(ahead[0].rows)
    hazards = [_Ahead(known, seen, history, grid) for seen in ahead]
    for people in chunks(len(units), scalars.shape[1] * max(own.cells for own in hazards), _CELLS_AT_ONCE):
        steps = np.stack([own.steps(people, evidence, scalars) for own in hazards], axis=2)
        yield Chances(incidence(steps)[:, np.searchsorted(grid, at)], evidence.weights[units[people]])


def incidence(steps: Array) -> Array:
    """At the ends of some cells of time, from the hazards' integrals over each. The axes are person, cell and cause."""
    total = steps.sum(axis=2, keepdims=True)
    found = -np.expm1(-np.cumsum(np.insert(total, 0, 0, axis=1), axis=1))
    if steps.shape[2] == 1:
        return np.asarray(found)
    return np.cumsum(np.insert(np.diff(found, axis=1) * steps / np.maximum(total, 1e-300), 0, 0, axis=1), axis=1)


class _Ahead:
    """One cause's hazard."""

    def __init__(self, known: Landmark, seen: Observations, history: History, grid: Array) -> None:
        compiled, name, self._grid = known.compiled, seen.design.submodel.name, grid
        self._outcome = seen.outcome(
            lambda pieces: NewPredictor(compiled, pieces, history.fields, history).parts,
            next(own.scalars for own in compiled.model.outcomes if own.name == name),
            compiled.layout.baseline_nodes(name),
        )
        times = seen.follow_up.rule.time if seen.follow_up else grid
        self._cell = np.searchsorted(grid[1:-1], times)
        self.cells = max(len(grid), len(times) // len(seen.rows))

    def steps(self, people: slice, evidence: Evidence, scalars: Array) -> Array:
        """Its integral over each cell of the grid, by person, cell and draw."""
        whole, grid = self._outcome, self._grid
        with np.errstate(all="ignore"):
            if isinstance(whole, Piecewise):
                own, first = whole.of_records(people), whole.starts[people.start]
                terms = -own.log_density(_predictor(own, evidence, scalars), scalars)
                keys = own.record * len(grid) + self._cell[first : first + len(terms)]
                starts = np.flatnonzero(np.diff(keys, prepend=-1))
                found = np.zeros((len(own.records.response) * len(grid), terms.shape[1]))
                found[keys[starts]] = np.add.reduceat(terms, starts)
                found = found.reshape(-1, len(grid), terms.shape[1])[:, :-1]
            else:
                assert isinstance(whole.family, Survival)
                eta = _predictor(whole.keep(np.arange(len(whole.response))[people]), evidence, scalars)[:, None]
                found = -np.diff(whole.family.log_survival(grid[:, None], eta, scalars[list(whole.scalars)]), axis=1)
        return np.asarray(np.fmin(found, _CERTAIN).clip(0))


def _predictor(outcome: Outcome, evidence: Evidence, scalars: Array) -> Array:
    used = np.unique(np.concatenate([part.design.indices for part in outcome.parts]))
    return outcome.on_nodes(used).predictor(evidence.nodes(used), scalars)


def _grid(known: Landmark, at: Array) -> Array:
    """The ends of the cells. None is longer than half the fitted follow-up, unless that takes too many."""
    reach, span = at.max() - known.time, known.compiled.observed[known.causes[0]].response[:, 0].max()
    shares = np.linspace(0, 1, int(min(2 * reach / span, _MOST_CELLS)) + 2)[:-1]
    if len(known.causes) > 1:
        shares = np.append(shares, np.linspace(0, 1, _SHARING_CELLS, endpoint=False) ** 2)
    return np.unique(np.append(known.time + reach * shares, at))
