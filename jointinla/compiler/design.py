"""The one design routine: a sub-model's linear predictor on any rows, as a sum of pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.columns import ColumnSet, learn_levels, one_category_per_row, one_number_per_row
from jointinla.compiler.copies import MOST_PATHS, Link, Scale, Target, for_level
from jointinla.compiler.fields.sites import Sites
from jointinla.compiler.rows import MissingValues, Rows
from jointinla.compiler.tables import Table
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.latent import NO_INDEX, Axes, FieldTerm, Index, RandomTerm
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import Node, text
from jointinla.formula.values import level_name

MOST_BY_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Piece:
    """`values` times the target's coefficients or effects, times the scales. An offset has no target."""

    target: Target | None
    values: Array
    rows: Rows
    index: Index | None = None  # picks each row's level, for random effects; empty for a field
    scales: tuple[Scale, ...] = ()
    copied: bool = False
    sites: Sites | None = None  # picks each row's node, for a field


class Design:
    """The first call of `pieces`, on the fitted rows, fixes every basis and set of levels."""

    def __init__(
        self,
        submodel: SubModel,
        table: Table,
        links: Sequence[Link],
        sources: Mapping[str, Design],
        env: Mapping[str, Any],
    ) -> None:
        self.submodel, self.table, self.links, self._sources = submodel, table, links, sources
        self._evaluate = Evaluator(env)
        self._levels: dict[Node, pd.Index] = {}
        self.fixed = ColumnSet(submodel.fixed, self._evaluate)
        terms = [*submodel.random, *(copy.term for copy in submodel.copies if copy.term is not None)]
        self.random = {term: ColumnSet(term.columns, self._evaluate, term.weighted) for term in terms}
        self.weights = {term: ColumnSet(term.columns, self._evaluate, term.weighted) for term in submodel.fields}

    def pieces(self, rows: Rows, random_only: bool = False, fields: bool = True) -> Iterator[Piece]:
        name = self.submodel.name
        if not random_only:
            yield Piece((name, None), self.fixed(rows), rows)
            for offset in self.submodel.offsets:
                yield Piece(None, one_number_per_row(self._evaluate, offset, rows)[:, None], rows)
        for term in self.submodel.random:
            yield self._random((name, term), term, rows)
        for field in self.submodel.fields if fields else ():
            yield self._field((name, field), field.axes, self.weights[field], rows)
        for link in self.links:
            yield from self._copy(link, rows, random_only, fields)

    def every_site(self, term: FieldTerm, fitted: Rows) -> list[Sites]:
        """Of all rows of the table that have one."""
        rows = Rows.of(fitted.dataset, fitted.table)
        while len(rows) > len(fitted):
            try:
                return [Sites.read(term.axes, self._evaluate, rows)]
            except MissingValues as missing:
                rows = rows.keep(~missing.where)
        return []

    def random_expressions(self) -> Iterator[Node]:
        """The expressions that the random part's columns are made from."""
        for term in self.random:
            yield from term.columns.variables.values()
        for link in self.links:
            if link.copy.term is None:
                yield from self._sources[link.target[0]].random_expressions()

    def _random(self, target: Target, term: RandomTerm, rows: Rows) -> Piece:
        return Piece(target, self.random[term](rows), rows, term.index)

    def _field(self, target: Target, axes: Axes, weight: ColumnSet, rows: Rows) -> Piece:
        return Piece(target, weight(rows), rows, NO_INDEX, sites=Sites.read(axes, self._evaluate, rows))

    def _copy(self, link: Link, rows: Rows, random_only: bool, fields: bool) -> Iterator[Piece]:
        copy, then = link.copy, rows.lagged(link.copy.lag)
        if copy.term is not None and copy.axes is not None and isinstance(link.target[1], FieldTerm):
            pieces = [self._field(link.target, copy.axes, self.random[copy.term], then)] if fields else []
        elif copy.term is not None:
            pieces = [self._random(link.target, copy.term, then)]
        else:
            source = self._sources[copy.source]
            pieces = list(source.pieces(then.borrowing(source.table), random_only or copy.what == "random", fields))
            if not pieces:
                if random_only or not fields:
                    return
                raise copy.node.error(f"{copy.source!r} has no random part to copy.")
        factors = list(self._scales(link.scales, rows))
        if len(factors) * len(pieces) > MOST_PATHS:
            raise copy.node.error(f"With its copies of copies and by= levels, this copy has over {MOST_PATHS:,} parts.")
        for scales, applies in factors:
            for piece in pieces:
                yield replace(piece, values=piece.values * applies, scales=scales + piece.scales, copied=True)

    def _scales(self, scales: tuple[Scale, ...], rows: Rows) -> Iterator[tuple[tuple[Scale, ...], Array | bool]]:
        """The factors, and the rows that they apply to."""
        if not scales or (by := scales[0].by) is None:
            yield scales, True
            return
        value = one_category_per_row(self._evaluate, by, rows)
        if by not in self._levels:
            self._levels[by] = learn_levels(value, text(by))
            if len(self._levels[by]) > MOST_BY_LEVELS:
                raise by.error(f"by= has {len(self._levels[by])} levels; the limit is {MOST_BY_LEVELS}.")
        codes = value.recode(self._levels[by], repr(text(by))).codes
        for code, level in enumerate(self._levels[by]):
            yield (for_level(scales[0], level_name(level)), *scales[1:]), (codes == code)[:, None]
