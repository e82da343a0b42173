"""Read `f(...)` and `(... | group)` as random-effect terms and copies."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointinla.errors import suggest
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, text, unwrap
from jointinla.formula.terms import Terms, expand

_HYPER = ("hyper", "prior", "param", "initial", "fixed")
_OF_EFFECTS = ("model", "block", "name", "order", "constr", *_HYPER)
_OF_COPIES = ("copy", "scaled", "what", "lag", "by", "same.as", "name", *_HYPER)
_MODELS = ("iid", "iid1d", "iid2d", "iid3d", "iid4d", "iid5d", "iidkd")
# R-INLA has these, so they are not misspellings.
_LATER_MODELS = "linear z rw1 rw2 ar1 ar seasonal besag bym bym2 generic0 generic".split()  # noqa: SIM905
_LATER_ARGUMENTS = """replicate group control.group extraconstr cyclic scale.model values graph diagonal range Z Cmatrix
    rankdef season.length mean.linear prec.linear precision""".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Index:
    """The columns whose combinations are a term's levels."""

    columns: tuple[Name, ...]

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def __str__(self) -> str:
        return ":".join(self.key)


@dataclass(frozen=True, eq=False)
class RandomTerm:
    node: Call
    index: Index
    columns: Terms
    weighted: bool = False  # its one column was given as R-INLA's weight, and so must be a number
    model: str | None = None
    size: int | None = None  # what `model` says that the block's size is
    block: str | None = None
    name: str | None = None
    hyper: dict[str, Any] | None = None  # the arguments that set priors, evaluated


@dataclass(frozen=True, eq=False)
class Copy:
    node: Call
    source: str
    term: RandomTerm | None  # the index and columns, if the source is a term and not a sub-model
    scaled: bool | str | None
    what: str
    lag: float
    by: Node | None
    name: str | None
    same_as: str | None
    hyper: dict[str, Any]


def read_latent(node: Call, evaluate: Evaluator) -> list[RandomTerm | Copy]:
    if node.function != "f":
        model = "iid" if node.function == "||" else None
        return [RandomTerm(node, index, _columns(node.args[0]), model=model) for index in _indices(node.args[1])]
    arguments = _Arguments(node, evaluate)
    if len(node.positional) > 2:
        raise node.positional[2].error("f() takes a group, then a slope or a formula. Name its other arguments.")
    if "copy" in arguments.nodes:
        return [_copy(node, arguments)]
    arguments.allow(_OF_EFFECTS, "without copy=")
    if not node.positional:
        raise node.error("f() needs a grouping column, as in f(id), or copy=.")
    if arguments.get("constr", _is_flag, "TRUE or FALSE"):
        raise arguments.nodes["constr"].error("Sum-to-zero constraints are not available in this version.")
    (columns, weighted), (model, size) = _effects(node), _model(arguments)
    options = arguments.text("block"), arguments.text("name"), arguments.hyper()
    return [RandomTerm(node, index, columns, weighted, model, size, *options) for index in _indices(node.positional[0])]


class _Arguments:
    def __init__(self, call: Call, evaluate: Evaluator) -> None:
        self.nodes = {name.replace("_", "."): node for name, node in call.named.items()}
        self._evaluate = evaluate
        if len(self.nodes) < len(call.named):
            raise call.error("An argument is given in two spellings.")

    def allow(self, allowed: Iterable[str], when: str) -> None:
        for name, node in self.nodes.items():
            if name == "n":
                raise node.error(
                    "n= belongs to R-INLA's hand-stacked indices, which is what ji.rinla is for. "
                    "Here, leave it out and write the effects: f(id, ~ 1 + t)."
                )
            if name in _LATER_ARGUMENTS:
                raise node.error(f"f()'s argument {name}= is not available in this version.")
            if name not in _OF_EFFECTS + _OF_COPIES:
                raise node.error(f"f() has no argument {name!r}. {suggest(name, _OF_EFFECTS + _OF_COPIES)}")
            if name not in allowed:
                raise node.error(f"{name}= has no meaning {when}.")

    def get(self, name: str, valid: Callable[[Any], bool], expected: str) -> Any:
        value = self._evaluate(self.nodes[name]) if name in self.nodes else None
        if value is not None and not valid(value):
            raise self.nodes[name].error(f"{name}= must be {expected}.")
        return value

    def text(self, name: str) -> str | None:
        return self.get(name, _is_text, "text in quotes")

    def hyper(self) -> dict[str, Any]:
        values = {name: self._evaluate(self.nodes[name]) for name in _HYPER if name in self.nodes}
        return {name: value for name, value in values.items() if value is not None}


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not _is_flag(value) and math.isfinite(value)


