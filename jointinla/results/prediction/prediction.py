"""Predictions. Given a draw, a row's predictor is normal: a number, plus the effects of any levels not yet seen."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse, special

from jointinla.algebra.arrays import Array, chunks
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.design import Piece
from jointinla.compiler.history import History
from jointinla.compiler.landmarks import Landmark
from jointinla.compiler.layout import Layout
from jointinla.compiler.new_data import NewData, naming
from jointinla.compiler.new_fields import NewFields
from jointinla.compiler.new_predictor import NewPredictor
from jointinla.compiler.rows import Rows
from jointinla.model.families import Beta, Binomial, Family, Gamma, Lognormal, NegativeBinomial, Poisson
from jointinla.model.model import Model, multiplier, with_pivot
from jointinla.model.piecewise import as_observed
from jointinla.results.prediction import scales
from jointinla.results.prediction.cumulants import SCORES, Law, Tabled, cumulants_of, quantiles_of
from jointinla.results.prediction.evidence import Evidence
from jointinla.results.prediction.steps import with_history
from jointinla.results.result import Draws
from jointinla.results.summaries import integrals
from jointinla.results.summaries.statistics import STATISTICS
from jointinla.threads import serial_blas

_CELLS_AT_ONCE = 2**18
_LEAST_DRAWS = 4096  # of unseen effects, for a table of quantiles
_MOST_SKEWNESS, _MOST_KURTOSIS = 1, 3  # of a Gaussian outcome's predictor, for a smooth law to do
_QUADRATIC = Gamma.variance, Lognormal.variance, NegativeBinomial.variance, Poisson.variance  # in the mean, and 0 at 0
_BY_LINK = Family.mean, Beta.mean  # means that are the inverse link, perhaps rescaled


@serial_blas
def predict(
    compiled: CompiledModel,
    latent: Draws,
    data: NewData | None,
    names: Sequence[str],
    effects: str,
    kind: str,
    landmark: Landmark | None = None,
) -> pd.DataFrame:
    """Without `data`, for the fitted rows."""
    pieces, averaged, asked = {}, {}, {}
    for name in names:
        seen = compiled.observed[name]
        asked[name] = rows = seen.rows if data is None else data.rows(data.wanted, name)
        with naming(name):
            own = seen.pieces if data is None else list(seen.design.pieces(with_history(seen, rows, data)))
        pieces[name], averaged[name] = _kept(compiled.layout, own, seen.family, effects, kind)
    wanted, personal = [piece for own in pieces.values() for piece in own], effects == "subject"
    history = History(compiled, data, wanted, landmark) if data is not None and data.given else None
    fields = history.fields if history else NewFields(compiled, wanted, personal=personal)
    evidence, tables = Evidence.of(compiled.model, latent, fields, history), []
    for name in names:
        seen = compiled.observed[name]
        with naming(name):
            predictor = NewPredictor(compiled, pieces[name], fields, history, personal, averaged[name])
            counted = kind == "observation" and isinstance(seen.family, Binomial)
            trials = seen.written.trials(predictor.rows) if counted else np.ones(len(predictor.rows))
        prediction = Prediction(compiled.model, name, predictor, evidence)
        if kind == "observation":
            table = prediction.observation(trials)
        elif kind == "mean":
            table = prediction.mean(averaged=effects == "population")
        else:
            table = prediction.link(spread=effects == "subject")
        tables.append(_labelled(table, name, predictor, effects, asked[name]))
    return pd.concat(tables)


def _kept(
    layout: Layout, pieces: Sequence[Piece], family: Family, effects: str, kind: str
) -> tuple[list[Piece], list[Piece]]:
    """Those that are drawn or have a block's variance, and the fields that a mean is averaged over."""
    if effects == "typical":
        return [piece for piece in pieces if not layout.varies(piece)], []
    if effects == "subject" or kind == "observation":
        return list(pieces), []
    series = [piece for piece in pieces if piece.sites and layout.varies(piece)]
    return [piece for piece in pieces if piece not in series], [] if kind == "link" or _is_linear(family) else series


def _is_linear(family: Family) -> bool:
    return type(family).mean in _BY_LINK and family.link == "identity"


