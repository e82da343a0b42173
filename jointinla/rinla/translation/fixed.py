"""The fixed terms: R's columns under R's names, and the priors of `control.fixed`."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.columns import check_size, coded
from jointinla.errors import ArgumentError, DataError, require_choice, some, suggest
from jointinla.formula.syntax import Call, Node, is_call, names_in
from jointinla.formula.terms import Terms, expand
from jointinla.formula.values import Categories
from jointinla.model.priors import Flat, Normal, Prior
from jointinla.r import FUNCTIONS
from jointinla.r import values as v
from jointinla.rinla.translation.labels import label
from jointinla.rinla.translation.variables import Variables, at_rows, bounded, number, of_length, vector, word, words

INTERCEPT, PRECISION = "(Intercept)", 0.001


class Column(NamedTuple):
    name: str
    values: Array
    prior: Prior


def read_terms(formula: Call, variables: Variables) -> Terms:
    """The right side, where a dot stands for every column that is not in the response."""
    response = {node.name for node in names_in(formula.args[0])}
    others = [name for name in variables.data if name not in response]
    terms = expand(formula.args[1], label, INTERCEPT, others)
    for special in terms.specials:
        if is_call(special, "|", "||"):
            raise special.error("R-INLA has no (terms | group). Write f(group), or use ji.fit.")
    return terms


def fixed_columns(terms: Terms, variables: Variables, rows: int, control: Mapping[str, Any]) -> list[Column]:
    strategy = word("expand.factor.strategy", control.get("expand.factor.strategy", "model.matrix"))
    require_choice("expand.factor.strategy", strategy, ["model.matrix", "inla"])
    used = dict.fromkeys(name for term in terms.terms for name in term)
    read = {name: _variable(name, terms.variables[name], variables, rows, strategy) for name in used}
    check_size(terms, {name: value for name, (value, _) in read.items()})
    columns = [(INTERCEPT, np.ones(rows))] * terms.intercept
    for term, contrasts in zip(terms.terms, _contrasts(terms, read), strict=True):
        crossed = [("", np.ones(rows))]
        for name in term:
            value, names = read[name]
            reduced = name in contrasts and strategy != "inla"
            own = coded(value, reduced) if isinstance(value, Categories) else dict(zip(names, value.T, strict=True))
            crossed = [(f"{a}:{name}{b}", x * y) for b, y in own.items() for a, x in crossed]
        columns += [(name[1:], values) for name, values in crossed]
    names = [name for name, _ in columns]
    removed = _among("remove.names", words("remove.names", control.get("remove.names", [])), names)
    means, precisions = (
        _by_name(key, control.get(key), names, usual) for key, usual in (("mean", 0), ("prec", PRECISION))
    )
    for key, found in (("mean.intercept", means), ("prec.intercept", precisions)):
        found[INTERCEPT] = number(key, control.get(key, 0))
    return [Column(name, x, normal(name, means[name], precisions[name])) for name, x in columns if name not in removed]


def normal(name: str, mean: float, precision: float) -> Prior:
    if precision < 0:
        raise ArgumentError(f"The prior precision of {name} must not be negative.")
    return Normal(mean, 1 / math.sqrt(precision)) if precision else Flat()


def _contrasts(terms: Terms, read: Mapping[str, tuple[Array | Categories, Any]]) -> list[set[str]]:
    """For each term, the factors that lose a column: those without which it is part of an earlier term.

    This is R's rule, which unlike that of `ji.fit` does not always give full rank.
    """
    found: list[set[str]] = []
    for j, term in enumerate(terms.terms):
        factors = [name for name in term if isinstance(read[name][0], Categories)]
        earlier = [set(), *map(set, terms.terms[:j])] if factors else []
        found.append({name for name in factors if any(set(term) - {name} <= other for other in earlier)})
    if not terms.intercept:  # the first factor then stands in for it
        for term, own in zip(terms.terms, found, strict=True):
            if factors := [name for name in term if isinstance(read[name][0], Categories)]:
                own.discard(factors[0])
                break
    return found


def _variable(
    name: str, node: Node, variables: Variables, rows: int, strategy: str
) -> tuple[Array | Categories, list[str]]:
    """A factor, or a matrix with zeros for NA and the ends of its columns' names."""
    value = v.value(variables(node))
    if v.is_frame(value) or v.is_nested(value):
        value = v.as_matrix(value)
    if v.is_matrix(value) and value.shape[1] > 1 and v.kind_of(value) is not v.Kind.TEXT:
        names = [own or str(j) for j, own in enumerate(v.dimnames_of(value)[1] or [""] * value.shape[1], 1)]
        if len(set(names)) < len(names):
            raise DataError(f"The matrix {name} has two columns of one name. Rename one.")
        return np.nan_to_num(bounded(name, of_length(name, np.asarray(v.dense(value), float), rows))), names
    cells = of_length(name, vector(name, value), rows)
    if v.is_factor(cells) or cells.dtype == object:
        factor = cells if v.is_factor(cells) else FUNCTIONS["factor"](cells)
        contrast = "contr.poly" if factor.ordered else "contr.treatment"
        found = Categories(factor.codes, pd.Index(v.levels_of(factor)), contrast=contrast)
    elif v.kind_of(value) is v.Kind.LOGICAL and not np.isnan(cells).all():
        found = Categories(np.nan_to_num(cells.astype(float), nan=-1).astype(int), pd.Index(["FALSE", "TRUE"]))
    else:
        return np.nan_to_num(bounded(name, cells.astype(float)))[:, None], [""]
    if strategy != "inla" and (found.codes < 0).any():
        raise DataError(
            f"The factor {name} is NA in {at_rows(found.codes < 0)}. Fill it in, or give those rows no level with "
            'control.fixed=list(expand.factor.strategy="inla").'
        )
    if strategy != "inla" and len(found.levels) < 2:
        raise DataError(f"The factor {name} has only the level {some(found.levels)}. Remove the term.")
    return found, []


def _by_name(key: str, given: Any, names: list[str], usual: float) -> dict[str, float]:
    """One number, or a list by column with a `default`. Scripts share such lists between models with other columns."""
    if given is None or not (v.is_list(given := v.value(given)) or v.names_of(given)):
        return dict.fromkeys(names, usual if given is None else number(f"control.fixed's {key}", given))
    entries = dict(zip(v.names_of(given) or [""] * len(given), v.elements(given), strict=True))
    found = {name or "default": number(f"control.fixed's {key} for {name!r}", own) for name, own in entries.items()}
    if INTERCEPT in found:
        raise ArgumentError(f"R-INLA ignores {INTERCEPT!r} in control.fixed's {key}. Write {key}.intercept.")
    for name in found:
        if name not in ("default", *names):
            near = suggest(name, [own for own in names if own not in found])
            message = f"control.fixed's {key} names {name!r}, which is no fixed effect here, and so has no effect."
            warnings.warn(f"{message} {near * near.startswith('Did')}".strip(), stacklevel=2)
    return {name: found.get(name, found.get("default", usual)) for name in names}


def _among(what: str, given: list[str], names: list[str]) -> list[str]:
    for name in given:
        if name not in names:
            raise ArgumentError(f"{what} has {name!r}, which is not a fixed effect. {suggest(name, names)}")
    return given