def _model(arguments: _Arguments) -> tuple[str | None, int | None]:
    model, order = arguments.text("model"), arguments.get("order", _is_number, "a number")
    if order is not None and model != "iidkd":
        raise arguments.nodes["order"].error('order= belongs to model="iidkd".')
    if model is None or model in ("iid", "iidkd"):
        return model, order
    if match := re.fullmatch(r"iid([1-9][0-9]{0,5})d", model):
        return model, int(match[1])
    if model in _LATER_MODELS:
        raise arguments.nodes["model"].error(f"The model {model!r} is not available in this version.")
    raise arguments.nodes["model"].error(f"Unknown model {model!r}. {suggest(model, _MODELS)}")


def _copy(node: Call, arguments: _Arguments) -> Copy:
    arguments.allow(_OF_COPIES, "in a copy")
    source, term = arguments.text("copy"), None
    if source is None:
        raise node.error("copy= must name a sub-model or a term.")
    scaled = arguments.get("scaled", lambda value: _is_flag(value) or _is_text(value), "TRUE, FALSE or a name")
    what = arguments.text("what") or "value"
    if what in ("slope", "area"):
        raise arguments.nodes["what"].error(f"what={what!r} is not available in this version.")
    if what not in ("value", "random"):
        raise arguments.nodes["what"].error(f"Unknown what={what!r}. {suggest(what, ['value', 'random'])}")
    if node.positional:
        index, *nested = _indices(node.positional[0])
        if nested or "what" in arguments.nodes:
            raise node.error("A copy of a term takes one index, and no what=.")
        term = RandomTerm(node, index, *_effects(node))
    by = arguments.nodes.get("by")
    by = Name(by.span, by.value) if isinstance(by, Literal) and isinstance(by.value, str) else by
    lag = float(arguments.get("lag", _is_number, "one number") or 0)
    names = arguments.text("name"), arguments.text("same.as")
    return Copy(
        node, source, term, bool(scaled) if _is_flag(scaled) else scaled, what, lag, by, *names, arguments.hyper()
    )


def _effects(node: Call) -> tuple[Terms, bool]:
    """The columns of `f(id)`, `f(id, ~ formula)` or `f(id, weight)`, and whether it is the last of these."""
    given = unwrap(node.positional[1]) if len(node.positional) > 1 else None
    if given is None or (isinstance(given, Literal) and given.value == 1):
        return Terms(True, (), {}), False
    if is_call(given, "~", arity=2):
        raise given.error("The formula in f() has no left side: f(id, ~ 1 + t).")
    if is_call(given, "~"):
        return _columns(given.args[0]), False
    if is_call(given, "+") and isinstance(given.args[0], Literal):
        raise given.error(f"Write ~ {text(given)} for several effects, or I({text(given)}) for one slope.")
    if isinstance(given, Literal) or text(given) in ("Intercept", "1"):
        raise given.error("After its group, f() takes a slope's column or a formula such as ~ 1 + t.")
    return Terms(False, ((text(given),),), {text(given): given}), True


def _columns(node: Node) -> Terms:
    terms = expand(node)
    if terms.specials:
        raise terms.specials[0].error("This cannot be inside a random-effect term. Write (... | group) in brackets.")
    if not terms.intercept and not terms.terms:
        raise node.error("This random-effect term has no effects.")
    return terms


def _indices(node: Node) -> list[Index]:
    """`a:b` is one grouping; `a/b` is two, `a` and `a:b`."""
    node = unwrap(node)
    if isinstance(node, Name):
        return [Index((node,))]
    if is_call(node, "factor", "as.factor", "as_factor", "C", arity=1):
        return _indices(node.args[0])
    if is_call(node, "/"):
        outer = _indices(node.args[0])
        return outer + [Index(outer[-1].columns + inner.columns) for inner in _indices(node.args[1])]
    if is_call(node, ":", "interaction") and node.args and not node.named:
        return [Index(tuple(column for arg in node.args for column in _indices(arg)[-1].columns))]
    raise node.error("A group must be a column, columns joined by ':', or columns nested by '/'.")
