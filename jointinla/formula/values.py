"""The values of expressions: NumPy arrays of floats or booleans, and categories."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.errors import DataError, some

_NUMBER = re.compile(r"\s*[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*")
_BOUND = re.compile(r"\s*[<>\u2264\u2265]=?" + _NUMBER.pattern)


@dataclass(frozen=True, eq=False)
class Categories:
    codes: Array  # positions in `levels`; -1 is missing
    levels: pd.Index
    declared: bool = True  # false for plain text, which may be numbers in disguise
    contrast: str = "contr.treatment"

    @staticmethod
    def of(values: Any, declared: bool = True) -> Categories:
        """Categories with sorted levels; a pandas Categorical keeps its own order."""
        if isinstance(values, Categories):
            return replace(values, declared=True)
        if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
            categorical = pd.Categorical(values)
            return Categories(categorical.codes.astype(np.intp), categorical.categories)
        codes, levels = pd.factorize(values if hasattr(values, "dtype") else np.array(values, object), sort=True)
        return Categories(codes, pd.Index(levels), declared)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array) -> Categories:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.levels))

    def used(self) -> pd.Index:
        return self.levels[self.counts() > 0]

    def to_numpy(self) -> Array:
        return self.levels.to_numpy(object)[self.codes]

    def recode(self, levels: pd.Index, what: str) -> Categories:
        codes = levels.get_indexer(self.levels)[self.codes]
        if (codes < 0).any():
            unseen = some(self[codes < 0].used())
            raise DataError(f"{what} has the level {unseen}, which is not among its known levels: {some(levels, 20)}.")
        return replace(self, codes=codes, levels=levels)

    def looks_numeric(self) -> bool:
        """Whether this is text in which some values are numbers, and most are numbers or limits such as "<0.1"."""
        if self.declared:
            return False
        counts, levels = self.counts(), [str(level) for level in self.levels]
        numbers = counts[[_NUMBER.fullmatch(level) is not None for level in levels]].sum()
        bounds = counts[[_BOUND.fullmatch(level) is not None for level in levels]].sum()
        return bool(numbers > 0 and 2 * (numbers + bounds) > len(self))

    def examples(self) -> str:
        """A few values, starting with those that keep the text from being read as numbers."""
        used = self.used().astype(str)
        return some(used[np.argsort(pd.notna(pd.to_numeric(used, errors="coerce")), kind="stable")], 4)


def level_name(level: object) -> str:
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
