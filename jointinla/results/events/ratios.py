"""Hazard ratios."""

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.errors import ArgumentError
from jointinla.formula.syntax import text
from jointinla.model.families import Exponential, Weibull
from jointinla.results.summaries.statistics import STATISTICS


def labels(compiled: CompiledModel) -> list[str]:
    """Of the log hazard ratios: the coefficients that do not set a baseline's level, and the factors on copies."""
    found, estimated = [], {own.label for own in compiled.model.parameters}
    for name, seen in compiled.observed.items():
        if isinstance(seen.family, Exponential) or (isinstance(seen.family, Weibull) and not seen.family.variant):
            design, strata = seen.design, [text(node) for node in seen.design.submodel.strata]
            names = seen.follow_up.hazard.strata if seen.follow_up else ()
            levels = {"Intercept", *(f"{term}[{level}]" for term in strata for level in names)}
            found += [f"{name}~{term}" for term in design.fixed.labels if term not in levels]
            factors = [link.scales[0].copy for link in design.links if link.scales]
            scales = (scale for piece in seen.pieces for scale in piece.scales[:1] if scale.copy in factors)
            found += [scale.parameter.label for scale in scales if scale.parameter.label in estimated]
    if not found:
        raise ArgumentError(
            "Hazard ratios need a term in a 'smooth', 'piecewise', 'exponential' or 'weibull' sub-model of variant 0."
        )
    return list(dict.fromkeys(found))


def table(logs: pd.DataFrame, mean: Array, sd: Array) -> pd.DataFrame:
    """From the rows of a summary, and the moments of their exponentials."""
    with np.errstate(over="ignore"):
        return logs.assign(mean=mean, sd=sd, **np.exp(logs[STATISTICS[2:]]))
