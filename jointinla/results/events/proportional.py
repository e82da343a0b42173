"""The parts of a proportional hazard: its ratios and its baseline."""

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.observations import Observations
from jointinla.errors import ArgumentError
from jointinla.formula.syntax import text
from jointinla.formula.values import level_name
from jointinla.model.families import Exponential, Weibull
from jointinla.model.families.steps import Penalised
from jointinla.results.result import Draws
from jointinla.results.summaries import statistics
from jointinla.results.summaries.statistics import STATISTICS


def hazards(compiled: CompiledModel) -> dict[str, Observations]:
    found = {
        name: seen
        for name, seen in compiled.observed.items()
        if isinstance(seen.family, Exponential) or (isinstance(seen.family, Weibull) and not seen.family.variant)
    }
    if not found:
        raise ArgumentError(
            "This needs a sub-model that is 'smooth', 'piecewise', 'exponential' or 'weibull' (variant 0)."
        )
    return found


def ratio_labels(compiled: CompiledModel) -> list[str]:
    """Of the coefficients that do not set a baseline's level, and of the factors on copies."""
    found, estimated = [], {own.label for own in compiled.model.parameters}
    for name, seen in hazards(compiled).items():
        levels = {"Intercept", *_strata(seen).values()}
        found += [f"{name}~{term}" for term in seen.design.fixed.labels if term not in levels]
        own = [link.scales[0].copy for link in seen.design.links if link.scales]
        found += [scale.parameter.label for piece in seen.pieces for scale in piece.scales[:1] if scale.copy in own]
    return [label for label in dict.fromkeys(found) if label in estimated]


def ratios(logs: pd.DataFrame, mean: Array, sd: Array) -> pd.DataFrame:
    """From the rows of a summary, and the moments of their exponentials."""
    with np.errstate(over="ignore"):
        return logs.assign(mean=mean, sd=sd, **np.exp(logs[STATISTICS[2:]]))


def baselines(compiled: CompiledModel, latent: Draws, at: Array) -> pd.DataFrame:
    """The hazards where all terms but the intercept and the strata are zero."""
    scalars, tables = compiled.model.scalar_values(latent.theta), []
    for outcome in (own for own in compiled.model.outcomes if own.name in hazards(compiled)):
        seen, name = compiled.observed[outcome.name], outcome.name
        family, strata, shapes = seen.family, _strata(seen) or {None: ""}, scalars[list(outcome.scalars)]
        assert isinstance(family, Exponential | Weibull)
        coefficients = dict(zip(seen.design.fixed.labels, latent.nodes[compiled.layout.fixed[name]], strict=True))
        splines = np.split(latent.nodes[compiled.layout.baseline_nodes(name)], len(strata))
        for j, (stratum, term) in enumerate(strata.items()):
            log = np.zeros((len(at), scalars.shape[1])) + coefficients.get("Intercept", 0) + coefficients.get(term, 0)
            if isinstance(family, Penalised):
                log += (basis := family.basis(at)) @ splines[j][: basis.shape[1]]
            elif len(shapes):
                log += np.log(shapes[j] / at[:, None]) + family.pivot * shapes[0]
                log += np.outer(np.log(at / family.unit), shapes[j])
            table = statistics.of_draws(np.exp(log), np.full(log.shape[1], 1 / log.shape[1]))
            labels = {"outcome": name, "stratum": stratum, compiled.dataset.time or "time": at}
            tables.append(pd.concat([pd.DataFrame(labels), pd.DataFrame(table, columns=STATISTICS)], axis=1))
    table = pd.concat(tables, ignore_index=True)
    return table if table["stratum"].notna().any() else table.drop(columns="stratum")


def _strata(seen: Observations) -> dict[str | None, str]:
    """The label of each stratum's column, if it had one."""
    found = seen.design.strata(seen.pieces[0].rows)
    levels = [] if found is None else map(level_name, found.levels)
    return {level: f"{text(seen.design.submodel.strata[0])}[{level}]" for level in levels}
