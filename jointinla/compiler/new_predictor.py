"""An outcome's linear predictor on any rows, split into what has been learnt and what belongs to unseen levels."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.design import Piece
from jointinla.compiler.fields.series import Covariances
from jointinla.compiler.history import History, ids
from jointinla.compiler.new_fields import NewFields
from jointinla.errors import DataError
from jointinla.model.model import Factors


class Covariance(NamedTuple):
    """An entry of a block's covariance matrix, times some copies' factors."""

    block: int
    row: int
    column: int
    factors: Factors


class NewPredictor:
    """`parts` act on the fitted nodes, then those of `fields`, then the history's. The effects of all other levels are
    normal, and add the variance `sum(values * entry)` over `unseen`. With `personal` false, that holds for every level.

    `averaged` are further pieces, of fields that are to add their variance in the same way, through `series`.
    """

    def __init__(
        self,
        compiled: CompiledModel,
        pieces: Sequence[Piece],
        fields: NewFields,
        history: History | None = None,
        personal: bool = True,
        averaged: Sequence[Piece] = (),
    ) -> None:
        self._compiled, self._history, self._personal, self._first_new = compiled, history, personal, fields.stop
        self.rows = pieces[0].rows
        self.units = np.full(len(self.rows), -1) if history is None else history.units(self.rows)
        self.has_unseen = np.zeros(len(self.rows), bool)
        place = cache(self._place)
        size = fields.stop + (0 if history is None else len(history.source))
        self.parts = compiled.layout.stack(pieces, place, size, fields.design)
        for piece in filter(lambda piece: piece.sites, pieces):
            self.has_unseen |= fields.of(piece).unseen(piece)
            if history is not None:
                self.units = np.where(self.units < 0, history.unit_of_series(piece), self.units)
        self.series = list(_of_series(compiled, averaged))
        self.unseen: dict[Covariance, Array] = {}
        for block in range(len(compiled.layout.blocks)):
            loadings = [
                (piece, position, piece.values[:, column] * (place(block, piece) < 0))
                for piece in pieces
                if piece.target is not None and piece.index is not None and not piece.sites
                for column, (own, position) in enumerate(compiled.layout.places[piece.target])
                if own == block and (place(block, piece) < 0).any()
            ]
            for key, values in self._products(block, loadings):
                self.unseen[key] = self.unseen.get(key, 0) + values

    def _place(self, number: int, piece: Piece) -> Array:
        block, history, rows = self._compiled.layout.blocks[number], self._history, piece.rows
        assert piece.index is not None and self._compiled.layout.group_of(piece) is block.group
        if not self._personal:
            return np.full(len(rows), -1)
        for name in piece.index.key:
            if name in rows.table:
                rows.require(name, np.asarray(rows.codes(name)) < 0, f"The id {name!r} is missing")
        found = block.group.find(rows, piece.index) if history is None else history.fitted_levels(block.group, piece)
        nodes = np.where(found < 0, -1, block.start + found * len(block.effects))
        if history is not None:
            new = history.new_nodes(number, piece, found < 0)
            at = np.flatnonzero(found < 0)[new >= 0]
            nodes[at] = self._first_new + new[new >= 0]
            self.units[at] = np.where(self.units[at] < 0, history.of_node[new[new >= 0]], self.units[at])
        self.has_unseen |= nodes < 0
        return nodes

    def _products(self, block: int, loadings: list[tuple[Piece, int, Array]]) -> Iterator[tuple[Covariance, Array]]:
        factors, same_level = self._compiled.layout.factors, cache(_same_level)
        for left, right in combinations_with_replacement(loadings, 2):
            (first, i, a), (second, j, b) = left, right
            key = Covariance(block, max(i, j), min(i, j), tuple(sorted(factors(first) + factors(second))))
            yield key, a * b * same_level(first, second) * (1 if left is right else 2)


def _of_series(compiled: CompiledModel, pieces: Sequence[Piece]) -> Iterator[tuple[Covariances, Array]]:
    for left, right in combinations_with_replacement(pieces, 2):
        if left.target == right.target:
            series, factors = compiled.series[compiled.layout.fields[left.target]], compiled.layout.factors
            source, loadings = series.covariances(left, right, factors(left) + factors(right))
            yield source, loadings * (1 if left is right else 2)


def _same_level(first: Piece, second: Piece) -> Array | bool:
    """A copy of a term may pick its levels by other columns, and shares an effect only where they agree."""
    assert first.index is not None and second.index is not None
    if first.index.key == second.index.key:
        return True
    everywhere = np.ones(len(first.rows), bool)
    left, right = ids(first, everywhere), ids(second, everywhere)
    if any(None in level for level in (*left, *right)):
        raise DataError(
            f"{first.index} and {second.index} pick effects of one term, so {first.rows.table.title} must say where "
            "they are the same. Give both, with any ids."
        )
    return np.array([a == b for a, b in zip(left, right, strict=True)])
