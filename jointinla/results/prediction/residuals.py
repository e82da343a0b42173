"""Fitted values and residuals, on the rows of the user's own tables."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.new_fields import NewFields
from jointinla.compiler.new_predictor import NewPredictor
from jointinla.results.prediction.evidence import Evidence
from jointinla.results.prediction.prediction import Prediction
from jointinla.results.result import Draws
from jointinla.threads import serial_blas

type Aligned = pd.DataFrame | dict[str, pd.Series]
_TAIL = 2**-53  # the nearest that a probability gets to 1


@serial_blas
def aligned(compiled: CompiledModel, latent: Draws, values: Callable[[Prediction], Array]) -> Aligned:
    """A column for each outcome, with NaN in the rows that it does not use. Separate tables give a dict of them."""
    fields = NewFields(compiled, [piece for seen in compiled.observed.values() for piece in seen.pieces])
    evidence, columns = Evidence.of(compiled.model, latent, fields, None), {}
    for name, seen in compiled.observed.items():
        predictor = NewPredictor(compiled, seen.pieces, fields)
        whole = np.full(len(seen.rows.table), np.nan)
        whole[seen.rows.positions] = values(Prediction(compiled.model, name, predictor, evidence))
        columns[name] = pd.Series(whole, seen.rows.table.index, name=name)
    return columns if compiled.by_name else pd.DataFrame(columns)


def fitted(prediction: Prediction) -> Array:
    return prediction.mean(averaged=False)[:, 0]


def residuals(prediction: Prediction, kind: str, rng: np.random.Generator) -> Array:
    family, y = prediction.outcome.family, prediction.outcome.response
    observed, trials = family.values(y), family.trials(y)
    if kind != "quantile":
        family.require_whole(y, f"A {kind} residual", 'kind="quantile"')
    if kind == "response":
        return np.asarray(observed / trials - fitted(prediction))
    point = prediction.cumulants()[0], *prediction.typical
    if kind == "pearson":
        return np.asarray((observed - trials * family.mean(*point)) / np.sqrt(family.variance(y.T, *point)))
    if prediction.outcome.gaussian:  # exact, however far out
        return np.asarray((family.working(y) - point[0]) / point[1])
    below, above = family.cdf(y.T, *point)
    return np.asarray(ndtri(np.clip(below + rng.random(len(y)) * (above - below), _TAIL, 1 - _TAIL)))
