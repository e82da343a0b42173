"""Some rows' predictors as linear maps of the working field, and their moments from a solver's probes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.engines.field import GaussianField, Monomials
from jointinla.engines.gram import residuals
from jointinla.model.model import Factors, Outcome


class Predictors:
    """Row `r` is `sum(multipliers[k] * parts[k][r] @ x)`, where `x` is the working field and then a 1."""

    def __init__(self, parts: dict[Factors, sparse.csr_array], scalars: int) -> None:
        self.parts, self.multipliers = list(parts.values()), Monomials.of(list(parts), scalars)
        self.rows, self.pairs = self.parts[0].shape[0], np.tril_indices(len(parts))

    @staticmethod
    def of(field: GaussianField, outcomes: Sequence[Outcome], centred: bool) -> Predictors:
        """If `centred`, less the working responses, which keeps their squares small."""
        model, start, nothing = field.model, 0, np.zeros(0, int)
        entries: dict[Factors, list[tuple[Array, Array, Array]]] = {(): [(np.zeros(0), nothing, nothing)]}
        for outcome in (own for own in outcomes if len(own.response)):
            centre = outcome.working if centred else np.zeros(len(outcome.response))
            factors, side_by_side = residuals(model, field.basis, outcome.parts, centre)
            found = side_by_side.tocoo()
            part, node = np.divmod(found.col.astype(np.int64), model.nodes + 1)
            for j, own in enumerate(factors):
                kept = (part == j) & (found.data != 0)
                entries.setdefault(own, []).append((found.data[kept], start + found.row[kept], node[kept]))
            start += len(centre)
        parts = {}
        for own, pieces in entries.items():
            value, row, node = map(np.concatenate, zip(*pieces, strict=True))
            parts[own] = sparse.csr_array((value, (row, node)), (start, model.nodes + 1))
        return Predictors(parts, len(model.scalars))

    @cached_property
    def entries(self) -> tuple[Array, Array, Array, Array]:
        """The part, the row, the node and the value of each."""
        found = self._stacked.tocoo()
        return *np.divmod(found.row.astype(np.int64), max(1, self.rows)), found.col, found.data

    @cached_property
    def means(self) -> Forms:
        """A form for each part and row."""
        return Forms.linear(self._stacked, self._stacked.shape[1] - 1)

    @cached_property
    def moments(self) -> Forms:
        """`means`, and then a form for each pair of parts and row."""
        left, right = ((part[:, None] * self.rows + np.arange(self.rows)).ravel() for part in self.pairs)
        return Forms.join([self.means, Forms.products(self._stacked, left, right)])

    def weights(self, values: Array) -> tuple[Array, Array]:
        """What each part counts for in a predictor, and each pair in its square."""
        linear, (i, j) = self.multipliers(values), self.pairs
        return linear, np.where(i == j, 1, 2)[:, None] * linear[i] * linear[j]

    def pull_back(self, values: Array, of_linear: Array, of_square: Array) -> Array:
        """From a gradient in both `weights` to that in the scalars."""
        linear, found = self.multipliers(values), of_linear.copy()
        for i, j, own in zip(*self.pairs, of_square, strict=True):
            found[i] += (1 + (i != j)) * own * linear[j]
            found[j] += (1 + (i != j)) * own * linear[i]
        return self.multipliers.pull_back(values, found)

    def combine(self, expected: Array, values: Array) -> tuple[Array, Array]:
        """The means and the variances, from the expectations of `moments`; those of `means` give no variance."""
        if not self.rows:
            return expected, expected
        linear, square = self.weights(values)
        means, squares = np.split(expected.reshape(len(expected) // self.rows, self.rows, -1), [len(linear)])
        mean = np.einsum("krb,kb->rb", means, linear)
        return mean, np.maximum(np.einsum("krb,kb->rb", squares, square[: len(squares)]) - mean * mean, 0)

    @cached_property
    def _stacked(self) -> sparse.csr_array:
        return sparse.vstack(self.parts, format="csr")
