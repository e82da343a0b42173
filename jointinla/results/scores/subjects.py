"""How well each subject's rows are predicted from the other subjects'."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.engines import leave_out
from jointinla.engines.posterior import Posterior
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.engines.units import Units
from jointinla.errors import ArgumentError, DataError, suggest
from jointinla.model.piecewise import by_row

_FEW, _MANY = 512, 4096  # draws: for all subjects, and for those that move the posterior
_LARGEST_LEVEL = 200  # in nodes, for a dense block
_SECONDS = 2.0  # for drawing the many


def subjects_out(
    compiled: CompiledModel, posterior: Posterior, refits: leave_out.Refits, by: str, outcome: str | None
) -> pd.DataFrame:
    ids, of_rows = _units_of_rows(compiled, by)
    scored = [outcome in (None, name) for name in compiled.observed]
    counts = np.bincount(np.concatenate([own for own, used in zip(of_rows, scored, strict=True) if used]))
    question = Subjects(compiled, posterior, refits, of_rows, scored, present := np.flatnonzero(counts))
    columns = {"log_density": question.left_out()[0], "rows": counts[present]}
    return pd.DataFrame(columns, ids[present].rename(by))


def _units_of_rows(compiled: CompiledModel, by: str) -> tuple[pd.Index, list[Array]]:
    found = []
    for name, seen in compiled.observed.items():
        if not isinstance(by, str) or (codes := seen.rows.codes(by)) is None:
            raise ArgumentError(
                f"by= must name a column of ids, and {name!r} has no {by!r}. {suggest(str(by), seen.rows.names())}"
            )
        if (codes < 0).any():
            raise DataError(f"Outcome {name!r}: {by!r} is missing in {seen.rows.describe(codes < 0)}. Fill it in.")
        found.append(codes)
    return pd.Index(compiled.dataset.levels(by)), found


class Subjects:
    """A term is integrated out with its subjects if none of its levels is in two of them. All else is drawn."""

    def __init__(
        self,
        compiled: CompiledModel,
        posterior: Posterior,
        refits: leave_out.Refits,
        of_rows: list[Array],
        scored: list[bool],
        present: Array,
    ) -> None:
        self._model, self._posterior, self._refits = compiled.model, posterior, refits
        of_rows = list(map(by_row, self._model.outcomes, of_rows, strict=True))
        self._of_rows, self._scored, self._present = of_rows, scored, present
        self._of_node = np.full(self._model.nodes, -1)
        touches = [
            (part.design.tocoo(), units)
            for own, units in zip(self._model.outcomes, of_rows, strict=True)
            for part in own.parts
        ]
        node, unit = (
            np.concatenate([own.col for own, _ in touches]),
            np.concatenate([units[own.row] for own, units in touches]),
        )
        spare = int(unit.max(initial=0)) + 1  # the unit of levels without rows
        terms = [(block.nodes, np.arange(block.levels).repeat(block.size)) for block in self._model.effects]
        terms += [(slice(placed.start, placed.stop), series.of_nodes()) for placed, series in compiled.series.items()]
        for span, levels in terms:
            inside, of_level = (node >= span.start) & (node < span.stop), np.full(levels[-1] + 1, spare)
            level = levels[node[inside] - span.start]
            of_level[level] = unit[inside]
            if (of_level[level] == unit[inside]).all() and len(levels) <= _LARGEST_LEVEL * len(of_level):
                self._of_node[span] = of_level[levels]
        self._all = Units(self._model, self._of_node, of_rows)
        # An engine that draws just the shared nodes has the best coordinates to move them in.
        engine, shared = posterior.conditional, np.flatnonzero(self._of_node < 0)
        self._engine = engine if isinstance(engine, Marginal) and np.array_equal(engine.shared, shared) else None

    def left_out(self) -> Array:
        first = leave_out.Reweighting()
        first.add(self.evaluate(np.arange(len(self._present)))(self.draws(_FEW)))
        return leave_out.settle(first, self)

    def log_posterior(self, draws: Array) -> Array:
        return self._engine.log_density(draws) if self._engine else self._all.log_posterior_at(draws)

    def draws(self, count: int) -> Array:
        theta = self._posterior.draws.matched(count)
        hyper, shared, rng = theta[: len(self._model.initial())], self._of_node < 0, np.random.default_rng(count)
        if self._engine:
            return theta
        batches = np.array_split(theta, -(-count // _FEW), axis=1)
        return self._all.state(
            hyper, np.hstack([self._posterior.conditional.draw(own, rng)[shared] for own in batches])
        )

    def many_draws(self) -> Array:
        return self.draws(int(np.clip(_SECONDS / max(self._posterior.conditional.cost, 1e-9), 2 * _FEW, _MANY)))

    def evaluate(self, units: Array) -> Callable[[Array], Array]:
        def at(draws: Array) -> Array:
            state = self._state(draws)
            return (self._all.log_likelihood_at(state, self._present[units]) - self._given(state, units))[None]

        return at

    def refit(self, unit: int) -> Array:
        return np.array([self._refits.without(self._kept(unit))[0]])

    def _state(self, draws: Array) -> Array:
        engine = self._engine
        return self._all.state(draws[: engine.hyper], engine.shared_nodes(draws)) if engine else draws

    def _given(self, state: Array, units: Array) -> Array | float:
        return 0.0 if all(self._scored) else self._rest.log_likelihood_at(state, self._present[units])

    def _kept(self, unit: int) -> list[Array]:
        return [
            np.flatnonzero((own != self._present[unit]) | (not used))
            for own, used in zip(self._of_rows, self._scored, strict=True)
        ]

    @cached_property
    def _rest(self) -> Units:
        """Of the outcomes that are given."""
        kept = [np.arange(len(own) * (not used)) for own, used in zip(self._of_rows, self._scored, strict=True)]
        outcomes = tuple(outcome.keep(rows) for outcome, rows in zip(self._model.outcomes, kept, strict=True))
        return Units(
            replace(self._model, outcomes=outcomes),
            self._of_node,
            [own[rows] for own, rows in zip(self._of_rows, kept, strict=True)],
        )
