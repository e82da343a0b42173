"""`inla()`, with Python's arguments or as R text."""

import time
from collections.abc import Mapping
from typing import Any

from jointinla.errors import ArgumentError, FormulaError
from jointinla.fitting import run_engine
from jointinla.formula.parser import parse
from jointinla.formula.syntax import Call, Literal, Name, is_call, unwrap
from jointinla.results.fit import Fit
from jointinla.rinla.results import Result
from jointinla.rinla.translation.call import translate
from jointinla.rinla.translation.names import NAMES, PER_ROW, POSITIONAL, UNSUPPORTED, completed
from jointinla.rinla.translation.variables import Variables


def inla(
    formula: Any,
    family: Any = None,
    *,
    data: Any = None,
    env: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **arguments: Any,
) -> Result:
    """Fit a model as R-INLA's `inla()` means it.

    formula: R text. Its names are looked up in `data`, and then in `env`.
    family: a name, or one for each column of the response. The default is "gaussian".
    data: a table, or a dict whose entries may have any length.
    progress: as in `ji.fit`.
    arguments: R-INLA's, with underscores for dots and dicts for lists, such as `control_compute={"dic": True}`.
        `E`, `Ntrials`, `scale` and `offset` are numbers, or R text such as a column's name.
    """
    return _fit({"formula": formula, "family": family, "data": data, **arguments}, _scope("env", env), progress)


def run(call: str, variables: Mapping[str, Any] | None = None, *, progress: bool | None = None) -> Result:
    """Fit the pasted text of an `inla()` call. `variables` are the R objects that it names."""
    scope = _scope("variables", variables)
    evaluate, arguments = Variables(None, scope), {}
    for name, node in _matched(_read_call(call)).items():
        is_refused = NAMES["inla"].get(name, UNSUPPORTED) == UNSUPPORTED and not isinstance(node, Literal)
        arguments[name] = node if name in PER_ROW or is_refused else evaluate(node)
    return _fit(arguments, scope, progress)


def _fit(arguments: Mapping[str, Any], scope: Mapping[str, Any], progress: bool | None) -> Result:
    began = time.perf_counter()
    plan = translate(arguments, scope)
    translated = time.perf_counter()
    fit = Fit(plan.compiled, run_engine(plan.engine, plan.compiled.model, progress))
    fit.diagnostics.warn_if_failed(depth=2)
    return Result(plan, fit, (translated - began, time.perf_counter() - translated))


def _scope(name: str, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise ArgumentError(f'{name} must be a dict from R\'s names to values, such as {{"d": table, "N": 65}}.')
    return {} if given is None else given


def _read_call(text: str) -> Call:
    if not isinstance(text, str):
        raise ArgumentError("rinla.run takes the text of an inla() call.")
    statements = parse(text)
    if len(statements) != 1 or not is_call(call := unwrap(statements[0]), "inla"):
        raise FormulaError(
            "rinla.run takes one call, such as inla(y ~ x, data=d). A formula alone goes to rinla.inla, and a whole "
            "script to the command `jointinla port`."
        )
    return call


def _matched(call: Call) -> dict[str, Any]:
    """As in R, arguments without a name fill the places that the named ones leave."""
    found = {}
    for written, node in call.named.items():
        if (name := completed(written)) in found:
            raise node.error(f"inla is given {name!r} twice.")
        found[name] = node
    if len(call.positional) > len(free := [name for name in POSITIONAL if name not in found]):
        raise call.positional[len(free)].error("Name this argument of inla.")
    found |= zip(free, call.positional, strict=False)
    return {name: node for name, node in found.items() if not (isinstance(node, Name) and not node.name)}
