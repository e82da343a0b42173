"""`ji.compare`: several fits' criteria side by side, on the same rows and on one scale."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.stacked import StackedModel
from jointinla.errors import ArgumentError, require_choice, some
from jointinla.formula.syntax import text
from jointinla.formula.values import level_name
from jointinla.model.model import Outcome
from jointinla.results import matching, priors
from jointinla.results.fit import Fit
from jointinla.results.likelihood import LikelihoodFit
from jointinla.results.likelihood_ratios import Candidate, compare_likelihoods


def compare(fits: Mapping[str, Fit], *, by: str | None = None, outcome: str | None = None) -> pd.DataFrame:
    """A row for each fit, the best by `cpo` first. See docs/comparison.md.

    Each of `cpo`, `waic` and `dic` comes with its excess over the lowest, `d_`, and that excess's standard error,
    `se_`. `log_bf` is the log Bayes factor against the fit with the highest `mlik`; `note` says why if there is none.

    Fits by maximum likelihood get AIC, BIC and likelihood-ratio tests instead, with the best by AIC first.

    fits: fits of the same rows, by name. Their responses may be different transforms of one column.
    by: the subject column, to leave out whole subjects in `cpo`. There is then no `waic` or `dic`.
    outcome: compare on this outcome alone, given any others that a fit has. There is then no Bayes factor.
    """
    outcomes = _outcomes(fits, outcome)
    if any(isinstance(fit, LikelihoodFit) for fit in fits.values()):
        return compare_likelihoods(_candidates(fits, outcomes, by is None and outcome is None))
    scores = {name: _scores(fit, by, outcome) for name, fit in fits.items()}
    stacked = all(isinstance(fit.model, StackedModel) for fit in fits.values())
    lines = _by_position(fits, outcomes, scores) if stacked else _by_value(fits, outcomes, scores, by)
    shares = [_by_unit(pd.concat(lines[name], ignore_index=True), scores[name] if by else None) for name in fits]
    table = pd.DataFrame(index=pd.Index(list(fits), name="model", tupleize_cols=False))
    for criterion in shares[0].columns.drop("log_jacobian"):
        values = np.array([share[criterion] for share in shares])
        table[[criterion, f"d_{criterion}", f"se_{criterion}"]] = _differences(values)
    if outcome is None:
        evidence = np.array([fit.criteria().loc["total", "mlik"] for fit in fits.values()])
        table["mlik"] = evidence + [share["log_jacobian"].sum() for share in shares]
        table["log_bf"], table["note"] = _bayes_factors(list(fits.values()), table["mlik"].to_numpy())
    return table.sort_values("cpo", kind="stable")


def _outcomes(fits: Mapping[str, Fit], outcome: str | None) -> list[str]:
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise ArgumentError('Give a dict of two or more results of ji.fit, such as {"linear": a, "spline": b}.')
    (first, wanted), *others = ((name, list(fit.model.observed)) for name, fit in fits.items())
    if outcome is not None:
        for name, fit in fits.items():
            require_choice(f"outcome of {name!r}:", outcome, fit.model.observed)
        return [outcome]
    for name, own in others:
        if set(own) != set(wanted):
            raise ArgumentError(
                f"{first!r} has the outcomes {some(wanted, 10)}, but {name!r} has {some(own, 10)}. Compare one that "
                "they share with outcome=, or give the same outcome one name in both, as in 'name: log(y) ~ ...'."
            )
    return wanted


def _by_value(
    fits: Mapping[str, Fit], outcomes: Sequence[str], scores: Mapping[str, pd.DataFrame], by: str | None
) -> dict[str, list[pd.DataFrame]]:
    """For each fit and outcome, in an order that all share: each row's unit, its log Jacobian and its scores."""
    lines: dict[str, list[pd.DataFrame]] = {name: [] for name in fits}
    for own in outcomes:
        subject, matches = _matched(fits, own, by)
        for (name, fit), (order, log_jacobian) in zip(fits.items(), matches, strict=True):
            rows = fit.written.observed[own].rows
            unit = matching.ids(rows, subject)[order] if subject else np.full(len(order), "", object)
            line = pd.DataFrame({"unit": unit, "log_jacobian": log_jacobian})
            lines[name].append(line if by else line.join(scores[name].loc[[own]].iloc[order].reset_index(drop=True)))
    return lines


def _matched(fits: Mapping[str, Fit], outcome: str, by: str | None) -> tuple[str | None, list[matching.Match]]:
    """With the subject column that all have, if any."""
    datasets, seen = (
        [fit.written.dataset for fit in fits.values()],
        {n: fit.written.observed[outcome] for n, fit in fits.items()},
    )
    subjects = list(dict.fromkeys(name for name in (by, *(own.subject for own in datasets)) if name))
    columns = dict.fromkeys([*subjects, *(own.time for own in datasets if own.time)])
    shared = [column for column in columns if matching.has([*seen.values()], column)]
    return next((column for column in shared if column in subjects), None), matching.match(outcome, seen, shared)


