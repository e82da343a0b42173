"""A field of `ji.fit`: its nodes under the user's own ids, and where it sits among all nodes."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.design import Piece
from jointinla.compiler.fields import ids as identify
from jointinla.compiler.fields.catalogue import GROUPS
from jointinla.compiler.fields.shape import Shape
from jointinla.compiler.observations import Observations
from jointinla.errors import ArgumentError, DataError, some
from jointinla.formula.latent import Axes, FieldTerm
from jointinla.formula.syntax import Name, Node, names_in, text
from jointinla.formula.values import Categories
from jointinla.model.fields import Field

_EXCHANGEABLE = ("iid", "iid1d")


class PlacedField:
    """`pieces` are all that use it, copies too. The rows of its own table give it nodes even if they are not fitted."""

    def __init__(self, seen: Observations, term: FieldTerm, pieces: Sequence[Piece], start: int, auto: bool) -> None:
        self.outcome, self.term, self.start = seen.design.submodel.name, term, start
        for piece in pieces:
            self._require_axes(piece)
        sites = [piece.sites for piece in pieces if piece.sites] + seen.design.every_site(term, seen.rows)
        along, groups, self.replicates = (_met([own.ids[axis] for own in sites]) for axis in range(len(Axes._fields)))
        assert along is not None
        count = 1 if self.replicates is None else len(self.replicates)
        self.shape = shape = Shape(term.node, term.model, term.arguments | term.hyper, along, groups, count, auto)
        self.stop, self.ids = start + shape.size, (shape.ids, shape.group and shape.group.ids, self.replicates)
        self.index, weight = text(term.axes.along), seen.design.weights[term].labels[0]
        self.name = weight if self.exchangeable else f"{weight}:" * (not term.columns.intercept) + term.model
        self.where = ",".join([self.index, *(f"{key}={text(node)}" for key, node in self._written()[1:])])
        self.parameters = [hyper.parameter(self.outcome, self.name, self.where) for hyper in shape.hyper]
        self.notes = list(self._check_order())

    @property
    def label(self) -> str:
        return f"{self.outcome}~{self.name}|{self.where}"

    @property
    def exchangeable(self) -> bool:
        return self.term.model in _EXCHANGEABLE

    def is_personal(self, subject: str | None, groupings: Collection[str]) -> bool:
        """Whether it is one of the random effects that a new subject does not share, unlike a trend or a map."""
        along, group, replicate = ({own.name for own in names_in(node)} if node else set() for node in self.term.axes)
        of_subject = subject in group | replicate or (subject in along and not self.shape.latent.ordered)
        return not self.shape.targets.any() and (self.exchangeable or of_subject or bool(replicate & set(groupings)))

    def find(self, piece: Piece) -> Array:
        """Each row's position on each axis, or -1."""
        assert piece.sites is not None
        found = np.zeros((len(self.ids), len(piece.rows)), int)
        for own, known, ids in zip(found, self.ids, piece.sites.ids, strict=True):
            if known is not None and ids is not None:
                own[:] = np.append(identify.find(known, ids.levels.infer_objects()), -1)[ids.codes]
        return found

    def values(self, piece: Piece, axis: int = 0) -> Array:
        """Each row's id on an axis, or None if the column is absent."""
        ids = piece.sites and piece.sites.ids[axis]
        assert isinstance(ids, Categories)
        return np.append(ids.levels.to_numpy(object), [None])[ids.codes]

    def design(self, piece: Piece) -> sparse.csr_array:
        """On all nodes up to this field's last."""
        self.require(piece, found := self.find(piece))
        own = self.shape.rows(*found)
        weights = own.data * np.repeat(piece.values[:, 0], np.diff(own.indptr))
        return sparse.csr_array((weights, own.indices + self.start, own.indptr), (len(piece.rows), self.stop))

    def require(self, piece: Piece, found: Array, remedy: str = "") -> None:
        assert piece.sites is not None
        for node, ids, known, lost in zip(piece.sites.axes, piece.sites.ids, self.ids, found < 0, strict=True):
            if node is not None and ids is not None and known is not None and lost.any():
                if ids.codes.min() < 0:
                    raise DataError(f"{self.label} needs the column {text(node)!r} in {piece.rows.table.title}.")
                raise DataError(
                    f"{self.label} has no node for {text(node)} = {some(ids[lost].used().tolist())}, in "
                    f"{piece.rows.describe(lost)}. Its nodes are {some(known.tolist())}. {remedy or self._remedy()}"
                )

    def require_proper(self, field: Field) -> None:
        if not field.proper:
            raise ArgumentError(
                f"The prior of {self.label} is flat in some direction, and so cannot be drawn from or averaged over. "
                'Use default_priors="auto".'
            )

    @property
    def axes(self) -> dict[str, pd.Index]:
        """The ids along each axis of the nodes, with the fastest last, under their columns' names in `fit.random`."""
        shape, ids, names = self.shape, self.shape.ids, [self.name]
        if shape.model == "z":
            columns = getattr(self.term.arguments["Z"], "columns", None)
            ids = pd.RangeIndex(1, shape.structure.size + 1) if columns is None else pd.Index(columns)
        elif shape.structure.size > len(ids):
            names.append(f"{self.name}[spatial]")
        every = {"replicate": self.replicates, "group_level": self.ids[1], "term": pd.Index(names), "level": ids}
        return {name: own for name, own in every.items() if own is not None}

    @property
    def nodes(self) -> pd.DataFrame:
        """The ids of each node. Groups and replicates are objects, so that other terms' rows can lack them."""
        table = pd.MultiIndex.from_product(list(self.axes.values()), names=list(self.axes)).to_frame(index=False)
        more = dict.fromkeys(table.columns[:-2], object)
        table = table.astype(more).assign(group=self.index, outcome=self.outcome)
        return table[["group", "level", "outcome", "term", *more]]

    def description(self) -> str:
        shape = self.shape
        parts = [f"{len(shape.ids)} nodes", "scaled" * shape.scaled, "cyclic" * shape.cyclic]
        parts += [f"{count} constraint(s)" for count in shape.constraints.shape[:1] if count]
        parts += [f"{shape.groups} groups, {shape.group_model}"] * (shape.group is not None)
        parts += [f"{shape.replicates} replicates"] * (self.replicates is not None)
        return f"Field {self.label} ({'; '.join(filter(None, parts))})"

    def _written(self) -> list[tuple[str, Node]]:
        return [(key, node) for key, node in zip(Axes._fields, self.term.axes, strict=True) if node is not None]

    def _remedy(self) -> str:
        return (
            "A plain matrix or a file numbers them from 1. To use other ids, give values=, a DataFrame with those as "
            "its index, or a graph as a dict."
            if {"graph", "Cmatrix", "Z"} & set(self.term.arguments)
            else "Correct those rows, or add the node."
        )

    def _require_axes(self, piece: Piece) -> None:
        assert piece.sites is not None
        if piece.values.shape[1] != 1:
            raise piece.sites.axes.along.error("A field takes one numeric weight. Write a term for each column.")
        for key, own, copied in zip(Axes._fields, self.term.axes, piece.sites.axes, strict=True):
            if (own is None) != (copied is None):
                raise piece.sites.axes.along.error(f"A copy takes {key}= if, and only if, its source has it.")
        for node, ids in zip(piece.sites.axes, piece.sites.ids, strict=True):
            if isinstance(node, Name) and ids is not None and ids.codes.min() < 0:
                raise node.error(f"There is no column {node.name!r} in {piece.rows.table.title}.")

    def _check_order(self) -> Iterator[str]:
        """Say so wherever the order or the spacing of the nodes is not what the ids' own values give."""
        shape, (along, group, _) = self.shape, self.term.axes
        if shape.latent.ordered and "values" not in self.term.arguments:
            yield from self._order_of(along, shape.ids, shape.cyclic or shape.model not in ("rw1", "rw2"))
        if group is not None and shape.group is not None and GROUPS[str(shape.group_model)].ordered:
            yield from self._order_of(group, shape.group.ids, False)

    def _order_of(self, node: Node, ids: pd.Index, in_steps: bool) -> Iterator[str]:
        if identify.is_numeric(ids):
            if in_steps and not identify.is_even(ids):
                yield f"{self.label}: {text(node)} has uneven gaps, and each counts as one step, as in R-INLA."
        elif ids.inferred_type != "string" or Categories(np.arange(len(ids)), ids, False).looks_numeric():
            raise DataError(
                f"{self.label} needs {text(node)} in order, but it holds {ids.inferred_type} values such as "
                f"{some(ids[:3])}. Make it a number, such as the days since the first date."
            )
        else:
            yield f"{self.label}: {text(node)} takes equal steps, in the order {some(ids, 12)}."


def _met(columns: Sequence[Categories | None]) -> pd.Index | None:
    """The last of them, from the whole table, orders any categories."""
    used = [own.used() for own in reversed(columns) if own is not None]
    return identify.distinct(used) if used else None
