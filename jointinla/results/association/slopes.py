"""The slope of one outcome's mean on others, for any families and any design of random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array, chunks
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.rows import Rows
from jointinla.engines.posterior import Points, Posterior
from jointinla.errors import ArgumentError, DataError, some
from jointinla.model.families import Family, Gaussian, StudentT
from jointinla.model.families.survival import Survival
from jointinla.results.association import conditional, population, regression
from jointinla.results.association.covariates import Covariate
from jointinla.results.association.predictors import Key, Parameters, Predictors
from jointinla.results.summaries import integrals, sampling, statistics
from jointinla.threads import serial_blas

_SUBJECTS = 16  # that stand for all, away from the posterior mean
_NODES, _NODES_AT_ONCE = 2**19, 2**17  # for each time and covariate
_INNER_NODES = 16


@dataclass(frozen=True)
class Association:
    compiled: CompiledModel
    posterior: Posterior
    outcome: str
    covariates: Sequence[str]
    adjust: Sequence[str]
    lag: float
    profile: Mapping[str, Any]
    values: Mapping[str, float]
    kind: str

    @serial_blas
    def table(self, at: Array | None) -> pd.DataFrame:
        """Indexed by time and covariate."""
        compiled, names, lag = self.compiled, self._names, self.lag
        if times_to_events := [name for name in names if isinstance(self._family(name), Survival)]:
            raise ArgumentError(
                f"{some(times_to_events)} is a time to an event, and an association is between outcomes measured over "
                "time. Read the factor on its copy in summary()."
            )
        if len(others := [own.name for own in self._given if not own.normal]) > conditional.MOST_NON_NORMAL:
            raise ArgumentError(
                f"An association can condition on {conditional.MOST_NON_NORMAL} outcomes that are neither Gaussian nor "
                f"lognormal, but here are {some(others)}. Leave some out."
            )
        population.require_no_feedback(compiled, names, "An association")
        subjects = population.subjects(compiled, names, self._with_means, self.profile, at is not None or bool(lag))
        time = subjects.dataset.time or "time"
        times = population.default_times(compiled, names, subjects.dataset, lag) if at is None else at
        occasions = population.occasions(compiled, names, subjects.dataset) if lag else set()
        tables = []
        for moment in times:
            try:
                predictors = self._predictors(subjects, moment, occasions)
            except DataError as error:
                unset = population.columns(compiled, names, self._with_means) - {time, *self.profile}
                remedy = f" To give all subjects one value of {some(sorted(unset))}, pass profile=." if unset else ""
                raise DataError(f"The association at {time} = {moment:g} cannot be computed. {error}{remedy}") from None
            _require_linked(names, predictors.linked, lag)
            tables.append(statistics.of_draws(self._slopes(predictors), self._draws.weights))
        index = pd.MultiIndex.from_product([times, self.covariates], names=[time, "covariate"])
        return pd.DataFrame(np.vstack(tables), index, statistics.STATISTICS)

    @cached_property
    def _names(self) -> list[str]:
        return [self.outcome, *self.covariates, *self.adjust]

    @cached_property
    def _given(self) -> list[Covariate]:
        return [Covariate(name, self.compiled.observed[name]) for name in self._names[1:]]

    @cached_property
    def _curved(self) -> bool:
        """Whether the outcome's mean, on the scale asked for, is other than its predictor."""
        return self.kind == "mean" and type(self._family(self.outcome)) not in (Gaussian, StudentT)

    @cached_property
    def _with_means(self) -> list[str]:
        """The sub-models whose fixed terms matter. With none, the slope is a linear regression's."""
        if self._curved:
            return self._names
        return [] if all(type(own.seen.family) is Gaussian for own in self._given) else self._names[1:]

    @cached_property
    def _draws(self) -> Points:
        return sampling.joint_draws(self.compiled.model, self.posterior) if self._with_means else self.posterior.draws

    @cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self.compiled.model, self._draws.theta)

    @cached_property
    def _centre(self) -> Parameters:
        return Parameters(self.compiled.model, self._draws.theta @ self._draws.weights[:, None])

    def _family(self, name: str) -> Family:
        return self.compiled.observed[name].family

    def _predictors(self, subjects: Rows, time: float, occasions: set[population.Key]) -> Predictors:
        pieces = []
        for position, name in enumerate(self._names):
            design, times = (
                self.compiled.observed[name].design,
                np.full(len(subjects), time - self.lag * (position > 0)),
            )
            rows = replace(subjects, times=times.astype(float)).borrowing(design.table)
            pieces.append(list(design.pieces(rows, random_only=name not in self._with_means)))
        positions = range(len(pieces))
        pairs: list[Key] = list(combinations_with_replacement(positions, 2))
        # The outcome's own variance plays no part in a linear regression.
        keys = [*pairs, *((a,) for a in positions)] if self._with_means else pairs[1:]
        return Predictors(self.compiled, pieces, keys, len(subjects), occasions)

    def _slopes(self, predictors: Predictors) -> Array:
        if not self._with_means:
            return regression.mean_slopes(predictors, self._parameters, self._names[1:])[: len(self.covariates)]
        moments, means = predictors.moments(self._centre), []
        for a, name in enumerate(self._names[1:], 1):
            own = self._family(name), self._centre.of_family[name], moments[a,], np.sqrt(abs(moments[a, a]))
            means.append(np.average(integrals.marginal_mean(*own)[:, 0], weights=predictors.counts))
        return np.vstack([self._curved_slope(predictors, means, name) for name in self.covariates])

    def _curved_slope(self, predictors: Predictors, means: Sequence[float], varied: str) -> Array:
        """All subjects are evaluated at the posterior mean, and a few tell how the slope varies around it."""
        ends = [
            own.ends(self.values.get(own.name), mean, own.name == varied)
            for own, mean in zip(self._given, means, strict=True)
        ]
        (step,) = np.diff(ends[self.covariates.index(varied)])
        nodes = len(conditional.grid(sum(not own.normal for own in self._given))[1])
        nodes *= _INNER_NODES if self._curved else 4

        def slope(parameters: Parameters, rows: Array, counts: Array) -> Array:
            moments = {key: own.ravel() for key, own in predictors.moments(parameters, rows).items()}
            of_family = {name: np.tile(own, len(rows)) for name, own in parameters.of_family.items()}
            changes = [
                self._change(_at(moments, cells), _at(of_family, cells), ends)
                for cells in chunks(len(rows) * parameters.size, nodes, _NODES_AT_ONCE)
            ]
            return np.asarray(counts[None] @ np.concatenate(changes).reshape(len(rows), -1) / (step * counts.sum()))

        few, model = predictors.representatives(_SUBJECTS), self.compiled.model
        count = _NODES // (nodes * len(few[0]))
        slopes = sampling.emulated(lambda theta: slope(Parameters(model, theta), *few), self._draws, count)
        if len(predictors.counts) > _SUBJECTS:
            slopes += slope(self._centre, np.arange(len(predictors.counts)), predictors.counts)
            slopes -= slope(self._centre, *few)
        return slopes

    def _change(self, moments: Mapping[Key, Array], of_family: Mapping[str, Array], ends: Sequence[Array]) -> Array:
        def average(mean: Array, sd: Array) -> Array:
            family = self._family(self.outcome)
            return integrals.marginal_mean(family, of_family[self.outcome], mean, sd) if self._curved else mean

        return conditional.change(moments, self._given, ends, of_family, average)


def _at(arrays: Mapping[Any, Array], cells: slice) -> dict[Any, Array]:
    return {key: values[..., cells] for key, values in arrays.items()}


def _require_linked(names: Sequence[str], pairs: set[Key], lag: float) -> None:
    linked = np.array([[(a, b) in pairs for b in range(len(names))] for a in range(len(names))])
    reached = np.linalg.matrix_power(linked | linked.T | np.eye(len(names), dtype=bool), len(names))[0]
    if len(apart := np.flatnonzero(~reached)):
        raise ArgumentError(
            f"Nothing in the model links {names[0]!r} and {names[apart[0]]!r}{' across a lag' if lag else ''}, so it "
            "says nothing of their association. Correlate their random effects, with c(...) or block=, or let one "
            "copy the other."
        )
