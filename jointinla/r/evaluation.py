"""Evaluate R expressions by walking their tree: Python's `eval` never sees one."""

import math
import string
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import pandas as pd

from jointinla.errors import Error, suggest
from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, summands, text, written
from jointinla.r import values as v
from jointinla.r.applying import HIGHER_ORDER
from jointinla.r.calling import FUNCTIONS, SCRIPT_ONLY, Function, apply, join
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.formulas import Formula, as_formula, reformulate
from jointinla.r.frames import implied_names
from jointinla.r.indexing import complete, index
from jointinla.r.operators import and_then, or_else, truths
from jointinla.r.tables import as_table, make_frame
from jointinla.r.vectors import labels

CONSTANTS: dict[str, Any] = {
    "T": True,
    "F": False,
    "pi": math.pi,
    "NA_real_": math.nan,
    "NA_integer_": math.nan,
    "NA_character_": v.make(v.objects([None]), v.Kind.TEXT),
    "letters": labels(string.ascii_lowercase),
    "LETTERS": labels(string.ascii_uppercase),
}


def evaluate(
    node: Node, scope: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]] = MappingProxyType({})
) -> Any:
    """The value of `node`. It may call the callables in `scope`, those in `functions`, and R's own.

    A name gives what `scope` holds, as it is. Python functions get named arguments with underscores for dots.
    """
    return _Evaluator(scope, functions)(node)


class Columns(Mapping[str, Any]):
    """The columns of a table, or the elements of a list, as a scope."""

    def __init__(self, data: Any) -> None:
        self._data = v.value(data)
        self._names = dict.fromkeys(v.names_of(self._data) or ())

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return v.value(self._data[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class _Evaluator:
    scope: Mapping[str, Any]
    functions: Mapping[str, Callable[..., Any]]

    def __call__(self, node: Node) -> Any:
        if isinstance(node, Literal):
            return v.NA if node.value != node.value and written(node) == "NA" else node.value
        if isinstance(node, Name):
            return self._look_up(node)
        assert isinstance(node, Call)
        if is_call(node, "+", "-", arity=2):
            (_, first), *others = summands(node)
            total = self(first)
            for sign, operand in others:
                total = self._guarded(node, FUNCTIONS[sign], [total, self(operand)])
            return total
        if (function := self._own_function(node.function)) is None and node.function in SPECIAL_FORMS:
            return SPECIAL_FORMS[node.function](self, node)
        return self._call(node, function or self._builtin(node))

    def _look_up(self, node: Name) -> Any:
        if not node.name:
            return ...
        for place in (self.scope, CONSTANTS):
            if node.name in place:
                return place[node.name]
        raise node.error(f"Unknown variable {node.name!r}. {suggest(node.name, map(str, self.scope))}")

    def _own_function(self, name: str) -> Callable[..., Any] | None:
        return self.scope[name] if name in self.scope and callable(self.scope[name]) else self.functions.get(name)

    def _builtin(self, node: Call) -> Function:
        if node.function in FUNCTIONS and node.function not in SCRIPT_ONLY:
            return FUNCTIONS[node.function]
        known = [name for name in (*self.functions, *FUNCTIONS, *SPECIAL_FORMS) if name not in SCRIPT_ONLY]
        raise node.error(f"Unknown function {node.function!r}. {suggest(node.function, known)}")

    def _call(self, node: Call, function: Callable[..., Any]) -> Any:
        names = implied_names(node) if function is FUNCTIONS.get(node.function) else node.names
        inner = self
        if node.function in HIGHER_ORDER:  # elsewhere, an unknown `t` or `c` is a missing variable
            offered = {name: own for name, own in FUNCTIONS.items() if name not in SCRIPT_ONLY}
            inner = replace(self, scope=ChainMap(self.scope, offered))  # type: ignore[arg-type]
        return self._guarded(node, function, join(map(inner, node.args), names))

    def _guarded(self, node: Node, function: Callable[..., Any], args: list[Any]) -> Any:
        try:
            return apply(function, args)
        except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
            if isinstance(error, Error) and not isinstance(error, RError | Unsupported):
                raise
            raise node.error(f"Cannot evaluate {text(node)[:200]}: {str(error).rstrip('.')}.") from error

    def _within(self, data: Any) -> _Evaluator:
        return replace(self, scope=ChainMap(Columns(data), self.scope))  # type: ignore[arg-type]

    def _unevaluated(self, node: Call, function: Callable[..., Any]) -> Any:
        return self._guarded(node, Function(function, node.function), join(node.args, node.names))

    def field(self, node: Call, required: bool = True) -> Any:
        target, key = v.value(self(node.args[0])), node.args[1]
        name = key.name if isinstance(key, Name) else str(getattr(key, "value", ""))
        known = v.names_of(target) or ()
        if required and v.is_list(target) and complete(name, known) is None:  # as NULL, a slip would go unnoticed
            raise key.error(f"{text(node.args[0])} has no {name!r}. {suggest(name, known)}")
        return self._guarded(node, FUNCTIONS["$"], [target, name])

    def is_null(self, node: Call) -> Any:
        if len(node.args) == 1 and is_call(node.args[0], "$"):
            return self.field(node.args[0], required=False) is None
        return self._call(node, FUNCTIONS["is.null"])

    def short_circuit(self, node: Call) -> Any:
        join_them = and_then if node.function == "&&" else or_else
        return self._unevaluated(node, lambda x, y: join_them(self(x), lambda: self(y)))

    def formula(self, node: Call) -> Formula:
        def from_text(object_: Any) -> Formula:
            return as_formula(object_, self.scope)

        source = self._call(node, Function(reformulate)) if node.function == "reformulate" else None
        return (
            self._guarded(node, from_text, [source]) if source else self._call(node, Function(from_text, node.function))
        )

    def with_(self, node: Call) -> Any:
        return self._unevaluated(node, lambda data, expr: self._within(self(data))(expr))

    def subset(self, node: Call) -> Any:
        def subset(x: Node, subset: Node | None = None, select: Node | None = None) -> Any:
            table = as_table(v.value(self(x)))
            rows = ... if subset is None else truths(v.value(self._within(table)(subset))) == 1
            if not (v.is_frame(table) or v.is_matrix(table)):
                return index(table, rows)
            numbers = {name: at + 1 for at, name in enumerate(v.dimnames_of(table)[1] or ())}
            return index(table, rows, ... if select is None else v.value(self._within(numbers)(select)), drop=False)

        return self._unevaluated(node, subset)

    def transform(self, node: Call) -> Any:
        def transform(_data: Node, *dots: Any) -> pd.DataFrame:
            table = as_table(v.value(self(_data)))
            columns = dict(Columns(table)) | {name: v.value(self._within(table)(arg)) for name, arg in dots}
            columns = {name: column for name, column in columns.items() if column is not None}
            return make_frame(list(columns.values()), list(columns), table.index)

        return self._unevaluated(node, transform)


# These see their arguments before they are evaluated, or the scope that they are called in.
SPECIAL_FORMS: dict[str, Callable[[_Evaluator, Call], Any]] = {
    "(": lambda evaluator, node: evaluator(node.args[0]),
    "~": lambda evaluator, node: Formula(node, evaluator.scope),
    "$": _Evaluator.field,
    "is.null": _Evaluator.is_null,
    **dict.fromkeys(["&&", "||"], _Evaluator.short_circuit),
    **dict.fromkeys(["as.formula", "formula", "reformulate"], _Evaluator.formula),
    "with": _Evaluator.with_,
    "subset": _Evaluator.subset,
    "transform": _Evaluator.transform,
}
