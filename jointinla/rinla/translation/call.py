"""From the arguments of `inla()` to a model, and to the plan of its results."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from jointinla.errors import ArgumentError
from jointinla.formula.syntax import is_call
from jointinla.r.conditions import RError
from jointinla.r.formulas import Formula, as_formula
from jointinla.rinla.plan import Plan
from jointinla.rinla.translation import controls, maps, reporting
from jointinla.rinla.translation.assembly import Assembly
from jointinla.rinla.translation.lincombs import read_lincombs
from jointinla.rinla.translation.mode import held_at_mode
from jointinla.rinla.translation.names import COMPUTE, NAMES, checked
from jointinla.rinla.translation.stack import Stack
from jointinla.rinla.translation.variables import flag
from jointinla.threads import serial_blas


@serial_blas
def translate(given: Mapping[str, Any], scope: Mapping[str, Any]) -> Plan:
    arguments = checked("inla", given)
    control = {name: checked(name, arguments.get(name)) for name in NAMES if name != "inla"}
    asked = {name: flag(name, own) for name, own in control["control.compute"].items() if name in COMPUTE}
    engine, quantiles = controls.engine(control["control.inla"]), controls.quantiles(arguments.get("quantiles"))
    stack = Stack(formula := _formula(arguments.get("formula"), scope), arguments, control, scope)
    assembly = Assembly(stack, str(formula))
    compiled = held_at_mode(assembly, control["control.mode"])
    latent, whole = stack.latent, assembly.placement.whole
    return Plan(
        compiled=compiled,
        engine=engine,
        fixed={column.name: j for j, column in enumerate(latent.columns)},
        terms=reporting.terms(assembly, compiled.model),
        hyperparameters=reporting.hyperparameters(assembly, compiled.model),
        likelihoods=assembly.likelihoods,
        predictor=partial(maps.through, stack.matrix, whole, stack.offset),
        before_a=partial(maps.through, latent.matrix, whole, latent.offset) if stack.has_a else None,
        link=controls.links(control["control.predictor"].get("link", np.nan), stack),
        lincomb=read_lincombs(arguments["lincomb"], stack, whole) if "lincomb" in arguments else None,
        missing_constant=reporting.missing_constant(assembly),
        quantiles=quantiles,
        compute=COMPUTE | asked,
        arguments=arguments,
    )


def _formula(given: Any, scope: Mapping[str, Any]) -> Formula:
    try:
        formula = as_formula(given, scope)
    except RError:
        raise ArgumentError(
            "inla needs one formula, such as y ~ x + f(id). For one formula for each outcome, use ji.fit."
        ) from None
    if not is_call(formula.node, "~", arity=2):
        raise formula.node.error("This formula has no response. Write it before the ~.")
    return formula
