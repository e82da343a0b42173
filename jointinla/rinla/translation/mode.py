"""`control.mode`. Where the search starts changes no posterior, but `fixed=TRUE` holds the hyperparameters there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.stacked import StackedModel
from jointinla.errors import ArgumentError, some
from jointinla.rinla.translation import reporting
from jointinla.rinla.translation.assembly import Assembly
from jointinla.rinla.translation.variables import flag, numbers


def held_at_mode(assembly: Assembly, control: Mapping[str, Any]) -> StackedModel:
    compiled, fixed = assembly.compiled, flag("control.mode's fixed", control.get("fixed", False))
    flag("control.mode's restart", control.get("restart", True))
    if (internal := _given(control)) is None:
        if fixed:
            raise ArgumentError("control.mode's fixed=TRUE needs theta= or result=.")
        return compiled
    model = compiled.model
    rows = reporting.hyperparameters(assembly, model)
    if len(internal) != len(rows) or np.isnan(internal).any():
        labels = some((row.internal_label for row in rows), 20)
        raise ArgumentError(f"control.mode's theta must be {len(rows)} numbers, for {labels or 'nothing'}.")
    if not fixed or not rows:
        return compiled
    from scipy.optimize import root  # slow to import

    with np.errstate(all="ignore"):
        found = root(lambda at: [row.internal(at[:, None])[0] for row in rows] - internal, model.initial(), method="lm")
    if not np.abs(found.fun).max() < 1e-6:
        raise ArgumentError("control.mode's theta is outside the model's range. Do its correlations form a matrix?")
    theta, effects = found.x[:, None], []
    values = model.scalar_values(theta)[:, 0].tolist()
    scalars = tuple(replace(own, held=value) for own, value in zip(model.scalars, values, strict=True))
    for block, own in model.by_block(theta):
        effects.append(replace(block, held=block.held.copy()))
        effects[-1].held[block.free] = own[:, 0]
    pairs = zip(model.hyperparameters, model.values(theta)[:, 0], strict=True)
    shown = {own.label: (f"fixed at {value:.4g}", "control.mode") for own, value in pairs}
    model = replace(model, scalars=scalars, effects=tuple(effects))
    return replace(compiled, model=model, chosen_priors={**compiled.chosen_priors, **shown})


def _given(control: Mapping[str, Any]) -> Array | None:
    if "theta" in control or "result" not in control:
        return numbers("control.mode's theta", control["theta"]) if "theta" in control else None
    if not isinstance(result := control["result"], Mapping) or "mode" not in result:
        raise ArgumentError("control.mode's result must be the result of an earlier call.")
    return numbers("The mode of control.mode's result", result["mode"]["theta"])
