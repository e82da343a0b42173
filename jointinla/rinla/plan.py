"""What the translation of a call hands to its results: the model, and where each of R-INLA's rows is in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.stacked import StackedModel
from jointinla.engines.inla import INLA
from jointinla.model.model import Part

Rows = tuple[Part, ...]  # linear maps of the latent field, as an outcome's predictor is


@dataclass(frozen=True, eq=False)
class Hyperparameter:
    """One that is estimated. The functions take a batch of the model's thetas."""

    label: str
    internal_label: str
    value: Callable[[Array], Array]
    internal: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Term:
    """An `f()` term, with a row for each of R-INLA's nodes, in its order."""

    model: str  # as R-INLA's summary describes it, such as "IID model" or "Copy"
    ids: Array
    rows: Rows
    covariance: Callable[[Array], Array] | None = None  # of correlated effects: a batch of matrices, from thetas


@dataclass(frozen=True, eq=False)
class Likelihood:
    """One of the call's families."""

    name: str
    inverse_link: Callable[[Array], Array]
    rows: Array  # the predictor's rows whose response it observes
    outcome: int | None  # in the model, whose rows are those of `rows` in order; None if it observes nothing
    noise: float | None = None  # the sd of pseudo-observations that were solved for a term, whose prior `outcome` holds


@dataclass(frozen=True, eq=False)
class Plan:
    compiled: StackedModel
    engine: INLA
    fixed: Mapping[str, int]  # the node of each row of `summary.fixed`
    terms: Mapping[str, Term]
    hyperparameters: tuple[Hyperparameter, ...]
    likelihoods: tuple[Likelihood, ...]
    predictor: Callable[[], Rows]  # of every row of the response, observed or not. It holds offsets, and not log E.
    before_a: Callable[[], Rows] | None  # the formula's own predictor, if control.predictor has A
    link: Array  # for each row of the response: the likelihood whose link gives its fitted value; -1 is the identity
    lincomb: tuple[pd.Index, Rows] | None
    missing_constant: float  # what R-INLA's marginal likelihood lacks: it reports the model's, less this
    quantiles: tuple[float, ...]
    compute: Mapping[str, Any]  # control.compute, under R's names and with every default
    arguments: Mapping[str, Any]  # all that the call gave, under R's names
