"""The rows in `given`, as a small model of their own, and the levels that they bring."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.design import Piece
from jointinla.compiler.events import subjects_of
from jointinla.compiler.groups import Group
from jointinla.compiler.landmarks import Landmark
from jointinla.compiler.new_data import NewData, given_responses, naming
from jointinla.compiler.new_fields import NewFields
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError, some
from jointinla.formula.syntax import text
from jointinla.model.fields import Field, Margin, Scaled
from jointinla.model.model import Model, Outcome, Part
from jointinla.model.piecewise import by_row


class History:
    """`model` has the fit's parameters. Each of its blocks holds the fitted levels in use, and then the new ones.
    The series that it brings follow, and then all other nodes of fields that it uses.

    Subjects are in one unit if they share a new level. `of_node` and `of_rows` give the units. `source` gives the node
    of the fit or of `fields` that each node stands for, or -1. `wanted` are the pieces that will be predicted.
    """

    def __init__(
        self, compiled: CompiledModel, data: NewData, wanted: Sequence[Piece], landmark: Landmark | None = None
    ) -> None:
        self._compiled, self._data, self._landmark = compiled, data, landmark
        found = {name: own for name in data.given if (own := self._responses(name))}
        if not found:
            written = some(text(seen.written.node) for seen in compiled.observed.values())
            raise DataError(f"given has no value of any response ({written}). Add one, or leave given= out.")
        self._read = {name: seen for name, own in found.items() if (seen := self._observe(name, *own))}
        self._personal = {
            block.group: not data.by_row and _is_personal(compiled, block.group) for block in compiled.layout.blocks
        }
        self._shared: dict[Group, pd.Index] = {}
        self._new: dict[Group, pd.Index] = {}
        for group in self._personal:
            pieces = [p for own in self._read.values() for p in own.pieces if compiled.layout.group_of(p) is group]
            levels = [self.fitted_levels(group, piece) for piece in pieces]
            # With one fitted level always, so that no block is empty.
            self._shared[group] = pd.Index(np.setdiff1d(np.concatenate([[0], *levels]), [-1]))
            new = [
                level
                for piece, own in zip(pieces, levels, strict=True)
                for level in self._keys(piece, _distinct(piece, own < 0))
            ]
            self._new[group] = _index(list(dict.fromkeys(new)))
        self._blocks, source = [], [np.arange(len(compiled.layout.coefficients))]
        for block, effects in zip(compiled.layout.blocks, compiled.model.effects, strict=True):
            shared, added = self._shared[block.group].to_numpy(), len(self._new[block.group])
            self._blocks.append(replace(effects, start=sum(map(len, source)), levels=len(shared) + added))
            source += [np.add.outer(effects.start + shared * effects.size, np.arange(effects.size)).ravel()]
            source += [np.full(added * effects.size, -1)]
        given = [piece for own in self._read.values() for piece in own.every_piece if piece.sites]
        self.fields = NewFields(compiled, wanted, given)
        self.source = np.concatenate(source)
        self._add_fields(given)
        self.model = self._model()
        self._find_units()

    def fitted_levels(self, group: Group, piece: Piece) -> Array:
        """Each row's fitted level, or -1. A subject in `given` shares a centre's effects, but no subject's."""
        assert piece.index is not None
        is_new = self._personal[group] & self._data.is_given(piece.rows.table)[piece.rows.positions]
        return np.where(is_new, -1, group.find(piece.rows, piece.index))

    def new_nodes(self, block: int, piece: Piece, where: Array) -> Array:
        """For some rows, the first node of their level if the history brings it, or -1."""
        group, effects = self._compiled.layout.blocks[block].group, self._blocks[block]
        found = self._new[group].get_indexer(_index(self._keys(piece, where)))
        return np.where(found < 0, -1, effects.start + (len(self._shared[group]) + found) * effects.size)

    def unit_of_series(self, piece: Piece) -> Array:
        """The unit that brings each row's series, or -1."""
        term = self.fields.of(piece)
        brought = (term.numbers[piece] >= 0) & ~term.unseen(piece)
        units = np.full(len(brought), -1)
        units[brought] = self.of_node[self._field_nodes(term.nodes_of(term.numbers[piece][brought])[:, :1].ravel())]
        return units

    def fitted_nodes(self) -> Array:
        """Those that its rows depend on."""
        used = self.source[np.concatenate([part.design.indices for own in self.model.outcomes for part in own.parts])]
        return np.unique(used[(used >= 0) & (used < self.fields.start)])

    def units(self, rows: Rows) -> Array:
        """The unit of each row's subject, or -1."""
        return np.asarray(self._of_subject[self._data.subjects(rows.table, "given=")[rows.positions]])

    def subjects(self, units: Array) -> pd.Index:
        """The ids of the subjects in some units."""
        return self._data.levels(str(self._data.subject))[np.isin(self._of_subject, units)]

    def _keys(self, piece: Piece, where: Array) -> list[tuple[Any, ...]]:
        """Of new levels. Survivors are no fair sample of their centre, so from a landmark each has a centre alone."""
        if not self._landmark:
            return ids(piece, where)
        return list(zip(ids(piece, where), subjects_of(piece.rows)[where].tolist(), strict=True))

    def _responses(self, name: str) -> tuple[Array, Rows] | None:
        seen, data = self._compiled.observed[name], self._data
        with naming(name):
            rows = data.rows(data.given, name)
            return self._landmark.observe(name) if self._landmark else given_responses(seen, rows)

    def _observe(self, name: str, y: Array, rows: Rows) -> Observations | None:
        """As in the fit, a transition model's first visits are only the history of the others."""
        seen = self._compiled.observed[name]
        with naming(name):
            known = seen.design.has_history(rows)
            return seen.on_rows(y[known], rows.keep(known)) if known.any() else None

    def _add_fields(self, given: Sequence[Piece]) -> None:
        """`brought` are the nodes of `fields` that the history's own, from `first_of_fields` on, stand for."""
        self.first_of_fields, self._brought, nodes = len(self.source), [], [np.zeros(0, int)]
        for own in filter(None, (term.brought for term in self.fields.terms)):
            self._brought.append(replace(own, start=self.first_of_fields + sum(map(len, nodes))))
            nodes.append(np.arange(own.nodes.start, own.nodes.stop))
        self.brought = np.concatenate(nodes)
        baselines = [own for name, own in self._compiled.layout.baselines.items() if name in self._read]
        nodes += [self.fields.design(piece).indices for piece in given]
        shared = np.setdiff1d(
            np.concatenate(nodes + [np.arange(own.start, own.stop) for own in baselines]), self.brought
        )
        self._stands_for = pd.Index(np.append(self.brought, shared))
        self.source = np.concatenate([self.source, np.full(len(self.brought), -1), shared])

    def _field_nodes(self, nodes: Array) -> Array:
        return np.asarray(self.first_of_fields + self._stands_for.get_indexer(nodes))

    def _in_field(self, piece: Piece) -> sparse.csr_array:
        own = self.fields.design(piece)
        return sparse.csr_array(
            (own.data, self._field_nodes(own.indices), own.indptr), (own.shape[0], len(self.source))
        )

    def _model(self) -> Model:
        fitted, size = self._compiled.model, len(self.source)

        def outcome(own: Outcome) -> Outcome:
            if own.name not in self._read:
                empty = Part((), sparse.csr_array((0, size)), np.zeros(0))
                return Outcome(own.name, own.family, own.response[:0], (empty,), own.scalars)
            seen, layout = self._read[own.name], self._compiled.layout
            stack = partial(layout.stack, place=self._place, size=size, in_field=self._in_field)
            return seen.outcome(stack, own.scalars, self._field_nodes(layout.baseline_nodes(own.name)))

        prior = tuple(replace(part, design=part.design.copy()) for part in fitted.coefficients.prior)
        for part in prior:
            part.design.resize(len(part.offset), size)
        coefficients = replace(fitted.coefficients, prior=prior)
        fields = list(self._brought)
        if shared := len(self._stands_for) - len(self.brought):  # their values are given, so any prior will do
            fields.append(Field(size - shared, Margin(Scaled(sparse.eye_array(shared, format="csr")), [None])))
        outcomes = tuple(map(outcome, fitted.outcomes))
        return Model(outcomes, coefficients, tuple(self._blocks), fitted.scalars, tuple(fields))

    def _place(self, block: int, piece: Piece) -> Array:
        group, effects = self._compiled.layout.blocks[block].group, self._blocks[block]
        found = self.fitted_levels(group, piece)
        nodes = effects.start + self._shared[group].get_indexer(found) * effects.size
        nodes[found < 0] = self.new_nodes(block, piece, found < 0)
        return np.asarray(nodes)

    def _find_units(self) -> None:
        """The components of a graph whose vertices are the nodes, and then the subjects."""
        size, edges = len(self.source), [np.zeros((2, 0), int)]
        subjects = {name: np.zeros(0, int) for name in self._compiled.observed}
        for name, seen in self._read.items():
            rows, pieces = seen.rows, seen.pieces
            subjects[name] = size + self._data.subjects(rows.table, "given=")[rows.positions]
            for piece, (block, own_block) in product(pieces, enumerate(self._compiled.layout.blocks)):
                # Also if only another outcome uses the block.
                if self._compiled.layout.group_of(piece) is own_block.group:
                    first = self._place(block, piece)
                    own = np.array([subjects[name], first])[:, self.source[first] < 0]
                    edges += [own + np.array([[0], [j]]) for j in range(self._blocks[block].size)]
            for piece in filter(lambda piece: piece.sites, pieces):
                term = self.fields.of(piece)
                if (rows_of_new := np.flatnonzero(term.numbers[piece] >= 0)).size:
                    nodes = self._field_nodes(term.nodes_of(term.numbers[piece][rows_of_new]).ravel())
                    edges.append(np.array([subjects[name][rows_of_new].repeat(len(nodes) // len(rows_of_new)), nodes]))
        ends, count = np.hstack(edges), size + len(self._data.levels(str(self._data.subject)))
        labels = connected_components(sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (count, count)))[1]
        units = pd.Index(np.unique(labels[np.concatenate(list(subjects.values()))])).get_indexer(labels)
        self.of_node, self._of_subject = units[:size], units[size:]
        self.of_rows = list(map(by_row, self.model.outcomes, (units[own] for own in subjects.values()), strict=True))


def ids(piece: Piece, where: Array) -> list[tuple[Any, ...]]:
    """The values that pick the level, in some of a piece's rows. None stands for one that is absent."""
    assert piece.index is not None
    rows, columns = piece.rows.keep(where), []
    for name in piece.index.key:
        codes, levels = rows.codes(name), np.append(rows.dataset.levels(name).to_numpy(object), [None])
        columns.append(levels[np.full(len(rows), -1) if codes is None else codes])
    return list(zip(*columns, strict=True))


def _distinct(piece: Piece, where: Array) -> Array:
    """Among some rows, one for each level and subject, in an order that does not depend on theirs."""
    assert piece.index is not None
    codes = np.column_stack(
        [*(np.asarray(piece.rows.codes(name)) for name in piece.index.key), subjects_of(piece.rows)]
    )[where]
    return np.asarray(np.flatnonzero(where)[np.unique(codes, axis=0, return_index=True)[1]])


def _index(levels: list[tuple[Any, ...]]) -> pd.Index:
    return pd.Index(levels, dtype=object, tupleize_cols=False)


def _is_personal(compiled: CompiledModel, group: Group) -> bool:
    """Whether no level has rows of two subjects."""
    pairs = [np.zeros((2, 0), int)]
    for seen in compiled.observed.values():
        for piece in seen.pieces:
            if piece.index is not None and compiled.layout.group_of(piece) is group and not piece.copied:
                subjects = compiled.dataset.subjects(seen.rows.table, "given=")[seen.rows.positions]
                pairs.append(np.array([group.find(piece.rows, piece.index), subjects]))
    levels, subjects = np.hstack(pairs)
    owner = np.zeros(len(group), int)
    owner[levels] = subjects
    return bool(np.all(owner[levels] == subjects))
