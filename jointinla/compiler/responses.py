"""Read a response in the form that its family takes, and write a simulated one back in the user's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler import survival
from jointinla.compiler.columns import one_number_per_row, per_row
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError, some
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.syntax import Node, is_call, text, unwrap
from jointinla.formula.values import Categories, level_name
from jointinla.model.families import Binomial, Family, Lognormal, LognormalSurvival
from jointinla.model.families.survival import Survival

_MOST_SHOWN = 4
_BOOLEANS = pd.Index([False, True], dtype="boolean")


@dataclass(frozen=True, eq=False)
class Response:
    node: Node
    evaluate: Evaluator  # keeps what the fitted rows fixed, such as the centre in scale(y)
    values: Array  # for the binomial, a column of successes and one of failures
    levels: pd.Index | None = None  # the failure and the success, if they are not written as numbers

    def columns(self, values: Array, rows: Rows) -> dict[str, Any]:
        """Whole columns by name, from which `values` would be read in `rows`. Their other rows are missing."""
        whole = np.full((len(rows.table), values[0].size), np.nan)
        whole[rows.positions] = values.reshape(len(rows), -1)
        if is_call(pair := unwrap(self.node), "cbind"):
            return {
                text(own): column
                for own, other, column in zip(pair.args, pair.args[::-1], whole.T, strict=True)
                if _total(own, other) is None
            }
        if is_call(call := unwrap(self.node), "Surv"):
            return dict(survival.as_columns(call, whole))
        if self.levels is None:
            return {text(self.node): whole[:, 0]}
        column = pd.Categorical.from_codes(np.nan_to_num(whole[:, 0], nan=-1).astype(int), self.levels)
        return {text(self.node): column.astype("boolean") if self.levels.dtype == "boolean" else column}

    def trials(self, rows: Rows) -> Array:
        """Of a binomial response, in rows that need not hold it: cbind(y, n - y) reads only n."""
        if not is_call(pair := unwrap(self.node), "cbind"):
            return np.ones(len(rows))
        total = _total(*pair.args) or _total(*pair.args[::-1])
        if total and np.isscalar(constant := self.evaluate(total, rows)):
            return np.full(len(rows), constant, float)
        trials = np.sum([one_number_per_row(self.evaluate, n, rows) for n in ([total] if total else pair.args)], axis=0)
        if (wrong := (trials < 0) | (trials != np.round(trials))).any():
            raise DataError(f"The trials of {text(pair)} are not a whole number from 0 in {rows.describe(wrong)}.")
        return np.asarray(trials)


def _total(own: Node, other: Node) -> Node | None:
    """The n, if `own` is written as n - other."""
    return rest.args[0] if is_call(rest := unwrap(own), "-", arity=2) and text(rest.args[1]) == text(other) else None


def suited(family: Family, node: Node) -> Family:
    """A lognormal response is exactly normal on the log scale only if it cannot be censored."""
    return LognormalSurvival() if type(family) is Lognormal and is_call(unwrap(node), "Surv") else family


def counted(response: Response, family: Family, rows: Rows) -> Array:
    """Which rows add to the likelihood: not those of no trials, nor those that repeat a survival record."""
    if is_call(unwrap(response.node), "Surv"):
        return np.asarray(survival.first_of_each(response.values, rows) == np.arange(len(rows)))
    return family.trials(response.values) > 0


def read_response(
    evaluate: Evaluator, node: Node, family: Family, rows: Rows, levels: pd.Index | None = None
) -> Response:
    """`levels` are those of a binary response, if a fit has already fixed them."""
    if is_call(pair := unwrap(node), "cbind"):
        if len(pair.args) != 2 or not isinstance(family, Binomial):
            raise pair.error(
                "cbind(successes, failures) is two columns of counts, and needs family='binomial'. For several "
                "outcomes, write c(x, y)."
            )
        response = Response(
            node, evaluate, np.column_stack([one_number_per_row(evaluate, arg, rows) for arg in pair.args])
        )
    elif is_call(call := unwrap(node), "Surv"):
        if not isinstance(family, Survival):
            raise call.error(
                "Surv() needs a family of survival times: 'smooth', 'piecewise', 'weibull', 'exponential', "
                "'lognormal' or 'loglogistic'. Give it with family=."
            )
        response = Response(node, evaluate, survival.read_records(evaluate, call, rows))
    elif isinstance(family, Binomial):
        response = _binary(evaluate, node, rows, levels)
    else:
        response = Response(node, evaluate, family.form(_numbers(evaluate, node, rows), np.ones(len(rows))))
    _require_support(response, family, rows)
    return response


def _numbers(evaluate: Evaluator, node: Node, rows: Rows) -> Array:
    try:
        return one_number_per_row(evaluate, node, rows)
    except DataError as error:
        if isinstance(value := per_row(evaluate, node, rows), Categories) and len(value.used()) == 2:
            raise DataError(f"{error} If it is a binary outcome, pass family='binomial'.") from None
        raise


def _binary(evaluate: Evaluator, node: Node, rows: Rows, levels: pd.Index | None) -> Response:
    value = per_row(evaluate, node, rows)
    if isinstance(value, Categories):
        levels = _two_levels(value, text(node)) if levels is None else levels
        successes = value.recode(levels, text(node)).codes * 1.0
    else:
        levels, successes = _BOOLEANS if value.dtype == bool else None, one_number_per_row(evaluate, node, rows)
    return Response(node, evaluate, np.column_stack([successes, 1 - successes]), levels)


def _two_levels(value: Categories, label: str) -> pd.Index:
    """As in R, the second is the success. A single level is left to be refused as a constant response."""
    levels = value.used()
    names = [level_name(level).strip().casefold() for level in levels]
    if len(levels) > 2:
        problem = f"has {len(levels)} levels, {some(levels)}, and a binary response has two"
    elif not value.declared and names != sorted(set(names)):
        problem = f"has the levels {some(levels)}, whose order depends on capitals or blanks"
    else:
        return levels
    raise DataError(
        f"{label} {problem}. Mend the values, or name the success: ({label} == {levels[-1:].tolist()[0]!r}) ~ ..."
    )


def _require_support(response: Response, family: Family, rows: Rows) -> None:
    if not (outside := ~family.inside(response.values)).any():
        return
    wrong = response.values[outside].reshape(outside.sum(), -1)
    values, counts = np.unique(
        wrong if is_call(unwrap(response.node), "cbind") else wrong[:, :1], axis=0, return_counts=True
    )
    found = [
        f"{' and '.join(map(level_name, values[j].tolist()))} ({counts[j]} row{'s' * int(counts[j] > 1)})"
        for j in np.argsort(-counts, kind="stable")[:_MOST_SHOWN]
    ]
    raise DataError(
        f"for the {family.name} family, {text(response.node)} must be {family.support}. It is not in "
        f"{rows.describe(outside)}, where it is {', '.join(found)}{' and others' * (len(counts) > _MOST_SHOWN)}. "
        f"{family.remedy}"
    )
