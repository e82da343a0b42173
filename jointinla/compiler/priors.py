"""Choose each parameter's prior: from `priors=`, else from its term, else the default."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jointinla.errors import ArgumentError, FormulaError, require_choice, some, suggest
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.parser import parse
from jointinla.formula.syntax import Call, Name
from jointinla.model import priors
from jointinla.model.complexity_priors import PCDegrees, PCFromOne, PCFromZero, PCShape, PCSize
from jointinla.model.domains import REAL
from jointinla.model.parameters import Parameter
from jointinla.model.priors import LKJ, Beta, Flat, Normal, Prior

# The "auto" priors, in units of the response's spread. See docs/priors.md.
COEFFICIENT_WIDTH, FACTOR_WIDTH, CORRELATION_ETA = 10.0, 5.0, 1.0
_LARGEST = 1e100
_CLASSES = (
    *(Flat, Normal, priors.StudentT, priors.HalfNormal, priors.HalfT, priors.LogNormal, priors.Gamma),
    *(priors.Exponential, priors.PrecisionGamma, PCSize, PCDegrees, PCShape, PCFromZero, PCFromOne, LKJ),
)
PRIORS: dict[str, Callable[..., Prior]] = {
    **{prior.name: prior for prior in _CLASSES},
    "cauchy": lambda centre, scale: priors.StudentT(1, centre, scale),
    "half_cauchy": lambda scale: priors.HalfT(1, scale),
    "beta": lambda a, b: Beta(a, b),  # both are then stretched over the parameter's range
    "uniform": lambda: Beta(1, 1),
}


class Priors:
    """Makes the choices, and keeps a record of them in `chosen`: label to (description, origin)."""

    def __init__(self, overrides: Mapping[str, str] | None, default: str, parameters: Sequence[Parameter]) -> None:
        require_choice("default_priors", default, ["auto", "rinla"])
        if overrides is not None and not isinstance(overrides, Mapping):
            raise ArgumentError('priors= must be a dict such as {"y~*": "normal(0, 10)"}.')
        self.default = default
        self.overrides = _match(overrides or {}, {parameter.label: parameter for parameter in parameters})
        self.chosen: dict[str, tuple[str, str]] = {}
        self.stated: dict[str, Prior] = {}  # by terms, for coefficients

    def choose(self, parameter: Parameter, auto: Prior, rinla: Prior | None, from_term: bool = False) -> Prior:
        """`rinla` is R-INLA's prior, with what the term says about it if `from_term`; None if R-INLA has none."""
        if parameter.label in self.stated:
            rinla, from_term = self.stated[parameter.label], True
        if parameter.label in self.overrides:
            if from_term:
                raise ArgumentError(f"The prior of {parameter.label} is set both in the formula and in priors=.")
            prior, origin = self.overrides[parameter.label], "priors="
        elif rinla is not None and (from_term or self.default == "rinla"):
            prior, origin = rinla, "formula" if from_term else "rinla"
        else:
            prior, origin = auto, "auto"
        truncated = not parameter.domain.covers(prior.support)
        self.chosen[parameter.label] = str(prior) + f", {parameter.domain}" * truncated, origin
        return prior

    def hold(self, parameter: Parameter, value: float) -> None:
        if parameter.label in self.overrides:
            raise ArgumentError(f"{parameter.label} is fixed in the formula, so priors= cannot set its prior.")
        self.chosen[parameter.label] = f"fixed at {value:.6g}", "formula"


def _match(overrides: Mapping[str, str], parameters: Mapping[str, Parameter]) -> dict[str, Prior]:
    exact: dict[str, Prior] = {}
    wild: dict[str, tuple[str, Prior]] = {}
    for key, written in overrides.items():
        prior = _parse(key, written)
        if key in parameters:
            exact[key] = prior
            continue
        labels = [label for label in parameters if _fits(str(key).split("*"), label)]
        if not labels:
            raise ArgumentError(f"The key {key!r} of priors= matches no parameter. {suggest(key, parameters)}")
        if shared := [label for label in labels if label in wild]:
            raise ArgumentError(f"The keys {wild[shared[0]][0]!r} and {key!r} of priors= both match {some(shared)}.")
        wild |= dict.fromkeys(labels, (key, prior))
    matched = {label: prior for label, (_, prior) in wild.items()} | exact
    return {label: _suited(parameters[label], prior) for label, prior in matched.items()}


def _fits(parts: list[str], label: str) -> bool:
    """Whether the label is the parts in order, with anything between them."""
    middle = "".join(f"(?>.*?{re.escape(part)})" for part in parts[1:-1])  # atomic, so it never backtracks
    return len(parts) > 1 and bool(re.fullmatch(f"{re.escape(parts[0])}{middle}.*{re.escape(parts[-1])}", label, re.S))


def _parse(key: str, written: Any) -> Prior:
    problem = f"The prior {written!r} for {key!r} is not valid"
    try:
        statements = parse(written) if isinstance(written, str) else []
        if len(statements) != 1 or not isinstance(node := statements[0], Call | Name):
            raise ArgumentError(f"{problem}: write it as text, such as 'normal(0, 10)'.")
        call = node if isinstance(node, Call) else Call(node.span, node.name, (), (), 0)
        spellings = {name.replace("_", ""): name for name in PRIORS}
        if (name := spellings.get(re.sub("[._]", "", call.function.lower()))) is None:
            raise ArgumentError(f"{problem}: unknown distribution. {suggest(call.function, PRIORS)}")
        evaluate = Evaluator({})
        args, named = [evaluate(arg) for arg in call.positional], {k: evaluate(v) for k, v in call.named.items()}
    except FormulaError as error:
        raise ArgumentError(f"{problem}. {error}") from None
    numbers = [abs(value) for value in (*args, *named.values()) if isinstance(value, float)]
    if any(0 < number < 1 / _LARGEST or _LARGEST < number < math.inf for number in numbers):
        raise ArgumentError(f"{problem}: its numbers must be zero, or of a size from {1 / _LARGEST:g} to {_LARGEST:g}.")
    try:
        return PRIORS[name](*map(float, args), **{k: float(v) for k, v in named.items()})
    except TypeError:
        arguments = ", ".join(inspect.signature(PRIORS[name]).parameters)
        raise ArgumentError(f"{problem}: write {name}({arguments}).") from None
    except ValueError as error:
        raise ArgumentError(f"{problem}: {error}.") from None


def _suited(parameter: Parameter, prior: Prior) -> Prior:
    domain = parameter.domain
    if isinstance(prior, Beta) and domain.high < math.inf:
        prior = replace(prior, low=domain.low, high=domain.high)
    if parameter.kind == "fixed" and not isinstance(prior, Normal | Flat):
        allowed = "a coefficient takes normal(mean, sd) or flat"
    elif (parameter.kind == "cor") != isinstance(prior, LKJ):
        allowed = "correlations, and only they, take lkj(eta)"
        allowed += ". This one is not in a block of effects, and takes beta(a, b)" * (domain.high < math.inf)
    elif domain == REAL and prior.support != REAL:
        allowed = "a factor takes normal, student_t, cauchy or flat"
    elif not prior.support.covers(domain):
        allowed = f"the parameter can be anything {domain}, and this prior is only {prior.support}"
    elif prior.mass(domain) == 0:
        allowed = f"it has no mass {str(domain).replace('above 0', 'above zero')}"
    else:
        return prior
    raise ArgumentError(f"{parameter.label} cannot have the prior {prior}: {allowed}.")
