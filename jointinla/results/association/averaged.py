"""Population-averaged coefficients, after Hedeker, du Toit, Demirtas and Gibbons (2018)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array, chunks
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.design import Piece
from jointinla.engines.posterior import Points, Posterior
from jointinla.errors import ArgumentError
from jointinla.model.families.survival import Survival
from jointinla.results.association.population import require_no_feedback
from jointinla.results.association.predictors import Parameters, Predictors
from jointinla.results.summaries import combined, integrals, sampling, statistics
from jointinla.threads import serial_blas

_CELLS, _CELLS_AT_ONCE = 2**19, 2**20  # rows times draws


@serial_blas
def population_averaged(compiled: CompiledModel, posterior: Posterior, outcome: str) -> pd.DataFrame:
    require_no_feedback(compiled, [outcome], "population_averaged")
    seen = compiled.observed[outcome]
    if seen.family.link == "identity" or all(piece.index is None for piece in seen.pieces):
        return combined.fixed_effects(compiled, posterior, outcome)
    if isinstance(seen.family, Survival):
        raise ArgumentError(
            f"Averaged over random effects, the law of {outcome!r} leaves its family, and has no coefficients. Use "
            'predict(effects="population").'
        )
    if any(piece.sites for piece in seen.pieces):
        raise ArgumentError(
            f"{outcome!r} has a smooth or spatial term, so its mean over subjects has no coefficients of its own. Use "
            'predict(effects="population"), or write that trend with ns().'
        )
    draws, parameters, tables = sampling.joint_draws(compiled.model, posterior), [], []
    for suffix, pieces in combined.by_level(seen.pieces):
        fold = combined.fold(compiled, [piece for piece in pieces if piece.target and piece.index is None], suffix)
        if fold.labels:
            parameters += fold.coefficients(outcome)
            tables.append(
                statistics.of_draws(_averaged(compiled, seen.family.link, pieces, fold, draws), draws.weights)
            )
    return statistics.labelled(parameters, np.vstack([statistics.EMPTY, *tables]))


def _averaged(compiled: CompiledModel, link: str, pieces: Sequence[Piece], fold: combined.Fold, draws: Points) -> Array:
    """Only the change in the predictor is regressed, so offsets stay offsets and collinear columns stay as fitted."""
    predictors = Predictors(compiled, [pieces], [(0,), (0, 0)], len(fold.columns))
    regression = _least_squares(fold.columns[predictors.rows], predictors.counts)

    def coefficients(theta: Array) -> Array:
        parameters = Parameters(compiled.model, theta)
        found = combined.coefficients_at(compiled, [fold], theta, parameters.coefficients)
        for rows in chunks(len(predictors.rows), parameters.size, _CELLS_AT_ONCE):
            mean, variance = predictors.moments(parameters, rows).values()
            found += regression[:, rows] @ (integrals.marginal_predictor(link, mean, np.sqrt(abs(variance))) - mean)
        return found

    return sampling.emulated(coefficients, draws, _CELLS // len(predictors.rows))


def _least_squares(columns: Array, counts: Array) -> Array:
    """The matrix that takes a response to its coefficients, which are zero for aliased columns."""
    root, conditioning = np.sqrt(counts), Conditioning(columns)
    kept = np.setdiff1d(np.arange(columns.shape[1]), conditioning.aliased)
    basis = conditioning.basis[:, kept]
    return np.asarray(basis @ np.linalg.pinv(root[:, None] * (columns @ basis)) * root)
