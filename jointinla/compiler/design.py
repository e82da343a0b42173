"""The one design routine: a sub-model's linear predictor on any rows, as a sum of pieces."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array, gauss_legendre
from jointinla.compiler.columns import ColumnSet, learn_levels, one_category_per_row, one_number_per_row
from jointinla.compiler.copies import MOST_PATHS, Link, Scale, Target, for_level
from jointinla.compiler.fields.sites import Sites
from jointinla.compiler.rows import MissingValues, Rows
from jointinla.compiler.tables import Table
from jointinla.compiler.transitions import Previous, Transitions
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.latent import NO_INDEX, Axes, Copy, FieldTerm, Index, RandomTerm
from jointinla.formula.submodels import SubModel
from jointinla.formula.syntax import Node, is_call, names_in, text, walk
from jointinla.formula.values import Categories, level_name

MOST_BY_LEVELS = 50
_STEP, _NEAR_ZERO = 1e-6, 1e-4  # of a difference, as a share of the time; the least time, as a share of the latest
_AREA_POINTS = 12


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


class Read(NamedTuple):
    """An expression in a predictor."""

    node: Node
    lag: float
    is_index: bool = False  # it picks a level or a node
    previous: tuple[Previous, ...] = ()

    @property
    def carried(self) -> list[str]:
        """The columns that it reads through locf()."""
        return [name.name for call in walk(self.node) if is_call(call, "locf") for name in names_in(call)]

    @property
    def plain(self) -> list[str]:
        """The names that it reads directly."""
        earlier = [name.name for own in self.previous for name in names_in(own.node)]
        return list(Counter(name.name for name in names_in(self.node)) - Counter(self.carried + earlier))

    def uses(self, name: str | None) -> bool:
        return name in self.plain


class Design:
    """The first call of `pieces`, on the fitted rows, fixes every basis and set of levels."""

    def __init__(
        self,
        submodel: SubModel,
        table: Table,
        links: Sequence[Link],
        sources: Mapping[str, Design],
        env: Mapping[str, Any],
        transitions: Transitions,
    ) -> None:
        self.submodel, self.table, self.links, self._sources = submodel, table, links, sources
        self._evaluate, self._transitions = Evaluator(env, transitions), transitions
        self._levels: dict[Node, pd.Index] = {}
        self._least_steps: dict[Copy, float] = {}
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

    def reads(self, random_only: bool = False, lag: float = 0) -> Iterator[Read]:
        """The expressions that `pieces` evaluates."""
        model, fields = self.submodel, [(term.axes, term.columns) for term in self.submodel.fields]
        nodes = [] if random_only else [*model.fixed.variables.values(), *model.offsets]
        indexes: list[Node] = []
        for link in self.links:
            copy = link.copy
            nodes += [scale.by for scale in link.scales[:1] if scale.by]
            if copy.term is None:
                yield from self._sources[copy.source].reads(random_only or copy.what == "random", lag + copy.lag)
            else:
                yield from (self._read(node, lag + copy.lag) for node in copy.term.columns.variables.values())
                indexes += [own for own in copy.axes or () if own and isinstance(link.target[1], FieldTerm)]
                indexes += copy.term.index.columns
        for axes, columns in [*fields, *((term.index.columns, term.columns) for term in model.random)]:
            nodes += columns.variables.values()
            indexes += filter(None, axes)
        yield from (self._read(node, lag) for node in nodes)
        yield from (self._read(node, lag, is_index=True) for node in indexes)

    @cached_property
    def previous(self) -> list[tuple[Read, Previous]]:
        """Its transition terms, and those that it copies."""
        return [(read, own) for read in self.reads() for own in read.previous]

    def earlier_responses(self) -> list[tuple[Read, Previous]]:
        return [(read, own) for read, own in self.previous if own.source.responses]

    def has_history(self, rows: Rows) -> Array:
        """Which rows have all the earlier visits that it reads."""
        known = [own.known(rows.lagged(read.lag)) for read, own in self.previous]
        return np.asarray(np.all([np.ones(len(rows), bool), *known], axis=0))

    def moves(self, time: str | None) -> bool:
        """Whether the predictor changes with the time alone."""
        return self._accumulates() or any(read.carried or read.uses(time) for read in self.reads())

    def copied_reads(self) -> Iterator[tuple[Table, Read]]:
        """Those of the sub-models that it copies, each with its own table."""
        for link in self.links:
            if link.copy.term is None:
                source = self._sources[link.copy.source]
                yield from ((source.table, read) for read in source.reads(link.copy.what == "random"))

    def with_sources(self, rows: Rows) -> Rows:
        """So that they see the tables of all that is copied."""
        for source in (self._sources[link.copy.source] for link in self.links if link.copy.term is None):
            rows = source.with_sources(rows.borrowing(source.table))
        return rows

    def strata(self, rows: Rows) -> Categories | None:
        return next((one_category_per_row(self._evaluate, node, rows) for node in self.submodel.strata), None)

    def random_expressions(self) -> Iterator[Node]:
        """The expressions that the random part's columns are made from."""
        for term in self.random:
            yield from term.columns.variables.values()
        for link in self.links:
            if link.copy.term is None:
                yield from self._sources[link.target[0]].random_expressions()

    def _read(self, node: Node, lag: float, is_index: bool = False) -> Read:
        return Read(node, lag, is_index, self._transitions.within(node))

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
            read = partial(source.pieces, random_only=random_only or copy.what == "random", fields=fields)
            then = then.borrowing(source.table)
            pieces = self._over_time(copy, read, then) if copy.what in ("slope", "area") else list(read(then))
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

    def _over_time(self, copy: Copy, read: Callable[[Rows], Iterator[Piece]], rows: Rows) -> list[Piece]:
        """The source's slope, by central differences, or its integral from time 0, by a Gauss rule."""
        source, time, times = self._sources[copy.source], rows.dataset.time, rows.clock(f"what={copy.what!r}")
        if any(own.is_index and own.uses(time) for own in source.reads()):
            raise copy.node.error(f"{copy.source!r} has a term indexed by the time. Write that trend with ns().")
        if copy.what == "slope":
            if not (source._accumulates() or any(own.uses(time) for own in source.reads())):
                raise copy.node.error(f"{copy.source!r} has no slope: its predictor does not use {time!r}.")
            least = self._least_steps.setdefault(copy, _NEAR_ZERO * (np.abs(times).max(initial=0) or 1))
            step = _STEP * np.maximum(np.abs(times), least)
            terms = [(rows.nudged(sign * step), sign / (2 * step)) for sign in (1, -1)]
        else:
            if (carries := any(own.carried for own in source.reads())) or source.previous:
                stepped = "locf()" if carries else "previous()"
                raise copy.node.error(f"{copy.source!r} uses {stepped}, whose steps an area cannot follow.")
            times = times if rows.nudge is None else times + rows.nudge
            terms = [(rows.at(u * times), w * times) for u, w in zip(*gauss_legendre(_AREA_POINTS), strict=True)]
        found: list[Piece] = []
        for moved, weight in terms:
            own = [replace(piece, values=piece.values * weight[:, None]) for piece in read(moved)]
            found = [replace(a, values=a.values + b.values) for a, b in zip(found, own, strict=True)] if found else own
        return found

    def _accumulates(self) -> bool:
        copies = [link.copy for link in self.links if link.copy.term is None]
        return any(copy.what == "area" or self._sources[copy.source]._accumulates() for copy in copies)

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
