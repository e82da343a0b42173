"""The named arguments of an `f()`, checked as they are read."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from jointinla.errors import suggest
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.syntax import Call, Literal, Name, Node, unwrap

HYPER = ("hyper", "prior", "param", "initial", "fixed")


class Arguments:
    def __init__(self, call: Call, evaluate: Evaluator, known: Collection[str]) -> None:
        self.nodes = {name.replace("_", "."): node for name, node in call.named.items()}
        self._evaluate, self._known = evaluate, known
        if len(self.nodes) < len(call.named):
            raise call.error("An argument is given in two spellings.")

    def allow(self, allowed: Collection[str], when: str) -> None:
        for name, node in self.nodes.items():
            if name == "n":
                raise node.error(
                    "n= belongs to R-INLA's hand-stacked indices, which is what ji.rinla is for. Here, leave it out "
                    "and write the effects, as in f(id, ~ 1 + t), or give a smooth term its nodes with values=."
                )
            if name not in self._known:
                raise node.error(f"f() has no argument {name!r}. {suggest(name, self._known)}")
            if name not in allowed:
                raise node.error(f"{name}= has no meaning {when}.")

    def get(self, name: str, valid: Callable[[Any], bool], expected: str) -> Any:
        value = self._evaluate(self.nodes[name]) if name in self.nodes else None
        if value is not None and not valid(value):
            raise self.nodes[name].error(f"{name}= must be {expected}.")
        return value

    def text(self, name: str) -> str | None:
        return self.get(name, is_text, "text in quotes")

    def column(self, name: str) -> Node | None:
        """An expression to evaluate on rows. Text in quotes names a column."""
        node = self.nodes.get(name)
        if isinstance(node, Literal) and isinstance(node.value, str):
            return Name(node.span, node.value)
        return node and unwrap(node)

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        values = {name: self._evaluate(self.nodes[name]) for name in names if name in self.nodes}
        return {name: value for name, value in values.items() if value is not None}

    def hyper(self) -> dict[str, Any]:
        return self.values(HYPER)


def is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not is_flag(value) and math.isfinite(value)


def is_range(value: Any) -> bool:
    if not isinstance(value, list | tuple | np.ndarray) or np.shape(value) != (2,):
        return False
    return is_number(value[0]) and (is_number(value[1]) or value[1] == math.inf) and bool(value[0] < value[1])
