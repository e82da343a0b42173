"""An outcome's coefficients and random effects with those of its copies folded in, as in `gamma * beta_x + beta_y`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.design import Piece
from jointinla.compiler.layout import covariance_parameters
from jointinla.engines.posterior import Moments, Posterior
from jointinla.model.arrays import Array
from jointinla.model.effects import sds_and_correlations
from jointinla.model.model import multiplier
from jointinla.model.parameters import Parameter
from jointinla.results import statistics

_CELLS_AT_ONCE = 2**22


def combined(compiled: CompiledModel, posterior: Posterior, outcome: str) -> pd.DataFrame:
    pieces = [piece for piece in compiled.observed[outcome].pieces if piece.target is not None]
    tables = [_coefficients(compiled, posterior, outcome, [piece for piece in pieces if piece.index is None])]
    for index in dict.fromkeys(str(piece.index) for piece in pieces if piece.index is not None):
        own = [piece for piece in pieces if piece.index is not None and str(piece.index) == index]
        tables.append(_effects(compiled, posterior, outcome, own))
    return statistics.labelled([p for parameters, _ in tables for p in parameters], np.vstack([t for _, t in tables]))


def _fold(compiled: CompiledModel, pieces: Sequence[Piece]) -> tuple[list[str], list[Array]]:
    """The columns that span all pieces, the outcome's own first, and each piece's columns in terms of them."""
    names, own = [], []
    for piece in pieces:
        assert piece.target is not None
        source, term = piece.target
        design = compiled.observed[source].design
        labels = (design.fixed if term is None else design.random[term]).labels
        by = "".join(scale.level for scale in piece.scales)
        names += [(source, label + by) for label in labels]
        own += [not piece.copied] * len(labels)
    columns = np.hstack([piece.values for piece in pieces])
    conditioning = Conditioning(columns)
    folded = [j for j in conditioning.aliased if not own[j]]
    mixing = np.eye(len(names))
    mixing[:, folded] = -conditioning.basis[:, folded] * conditioning.length[folded]
    kept = np.setdiff1d(np.arange(len(names)), folded)
    taken = [names[j][1] for j in kept]
    labels = [names[j][1] if own[j] or taken.count(names[j][1]) == 1 else "{}:{}".format(*names[j]) for j in kept]
    return labels, np.split(mixing[kept], np.cumsum([piece.values.shape[1] for piece in pieces])[:-1], axis=1)


def _coefficients(
    compiled: CompiledModel, posterior: Posterior, outcome: str, pieces: Sequence[Piece]
) -> tuple[list[Parameter], Array]:
    layout, (theta, weights) = compiled.layout, posterior.points
    labels, mixings = _fold(compiled, pieces)
    size, means, variances = len(layout.coefficients), [], []
    for chunk in np.array_split(theta, 1 + theta.shape[1] * size * size // _CELLS_AT_ONCE, axis=1):
        scalars = compiled.model.scalar_values(chunk)
        matrix = np.zeros((chunk.shape[1], len(labels), size))
        for piece, mixing in zip(pieces, mixings, strict=True):
            assert piece.target is not None
            matrix[:, :, layout.fixed[piece.target[0]]] += (
                multiplier(layout.factors(piece), scalars)[:, None, None] * mixing
            )
        mean, root = posterior.conditional.coefficient_root(chunk)
        means.append(np.einsum("bij,jb->ib", matrix, mean))
        variances.append(np.sum((matrix @ np.moveaxis(root, -1, 0)) ** 2, axis=2).T)
    table = statistics.of_mixture(Moments(np.hstack(means), np.hstack(variances)), weights)
    return [Parameter(f"{outcome}~{label}", "fixed", outcome, label) for label in labels], table


def _effects(
    compiled: CompiledModel, posterior: Posterior, outcome: str, pieces: Sequence[Piece]
) -> tuple[Sequence[Parameter], Array]:
    model, layout, (theta, weights) = compiled.model, compiled.layout, posterior.draws
    labels, mixings = _fold(compiled, pieces)
    scalars, roots = model.scalar_values(theta), [block.root(own) for block, own in model.by_block(theta)]
    loadings: dict[int, Array] = {}
    for piece, mixing in zip(pieces, mixings, strict=True):
        assert piece.target is not None
        for column, (block, place) in zip(mixing.T, layout.places[piece.target], strict=True):
            scaled = roots[block][place] * multiplier(layout.factors(piece), scalars)
            loadings[block] = loadings.get(block, 0) + column[:, None, None] * scaled
    values = sds_and_correlations(np.concatenate(list(loadings.values()), axis=1))
    parameters = covariance_parameters([(outcome, label) for label in labels], str(pieces[0].index))
    return parameters, statistics.of_draws(values, weights)
