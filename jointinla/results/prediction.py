"""Predictions. Given a draw, a row's predictor is normal: a number, plus the effects of any levels not yet seen."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.history import History
from jointinla.compiler.new_data import NewData, naming
from jointinla.compiler.new_predictor import NewPredictor
from jointinla.model.arrays import Array
from jointinla.model.families import Beta, Binomial, Family, Lognormal
from jointinla.model.model import Model, Outcome, multiplier
from jointinla.results import integrals, scales
from jointinla.results.cumulants import Law, law_of
from jointinla.results.evidence import Evidence
from jointinla.results.result import Draws
from jointinla.results.statistics import STATISTICS, chunks
from jointinla.threads import serial_blas

_CELLS_AT_ONCE = 2**21
_BY_LINK = Family.mean, Beta.mean  # means that are the inverse link, perhaps rescaled


@serial_blas
def predict(
    compiled: CompiledModel, latent: Draws, data: NewData | None, names: Sequence[str], effects: str, kind: str
) -> pd.DataFrame:
    """Without `data`, for the fitted rows."""
    history = History(compiled, data) if data is not None and data.given else None
    evidence, tables = Evidence.of(latent, history), []
    for name in names:
        seen = compiled.observed[name]
        with naming(name):
            pieces = seen.pieces if data is None else list(seen.design.pieces(data.rows(data.wanted, name)))
            pieces = [piece for piece in pieces if effects != "typical" or piece.index is None]
            predictor = NewPredictor(compiled, pieces, history, personal=effects == "subject")
            counted = kind == "observation" and isinstance(seen.family, Binomial)
            trials = seen.written.trials(predictor.rows) if counted else np.ones(len(predictor.rows))
        prediction = Prediction(compiled.model, name, predictor, evidence)
        if kind == "observation":
            table = prediction.observation(trials)
        elif kind == "mean":
            table = prediction.mean(averaged=effects == "population")
        else:
            table = scales.of_link(prediction.law(spread=effects == "subject"))
        tables.append(_labelled(table, name, predictor, effects))
    return pd.concat(tables)


class Prediction:
    """For each row and draw, the predictor has the mean `design @ basis` and the variance `loadings @ covariances`."""

    def __init__(self, model: Model, name: str, predictor: NewPredictor, evidence: Evidence) -> None:
        self.outcome: Outcome = next(outcome for outcome in model.outcomes if outcome.name == name)
        self._family, self._weights = self.outcome.family, evidence.weights
        self._choice = predictor.units % len(evidence.weights)
        scalars = model.scalar_values(evidence.theta)
        self._parameters = scalars[list(self.outcome.scalars)]
        self.typical = np.median(self._parameters, axis=1)

        designs, bases = [], []
        for part in predictor.parts:
            used = np.flatnonzero(np.bincount(part.design.indices))
            factor = multiplier(part.factors, scalars)
            designs += [part.design[:, used], sparse.csr_array(part.offset[:, None])]
            bases += [evidence.nodes(used) * factor, factor]
        self._design, self._basis = sparse.hstack(designs, format="csr"), np.vstack(bases)

        roots = [block.root(theta) for block, theta in model.by_block(evidence.theta)]
        entries = [
            np.sum(roots[block][i] * roots[block][j], axis=0) * multiplier(factors, scalars)
            for block, i, j, factors in predictor.unseen
        ]
        self._covariances = np.reshape(entries, (len(entries), scalars.shape[1]))
        self._loadings = np.reshape(list(predictor.unseen.values()), (len(entries), len(self._choice))).T

    def law(self, spread: bool = True, shift: Array | None = None) -> Law:
        """Of the predictor plus a `shift` for each draw. Without `spread`, unseen effects are at zero."""
        design, basis = self._design, self._basis
        if shift is not None:
            design = sparse.hstack([design, sparse.csr_array(np.ones((design.shape[0], 1)))], format="csr")
            basis = np.vstack([basis, shift])
        mean, variance, third = law_of(design, basis, self._weights, self._choice)
        if spread and len(self._covariances):
            centred = self._covariances - self._covariances.mean(axis=1, keepdims=True)
            variance = variance + np.sum(self._loadings * (self._weights @ self._covariances.T)[self._choice], axis=1)
            third = third + 3 * np.sum(self._loadings * (design @ (basis @ centred.T)), axis=1) / basis.shape[1]
        return Law(mean, np.maximum(variance, 0), third)

    def mean(self, averaged: bool) -> Array:
        """`averaged` takes the mean over the unseen effects, and otherwise they count as uncertainty."""
        family = self._family
        if type(family).mean in _BY_LINK and family.link == "identity":
            return scales.of_link(self.law(spread=not averaged))
        if averaged and len(self._covariances):
            if type(family).mean not in (*_BY_LINK, Lognormal.mean):
                return scales.of_link(self._averaged(None))
            law = self._averaged("log" if isinstance(family, Lognormal) else family.link)
        else:
            law = self.law(shift=self._shift)
        return scales.of_mean(law, lambda eta: family.mean(eta, *self.typical))

    def observation(self, trials: Array) -> Array:
        law, family = self.law(), self._family
        if not self.outcome.gaussian:
            return scales.of_observation(law, family, self._parameters, trials)
        law = law._replace(variance=law.variance + (self._weights @ self._parameters[0] ** 2)[self._choice])
        return scales.of_mean(law, np.exp) if isinstance(family, Lognormal) else scales.of_link(law)

    @cached_property
    def _shift(self) -> Array | None:
        """If the mean depends on the family's parameters: the step in the predictor that stands for each draw."""
        family = self._family
        if type(family).mean in _BY_LINK:
            return None
        centre, steps = self.outcome.working.mean(), np.sinh(np.linspace(-3, 3, 2001))
        means = np.broadcast_to(family.mean(centre, *self._parameters), self._basis.shape[1])
        return np.asarray(np.interp(means, family.mean(centre + steps, *self.typical), steps))

    def _averaged(self, link: str | None) -> Law:
        """The law of the mean over unseen effects, on the scale of a link, where it is nearly normal."""
        laws = []
        for rows in chunks(len(self._choice), self._basis.shape[1] * (1 if link else 24), _CELLS_AT_ONCE):
            mean = self._design[rows] @ self._basis
            sd = np.sqrt(np.maximum(self._loadings[rows] @ self._covariances, 0))
            if link is None:
                values = integrals.marginal_mean(self._family, self._parameters, mean, sd)
            else:
                values = integrals.marginal_predictor(link, mean if self._shift is None else mean + self._shift, sd)
            laws.append(law_of(sparse.eye_array(len(values), format="csr"), values, self._weights, self._choice[rows]))
        return Law(*np.hstack(laws))


def _labelled(table: Array, name: str, predictor: NewPredictor, effects: str) -> pd.DataFrame:
    rows, dataset = predictor.rows, predictor.rows.dataset
    columns = dict.fromkeys(filter(None, [dataset.subject, dataset.time]))
    labels = rows.table.select(columns).iloc[rows.positions].set_axis(rows.table.index[rows.positions])
    labels = labels.rename(columns={taken: f"{taken}_" for taken in ("outcome", "effects", *STATISTICS)})
    labels.insert(0, "outcome", name)
    kinds = np.array(["fitted", "new", "given"] if effects == "subject" else [effects] * 3, object)
    own = kinds[np.where(predictor.units < 0, predictor.has_unseen, 2)]
    return labels.assign(effects=own, **dict(zip(STATISTICS, table.T, strict=True)))
