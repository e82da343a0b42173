"""The error that the rules over time leave in a fit."""

import numpy as np

from jointinla.compiler.compiled import CompiledModel
from jointinla.engines.posterior import Check, Posterior
from jointinla.model.piecewise import cumulative_hazards
from jointinla.threads import serial_blas

_DRAWS = 16
_MOST_ERROR = 0.05


@serial_blas
def checked_against_finer(compiled: CompiledModel, posterior: Posterior) -> tuple[Check, CompiledModel] | None:
    """With the model that has the finer rules. None if no hazard is integrated numerically.

    An error `d` in a record's cumulative hazard `H` acts as `d` events would. By Cauchy and Schwarz, all of them move
    no estimate by more than the root of `sum(d^2 / H)` posterior sds.
    """
    rough = [bool(seen.follow_up and not seen.follow_up.hazard.exact) for seen in compiled.observed.values()]
    if not any(rough):
        return None
    theta, finer = posterior.draws.matched(_DRAWS), compiled.finer()
    at = posterior.conditional.draw(theta, np.random.default_rng(0)), compiled.model.scalar_values(theta)
    total = 0.0
    for j in np.flatnonzero(rough):
        own, better = (cumulative_hazards(model.model.outcomes[j], *at).mean(axis=1) for model in (compiled, finer))
        total += np.sum((own - better) ** 2 / np.maximum(better, 1e-300))
    return Check("error from the hazards' integrals, in posterior sds", float(np.sqrt(total)), _MOST_ERROR), finer
