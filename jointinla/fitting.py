"""`ji.fit`: compile, run an engine, and wrap its posterior."""

import inspect
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from jointinla.compiler.compile import build
from jointinla.compiler.compiled import CompiledModel
from jointinla.engines.inla import INLA
from jointinla.engines.mcmc import MCMC
from jointinla.engines.ml import ML
from jointinla.engines.posterior import Engine, Posterior
from jointinla.engines.progress import reporting
from jointinla.errors import ArgumentError, require_choice
from jointinla.model.model import Model
from jointinla.results.events.integration import checked_against_finer
from jointinla.results.fit import Fit
from jointinla.results.likelihood import LikelihoodFit, likelihood_notes, require_estimable
from jointinla.threads import serial_blas

ENGINES: dict[str, type[Engine]] = {"inla": INLA, "ml": ML, "mcmc": MCMC}
_MOST_FITS = 4
_ROUGH_HAZARD = "A hazard changes too abruptly to be integrated. Write a step in time with start-stop rows or locf()."


def fit(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    time: str | None = None,
    subject: str | None = None,
    per_subject: Any = None,
    competing: Sequence[str] | None = None,
    priors: Mapping[str, str] | None = None,
    default_priors: str = "auto",
    missing: str = "raise",
    engine: str | Engine = "inla",
    env: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a joint model of longitudinal data.

    formula: one or more sub-models, `[name:] response ~ terms`, separated by ";" or a line break.
    data: a pandas, Polars or Arrow table in long form, a dict of columns, or a dict of tables by sub-model name.
    family: "gaussian", "lognormal", "t", "gamma", "beta", "bernoulli", "binomial", "poisson" or
        "negative_binomial"; an object such as `Binomial(link="probit")` or `Beta(bounds=(0, 42), censor=0.5)`; or a
        dict of these by sub-model name, where a sub-model that is left out is Gaussian. A `Surv` response has a smooth
        baseline hazard, unless it is given "weibull", "exponential", "piecewise", "loglogistic" or "lognormal".
    time: the time column, for hazards, slopes, lags, `previous` and `locf`.
    subject: the subject column; by default the sole grouping column.
    per_subject: a table with one row for each subject, whose columns every sub-model sees.
    competing: the names of the `Surv` sub-models that are causes of one event.
    priors: priors by label, with `*` as a wildcard, such as `{"y~*": "normal(0, 10)"}`.
    default_priors: "auto", which scale with the data, or "rinla", which are R-INLA's.
    missing: what a missing covariate beside an observed response does: "raise" an error, or "drop" the row.
    engine: "inla", "ml" or "mcmc"; a configured `INLA(...)`, `ML(...)` or `MCMC(...)`; or any `Engine`.
    env: values and functions that the formula may use.
    progress: whether to print stages to standard error; by default only once a fit has run for five seconds.
        False also silences the notice that a first run is compiling.
    """
    engine = read_engine(engine)
    options: dict[str, Any] = {"family": family, "time": time, "subject": subject, "competing": competing}
    options |= {"priors": priors, "default_priors": default_priors, "missing": missing, "env": env}
    result = unchecked(engine, build(formula, data, per_subject=per_subject, **options), progress)
    result.diagnostics.warn_if_failed()
    kept = {name: copy(own) for name, own in options.items()}
    result.refit = partial(fit, formula, engine=engine, progress=progress, **kept)
    return result


def unchecked(engine: Engine, compiled: CompiledModel, progress: bool | None) -> Fit:
    """With no warning if it fails a check."""
    if isinstance(engine, ML):
        require_estimable(compiled)
    compiled, posterior = _refined(engine, compiled, progress)
    return (LikelihoodFit if posterior.maximum else Fit)(compiled, _with_notes(posterior, compiled))


def _refined(engine: Engine, compiled: CompiledModel, progress: bool | None) -> tuple[CompiledModel, Posterior]:
    """Fit again with finer rules over time, until they would change nothing."""
    for left in reversed(range(_MOST_FITS)):
        posterior = run_engine(engine, compiled.model, progress)
        if (found := checked_against_finer(compiled, posterior)) is None:
            break
        (check, finer), diagnostics = found, posterior.diagnostics
        if check.ok or not left:
            advice = diagnostics.advice if check.ok else _ROUGH_HAZARD
            diagnostics = replace(diagnostics, checks=(*diagnostics.checks, check), advice=advice)
            return compiled, replace(posterior, diagnostics=diagnostics)
        compiled = finer
    return compiled, posterior


def run_engine(engine: Engine, model: Model, progress: bool | None) -> Posterior:
    with reporting(progress) as report:
        posterior = engine.fit(model, report)
    if not isinstance(posterior, Posterior):
        raise ArgumentError(f"An engine's fit method must return a ji.Posterior, not {type(posterior).__name__}.")
    return posterior


@serial_blas
def _with_notes(posterior: Posterior, compiled: CompiledModel) -> Posterior:
    """Add what the model alone shows, whichever engine ran."""
    shares, notes, diagnostics = {}, [], posterior.diagnostics
    for name, seen in compiled.observed.items():
        if (share := seen.constant_share()) is not None:
            shares[name] = share
            ends = "always lowest or always highest" if seen.ends.max() > 0 else "always lowest"
            notes += [f"{name}: {share:.1%} of subjects have a constant response ({ends})."] * bool(share)
        if seen.separation:
            bound = "Nothing bounds" if posterior.maximum else "Only the priors bound"
            notes.append(f"{name}: {seen.describe_separation(seen.separation)}. {bound} that effect.")
    notes += [*diagnostics.notes, *(likelihood_notes(compiled) if posterior.maximum else ())]
    return replace(posterior, diagnostics=replace(diagnostics, notes=tuple(notes), constant_share=shares))


def read_engine(given: str | Engine) -> Engine:
    if isinstance(given, str):
        require_choice("engine", given, ENGINES)
        return ENGINES[given]()
    if isinstance(given, type):
        raise ArgumentError(f"engine= takes an object, not its class. Write {given.__name__}().")
    try:
        inspect.signature(given.fit).bind("model", "report")
    except AttributeError, TypeError:
        raise ArgumentError(
            "engine= must be a name, or an object with a fit(model, report) method such as ji.INLA()."
        ) from None
    except ValueError:  # a compiled method, whose signature cannot be read
        pass
    return given
