"""An outcome's coefficients and random effects with those of its copies folded in, as in `gamma * beta_x + beta_y`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array, chunks
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.design import Piece
from jointinla.compiler.layout import covariance_parameters
from jointinla.engines import weighted
from jointinla.engines.posterior import Moments, Posterior
from jointinla.formula.latent import RandomTerm
from jointinla.formula.syntax import text
from jointinla.model.effects import sds_and_correlations
from jointinla.model.model import Factors, multiplier
from jointinla.model.parameters import Parameter
from jointinla.results.summaries import sampling, statistics

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Fold:
    """Columns that span some pieces, and each piece's columns in terms of them."""

    labels: list[str]
    pieces: Sequence[Piece]
    mixings: list[Array]
    columns: Array

    def coefficients(self, outcome: str) -> list[Parameter]:
        return [Parameter(f"{outcome}~{label}", "fixed", outcome, label) for label in self.labels]


def combined(compiled: CompiledModel, posterior: Posterior, outcome: str) -> pd.DataFrame:
    parameters, fixed = _fixed(compiled, posterior, outcome)
    tables = [fixed]
    theta, weights = posterior.draws
    scalars = compiled.model.scalar_values(theta)
    roots = [block.root(own) for block, own in compiled.model.by_block(theta)]
    for index in filter(None, dict.fromkeys(map(_grouping, compiled.observed[outcome].pieces))):
        for own in _folds(compiled, outcome, index):
            parameters += covariance_parameters([(outcome, label) for label in own.labels], index)
            tables.append(statistics.of_draws(_effects(compiled, own, scalars, roots), weights))
    return statistics.labelled(parameters, np.vstack(tables))


def fixed_effects(compiled: CompiledModel, posterior: Posterior, outcome: str) -> pd.DataFrame:
    return statistics.labelled(*_fixed(compiled, posterior, outcome))


def coefficients_at(compiled: CompiledModel, folds: Sequence[Fold], theta: Array, coefficients: Array) -> Array:
    scalars, maps = compiled.model.scalar_values(theta), _coefficient_maps(compiled, folds)
    return np.asarray(np.sum([multiplier(key, scalars) * (own @ coefficients) for key, own in maps.items()], axis=0))


def _fixed(compiled: CompiledModel, posterior: Posterior, outcome: str) -> tuple[list[Parameter], Array]:
    if not (folds := _folds(compiled, outcome, None)):
        return [], statistics.EMPTY
    parameters = [parameter for own in folds for parameter in own.coefficients(outcome)]
    return parameters, _coefficients(compiled, posterior, folds)


def _folds(compiled: CompiledModel, outcome: str, grouping: str | None) -> list[Fold]:
    """Of one grouping's effects, or of the coefficients."""
    pieces = [piece for piece in compiled.observed[outcome].pieces if piece.target and _grouping(piece) == grouping]
    return [own for suffix, applying in by_level(pieces) if (own := fold(compiled, applying, suffix)).labels]


def _grouping(piece: Piece) -> str | None:
    return None if piece.index is None else str(piece.index)


def _levels(piece: Piece) -> list[tuple[str, str]]:
    """The `by` expression and the level of each factor that has one."""
    return [(text(scale.copy.by), scale.level) for scale in piece.scales if scale.copy.by is not None]


def by_level(pieces: Sequence[Piece]) -> Iterator[tuple[str, list[Piece]]]:
    """With `by=`, each level has its own sums. Yields its suffix, and its pieces as if all rows had that level."""
    origins, met = [], Counter[object]()
    for piece in pieces:
        origin = piece.target, piece.index, piece.rows, *(scale.copy for scale in piece.scales)
        met[origin, *_levels(piece)] += 1  # only their order tells offsets apart
        origins.append((origin, met[origin, *_levels(piece)]))
    whole: dict[object, Array] = {}
    choices: dict[str, dict[tuple[str, str], None]] = {}
    for key, piece in zip(origins, pieces, strict=True):
        whole[key] = whole.get(key, 0) + piece.values if _levels(piece) else piece.values
        for by, level in _levels(piece):
            choices.setdefault(by, {})[by, level] = None
    for chosen in product(*choices.values()):
        applying = [pair for pair in zip(origins, pieces, strict=True) if set(_levels(pair[1])) <= set(chosen)]
        yield "".join(level for _, level in chosen), [replace(piece, values=whole[key]) for key, piece in applying]


