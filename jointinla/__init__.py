"""Bayesian joint models of longitudinal data, from one R-style formula."""

from jointinla import datasets, plot
from jointinla.compiler.compile import build
from jointinla.compiler.compiled import CompiledModel
from jointinla.engines.inla import INLA
from jointinla.engines.posterior import Engine, Posterior
from jointinla.errors import AccuracyWarning, ArgumentError, ConvergenceError, DataError, Error, FormulaError
from jointinla.fitting import fit
from jointinla.model.families import (
    Bernoulli,
    Beta,
    Binomial,
    Coxph,
    Exponential,
    Family,
    Gamma,
    Gaussian,
    Loglogistic,
    Lognormal,
    NegativeBinomial,
    Poisson,
    StudentT,
    Weibull,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from jointinla.results.comparison import compare
from jointinla.results.fit import Fit

__all__ = [
    "INLA",
    "AccuracyWarning",
    "ArgumentError",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CompiledModel",
    "ConvergenceError",
    "Coxph",
    "DataError",
    "Engine",
    "Error",
    "Exponential",
    "Family",
    "Fit",
    "FormulaError",
    "Gamma",
    "Gaussian",
    "Loglogistic",
    "Lognormal",
    "NegativeBinomial",
    "Poisson",
    "Posterior",
    "StudentT",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "build",
    "compare",
    "datasets",
    "fit",
    "plot",
]
