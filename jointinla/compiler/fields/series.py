"""A field that is a random effect, as independent series: one for each subject, or for each level of a grouping."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.design import Piece
from jointinla.compiler.fields.placed import PlacedField
from jointinla.errors import DataError
from jointinla.formula.syntax import names_in, text
from jointinla.model.fields import Field, Margin, Scaled
from jointinla.model.model import Factors, multiplier

_ALONG, _GROUP, _REPLICATE = range(3)

Covariances = Callable[[Array], Array]  # from draws of the scalars, those of some pairs of nodes


class Series:
    """A series is a replicate, or of an `iid` term one level in all its groups. `axes` are those that pick it.

    A field that has neither, such as one of related subjects, is one series, and there are no new ones.
    """

    def __init__(self, placed: PlacedField, field: Field) -> None:
        self._placed, self._field = placed, field
        self.axes = [_ALONG] * placed.exchangeable + [_REPLICATE] * (placed.replicates is not None)
        self.size = placed.shape.groups * (1 if placed.exchangeable else field.main.size)

    def field(self, start: int, count: int) -> Field:
        """The prior of so many new ones. A new level is outside any constraint on the fitted levels."""
        own = replace(self._field, start=start, replicates=count)
        if self._placed.exchangeable:
            own = replace(own, main=Margin(Scaled(sparse.eye_array(1, format="csr")), own.main.scalars))
        self._placed.require_proper(own)
        return own

    def of_nodes(self) -> Array:
        """Numbers for the largest parts of the fitted field that are alike and independent."""
        shape, nodes = self._placed.shape, np.arange(self._placed.shape.size)
        replicate = nodes // (shape.groups * shape.structure.size)
        by_level = self._placed.exchangeable and not shape.constraints.shape[0]
        return replicate * shape.structure.size + nodes % shape.structure.size if by_level else replicate

    def lacks(self, found: Array) -> Array:
        """The rows of no fitted series, from their positions on each axis."""
        return np.asarray((found[self.axes] < 0).any(axis=0))

    def within(self, found: Array, new: Array | bool = True) -> Array:
        """The same positions, with those of the `new` rows counted within their series."""
        return np.where(np.isin(np.arange(len(found)), self.axes)[:, None] & new, 0, found)

    def columns(self, piece: Piece) -> tuple[str, ...]:
        assert piece.sites is not None
        return tuple(text(node) for axis, node in enumerate(piece.sites.axes) if node and axis in self.axes)

    def is_of(self, piece: Piece, subject: str | None) -> bool:
        """Whether each subject has series of its own."""
        assert piece.sites is not None
        return any(subject == own.name for node in filter(None, piece.sites.axes) for own in names_in(node))

    def keys(self, piece: Piece, rows: Array) -> Array:
        """The ids that pick some rows' series, as tuples."""
        columns = [self._placed.values(piece, axis)[rows] for axis in self.axes]
        return np.fromiter(zip(*columns, strict=True) if columns else [()] * rows.sum(), object)

    def require_ids(self, piece: Piece, rows: Array) -> None:
        label, title = self._placed.label, piece.rows.table.title
        if any(None in key for key in self.keys(piece, rows)):
            raise DataError(f"{label} needs {', '.join(self.columns(piece))} in {title}. Add it, with any ids.")

    def covariances(self, left: Piece, right: Piece, factors: Factors) -> tuple[Covariances, Array]:
        """What the covariance of two pieces over new series is made up of, and each row's loading on each part."""
        nodes = []
        for piece in (left, right):
            found = self.within(self._placed.find(piece))
            self._placed.require(
                piece, found, "An average over subjects is known at those alone. Add others by values=."
            )
            nodes += [found[_ALONG], found[_GROUP]]
        products, every = left.values[:, 0] * right.values[:, 0], np.ones(len(left.rows), bool)
        if self.columns(left) != self.columns(right):
            for piece in (left, right):
                self.require_ids(piece, every)
            products = products * (self.keys(left, every) == self.keys(right, every))
        pairs, each = np.unique(np.transpose(nodes), axis=0, return_inverse=True)
        source = partial(self._entries, pairs, factors)
        return source, products[:, None] * (each.reshape(-1, 1) == np.arange(len(pairs)))

    def _entries(self, pairs: Array, factors: Factors, scalars: Array) -> Array:
        index, group = np.vstack([pairs[:, :2], pairs[:, 2:]]).T
        rows = self._placed.shape.rows(index).tocoo()
        columns = rows.col + group[rows.row] * (self.size // self._placed.shape.groups)
        matrix, each = (
            sparse.csr_array((rows.data, (rows.row, columns)), (len(index), self.size)),
            np.arange(len(pairs)),
        )
        products = self.field(0, 1).mean_products(scalars, matrix, each, each + len(pairs))
        return np.asarray(products * multiplier(factors, scalars))
