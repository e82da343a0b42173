"""The scores of survival records that the engine saw as pieces of follow-up."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.engines import leave_out
from jointinla.engines.posterior import Posterior
from jointinla.engines.units import Units
from jointinla.model.families.survival import RIGHT
from jointinla.model.piecewise import Piecewise, cumulative_hazards, record_chunks
from jointinla.results.result import Draws
from jointinla.results.scores.rows import Scores
from jointinla.results.scores.subjects import Subjects


def score_records(
    compiled: CompiledModel, outcome: Piecewise, posterior: Posterior, refits: leave_out.Refits, latent: Draws
) -> Scores:
    count, scalars = len(outcome.records.response), compiled.model.scalar_values(latent.theta)
    found, at_mode = np.empty((4, count)), compiled.model.scalar_values(posterior.mode[:, None])
    for rows in record_chunks(outcome, scalars.shape[1]):
        own = outcome.of_records(rows)
        logs = own.by_record(own.log_density(predictor := own.predictor(latent.nodes, scalars), scalars))
        plugged = own.by_record(own.log_density(predictor.mean(axis=1, keepdims=True), at_mode))[:, 0]
        found[:, rows] = plugged, logs.mean(axis=1), logs.var(axis=1), special.logsumexp(logs, 1, 1 / logs.shape[1])
    plugged, mean, p_waic, fit = found
    p_dic = 2 * (plugged - mean)
    log_cpo, below = _Records(compiled, outcome, posterior, refits).left_out()
    up_to = np.where(outcome.records.response[:, 1] == RIGHT, 1, below)
    return Scores(p_dic - 2 * mean, p_dic, 2 * (p_waic - fit), p_waic, log_cpo, below, up_to)


class _Records(Subjects):
    """Beside a record's density, it gives the chance of an event before the record's end."""

    def __init__(self, compiled: CompiledModel, outcome: Piecewise, posterior: Posterior, refits: leave_out.Refits):
        model, self._outcome = compiled.model, outcome
        scored, count = [own is outcome for own in model.outcomes], len(outcome.records.response)
        super().__init__(compiled, posterior, refits, _units(compiled, outcome.name), scored, np.arange(count))
        outcomes = tuple(outcome.censored() if own is outcome else own for own in model.outcomes)
        self._censored = Units(replace(model, outcomes=outcomes), self._of_node, self._of_rows)

    def evaluate(self, units: Array) -> Callable[[Array], Array]:
        def at(draws: Array) -> Array:
            given = self._given(state := self._state(draws), units)
            density, survival = (own.log_likelihood_at(state, units) - given for own in (self._all, self._censored))
            return np.array([density, -np.expm1(np.minimum(survival, 0))])

        return at

    def refit(self, unit: int) -> Array:
        log_density, rest = self._refits.without(self._kept(unit))
        if rest is None:
            return np.array([log_density, np.nan])
        theta = rest.draws.matched(1024)
        nodes = rest.conditional.draw(theta, np.random.default_rng(0))
        own = self._outcome.of_records(slice(unit, unit + 1))
        return np.array(
            [log_density, -np.expm1(-cumulative_hazards(own, nodes, self._model.scalar_values(theta))).mean()]
        )


def _units(compiled: CompiledModel, name: str) -> list[Array]:
    """Each record is one. The rows of other outcomes join it if it is their subject's only one."""
    subject, subjects, spare = compiled.dataset.subject, {}, 0
    for other, seen in compiled.observed.items():
        codes = None if subject is None else seen.rows.codes(subject)
        alone = -1 - spare - np.arange(len(seen.rows))
        subjects[other], spare = alone if codes is None else np.where(codes < 0, alone, codes), spare + len(alone)
    known, codes = np.unique(np.concatenate(list(subjects.values())), return_inverse=True)
    by_outcome = dict(zip(subjects, np.split(codes, np.cumsum(list(map(len, subjects.values())))), strict=False))
    own = by_outcome[name]
    units, only = len(own) + np.arange(len(known)), np.bincount(own)[own] == 1
    units[own[only]] = np.flatnonzero(only)
    return [np.arange(len(own)) if other == name else units[rows] for other, rows in by_outcome.items()]
