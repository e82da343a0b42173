"""All fields of a fit on the rows of a prediction."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.design import Piece
from jointinla.compiler.fields.continued import Continued
from jointinla.compiler.fields.series import Series
from jointinla.compiler.new_data import NewData
from jointinla.errors import DataError


class NewFields:
    """The nodes that the fit lacks follow the fitted ones, up to `stop`. Unless `personal`, every subject is new."""

    def __init__(
        self, compiled: CompiledModel, wanted: Sequence[Piece], given: Sequence[Piece] = (), personal: bool = True
    ) -> None:
        self._compiled, self._personal = compiled, personal
        self.terms: list[Continued] = []
        self.start = self.stop = compiled.layout.nodes
        for target, placed in compiled.layout.fields.items():
            pieces = [[piece for piece in own if piece.target == target] for own in (given, wanted)]
            if any(pieces):
                series, field = compiled.series.get(placed), compiled.fields[placed]
                is_new = partial(self._is_new, series)
                self.terms.append(Continued(placed, field, series, pieces[0], pieces[1], is_new, self.stop))
                self.stop = self.terms[-1].stop

    def of(self, piece: Piece) -> Continued:
        return next(term for term in self.terms if piece in term.designs)

    def design(self, piece: Piece) -> sparse.csr_array:
        return self.of(piece).designs[piece].copy()

    def draw(self, fitted: Array, scalars: Array, rng: np.random.Generator) -> Array:
        return np.vstack([fitted[:0], *(term.draw(fitted, scalars, rng) for term in self.terms)])

    def refill(self, own: Array, scalars: Array, rng: np.random.Generator) -> None:
        """Bring draws up to date, after a history has changed those of the series that it brings."""
        for term in self.terms:
            if term.brought:
                term.refill(own[term.start - self.start : term.stop - self.start], scalars, rng)

    def _is_new(self, series: Series | None, piece: Piece) -> Array:
        """A subject in `given` shares a centre's series, but no subject's."""
        rows, data = piece.rows, piece.rows.dataset
        if not (isinstance(data, NewData) and series and series.is_of(piece, data.subject)):
            return np.full(len(rows), not self._personal)
        given = data.is_given(rows.table)[rows.positions]
        if given.any() and data.subject not in series.columns(piece):
            raise DataError(
                f"{self._compiled.layout.fields[piece.target].label} ties the subjects together, so given= cannot add "
                "one. Add the history to the data, and fit again."
            )
        return np.asarray(given | (not self._personal))
