"""The means and covariances, over the random effects, that the model implies for some predictors on any rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.design import Piece
from jointinla.compiler.rows import Rows
from jointinla.formula.latent import Index
from jointinla.model.model import Factors, Model, multiplier

Key = tuple[int, ...]  # the position of one predictor for its mean, or of two for their covariance


@dataclass(frozen=True)
class _Effects:
    """Some of a block's effects, times the factors of the copies that they come through."""

    block: int
    places: tuple[int, ...]
    factors: Factors


@dataclass(frozen=True, eq=False)
class _Loading:
    effects: _Effects
    values: Array
    rows: Rows
    index: Index


@dataclass(frozen=True, eq=False)
class _Fixed:
    coefficients: slice | None  # None for an offset
    factors: Factors


_Source = _Fixed | tuple[_Effects, _Effects]


class Parameters:
    """The values at some draws. Each is a column of theta, with the coefficients below it if means are wanted."""

    def __init__(self, model: Model, draws: Array) -> None:
        self.size, self._scalars = draws.shape[1], model.scalar_values(draws)
        self.of_family = {outcome.name: self._scalars[list(outcome.scalars)] for outcome in model.outcomes}
        self.coefficients, self._blocks = draws[len(model.initial()) :], model.by_block(draws)
        self._roots: dict[int, Array] = {}
        self._covariances: dict[tuple[_Effects, _Effects], Array] = {}  # kept, as all times ask for the same

    def factor(self, factors: Factors) -> Array:
        return multiplier(factors, self._scalars)

    def entries(self, source: _Source) -> Array:
        if isinstance(source, _Fixed):
            own = np.ones((1, 1)) if source.coefficients is None else self.coefficients[source.coefficients]
            return np.asarray(own * self.factor(source.factors))
        left, right = source
        if left.block not in self._roots:
            block, theta = self._blocks[left.block]
            self._roots[left.block] = block.root(theta)
        if source not in self._covariances:
            root = self._roots[left.block]
            entries = [np.einsum("kd,kd->d", root[i], root[j]) for i, j in product(left.places, right.places)]
            self._covariances[source] = np.array(entries) * self.factor(left.factors + right.factors)
        return self._covariances[source]


class Predictors:
    """Each moment is a matrix of the data times one of the parameters. Rows that are alike in all are kept once.

    `pieces` holds each predictor's. Those of the groupings in `unshared` do not link the first predictor to the others.
    """

    def __init__(
        self,
        compiled: CompiledModel,
        pieces: Sequence[Sequence[Piece]],
        keys: Sequence[Key],
        rows: int,
        unshared: Collection[tuple[str, ...]] = (),
    ) -> None:
        terms = {key: list(_terms(compiled, pieces, key, unshared)) for key in keys}
        self.linked = {key for key in keys if terms[key]}  # even where the loadings are zero
        terms = {key: [(source, values) for source, values in own if values.any()] for key, own in terms.items()}
        data = {key: np.hstack([np.empty((rows, 0)), *(values for _, values in own)]) for key, own in terms.items()}
        self.rows, self.counts = _distinct_rows(np.hstack([np.zeros((rows, 1)), *data.values()]))
        self._data = {key: matrix[self.rows] for key, matrix in data.items()}
        self._sources = {key: [source for source, _ in own] for key, own in terms.items()}

    def moments(self, parameters: Parameters, rows: Array | slice = slice(None)) -> dict[Key, Array]:
        """With a row for each of some distinct rows, and a column for each draw."""
        none = np.empty((0, parameters.size))
        return {
            key: self._data[key][rows] @ np.vstack([none, *map(parameters.entries, sources)])
            for key, sources in self._sources.items()
        }

    def representatives(self, most: int) -> tuple[Array, Array]:
        """Some distinct rows that stand for all, and their counts: evenly spaced in the order of their columns."""
        if len(self.counts) <= most:
            return np.arange(len(self.counts)), self.counts
        columns = sorted(np.hstack(list(self._data.values())).T, key=lambda column: -len(np.unique(column)))
        order, share = np.lexsort(columns), self.counts.sum() / most
        chosen = np.searchsorted(np.cumsum(self.counts[order]), (np.arange(most) + 0.5) * share)
        return order[chosen], np.full(most, share)


def _terms(
    compiled: CompiledModel, pieces: Sequence[Sequence[Piece]], key: Key, unshared: Collection[tuple[str, ...]]
) -> Iterator[tuple[_Source, Array]]:
    layout = compiled.layout
    if len(key) == 1:
        for piece in pieces[key[0]]:
            if piece.index is None:
                yield _Fixed(piece.target and layout.fixed[piece.target[0]], layout.factors(piece)), piece.values
        return
    for left, right in product(*(_loadings(compiled, pieces[position]) for position in key)):
        apart = key[0] == 0 < key[1] and (left.index.key in unshared or right.index.key in unshared)
        if left.effects.block == right.effects.block and not apart:
            shared = _same_level(compiled, left, right)
            if shared.any():
                products = np.einsum("s,si,sj->sij", shared, left.values, right.values)
                yield (left.effects, right.effects), products.reshape(len(shared), -1)


def _loadings(compiled: CompiledModel, pieces: Sequence[Piece]) -> Iterator[_Loading]:
    for piece in pieces:
        if piece.target is not None and piece.index is not None:
            blocks, places = np.array(compiled.layout.places[piece.target]).T
            for block in np.unique(blocks).tolist():
                effects = _Effects(block, tuple(places[blocks == block].tolist()), compiled.layout.factors(piece))
                yield _Loading(effects, piece.values[:, blocks == block], piece.rows, piece.index)


def _same_level(compiled: CompiledModel, left: _Loading, right: _Loading) -> Array:
    """A copy of a term may pick its levels by other columns, and shares an effect only where they agree."""
    if left.index.key == right.index.key:
        return np.ones(len(left.values))
    group = compiled.layout.blocks[left.effects.block].group
    first, second = (group.codes(replace(own.rows, times=None), own.index) for own in (left, right))
    return np.asarray(first == second, float)


def _distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """The position and the count of each. Comparing rows as bytes is much faster than `np.unique(axis=0)`."""
    rows = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()
    _, first, counts = np.unique(rows, return_index=True, return_counts=True)
    return first, counts.astype(float)
