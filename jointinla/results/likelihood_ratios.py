"""`ji.compare` for fits by maximum likelihood: AIC, BIC, and a test of each against a smaller one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jointinla.algebra.arrays import Array
from jointinla.compiler.conditioning import Conditioning
from jointinla.compiler.observations import Observations
from jointinla.errors import ArgumentError
from jointinla.formula.syntax import text
from jointinla.model.fields import Field
from jointinla.results.likelihood import LikelihoodFit, arbitrary_constants
from jointinla.results.matching import Match

# Families that are another at some value of its parameters.
_WITHIN = {
    "exponential": ("weibull",),
    "gaussian": ("t",),
    "poisson": ("negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial"),
    "negative_binomial": ("zero_inflated_negative_binomial",),
    "zero_inflated_poisson": ("zero_inflated_negative_binomial",),
}
_AT_EDGE = "size", "df", "p_zero"  # where that value is at an end of the parameter's range
_SLACK = 0.02  # of a log likelihood
_ROUNDING = 1e-7


class Candidate(NamedTuple):
    fit: LikelihoodFit
    matches: dict[str, Match]  # by outcome

    @property
    def shift(self) -> float:
        """Of the log likelihood, to the scale that all share."""
        return float(sum(own.log_jacobian.sum() for own in self.matches.values()))

    @property
    def loglik(self) -> float:
        return self.fit.loglik + self.shift

    @property
    def size(self) -> int:
        return len(self.fit.model.model.parameters)


def compare_likelihoods(candidates: Mapping[str, Candidate]) -> pd.DataFrame:
    _require_one_constant(candidates)
    rows = {}
    for name, own in candidates.items():
        row = {"parameters": own.size, "loglik": own.loglik}
        row |= {"aic": own.fit.aic - 2 * own.shift, "d_aic": 0.0, "bic": own.fit.bic - 2 * own.shift, "d_bic": 0.0}
        smaller = [(other.size, other.loglik, key) for key, other in candidates.items() if _nested(other, own)]
        against = max(smaller, key=lambda found: found[:2])[2] if smaller else None
        test = _test(candidates[against], own) if against is not None else (np.nan, np.nan, np.nan, "")
        rows[name] = row | {"against": against} | dict(zip(["lr", "df", "p_value", "note"], test, strict=True))
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model", tupleize_cols=False))
    for criterion in ("aic", "bic"):
        table[f"d_{criterion}"] = table[criterion] - table[criterion].min()
    return table.sort_values("aic", kind="stable")


def _require_one_constant(candidates: Mapping[str, Candidate]) -> None:
    (first, wanted), *others = candidates.items()
    if len(rules := {own.fit.maximum.rule: name for name, own in candidates.items() if own.fit.maximum.rule}) > 1:
        raise ArgumentError(
            f"The likelihood of {' and that of '.join(f'{name!r} is by {rule}' for rule, name in rules.items())}, so "
            "their difference would hold that error. Fit all with engine=ji.ML(laplace=True)."
        )
    for name, own in others:
        pair = f"{first!r} and {name!r}"
        if own.fit.maximum.restricted != wanted.fit.maximum.restricted:
            raise ArgumentError(f'Of {pair}, only one is by REML. Fit both with engine="ml".')
        if own.fit.maximum.restricted and not all(_same_columns(wanted, own, outcome) for outcome in own.matches):
            raise ArgumentError(
                f"{pair} differ in their fixed terms or in their responses' scale, so their restricted likelihoods "
                'cannot be compared. Fit both with engine="ml".'
            )
        if unlike := arbitrary_constants(own.fit.written).items() ^ arbitrary_constants(wanted.fit.written).items():
            raise ArgumentError(
                f"{pair} differ in {min(unlike)[0]!r}, which leaves a likelihood an arbitrary constant. Compare them "
                'with engine="inla", or write that trend with ns().'
            )


def _same_columns(a: Candidate, b: Candidate, outcome: str) -> bool:
    """A restricted likelihood depends on the columns' span, and on their volume."""
    own, other = (_columns(one, outcome)[0] for one in (a, b))
    if own.shape != other.shape or abs(a.shift - b.shift) > _SLACK / 100:
        return False
    volume, other_volume = (np.linalg.slogdet(np.linalg.qr(one).R)[1] for one in (own, other))
    return _spans(own, other) and bool(abs(volume - other_volume) < _SLACK / 100)


