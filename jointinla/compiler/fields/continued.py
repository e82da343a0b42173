"""A field on new rows, which may be between its nodes or beyond them, or belong to new subjects."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.design import Piece
from jointinla.compiler.fields import beyond
from jointinla.compiler.fields.placed import PlacedField
from jointinla.compiler.fields.series import Series
from jointinla.errors import DataError
from jointinla.model.fields import Field

_REMEDY = "To predict there, fit with those rows in the data and their responses missing."
_MOST_GIVEN = 200  # nodes of one series, which a history is conditioned on as a dense block


class Continued:
    """The nodes that the fit lacks are numbered from `start`: the series that `given` brings, other new series, and
    then single places in any series.

    series: how the field splits among subjects, if it does.
    is_new: for a piece, the rows that must not get a fitted series.
    """

    def __init__(
        self,
        placed: PlacedField,
        field: Field,
        series: Series | None,
        given: Sequence[Piece],
        wanted: Sequence[Piece],
        is_new: Callable[[Piece], Array],
        start: int,
    ) -> None:
        self._placed, self._field, self._series, self.start = placed, field, series, start
        pieces = [*given, *wanted]
        found = {piece: placed.find(piece) for piece in pieces}
        self.numbers = {piece: np.full(len(piece.rows), -1) for piece in pieces}  # of each row's new series
        self._brought = self._count = 0
        if series is not None:
            self._number(series, {own: series.lacks(found[own]) | is_new(own) for own in pieces}, given)
        self._size = 0 if series is None else series.size
        self._first_place = start + self._count * self._size
        sites = {piece: self._sites(piece, found[piece], piece in given) for piece in pieces}
        pairs = [np.column_stack([first, place])[~np.isnan(place)] for first, _, place in sites.values()]
        self._places, each = np.unique(np.vstack(pairs), axis=0, return_inverse=True)
        self.stop = self._first_place + len(self._places)
        split = np.split(self._first_place + each.ravel(), np.cumsum(list(map(len, pairs)))[:-1])
        self.designs = {own: self._design(own, *sites[own], nodes) for own, nodes in zip(pieces, split, strict=True)}

    @property
    def brought(self) -> Field | None:
        """The prior of the series that `given` brings."""
        return self._series.field(self.start, self._brought) if self._series and self._brought else None

    def nodes_of(self, numbers: Array) -> Array:
        """Of some new series, with a row for each."""
        return np.add.outer(self.start + numbers * self._size, np.arange(self._size))

    def unseen(self, piece: Piece) -> Array:
        """The rows of new series that have no history."""
        return np.asarray(self.numbers[piece] >= self._brought)

    def draw(self, fitted: Array, scalars: Array, rng: np.random.Generator) -> Array:
        """The new nodes, given draws of the fitted ones."""
        found = np.empty((self.stop - self.start, scalars.shape[1]))
        if self._series and self._count:
            found[: self._count * self._size] = self._series.field(0, self._count).draw(scalars, rng)
        self._fill(found, fitted, 0, scalars, rng)
        self.refill(found, scalars, rng)
        return found

    def refill(self, own: Array, scalars: Array, rng: np.random.Generator) -> None:
        """Draw the places in the new series, given their nodes in `own`."""
        self._fill(own, own, self.start, scalars, rng)

    def _fill(self, own: Array, known: Array, offset: int, scalars: Array, rng: np.random.Generator) -> None:
        """For the series whose nodes are in `known`, which starts at the node `offset`."""
        shape, (firsts, places) = self._placed.shape, self._places.T
        for first in np.unique(firsts[(offset <= firsts) & (firsts < offset + len(known))]).astype(int):
            rows, nodes = np.flatnonzero(firsts == first), known[first - offset :][: len(shape.ids)]
            drawn = beyond.draw(shape, self._field.main.own(scalars), nodes, places[rows], rng)
            own[self._first_place - self.start + rows] = drawn

    def _number(self, series: Series, new: dict[Piece, Array], given: Sequence[Piece]) -> None:
        """Each row is predicted by itself, so new series without a history can be one, unless a row has two."""
        apart = len({series.columns(piece) for piece in new}) > 1
        known: dict[Any, int] = {}
        for piece, rows in new.items():
            if rows.any():
                if named := apart or piece in given:
                    series.require_ids(piece, rows)
                each, keys = pd.factorize(series.keys(piece, rows))
                keys = [key if named or key in known else None for key in keys]
                self.numbers[piece][rows] = np.array([known.setdefault(key, len(known)) for key in keys])[each]
            self._brought = len(known) if piece in given else self._brought
        self._count = len(known)
        if self._brought and series.size > _MOST_GIVEN:
            raise DataError(
                f"{self._placed.label} has {series.size} nodes for each subject, and given= can follow {_MOST_GIVEN}. "
                "Round its index, or add the history to the data and fit again."
            )

    def _sites(self, piece: Piece, found: Array, observed: bool) -> tuple[Array, Array, Array]:
        """For each row: the node where its run of the index starts, its position in that, and else its place."""
        placed, shape, number = self._placed, self._placed.shape, self.numbers[piece]
        new, places = number >= 0, np.full(len(number), np.nan)
        if self._series is not None:
            found = self._series.within(found, new)
        if (lost := np.flatnonzero((found[0] < 0) & ~(new & observed))).size:
            found[0, lost], places[lost] = beyond.locate(shape, placed.values(piece)[lost])
        placed.require(piece, np.vstack([np.where(np.isnan(places), found[0], 0), found[1:]]), self._remedy(observed))
        fitted = placed.start + (found[2] * shape.groups + found[1]) * shape.structure.size
        return (
            np.where(new, self.start + number * self._size + found[1] * (self._size // shape.groups), fitted),
            found[0],
            places,
        )

    def _remedy(self, observed: bool) -> str:
        if observed and self._series is not None:
            return "A history must be at those. Round its index to them, or fit with values= that hold it."
        return _REMEDY if self._placed.shape.latent.ordered or self._placed.shape.group else ""

    def _design(self, piece: Piece, first: Array, index: Array, places: Array, nodes: Array) -> sparse.csr_array:
        own, off = self._placed.shape.rows(index).tocoo(), np.flatnonzero(~np.isnan(places))
        rows, columns = np.append(own.row, off), np.append(own.col + first[own.row], nodes)
        values = np.append(own.data, np.ones(len(off))) * piece.values[rows, 0]
        return sparse.csr_array((values, (rows, columns)), (len(index), self.stop))
