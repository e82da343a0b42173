"""Summaries of linear combinations and other functions of the parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Posterior
from jointinla.errors import ArgumentError, require_choice
from jointinla.model.model import Model
from jointinla.results.summaries import sampling, statistics


def derive(model: Model, posterior: Posterior, quantities: Any) -> pd.DataFrame:
    if callable(quantities) or (isinstance(quantities, Mapping) and not any(map(_is_quantity, quantities.values()))):
        quantities = {"derived": quantities}
    if not isinstance(quantities, Mapping) or not all(map(_is_quantity, quantities.values())):
        raise ArgumentError(
            'Give weights by label such as {"y~t": 1, "y~trt:t": 1}, a function of the draws such as '
            'lambda d: d["y~t"] ** 2, or a dict of these by name.'
        )
    (points, weights), size = sampling.joint_draws(model, posterior), len(model.initial())
    labels = [parameter.label for parameter in model.parameters]
    draws = pd.DataFrame(np.vstack([points[size:], model.values(points[:size])]).T, columns=labels)
    values = np.array([_evaluate(name, quantity, draws) for name, quantity in quantities.items()])
    index = pd.Index(list(quantities), name="label")
    return pd.DataFrame(statistics.of_draws(values, weights), index, statistics.STATISTICS)


def _is_quantity(given: Any) -> bool:
    return callable(given) or isinstance(given, Mapping)


def _evaluate(name: Any, quantity: Any, draws: pd.DataFrame) -> Array:
    if isinstance(quantity, Mapping):
        if not quantity:
            raise ArgumentError(f"{name!r} has no weights. Give one or more, by label.")
        for label in quantity:
            require_choice("label", label, draws.columns)
        weights = [arguments.number(label, weight) for label, weight in quantity.items()]
        return np.asarray(draws[list(quantity)].to_numpy() @ weights)
    try:
        values = np.asarray(quantity(draws.copy()))
    except KeyError as error:
        require_choice("label", error.args[0], draws.columns)
        raise
    if values.shape != (len(draws),) or values.dtype.kind not in "biuf":
        raise ArgumentError(f"The function for {name!r} must return one number for each row of the draws.")
    if not (finite := np.isfinite(values)).all():
        raise ArgumentError(f"{name!r} is not finite in {np.sum(~finite)} of {len(values)} draws. Change its function.")
    return values.astype(float)
