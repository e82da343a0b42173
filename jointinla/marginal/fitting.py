"""`ji.gee`: compile, check that the data can bear the equations, and solve them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jointinla.compiler.compile import build
from jointinla.compiler.observations import Observations, read_pieces
from jointinla.errors import ArgumentError, DataError, FormulaError, require_choice, some
from jointinla.formula.submodels import read_submodels
from jointinla.marginal.clusters import Clusters
from jointinla.marginal.dependence import METHODS, dependence_of
from jointinla.marginal.equations import Equations
from jointinla.marginal.quasi import Quasi
from jointinla.marginal.result import MarginalFit, offset_of
from jointinla.marginal.sandwich import ERRORS
from jointinla.marginal.structures import STRUCTURES
from jointinla.threads import serial_blas


def gee(
    formula: str,
    data: Any,
    *,
    subject: str | None = None,
    family: Any = "gaussian",
    corr: str = "independence",
    time: str | None = None,
    method: str = "moments",
    errors: str = "sandwich",
    per_subject: Any = None,
    missing: str = "raise",
    env: Mapping[str, Any] | None = None,
) -> MarginalFit:
    """Fit a marginal model by generalised estimating equations.

    formula: `response ~ terms`, with any offsets and no `f()` terms.
    subject: the column of ids. It must be given. Subjects are independent of each other.
    family: "gaussian", "binomial", "bernoulli", "poisson", "gamma" or "beta", or an object such as
        `Binomial(link="probit")`. Only its link, its mean and the form of its variance are used.
    corr: the working correlation: "independence", "exchangeable", "ar1", "toeplitz" (by lag) or "unstructured".
    time: the time column. The last three of `corr` need it, as whole visit numbers.
    method: how the dependence is estimated: "moments", or for a binary response "prentice" (correlations, by a
        second set of equations) or "alr" (odds ratios, by alternating logistic regression).
    errors: "sandwich", "model", or for few subjects "kauermann-carroll" or "mancl-derouen", which have t intervals.

    The other arguments are those of `fit`.
    """
    _require_options(subject, corr, time, method, errors)
    _require_one_mean(formula, env if isinstance(env, Mapping) else {})
    with serial_blas:
        options: dict[str, Any] = {"family": family, "time": time, "subject": subject, "missing": missing, "env": env}
        compiled = build(formula, data, per_subject=per_subject, **options)
        ((name, seen),) = compiled.observed.items()
        try:
            seen = _placed(seen, STRUCTURES[corr].timed, missing == "drop")
            equations = _equations(name, seen, corr, method)
            fit = MarginalFit(replace(compiled, observed={name: seen}), equations, corr, errors)
        except DataError as error:
            raise DataError(f"Outcome {name!r}: {error}") from None
        fit.diagnostics.warn_if_failed()
    return fit


def _require_options(subject: str | None, corr: str, time: str | None, method: str, errors: str) -> None:
    require_choice("corr", corr, STRUCTURES)
    require_choice("method", method, METHODS)
    require_choice("errors", errors, ERRORS)
    if subject is None:
        raise ArgumentError("ji.gee needs to know the subjects. Name their column with subject=.")
    if STRUCTURES[corr].timed and time is None:
        raise ArgumentError(f"corr={corr!r} places each row by its visit number. Name that column with time=.")
    if method != "moments" and corr == "independence":
        raise ArgumentError(f"method={method!r} estimates a dependence. Name its form, as in corr='exchangeable'.")
    if method == "alr" and corr == "ar1":
        raise ArgumentError("Odds ratios have no AR(1) form. Use corr='toeplitz', which has one for each lag.")


def _require_one_mean(formula: str, env: Mapping[str, Any]) -> None:
    submodel, *others = read_submodels(formula, env, lambda name: name not in env).values()
    if others:
        raise others[0].response.error("ji.gee takes one response. Fit each by itself, or all jointly with ji.fit.")
    if submodel.is_survival:
        raise submodel.response.error("ji.gee models a mean, and no time to an event. Use ji.fit.")
    for terms in (submodel.random, submodel.fields, submodel.copies):
        if terms:
            raise terms[0].node.error(
                "A marginal model has no random effects or other latent terms: subject= and corr= describe the "
                "dependence, and ns() gives a smooth trend. Remove this term, or use ji.fit."
            )
    if submodel.linear:
        raise submodel.linear[0].variable.error("ji.gee has no priors. Write this as a plain term, without f().")
    if not (submodel.fixed.intercept or submodel.fixed.terms):
        raise FormulaError("The formula has no coefficient to estimate. Add a term, or the intercept.")


def _placed(seen: Observations, timed: bool, drop: bool) -> Observations:
    """With only the rows that have an id, and a time if that is needed. The formula need not read either."""
    dataset = seen.rows.dataset
    dataset.subjects(seen.rows.table, "ji.gee")
    for column in map(str, [dataset.subject, dataset.time][: 1 + timed]):
        found = seen.rows.locate(column)
        if found is None or not (absent := np.append(found[0][column].missing, True)[found[1]]).any():
            continue
        if not drop or absent.all():
            remedy = ", or pass missing='drop' to leave those rows out" * (not absent.all())
            raise DataError(f"Column {column!r} is missing in {seen.rows.describe(absent)}. Fill it in{remedy}.")
        rows, written = seen.rows.keep(~absent), replace(seen.written, values=seen.response[~absent])
        pieces, dropped = read_pieces(seen.design, rows, written.values), seen.dropped | {column: int(absent.sum())}
        seen = replace(seen, rows=rows, written=written, pieces=pieces, dropped=dropped)
    return seen


def _equations(name: str, seen: Observations, corr: str, method: str) -> Equations:
    clusters = Clusters(seen.rows, STRUCTURES[corr].timed)
    quasi = Quasi(seen.family, seen.response[clusters.order])
    if method != "moments" and not quasi.binary:
        raise ArgumentError(
            f"method={method!r} is for a response of 0 or 1, with family='binomial'. Use method='moments'."
        )
    _require_estimable(seen, clusters, corr)
    dependence = dependence_of(method, STRUCTURES[corr](clusters), quasi.values, name)
    design = (seen.conditioning.basis.T @ seen.pieces[0].values.T).take(clusters.order, axis=1)
    return Equations(quasi, design, offset_of(seen.pieces)[clusters.order], dependence)


def _require_estimable(seen: Observations, clusters: Clusters, corr: str) -> None:
    labels, subject = seen.design.fixed.labels, seen.rows.dataset.subject
    if len(clusters) <= len(labels):
        raise DataError(
            f"There are {len(clusters)} subject(s) in {subject!r} for {len(labels)} coefficient(s), and sandwich "
            "errors need more subjects than coefficients. Check subject=, remove terms, or use ji.fit."
        )
    if corr != "independence" and clusters.sizes.max() == 1:
        raise DataError(
            f"No subject in {subject!r} has two rows, so there is no correlation to estimate. Check subject=, or use "
            "corr='independence'."
        )
    if involved := seen.collinear():
        raise DataError(f"The columns {some(involved, 10)} are zero or collinear. Remove one of them.")
    if seen.separation:
        raise DataError(
            f"There is {seen.describe_separation(seen.separation)}. That estimate would be infinite. Remove the term, "
            "merge levels, or use ji.fit, whose priors bound it."
        )
