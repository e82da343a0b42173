"""Design columns for a set of terms. We evaluate and cross the variables; formulaic says which lose a level."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.parser.types import Factor, Term
from formulaic.transforms.contrasts import PolyContrasts, SumContrasts

from jointinla.algebra.arrays import Array
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError, suggest
from jointinla.formula.evaluation import Evaluator, not_finite, numbers
from jointinla.formula.syntax import Name, Node, text
from jointinla.formula.terms import Terms
from jointinla.formula.values import Categories, level_name

MOST_COLUMNS = 2_000
MOST_CROSSED = 6  # categorical variables in one term: finding its full-rank coding takes exponential time
LARGEST = 1e50  # so that squares of products stay finite


class ColumnSet:
    """The first rows that it sees fix its levels and `labels`."""

    def __init__(self, terms: Terms, evaluate: Evaluator, numeric: bool = False) -> None:
        self.terms, self._evaluate, self._numeric = terms, evaluate, numeric
        self.labels: list[str] = []
        self._levels: dict[str, pd.Index | None] = {}

    def __call__(self, rows: Rows) -> Array:
        used = dict.fromkeys(label for term in self.terms.terms for label in term)
        values = {label: self._variable(label, rows) for label in used}
        check_size(self.terms, values)
        categorical = frozenset(label for label, value in values.items() if isinstance(value, Categories))
        columns: dict[str, Array] = {}
        for crossed in _full_rank(self.terms.intercept, tuple(self.terms.terms), categorical):
            factors = [_named(label, values[label], reduced).items() for label, reduced in crossed]
            for picks in product(*reversed(factors)):  # the first runs fastest, as in R
                name = ":".join(own for own, _ in reversed(picks)) or "Intercept"
                columns[name] = math.prod((own for _, own in reversed(picks)), start=np.ones(len(rows)))
        self.labels = list(columns)
        return np.stack(list(columns.values()), axis=1) if columns else np.zeros((len(rows), 0))

    def _variable(self, label: str, rows: Rows) -> Array | Categories:
        node = self.terms.variables[label]
        if self._numeric:
            return one_number_per_row(self._evaluate, node, rows)
        value = per_row(self._evaluate, node, rows)
        if isinstance(value, np.ndarray) and value.dtype == bool and value.ndim == 1:
            value = Categories(value.astype(int), pd.Index([False, True]))
        if label not in self._levels:
            self._levels[label] = learn_levels(value, label) if isinstance(value, Categories) else None
        if (levels := self._levels[label]) is None:
            return _finite(numbers(value, node), node, rows)
        if not isinstance(value, Categories):
            raise DataError(f"{label!r} is categorical in the fitted rows, but numeric in {rows.table.title}.")
        return value.recode(levels, repr(label))


def check_size(terms: Terms, values: Mapping[str, Array | Categories]) -> None:
    widths = {label: _width(value) for label, value in values.items()}
    if (width := sum(math.prod(widths[label] for label in term) for term in terms.terms)) > MOST_COLUMNS:
        widest = max(widths, key=widths.__getitem__)
        raise DataError(
            f"Counting every level, these terms have {width:,} columns; the limit is {MOST_COLUMNS:,}. Cross fewer "
            f"variables or, if {widest} with its {widths[widest]:,} is a grouping, write f({widest})."
        )
    for term in terms.terms:
        if len(term) > MOST_CROSSED and sum(isinstance(values[name], Categories) for name in term) > MOST_CROSSED:
            raise terms.variables[term[-1]].error(
                f"A term can cross at most {MOST_CROSSED} categorical variables. Combine some into one column."
            )


def per_row(evaluate: Evaluator, node: Node, rows: Rows) -> Any:
    value = evaluate(node, rows)
    array = value.codes if isinstance(value, Categories) else value
    if isinstance(array, np.ndarray) and array.ndim in (1, 2) and len(array) == len(rows) and 0 not in array.shape[1:]:
        return value
    if isinstance(node, Name) and node.name not in evaluate.env:
        raise node.error(f"Unknown column {node.name!r}. {suggest(node.name, rows.names())}")
    raise node.error(f"This must have one value for each row of {rows.table.title}.")


def one_number_per_row(evaluate: Evaluator, node: Node, rows: Rows) -> Array:
    value = _finite(numbers(per_row(evaluate, node, rows), node), node, rows)
    if value.size != len(rows):
        raise node.error("This must be one column of numbers.")
    return value.ravel()


def one_category_per_row(evaluate: Evaluator, node: Node, rows: Rows) -> Categories:
    value = per_row(evaluate, node, rows)
    if isinstance(value, np.ndarray) and (value.dtype != bool or value.ndim > 1):
        value = one_number_per_row(evaluate, node, rows)
    return Categories.of(value)


def learn_levels(value: Categories, label: str) -> pd.Index:
    if value.looks_numeric():
        raise DataError(
            f"{label!r} holds numbers as text, such as {value.examples()}. Convert it: mend decimal commas and limits "
            f"such as '<0.1', then use pandas.to_numeric. If they are categories, write factor({label})."
        )
    if len(levels := value.used()) < 2:
        raise DataError(f"{label!r} has only the level {level_name(levels[0])!r} in these rows. Remove the term.")
    return levels


def _finite(value: Array, node: Node, rows: Rows) -> Array:
    if np.abs(value).max(initial=0) <= LARGEST:
        return value
    if not np.isfinite(value).all():
        raise not_finite(node, ~np.isfinite(value), rows)
    huge = np.abs(value).reshape(len(rows), -1).max(axis=1) > LARGEST
    raise DataError(f"{text(node)} is beyond {LARGEST:g} in {rows.describe(huge)}. Correct those values, or rescale.")


def _width(value: Array | Categories) -> int:
    return len(value.levels) if isinstance(value, Categories) else math.prod(value.shape[1:])


@lru_cache(maxsize=256)
def _full_rank(
    intercept: bool, terms: tuple[tuple[str, ...], ...], categorical: frozenset[str]
) -> list[list[tuple[str, bool]]]:
    """The products that span the terms: each one's variables, and whether they lose a level. Kinds alone decide."""
    products = [Term([Factor(label, eval_method="lookup") for label in term]) for term in terms]
    formula = SimpleFormula([Term([Factor("1", eval_method="literal")])] * intercept + products, _ordering="none")
    stand_ins = {own: pd.Categorical([0, 1]) if own in categorical else np.ones(2) for term in terms for own in term}
    materializer = PandasMaterializer(pd.DataFrame(stand_ins, pd.RangeIndex(2)))
    matrix: Any = materializer.get_model_matrix(ModelSpec(formula, output="numpy"))
    found = (own for term in matrix.model_spec.structure for own in term.scoped_terms)
    return [[(own.factor.expr, own.reduced) for own in crossed.factors] for crossed in found]


def _named(label: str, value: Array | Categories, reduced_rank: bool) -> dict[str, Array]:
    if isinstance(value, Categories):
        return {f"{label}[{name}]": column for name, column in coded(value, reduced_rank).items()}
    if _width(value) == 1:
        return {label: value.ravel()}
    return {f"{label}[{j}]": column for j, column in enumerate(value.T, 1)}


def coded(value: Categories, reduced_rank: bool) -> dict[str, Array]:
    """A column for each level, or for each contrast. A row with no level has zeros."""
    names = [level_name(level) for level in value.levels]
    if not reduced_rank or value.contrast == "contr.treatment":
        return {name: (value.codes == j) * 1.0 for j, name in enumerate(names) if j >= reduced_rank}
    coding = (PolyContrasts() if value.contrast == "contr.poly" else SumContrasts()).get_coding_matrix(names)
    return {str(name): np.append(column, 0)[value.codes] for name, column in coding.items()}
