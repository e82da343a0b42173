"""Bayesian joint models of longitudinal data, from one R-style formula."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jointinla import datasets, plot
from jointinla.batch import fit_many
from jointinla.compiler.compile import build
from jointinla.compiler.compiled import CompiledModel
from jointinla.engines.inla import INLA
from jointinla.engines.laplace import integrated
from jointinla.engines.mcmc import MCMC
from jointinla.engines.ml import ML
from jointinla.engines.posterior import Check, Diagnostics, Engine, Points, Posterior
from jointinla.errors import AccuracyWarning, ArgumentError, ConvergenceError, DataError, Error, FormulaError
from jointinla.fitting import fit
from jointinla.marginal.fitting import gee
from jointinla.marginal.result import MarginalFit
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
    SmoothHazard,
    StudentT,
    Weibull,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from jointinla.results.comparison import compare
from jointinla.results.fit import Fit
from jointinla.results.likelihood import LikelihoodFit
from jointinla.stages import TwoStage, two_stage

if TYPE_CHECKING:
    from jointinla import rinla

__all__ = [
    "INLA",
    "MCMC",
    "ML",
    "AccuracyWarning",
    "ArgumentError",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Check",
    "CompiledModel",
    "ConvergenceError",
    "Coxph",
    "DataError",
    "Diagnostics",
    "Engine",
    "Error",
    "Exponential",
    "Family",
    "Fit",
    "FormulaError",
    "Gamma",
    "Gaussian",
    "LikelihoodFit",
    "Loglogistic",
    "Lognormal",
    "MarginalFit",
    "NegativeBinomial",
    "Points",
    "Poisson",
    "Posterior",
    "SmoothHazard",
    "StudentT",
    "TwoStage",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "build",
    "compare",
    "datasets",
    "fit",
    "fit_many",
    "gee",
    "integrated",
    "plot",
    "rinla",
    "two_stage",
]


def __getattr__(name: str) -> Any:
    """The R-INLA door is loaded on first use, so that other programs start sooner."""
    if name != "rinla":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("jointinla.rinla")
