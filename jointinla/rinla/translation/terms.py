"""An `f()` as it is written, and the nodes that its index reaches."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.fields.builders import independent
from jointinla.compiler.fields.given import Given
from jointinla.compiler.fields.ids import MOST_NODES, distinct, find
from jointinla.errors import DataError, FormulaError, some, suggest
from jointinla.formula.syntax import Call
from jointinla.r import FUNCTIONS
from jointinla.r import values as v
from jointinla.rinla.translation.labels import label
from jointinla.rinla.translation.names import F_ARGUMENTS, MODELS, STEERS, checked
from jointinla.rinla.translation.variables import Variables, at_rows, count, numbers, of_length, vector, word


@dataclass(frozen=True, eq=False)
class Written:
    node: Call
    name: str
    model: str
    index: Any
    weight: Array | float
    weight_name: str
    arguments: Mapping[str, Any]

    def error(self, message: str) -> FormulaError:
        return self.node.error(message)

    def count(self, argument: str) -> int | None:
        return count(f"{argument} of f({self.name})", self.arguments[argument]) if argument in self.arguments else None

    def allow(self, allowed: Sequence[str]) -> None:
        for name in self.arguments:
            if name not in allowed:
                raise self.error(f"{name}= has no meaning for model={self.model!r}, which takes {some(allowed, 30)}.")


def read_f(node: Call, variables: Variables, rows: int) -> Written:
    if len(node.positional) not in (1, 2):
        raise node.error("f() takes an index, and then perhaps a weight. Name its other arguments.")
    name, weight, weight_name = label(node.positional[0]).strip("`"), 1.0, "Intercept"
    given = checked(f"f({name})", {key: variables(own) for key, own in node.named.items()}, F_ARGUMENTS)
    arguments = {key: value for key, value in given.items() if F_ARGUMENTS[key] != STEERS}
    model = word("model", arguments.pop("model", "iid")).lower()
    if "copy" in arguments or model == "copy":
        if "model" in given and model != "copy":
            warnings.warn(f"f({name}) is a copy, so its model={model!r} has no effect.", stacklevel=2)
        model = "copy"
    if model not in MODELS:
        near = suggest(model, MODELS)
        near = f"{near} " * near.startswith("Did")
        raise node.error(f"The model {model!r} is not supported. {near}Those that are: {some(MODELS, 99)}.")
    if len(node.positional) == 2:
        weight_name = label(node.positional[1])
        weights = np.nan_to_num(numbers(weight_name, variables(node.positional[1])))
        weight = weights[0] if len(weights) == 1 else of_length(weight_name, weights, rows)
    index = of_length(name, vector(name, variables(node.positional[0])), rows)
    return Written(node, name, model, index, weight, weight_name, arguments)


@dataclass(frozen=True, eq=False)
class Nodes:
    """R-INLA's order: the `ids` run fastest, then the groups, then the replicates."""

    ids: pd.Index
    listed: pd.Index  # the column ID of one group: the ids, unless further nodes follow them
    groups: int
    replicates: int

    @staticmethod
    def of(term: Written, ids: pd.Index, listed: pd.Index | None = None) -> Nodes:
        listed = ids if listed is None else listed
        nodes = Nodes(listed if _counts(ids) else ids, listed, *extents(term))
        if nodes.size > MOST_NODES:
            raise term.error(f"This term has {nodes.size:,} nodes; the limit is {MOST_NODES:,}.")
        return nodes

    @property
    def size(self) -> int:
        return len(self.listed) * self.groups * self.replicates

    def repeated(self, ids: pd.Index) -> Array:
        """For each group and replicate. If there are several, each id comes with their numbers."""
        counts = [count for count in (self.replicates, self.groups) if count > 1]
        if not counts:
            return ids.to_numpy()
        places = [tuple(j + 1 for j in reversed(place)) for place in np.ndindex(*counts)]
        return np.fromiter(((own, *place) for place in places for own in ids.tolist()), object)

    def locate(self, term: Written) -> Array:
        """The node of each row, or -1 where the index is NA."""
        seen, found, step = np.asarray(pd.notna(term.index)), self._positions(term), len(self.listed)
        if (lost := seen & (found < 0)).any():
            known = f"1 to {step}" if _counts(self.ids) else some(self.ids)
            raise DataError(
                f"The index {term.name} is {some(pd.unique(term.index[lost]))} in {at_rows(lost)}, but the term's "
                f"nodes are {known}. Correct the index, or the n or values of the term."
            )
        for argument, extent in (("group", self.groups), ("replicate", self.replicates)):
            if argument in term.arguments:
                place = _places(term, argument)
                if (wrong := seen & ~((place >= 1) & (place <= extent) & (place == np.round(place)))).any():
                    raise DataError(
                        f"The {argument} of f({term.name}) must be a whole number from 1 to {extent} wherever its "
                        f"index is not NA. It is not in {at_rows(wrong)}."
                    )
                found = found + step * np.where(seen, place - 1, 0).astype(int)
            step *= extent
        return found

    def _positions(self, term: Written) -> Array:
        index = term.index
        if not _is_numbers(index):
            if _counts(self.ids):
                raise term.error(
                    f"The index {term.name} must be numbers from 1 to {len(self.ids)}, not text or a factor."
                )
            return np.asarray(pd.Index(v.texts(v.value(self.ids))).get_indexer(pd.Index(v.texts(index))))
        if not _counts(self.ids):
            seen, found = pd.notna(index), np.full(len(index), -1)
            found[seen] = find(self.ids, pd.Index(index[seen]))
            return found
        return np.where((index >= 1) & (index <= len(self.ids)) & (index == np.round(index)), index - 1, -1).astype(int)


def read_ids(term: Written) -> pd.Index:
    """Of a term whose nodes are just those of `values`, `n` or its index."""
    return independent(Given(term, term.model, term.arguments, auto=False), met_ids(term)).ids


def met_ids(term: Written) -> pd.Index:
    """The index's levels or distinct values."""
    index = term.index
    if {"n", "values"} & {*term.arguments}:
        return pd.Index([])
    if not _is_numbers(index):
        return pd.Index(v.levels_of(index if v.is_factor(index) else FUNCTIONS["factor"](index)))
    if np.isinf(index).any():
        raise DataError(f"The index {term.name} is infinite in {at_rows(np.isinf(index))}. Correct it.")
    return distinct([pd.Index(index[pd.notna(index)])])


def extents(term: Written) -> tuple[int, int]:
    """The numbers of groups and of replicates."""
    return _extent(term, "group", "ngroup"), _extent(term, "replicate", "nrep")


def _counts(ids: pd.Index) -> bool:
    return isinstance(ids, pd.RangeIndex) and ids.start == ids.step == 1


def _is_numbers(values: Any) -> bool:
    return not v.is_factor(values) and values.dtype.kind in "iuf"


def _places(term: Written, argument: str) -> Array:
    name = f"The {argument} of f({term.name})"
    given = vector(name, term.arguments[argument])
    return of_length(name, v.cells(given) if v.is_factor(given) else numbers(name, given), len(term.index))


def _extent(term: Written, argument: str, stated: str) -> int:
    if (extent := term.count(stated)) or argument not in term.arguments:
        return extent or 1
    return int(np.nanmax(_places(term, argument), initial=1))
