"""The result of `ji.fit` by maximum likelihood."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.engines.posterior import Maximum
from jointinla.errors import ArgumentError, DataError, some
from jointinla.model.piecewise import observation_count
from jointinla.results.fit import Fit

_SPREAD = ["sd", "q025", "q975"]


def require_estimable(compiled: CompiledModel) -> None:
    for name, seen in compiled.observed.items():
        if labels := seen.collinear():
            raise DataError(
                f"Outcome {name!r}: the columns {some(labels, 10)} are zero or collinear, so the likelihood has no "
                "single maximum. Remove one of them."
            )


def likelihood_notes(compiled: CompiledModel) -> Iterator[str]:
    chosen = compiled.chosen_priors
    if given := [own.label for own in compiled.model.parameters if chosen[own.label][1] not in ("auto", "rinla")]:
        yield f"No prior is used, and so neither are those given for {some(given)}."
    if labels := arbitrary_constants(compiled):
        yield f"The log likelihood has an arbitrary constant from {some(labels)}, so compare only fits that share it."


def arbitrary_constants(compiled: CompiledModel) -> dict[str, tuple[float, ...]]:
    """By field with a part, such as a straight line, that is integrated against a wide or flat law: that law's size."""
    margins = {placed.label: [own.main, own.group] for placed, own in compiled.fields.items()}
    found = {label: [own for own in pair if own and own.free.shape[1]] for label, pair in margins.items()}
    return {label: tuple(round(own.log_vague, 3) for own in free) for label, free in found.items() if free}


def _with_errors(method: Callable[..., pd.DataFrame]) -> Any:
    """The table at the estimate, with the spread that it has over the estimate's large-sample law."""

    @wraps(method)
    def table(self: LikelihoodFit, *args: Any, **options: Any) -> pd.DataFrame:
        at, around = (method(own, *args, **options) for own in (self._at_estimate, self._spread))
        spread, estimate = around[_SPREAD].to_numpy(copy=True), at["mean"].to_numpy()
        for posterior, most in self.maximum.elsewhere:
            moves = np.abs(method(Fit(self.model, posterior), *args, **options)["mean"].to_numpy() - estimate)
            spread[moves > most * spread[:, 0] + 1e-12 * np.abs(estimate)] = np.nan
        return at.assign(**dict(zip(_SPREAD, spread.T, strict=True)))

    return table


def _of_spread(method: Callable[..., Any]) -> Any:
    return wraps(method)(lambda self, *args, **options: method(self._spread, *args, **options))


def _bayesian(name: str, instead: str = "") -> Any:
    def refuse(self: Fit, *args: Any, **options: Any) -> NoReturn:
        raise ArgumentError(
            f'{name} needs a posterior, and this fit is by maximum likelihood. {instead}Use engine="inla".'
        )

    return refuse


class LikelihoodFit(Fit):
    """In each table, `mean` and `q50` hold the estimate, `sd` its standard error, and the others its 95% interval."""

    @property
    def maximum(self) -> Maximum:
        assert self.posterior.maximum is not None
        return self.posterior.maximum

    @property
    def loglik(self) -> float:
        """The log likelihood at its maximum, with every constant; under REML, the restricted one."""
        return self.maximum.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * (len(self._labels) - self.loglik)

    @property
    def bic(self) -> float:
        """It counts the observations of all outcomes."""
        return len(self._labels) * math.log(sum(map(observation_count, self.model.model.outcomes))) - 2 * self.loglik

    def criteria(self) -> pd.DataFrame:
        """One row, "total": `loglik`, the number of `parameters`, `aic` and `bic`."""
        row = {"loglik": self.loglik, "parameters": len(self._labels), "aic": self.aic, "bic": self.bic}
        return pd.DataFrame(row, pd.Index(["total"], name="outcome"))

    association = _with_errors(Fit.association)
    baseline_hazard = _with_errors(Fit.baseline_hazard)
    combined = _with_errors(Fit.combined)
    covariance = _with_errors(Fit.covariance)
    derive = _with_errors(Fit.derive)
    incidence = _with_errors(Fit.incidence)
    population_averaged = _with_errors(Fit.population_averaged)
    predict = _with_errors(Fit.predict)
    survival = _with_errors(Fit.survival)
    marginal = _of_spread(Fit.marginal)
    sample = _of_spread(Fit.sample)
    to_arviz = _of_spread(Fit.to_arviz)
    loo = scores = _bayesian("Leaving data out", "Its criteria() are AIC and BIC. ")
    validate = _bayesian("A check against MCMC")
    reweight = sensitivity = _bayesian("Changing the priors")

    def _ratio_moments(self, labels: list[str]) -> tuple[pd.Series, pd.Series]:
        table = self._summary.loc[labels]
        return np.exp(table["mean"]), np.exp(table["mean"]) * table["sd"]

    def _closing(self) -> str:
        figures = f"Log likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}."
        return f"{figures}\n{super()._closing()}"

    @cached_property
    def _at_estimate(self) -> Fit:
        return Fit(self.model, self.posterior)

    @cached_property
    def _spread(self) -> Fit:
        return Fit(self.model, self.maximum.spread())

    @cached_property
    def numbers(self) -> Array:
        return self.maximum.table[:, [0, 1, 2, 0, 3]]

    @cached_property
    def _random(self) -> pd.DataFrame:
        return _with_errors(lambda fit: fit.random)(self)