def _nested(small: Candidate, large: Candidate) -> bool:
    if small.size >= large.size or small.loglik > large.loglik + _SLACK or not _labels(small) <= _labels(large):
        return False
    held, other_held = _held(small), _held(large)
    if not (other_held.items() <= held.items() and held.keys() <= other_held.keys() | _labels(large)):
        return False
    fields = {placed.label: _structure(own) for placed, own in large.fit.written.fields.items()}
    if any(fields.get(placed.label) != _structure(own) for placed, own in small.fit.written.fields.items()):
        return False
    for outcome in large.matches:
        own, other = (one.fit.written.observed[outcome] for one in (small, large))
        same_family = own.family == other.family or (
            other.family.name in _WITHIN.get(own.family.name, ()) and own.family.link == other.family.link
        )
        if not same_family or text(own.written.node) != text(other.written.node) or _copies(own, other):
            return False
        (columns, offset), (more, other_offset) = _columns(small, outcome), _columns(large, outcome)
        if not _spans(more, np.column_stack([columns, offset - other_offset])):
            return False
    return True


def _labels(candidate: Candidate) -> set[str]:
    return {_key(own.label) for own in candidate.fit.model.model.hyperparameters}


def _held(candidate: Candidate) -> dict[str, str]:
    free, chosen = {own.label for own in candidate.fit.model.model.parameters}, candidate.fit.written.chosen_priors
    return {_key(label): value for label, (value, _) in chosen.items() if label not in free}


def _key(label: str) -> str:
    """A correlation's must not say which of its effects is the first."""
    return "".join(sorted(label)) if label.startswith("cor(") else label


def _structure(field: Field) -> list[bytes]:
    """What its label leaves open, such as its graph."""
    forms, rows = replace(field, start=0).forms(), field.constraints().rows.tocoo()
    return [own.tobytes() for own in (forms.row, forms.column, forms.value, rows.col, rows.data)]


def _copies(small: Observations, large: Observations) -> bool:
    """Whether the copies that have no factor keep the one model from being a case of the other."""
    own, other = (
        {(copy.source, copy.what, copy.lag): copy.scaled for copy in seen.design.submodel.copies}
        for seen in (small, large)
    )
    return not own.keys() <= other.keys() or any(not scaled and own.get(key, True) for key, scaled in other.items())


def _columns(candidate: Candidate, outcome: str) -> tuple[Array, Array]:
    """The fixed columns and the offset, in the order of rows that all share."""
    pieces, order = candidate.fit.written.observed[outcome].pieces, candidate.matches[outcome].order
    offset = sum((own.values[:, 0] for own in pieces if own.target is None and not own.copied), np.zeros(len(order)))
    return pieces[0].values[order], offset[order]


def _spans(columns: Array, others: Array) -> bool:
    basis = Conditioning(columns).orthonormal()
    left = others - basis @ (basis.T @ others) / len(basis)
    return bool(np.all(np.linalg.norm(left, axis=0) <= _ROUNDING * np.linalg.norm(others, axis=0)))


def _test(small: Candidate, large: Candidate) -> tuple[float, int, float, str]:
    """A parameter at the edge of its range counts for half (Self and Liang, 1987)."""
    statistic, df = max(0.0, 2 * (large.loglik - small.loglik)), large.size - small.size
    edges = _edges(large) - _edges(small)
    whole, less = chdtrc(df, statistic), chdtrc(df - 1, statistic) if df > 1 else float(statistic < _SLACK / 100)
    if not edges:
        return statistic, df, float(whole), ""
    note = f"Half chi-squared on {df - 1} and half on {df} df: a parameter is tested at the edge of its range."
    return statistic, df, float(whole + less) / 2, note + " With several, p is too high." * (edges.total() > 1)


def _edges(candidate: Candidate) -> Counter[str]:
    found = candidate.fit.model.model.hyperparameters
    return Counter(own.label for own in found if own.kind == "sd" or (own.kind == "family" and own.term in _AT_EDGE))
