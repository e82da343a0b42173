"""R-INLA's latent field: the fixed effects, then each term's nodes. Its predictor is one matrix, with no factors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.errors import FormulaError
from jointinla.formula.syntax import Call, is_call
from jointinla.formula.terms import Terms
from jointinla.rinla.translation.copies import Copy, Factor, read_copy
from jointinla.rinla.translation.fixed import PRECISION, Column, fixed_columns, normal
from jointinla.rinla.translation.independent import Independent, is_independent, read_independent
from jointinla.rinla.translation.labels import label
from jointinla.rinla.translation.structured import Structured, read_structured
from jointinla.rinla.translation.terms import Written, read_f
from jointinla.rinla.translation.variables import Variables, number, numbers

Term = Independent | Structured | Copy


class Latent:
    """`terms` are in R-INLA's order: copies come last, and among them those with `same.as`.

    `expansion` repeats the rows, and adds a term whose index belongs to the repeated ones.
    """

    def __init__(
        self,
        terms: Terms,
        variables: Variables,
        rows: int,
        control: Mapping[str, Any],
        expansion: tuple[Array, Written] | None = None,
    ) -> None:
        written = [read_f(node, variables, rows) for node in terms.specials if is_call(node, "f")]
        origin, added = expansion or (slice(None), None)
        written += [added] if added else []
        self.columns = fixed_columns(terms, variables, rows, control)
        self.columns += [_linear(term) for term in written if term.model == "linear"]
        written = [term for term in written if term.model != "linear"]
        _require_distinct([column.name for column in self.columns], "fixed effects")
        _require_distinct([term.name for term in written], "f() terms")
        self.terms: dict[str, Term] = {}
        for term in sorted(written, key=lambda term: (term.model == "copy", "same.as" in term.arguments)):
            self.terms[term.name] = self._read(term)
        stops = np.cumsum([len(self.columns), *(term.nodes.size for term in self.terms.values())]).tolist()
        self.slices = {name: slice(*stops[j : j + 2]) for j, name in enumerate(self.terms)}
        self.size: int = stops[-1]
        self.located = {name: own.nodes.locate(own.term) for name, own in self.terms.items()}
        self.matrix = self._matrix(len(added.index) if added else rows, origin, added)
        offsets = (_offset(node, variables, rows) for node in terms.specials if is_call(node, "offset"))
        self.offset: Array = sum(offsets, np.zeros(rows))[origin]

    @property
    def copies(self) -> dict[str, Copy]:
        return {name: term for name, term in self.terms.items() if isinstance(term, Copy)}

    @property
    def factors(self) -> list[Factor]:
        """Those that are estimated."""
        return [own.factor for name, own in self.copies.items() if own.factor.name == name and own.factor.held is None]

    def origin(self, name: str) -> str:
        """The term that is not a copy, at the end of a chain of copies."""
        while isinstance(term := self.terms[name], Copy):
            name = term.source
        return name

    def _read(self, term: Written) -> Term:
        if term.model == "copy":
            return read_copy(term, {name: own.nodes for name, own in self.terms.items()}, self.copies)
        return read_independent(term) if is_independent(term) else read_structured(term)

    def _matrix(self, rows: int, origin: Array | slice, added: Written | None) -> sparse.csr_array:
        entries = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
        for j, column in enumerate(self.columns):
            used = np.flatnonzero(weights := column.values[origin])
            entries.append((weights[used], used, np.full(len(used), j)))
        for name, found in self.located.items():
            own = slice(None) if (term := self.terms[name].term) is added else origin
            used = np.flatnonzero(weights := ((found >= 0) * term.weight)[own])
            entries.append((weights[used] * 1.0, used, self.slices[name].start + found[own][used]))
        weights, *cells = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((weights, tuple(cells)), (rows, self.size))


def _linear(term: Written) -> Column:
    term.allow(("mean.linear", "prec.linear"))
    if len(term.node.positional) > 1:
        raise term.error('model="linear" takes no weight. Multiply the covariate by it.')
    mean, precision = (
        number(*pair) for pair in ({"mean.linear": 0, "prec.linear": PRECISION} | {**term.arguments}).items()
    )
    return Column(term.name, np.nan_to_num(numbers(term.name, term.index)), normal(term.name, mean, precision))


def _offset(node: Call, variables: Variables, rows: int) -> Array:
    if len(node.args) != 1:
        raise node.error("offset() takes one expression.")
    return np.nan_to_num(variables.per_row(label(node), node.args[0], rows))


def _require_distinct(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"Two {what} are called {twice!r}. Remove one, or give it its own copy of that column.")
