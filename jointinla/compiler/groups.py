"""The levels of a grouping. Every level in any table is kept, also one with no observed response."""

import math
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.dataset import Dataset
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError, suggest
from jointinla.formula.latent import Index


class Group:
    def __init__(self, index: Index, dataset: Dataset) -> None:
        self.name = str(index)
        self._columns = [dataset.levels(name) for name in index.key]
        if math.prod(map(len, self._columns)) >= 2**63:
            raise index.columns[0].error("These columns have too many combinations. Combine them into one column.")
        found = []
        for table in dataset.tables:
            codes = [Rows.of(dataset, table).codes(name) for name in index.key]
            if all(code is not None for code in codes):
                stacked = np.array(codes)
                found.append(self._combine(stacked[:, (stacked >= 0).all(axis=0)]))
        keys = np.sort(np.concatenate([np.zeros(0, int), *found]))
        self._keys = keys[np.diff(keys, prepend=-1) > 0]
        if len(self._keys) < 2:
            raise DataError(f"The group {self.name} has {len(self._keys)} level(s). Random effects need two or more.")

    def __len__(self) -> int:
        return len(self._keys)

    def levels(self) -> Any:
        """The user's own ids: an Index, or tuples if the grouping has several columns."""
        codes = np.unravel_index(self._keys, [len(levels) for levels in self._columns])
        columns = [levels[code] for levels, code in zip(self._columns, codes, strict=True)]
        return columns[0] if len(columns) == 1 else np.fromiter(zip(*columns, strict=True), object, len(self))

    def codes(self, rows: Rows, index: Index) -> Array:
        """Each row's level. A copy of a term may reach the levels through columns of its own."""
        if len(index.key) != len(self._columns):
            raise index.columns[0].error(f"This index does not match the copied term's group, {self.name}.")
        if (unknown := (found := self.find(rows, index)) < 0).any():
            raise DataError(f"{index} is not one of the levels of {self.name} in {rows.describe(unknown)}.")
        return found

    def find(self, rows: Rows, index: Index) -> Array:
        """Each row's level, or -1 if it has none or an unknown one."""
        codes = np.full((len(index.key), len(rows)), -1)
        for own, name, levels in zip(codes, index.key, self._columns, strict=True):
            if (given := rows.codes(name)) is not None:
                own[:] = np.append(levels.get_indexer(rows.dataset.levels(name)), -1)[given]
        keys = self._combine(np.maximum(codes, 0))
        found = np.minimum(np.searchsorted(self._keys, keys), len(self) - 1)
        return np.where((codes >= 0).all(axis=0) & (self._keys[found] == keys), found, -1)

    def _combine(self, codes: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(codes), [max(1, len(levels)) for levels in self._columns]))


def require_ids(index: Index, rows: Rows) -> None:
    for column in index.columns:
        if (codes := rows.codes(column.name)) is None:
            raise column.error(f"Unknown column {column.name!r}. {suggest(column.name, rows.names())}")
        rows.require(column.name, codes < 0, f"The id {column.name!r} is missing")