def _candidates(fits: Mapping[str, Fit], outcomes: Sequence[str], whole: bool) -> dict[str, Candidate]:
    found = {name: Candidate(fit, {}) for name, fit in fits.items() if isinstance(fit, LikelihoodFit)}
    if others := [name for name in fits if name not in found]:
        raise ArgumentError(f"Some fits are by maximum likelihood, and {some(others)} is not. Use one engine for all.")
    if not whole:
        raise ArgumentError("Fits by maximum likelihood are compared whole. Leave by= and outcome= out.")
    for outcome in outcomes:
        for candidate, match in zip(found.values(), _matched(fits, outcome, None)[1], strict=True):
            candidate.matches[outcome] = match
    return found


def _by_position(
    fits: Mapping[str, Fit], outcomes: Sequence[str], scores: Mapping[str, pd.DataFrame]
) -> dict[str, list[pd.DataFrame]]:
    """The same for rows that were stacked by hand, which have no subjects."""
    for own in outcomes:
        matching.require_same_responses(own, {name: _outcome(fit, own) for name, fit in fits.items()})
    return {name: [scores[name].loc[[own]].assign(unit="", log_jacobian=0.0) for own in outcomes] for name in fits}


def _outcome(fit: Fit, name: str) -> Outcome:
    return next(own for own in fit.model.model.outcomes if own.name == name)


def _scores(fit: Fit, by: str | None, outcome: str | None) -> pd.DataFrame:
    """Shares of the criteria: each subject's, indexed by id, or each row's, indexed by outcome."""
    if by is not None:
        return pd.DataFrame({"cpo": -fit.loo(by=by, outcome=outcome)["log_density"]}).rename(index=level_name)
    rows = fit.loo().set_index("outcome")
    return rows.assign(cpo=-rows["log_cpo"])[["cpo", "waic", "dic"]]


def _by_unit(rows: pd.DataFrame, by_subject: pd.DataFrame | None) -> pd.DataFrame:
    """Shares on the common scale, summed by subject, since a subject's rows are not independent.

    A row of no subject is a unit of its own.
    """
    own = np.where(rows["unit"] == "", rows.index, -1)
    shares = rows.groupby(["unit", own]).sum().droplevel(1)
    if by_subject is not None:
        shares["cpo"] = by_subject["cpo"].reindex(shares.index).to_numpy()
    for criterion in shares.columns.drop("log_jacobian"):
        shares[criterion] -= (1 if criterion == "cpo" else 2) * shares["log_jacobian"]
    return shares


def _differences(shares: Array) -> Array:
    """For each fit: its total, the excess over the lowest total, and that excess's paired standard error."""
    totals, units = shares.sum(axis=1), shares.shape[1]
    excess = shares - shares[totals.argmin()]
    error = np.sqrt(units * excess.var(axis=1, ddof=1)) if units > 1 else np.full(len(totals), np.nan)
    return np.column_stack([totals, excess.sum(axis=1), error])


def _bayes_factors(fits: Sequence[Fit], evidence: Array) -> tuple[Array, list[str]]:
    """Within the largest set of fits in which the arbitrary constants of improper priors cancel."""
    constants = [_constants(fit, position) for position, fit in enumerate(fits)]
    common = max(constants, key=lambda own: (constants.count(own), -len(own)))
    within = np.array([own == common for own in constants]) & (constants.count(common) > 1)
    notes = []
    for fit, comparable in zip(fits, within, strict=True):
        if comparable:
            notes.append("")
        elif labels := [parameter.label for parameter in priors.flat(fit.model)]:
            notes.append(f"No Bayes factor: the flat prior on {some(labels, 3)} leaves mlik an arbitrary constant.")
        else:
            notes.append("No Bayes factor: the other fits have flat priors, which leave mlik an arbitrary constant.")
    return np.where(within, evidence - evidence.max(where=within, initial=-np.inf), np.nan), notes


def _constants(fit: Fit, position: int) -> frozenset[Hashable]:
    """A flat prior's constant is shared only by the coefficient of the same column, for the same predictor."""
    found: set[Hashable] = set()
    for parameter in priors.flat(fit.model):
        if parameter.kind != "fixed":
            found.add((position, parameter.label))
            continue
        if isinstance(fit.model, StackedModel):
            node, outcomes = fit.model.model.coefficients.parameters.index(parameter), fit.model.model.outcomes
            columns = [part.design[:, [node]].data for own in outcomes for part in own.parts]
            scales = ((type(own.family), own.family.link) for own in outcomes)
            found.add((parameter.label, *scales, f"{np.linalg.norm(np.concatenate(columns)):.8g}"))
            continue
        seen = fit.model.observed[parameter.outcome]
        column = seen.pieces[0].values[:, seen.design.fixed.labels.index(parameter.term)]
        scale = text(seen.written.node), type(seen.family), seen.family.link
        found.add((parameter.label, *scale, *(f"{np.linalg.norm(own):.8g}" for own in (column, seen.working))))
    return frozenset(found)
