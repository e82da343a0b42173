"""Fitted values and residuals, on the rows of the user's own tables."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.hazards import require_right_censoring
from jointinla.compiler.new_data import naming
from jointinla.compiler.new_fields import NewFields
from jointinla.compiler.new_predictor import NewPredictor
from jointinla.errors import ArgumentError
from jointinla.model.families.survival import RIGHT, Survival
from jointinla.model.piecewise import cumulative_hazards, has_law, unsplit
from jointinla.results.prediction.evidence import Evidence
from jointinla.results.prediction.prediction import Prediction
from jointinla.results.result import Draws
from jointinla.threads import serial_blas

type Aligned = pd.DataFrame | dict[str, pd.Series]
OF_EVENTS = "cox_snell", "martingale"
_TAIL = 2**-53  # the nearest that a probability gets to 1


def aligned(compiled: CompiledModel, values: Mapping[str, Array]) -> Aligned:
    """A column for each outcome, with NaN in the rows that it does not use. Separate tables give a dict of them."""
    columns = {}
    for name, own in values.items():
        rows = compiled.observed[name].rows
        whole = np.full(len(rows.table), np.nan)
        whole[rows.positions] = own
        columns[name] = pd.Series(whole, rows.table.index, name=name)
    return columns if compiled.by_name else pd.DataFrame(columns)


@serial_blas
def fitted(compiled: CompiledModel, latent: Draws) -> dict[str, Array]:
    _require_a_law(compiled)
    return {name: _mean(own) for name, own in _predictions(compiled, latent)}


@serial_blas
def of_kind(compiled: CompiledModel, latent: Draws, kind: str, rng: np.random.Generator) -> dict[str, Array]:
    outcomes, scalars = compiled.model.outcomes, compiled.model.scalar_values(latent.theta)
    if kind in OF_EVENTS:
        if not (events := [own for own in outcomes if isinstance(unsplit(own).family, Survival)]):
            raise ArgumentError(f"kind={kind!r} is for a time to an event, and this model has none.")
        hazards = {own.name: cumulative_hazards(own, latent.nodes, scalars).mean(axis=1) for own in events}
        return from_hazards(compiled, hazards, kind)
    if kind != "quantile":
        _require_a_law(compiled)
    found = {name: _residuals(own, kind, rng) for name, own in _predictions(compiled, latent)}
    for own in outcomes:
        if kind == "quantile" and not has_law(own):
            below = -np.expm1(-cumulative_hazards(own, latent.nodes, scalars).mean(axis=1))
            found[own.name] = _normal(below, np.where(unsplit(own).response[:, 1] == RIGHT, 1, below), rng)
    return {name: found[name] for name in compiled.observed if name in found}


def from_hazards(compiled: CompiledModel, cumulative: Mapping[str, Array], kind: str) -> dict[str, Array]:
    """Cox and Snell's residual is a record's cumulative hazard. The martingale residual is its event less that."""
    found = {}
    for name, own in cumulative.items():
        seen = compiled.observed[name]
        with naming(name):
            require_right_censoring(seen.response, seen.rows, f"kind={kind!r}")
        found[name] = own if kind == "cox_snell" else seen.response[:, 1] - own
    return found


def _require_a_law(compiled: CompiledModel) -> None:
    if not any(map(has_law, compiled.model.outcomes)):
        raise ArgumentError('A hazard has no fitted mean. Use fit.survival, or fit.residuals("martingale").')


def _predictions(compiled: CompiledModel, latent: Draws) -> Iterator[tuple[str, Prediction]]:
    """Of the outcomes that have a law."""
    fields = NewFields(compiled, [piece for seen in compiled.observed.values() for piece in seen.pieces])
    evidence = Evidence.of(compiled.model, latent, fields, None)
    for own in filter(has_law, compiled.model.outcomes):
        predictor = NewPredictor(compiled, compiled.observed[own.name].pieces, fields)
        yield own.name, Prediction(compiled.model, own.name, predictor, evidence)


def _mean(prediction: Prediction) -> Array:
    return prediction.mean(averaged=False)[:, 0]


def _residuals(prediction: Prediction, kind: str, rng: np.random.Generator) -> Array:
    family, y = prediction.outcome.family, prediction.outcome.response
    observed, trials = family.values(y), family.trials(y)
    if kind != "quantile":
        family.require_whole(y, f"A {kind} residual", 'kind="quantile"')
    if kind == "response":
        return np.asarray(observed / trials - _mean(prediction))
    point = prediction.cumulants()[0], *prediction.typical
    if kind == "pearson":
        return np.asarray((observed - trials * family.mean(*point)) / np.sqrt(family.variance(y.T, *point)))
    if prediction.outcome.gaussian:  # exact, however far out
        return np.asarray((family.working(y) - point[0]) / point[1])
    return _normal(*family.cdf(y.T, *point), rng)


def _normal(below: Array, above: Array, rng: np.random.Generator) -> Array:
    return np.asarray(ndtri(np.clip(below + rng.random(len(below)) * (above - below), _TAIL, 1 - _TAIL)))