class Prediction:
    """For each row and draw, the predictor has the mean `design @ basis` and the variance `loadings @ covariances`."""

    def __init__(self, model: Model, name: str, predictor: NewPredictor, evidence: Evidence) -> None:
        fitted = next(outcome for outcome in model.outcomes if outcome.name == name)
        self.outcome, scalars = as_observed(fitted, model.scalar_values(evidence.theta), evidence.nodes)
        self._family, self._weights = self.outcome.family, evidence.weights
        self._choice = predictor.units % len(evidence.weights)
        self._parameters = scalars[list(self.outcome.scalars)]
        self.typical = np.median(self._parameters, axis=1)
        mean = type(self._family).mean
        self._exponential = mean is Lognormal.mean or (mean is Family.mean and self._family.link == "log")

        designs, bases = [], []
        for part in with_pivot(tuple(predictor.parts), self._family, self.outcome.scalars):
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
        self._covariances = np.vstack([scalars[:0], *entries, *(own(scalars) for own, _ in predictor.series)])
        loadings = [*predictor.unseen.values(), *(own for _, own in predictor.series)]
        self._loadings = np.column_stack([np.zeros((len(self._choice), 0)), *loadings])

    def cumulants(self, spread: bool = True, shift: Array | None = None) -> Array:
        """The first four of the predictor plus a `shift` for each draw. Without `spread`, unseen effects are zero."""
        design, basis, loadings = self._design, self._basis, self._loadings
        if shift is not None:
            design = sparse.hstack([design, sparse.csr_array(np.ones((design.shape[0], 1)))], format="csr")
            basis = np.vstack([basis, shift])
        found = cumulants_of(design, basis, self._weights, self._choice)
        if spread and len(self._covariances):
            centred, count = self._covariances - self._covariances.mean(axis=1, keepdims=True), basis.shape[1]
            found[1] += np.sum(loadings * (self._weights @ self._covariances.T)[self._choice], axis=1)
            found[2] += 3 * np.sum(loadings * (design @ (basis @ centred.T)), axis=1) / count
            found[3] += 3 * np.sum(loadings * (loadings @ (centred @ centred.T)), axis=1) / count
        return found

    def law(self, spread: bool = True, shift: Array | None = None, noisy: bool = False) -> Law | Tabled:
        """As for `cumulants`. `noisy` adds the error of a Gaussian outcome."""
        mean, variance, third, fourth = self.cumulants(spread, shift)
        noise = self._parameters[0] ** 2 if noisy else np.zeros(self._basis.shape[1])
        smooth = Law(mean, np.maximum(variance, 0) + (self._weights @ noise)[self._choice], third)
        odd = (abs(third) > _MOST_SKEWNESS * smooth.variance**1.5) | (fourth > _MOST_KURTOSIS * smooth.variance**2)
        rows = np.flatnonzero(odd | (not self.outcome.gaussian))
        if not len(rows):
            return smooth
        quantiles, count = smooth.at(SCORES).T, max(len(noise), _LEAST_DRAWS)
        scores = _scores(count)
        for some, centres, variances in self._cells(rows):
            values = self._resampled(centres if shift is None else centres + shift, some, count)
            if noisy or (spread and variances.any()):
                values += np.sqrt(self._resampled(variances * spread + noise, some, count)) * scores
            quantiles[some] = quantiles_of(values)
        return Tabled(mean, smooth.variance, quantiles)

    def link(self, spread: bool) -> Array:
        """Of the formula's predictor."""
        pivot = self._family.pivot
        return scales.of_link(self.law(spread, -pivot * self._parameters[0] if pivot else None))

    def mean(self, averaged: bool) -> Array:
        """`averaged` takes the mean over the unseen effects, and otherwise they count as uncertainty."""
        family, averaged = self._family, averaged and len(self._covariances) > 0
        if _is_linear(family):
            return scales.of_link(self.law(spread=not averaged))
        if averaged and self._exponential:
            return scales.of_link(self._tabled(self._marginal_mean))
        if averaged and type(family).mean not in _BY_LINK:
            cells = self._cells(np.arange(len(self._choice)))
            return np.vstack([scales.of_draws(self._marginal_mean(mean, np.sqrt(own))) for _, mean, own in cells])
        if not self._exponential and type(family).mean not in _BY_LINK:
            return self._mean_by_draw()
        law = (
            self._tabled(partial(integrals.marginal_predictor, family.link))
            if averaged
            else self.law(shift=self._shift)
        )
        return self._with_tails(scales.of_mean(law, lambda eta: family.mean(eta, *self.typical)), noisy=False)

    def observation(self, trials: Array) -> Array:
        if not self.outcome.gaussian:
            table = scales.of_observation(self.law(), self._family, self._parameters, trials)
        elif isinstance(self._family, Lognormal):
            table = scales.of_mean(self.law(noisy=True), np.exp)
        else:
            table = scales.of_link(self.law(noisy=True))
        return self._with_tails(table, noisy=True)

    @cached_property
    def _shift(self) -> Array | None:
        """For a lognormal's mean: the step in the predictor that stands for each draw of sigma."""
        return None if type(self._family).mean in _BY_LINK else (self._parameters[0] ** 2 - self.typical[0] ** 2) / 2

    def _mean_by_draw(self) -> Array:
        """For a mean that may fall with the predictor, or hang on the family's parameters in any way."""
        tables, count = [], max(self._basis.shape[1], _LEAST_DRAWS)
        for some, centres, variances in self._cells(np.arange(len(self._choice))):
            eta, variance, *parameters = (
                self._resampled(np.broadcast_to(own, centres.shape), some, count)
                for own in (centres, variances, *self._parameters)
            )
            tables.append(scales.of_draws(self._family.mean(eta + np.sqrt(variance) * _scores(count), *parameters)))
        return np.vstack(tables)

    def _marginal_mean(self, mean: Array, sd: Array) -> Array:
        if self._exponential:
            return np.asarray(self._family.mean(mean + sd**2 / 2, *self._parameters))
        return integrals.marginal_mean(self._family, self._parameters, mean, sd)

    def _with_tails(self, table: Array, noisy: bool) -> Array:
        """An exponential's mean and sd rest on the far tail of the unseen effects, so those are integrated exactly."""
        if not self._exponential:
            return table
        for rows, centres, variances in self._cells(np.arange(len(table))):
            weights, means = self._weights[self._choice[rows]], self._marginal_mean(centres, np.sqrt(variances))
            mean = np.sum(weights * means, axis=1)
            squares = (means - mean[:, None]) ** 2 + means**2 * np.expm1(variances)
            if noisy:
                squares += self._noise(centres, variances)
            table[rows, 0], table[rows, 1] = mean, np.sqrt(np.sum(weights * squares, axis=1))
        return table

    def _noise(self, mean: Array, variance: Array) -> Array:
        """The variance of a response around its exponential mean, on average over a normal predictor."""

        def at(eta: Array) -> Array:
            return np.asarray(self._family.variance(0.0, eta, *self._parameters))

        if type(self._family).variance in _QUADRATIC:  # a rule of one node is then exact
            return np.asarray(at(mean + 1.5 * variance) * np.exp(-variance))
        return integrals.normal_mean(at, mean, np.sqrt(variance))

    def _tabled(self, function: Callable[[Array, Array], Array]) -> Tabled:
        """The law of a function of the predictor's mean and sd given a draw. It is for rows that have no history."""
        tables = []
        for _, centres, variances in self._cells(np.arange(len(self._choice))):
            values = function(centres, np.sqrt(variances))
            tables.append((values.mean(axis=1), values.var(axis=1), quantiles_of(values)))
        return Tabled(*map(np.concatenate, zip(*tables, strict=True)))

    def _cells(self, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        """A few rows at a time, with the mean and the variance of the predictor for each of them and each draw."""
        for chunk in chunks(len(rows), max(self._basis.shape[1], _LEAST_DRAWS), _CELLS_AT_ONCE):
            some = rows[chunk]
            unseen = self._loadings[some]
            variances = np.maximum(unseen @ self._covariances, 0) if unseen.any() else np.zeros((len(some), 1))
            yield some, self._design[some] @ self._basis, variances

    def _resampled(self, values: Array, rows: Array, count: int) -> Array:
        """`count` equally weighted draws for each row."""
        if len(self._weights) == 1 and values.shape[1] == count:
            return values
        units, each = np.unique(self._choice[rows], return_inverse=True)
        levels = (np.arange(count) + 0.5) / count
        picks = np.array([np.searchsorted(np.cumsum(own), levels) for own in self._weights[units]])
        return np.take_along_axis(values, picks[each], axis=1)


def _scores(count: int) -> Array:
    return np.random.default_rng(0).permutation(special.ndtri((np.arange(count) + 0.5) / count))


def _labelled(table: Array, name: str, predictor: NewPredictor, effects: str, rows: Rows) -> pd.DataFrame:
    kinds = np.array(["fitted", "new", "given"] if effects == "subject" else [effects] * 3, object)
    return by_row(table, name, rows, predictor.rows, kinds[np.where(predictor.units < 0, predictor.has_unseen, 2)])


def by_row(table: Array, outcome: str, asked: Rows, answered: Rows, effects: Array | str) -> pd.DataFrame:
    """The layout of all predictions. `table` and `effects` are those of the `answered` rows."""
    labels = asked.table.select(dict.fromkeys(filter(None, [asked.dataset.subject, asked.dataset.time])))
    labels = labels.iloc[asked.positions].set_axis(asked.table.index[asked.positions])
    labels = labels.rename(columns={taken: f"{taken}_" for taken in ("outcome", "effects", *STATISTICS)})
    labels.insert(0, "outcome", outcome)
    known = np.isin(asked.positions, answered.positions)
    own, whole = np.full(len(asked), "no history", object), np.full((len(asked), len(STATISTICS)), np.nan)
    own[known], whole[known] = effects, table
    return labels.assign(effects=own, **dict(zip(STATISTICS, whole.T, strict=True)))