def fold(compiled: CompiledModel, pieces: Sequence[Piece], suffix: str) -> Fold:
    """The outcome's own columns come first. A copied column is added only if the earlier ones do not span it."""
    names, own = [], []
    for piece in pieces:
        assert piece.target is not None
        source, term = piece.target
        design = compiled.observed[source].design
        labels = (design.random[term] if isinstance(term, RandomTerm) else design.fixed).labels
        names += [(source, label) for label in labels]
        own += [not piece.copied] * len(labels)
    mixing, folded, columns = np.eye(len(names)), [], np.hstack([piece.values for piece in pieces])
    if not all(own):
        conditioning = Conditioning(columns)
        folded = [j for j in conditioning.aliased if not own[j]]
        mixing[:, folded] = -conditioning.basis[:, folded] * conditioning.length[folded]
    kept, labels = np.setdiff1d(np.arange(len(names)), folded), []
    for source, label in (names[j] for j in kept):
        # The same term, copied at a lag or from another table, can be a different column.
        while label in labels:
            label = f"{source}:{label}"
        labels.append(label)
    mixings = np.split(mixing[kept], np.cumsum([piece.values.shape[1] for piece in pieces])[:-1], axis=1)
    return Fold([label + suffix for label in labels], pieces, mixings, columns[:, kept])


def _coefficients(compiled: CompiledModel, posterior: Posterior, folds: Sequence[Fold]) -> Array:
    """The means are known at every point. The variances need a new solve, which a few points get."""
    every = coefficients_at(compiled, folds, posterior.points.theta, posterior.coefficients.mean)
    if not posterior.coefficients.variance.any():
        return statistics.of_draws(every, posterior.points.weights)
    maps, (theta, weights) = _coefficient_maps(compiled, folds), sampling.affordable(posterior, posterior.points)
    means, variances, thirds = np.zeros((3, len(every), len(weights)))
    skewness = sampling.skewness(posterior)
    for chunk in chunks(len(weights), len(compiled.layout.coefficients) ** 2, _CELLS_AT_ONCE):
        scalars = compiled.model.scalar_values(theta[:, chunk])
        matrix = np.sum([multiplier(key, scalars)[:, None, None] * own for key, own in maps.items()], axis=0)
        mean, root = posterior.conditional.coefficient_root(theta[:, chunk])
        means[:, chunk] = np.einsum("bij,jb->ib", matrix, mean)
        root = np.moveaxis(root, -1, 0)
        variances[:, chunk] = np.sum((matrix @ root) ** 2, axis=2).T
        if skewness.any():  # to first order, for skewed margins on a normal copula
            covariances = matrix @ root @ root.swapaxes(1, 2)
            thirds[:, chunk] = np.einsum("bij,bj->ib", matrix * covariances**2, skewness / np.linalg.norm(root, axis=2))
    centre, spread = weighted.mean_and_sd(every, posterior.points.weights)
    own_centre, own_spread = weighted.mean_and_sd(means, weights)
    stretch = np.divide(spread, own_spread, out=np.ones_like(spread), where=own_spread > 0)
    means = centre[:, None] + stretch[:, None] * (means - own_centre[:, None])
    return statistics.of_mixture(Moments(means, variances, thirds if skewness.any() else None), weights)


def _coefficient_maps(compiled: CompiledModel, folds: Sequence[Fold]) -> dict[Factors, Array]:
    """The combined coefficients are `sum(c * matrix) @ coefficients`, with a matrix for each product of factors."""
    layout, stop = compiled.layout, 0
    shape = sum(len(fold.labels) for fold in folds), len(layout.coefficients)
    maps: dict[Factors, Array] = {}
    for fold in folds:
        rows = slice(stop, stop := stop + len(fold.labels))
        for piece, mixing in zip(fold.pieces, fold.mixings, strict=True):
            assert piece.target is not None
            maps.setdefault(layout.factors(piece), np.zeros(shape))[rows, layout.fixed[piece.target[0]]] += mixing
    return maps


def _effects(compiled: CompiledModel, fold: Fold, scalars: Array, roots: Sequence[Array]) -> Array:
    """The sds and correlations of the combined effects, for each draw."""
    loadings: dict[int, Array] = {}
    for piece, mixing in zip(fold.pieces, fold.mixings, strict=True):
        assert piece.target is not None
        factor = multiplier(compiled.layout.factors(piece), scalars)
        for column, (block, place) in zip(mixing.T, compiled.layout.places[piece.target], strict=True):
            loadings[block] = loadings.get(block, 0) + column[:, None, None] * (roots[block][place] * factor)
    return sds_and_correlations(np.concatenate(list(loadings.values()), axis=1))
