"""Evaluate expressions by walking their tree: Python's `eval` never sees a formula."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.errors import DataError, Error, suggest
from jointinla.formula.functions import CONTRASTS, FUNCTIONS, OPERATORS, Function
from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, summands, text
from jointinla.formula.values import Categories

_LAST_RESORT = {"T": True, "F": False, "pi": math.pi} | {name: name for name in CONTRASTS}
_RENAMED = {"from": "start", "Boundary_knots": "boundary_knots"}


class Columns(Protocol):
    """Where names are looked up first."""

    def __len__(self) -> int: ...

    def names(self) -> list[str]: ...

    def describe(self, where: Array) -> str: ...

    def read(self, name: str, carry_forward: bool = False) -> Any:
        """The column's values, or None if there is no such column."""


class Evaluator:
    """Evaluates expressions. What a call learns from the first rows that it sees (knots, centres, levels) is kept.

    `previous` gives the value of a call of that name, which takes the subjects' histories.
    """

    def __init__(self, env: Mapping[str, Any], previous: Callable[[Call, Any, Evaluator], Any] | None = None) -> None:
        self.env, self._previous = env, previous
        self._learnt: dict[Node, Callable[[Any], Any]] = {}

    def __call__(self, node: Node, columns: Columns | None = None) -> Any:
        with np.errstate(all="ignore"):  # callers report values that are not finite, with their rows
            return self._evaluate(node, columns)

    def _evaluate(self, node: Node, columns: Columns | None) -> Any:
        if isinstance(node, Literal):
            return node.value
        if isinstance(node, Name):
            return self._look_up(node, columns)
        assert isinstance(node, Call)
        if is_call(node, "+", "-", arity=2):
            total: Any = 0.0
            for sign, operand in summands(node):
                value = numbers(self._evaluate(operand, columns), operand)
                total = _guarded(node, OPERATORS[sign].call, [total, value], {})
            return total
        if node.function == "locf":
            return self._carry_forward(node, columns)
        if node.function == "previous" and not callable(self.env.get("previous")):
            if self._previous is None:
                raise node.error(
                    "previous() can only be in a sub-model's terms. For a change, write y ~ offset(previous(y)) + ..."
                )
            return self._previous(node, columns, self)
        function = self._function(node)
        if node in self._learnt:
            first = node.named.get("x") or node.positional[0]
            return _guarded(node, self._learnt[node], [self._argument(function, first, columns)], {})
        args = [self._argument(function, arg, columns) for arg in node.positional]
        named = {name: self._argument(function, arg, columns) for name, arg in node.named.items()}
        if not isinstance(function, Function):
            return _call_users(node, function, args, named, len(columns) if columns is not None else 0)
        value = _guarded(node, function.call, args, _keywords(node, function.call, named))
        if not function.learns:
            return value
        self._learnt[node] = value
        return _guarded(node, value, args[:1] or [named["x"]], {})

    def _look_up(self, node: Name, columns: Columns | None) -> Any:
        if columns is not None and (value := columns.read(node.name)) is not None:
            return value
        if node.name in self.env:
            return self.env[node.name]
        if node.name in _LAST_RESORT:
            return _LAST_RESORT[node.name]
        if columns is None:
            raise node.error(f"{node.name!r} is not in env=. Put text in quotes, or pass the value in env=.")
        raise node.error(f"Unknown column {node.name!r}. {suggest(node.name, [*columns.names(), *self.env])}")

    def _carry_forward(self, node: Call, columns: Columns | None) -> Any:
        if columns is None or node.names != (None,) or not isinstance(name := node.args[0], Name):
            raise node.error("locf() takes the name of one column.")
        if (value := columns.read(name.name, carry_forward=True)) is None:
            raise name.error(f"Unknown column {name.name!r}. {suggest(name.name, columns.names())}")
        return value

    def _function(self, node: Call) -> Function | Callable[..., Any]:
        name = node.function
        if callable(self.env.get(name)):
            return self.env[name]
        if found := OPERATORS.get(name) or FUNCTIONS.get(name) or FUNCTIONS.get(name.replace("_", ".")):
            return found
        if name == "Surv":
            raise node.error("Surv(time, event) can only be a whole response.")
        if name == "cbind":
            raise node.error("cbind(successes, failures) can only be a whole response.")
        if name in ("f", "offset"):
            raise node.error(f"{name}() must be a term of its own, added with +.")
        if not any(map(str.isalnum, name)) or name.startswith("%"):
            raise node.error(f"The operator {name} cannot be used here.")
        known = [*FUNCTIONS, "f", "offset", "locf", "previous", *(key for key in self.env if callable(self.env[key]))]
        raise node.error(f"Unknown function {name!r}. {suggest(name, known)} Pass your own functions in env=.")

    def _argument(self, function: Function | Callable[..., Any], node: Node, columns: Columns | None) -> Any:
        value = self._evaluate(node, columns)
        if not isinstance(function, Function):
            return value.to_numpy() if isinstance(value, Categories) else value
        if not function.text and not (function.learns and isinstance(value, bool)):
            value = numbers(value, node)
        if function.learns and getattr(value, "ndim", 0) > 1:
            raise node.error("This must be one column.")
        if (function.learns or function.hides_nan) and _is_float(value):
            bad = np.isnan(value) if function.hides_nan else ~np.isfinite(value)
            if bad.any():
                raise not_finite(node, bad, columns)
        return value


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def not_finite(node: Node, bad: Array, columns: Columns | None) -> Error:
    if columns is None or bad.shape[:1] != (len(columns),):
        return node.error("This must be finite.")
    rows = np.unique(np.nonzero(bad)[0])
    return DataError(
        f"{text(node)} is not finite in {columns.describe(rows)}: the log of zero or less, "
        "a division by zero, or the like. Correct those values, set them to missing, or change the expression."
    )


def numbers(value: Any, node: Node) -> Any:
    """The value as floats, or an error that says why it is not numeric."""
    if isinstance(value, Categories):
        raise DataError(
            f"{text(node)!r} must be numeric, but it holds text or categories such as {value.examples()}. "
            "Convert it to numbers first: mend decimal commas and limits such as '<0.1', then use pandas.to_numeric."
        )
    if value is None:
        return None
    try:
        if not isinstance(value, str) and not np.iscomplexobj(value):
            return np.asarray(value, float)[()]
    except OverflowError, TypeError, ValueError:
        pass
    raise node.error("This must be numeric.")


@cache
def _parameters(function: Callable[..., Any]) -> list[str] | None:
    """The names that `function` takes as keywords, or None if it takes any."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]


def _keywords(node: Call, function: Callable[..., Any], named: dict[str, Any]) -> dict[str, Any]:
    if not named or (known := _parameters(function)) is None:
        return named
    keywords = {}
    for name, value in named.items():
        python = _RENAMED.get(name.replace(".", "_"), name.replace(".", "_"))
        if python not in known or python in keywords:
            raise node.named[name].error(f"{node.function}() has no argument {name!r}. {suggest(name, known)}")
        keywords[python] = value
    return keywords


def _guarded(node: Call, function: Callable[..., Any], args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    try:
        return function(*args, **named)
    except Error:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = str(error).rpartition("() ")[2]  # Python's complaints about arguments start with its own name
        raise node.error(f"Cannot evaluate {text(node)}: {reason}.") from error


def _call_users(node: Call, function: Callable[..., Any], args: list[Any], named: dict[str, Any], rows: int) -> Any:
    """Call a function from `env=`, and check that it works row by row: copies apply it to other rows."""

    def on(chosen: Array) -> Any:
        def cut(value: Any) -> Any:
            return value[chosen] if isinstance(value, np.ndarray) and value.shape[:1] == (rows,) else value

        return np.asarray(_guarded(node, function, [*map(cut, args)], {k: cut(v) for k, v in named.items()}))

    value = on(np.arange(rows))
    if value.shape[:1] == (rows,) and rows > 1:
        some_rows = np.arange(rows)[::-3]
        again, expected = on(some_rows), value[some_rows]
        if again.shape != expected.shape or not _same(again, expected):
            raise node.error(
                f"{node.function}() gives a row a value that depends on the other rows, so it cannot be applied to "
                "new rows. Compute it as a column of the data."
            )
    elif value.ndim == 0 and any(np.shape(arg)[:1] == (rows,) for arg in [*args, *named.values()]):
        raise node.error(f"{node.function}() must return one value per row. Pass a summary in env= as a number.")
    if value.dtype.kind not in "OU" or value.ndim == 0:
        return value[()]
    if value.ndim > 1 or pd.isna(value).any():
        raise node.error(f"{node.function}() must return numbers, or one column of text with no missing values.")
    return Categories.of(value.astype(object), declared=False)


def _same(a: Array, b: Array) -> bool:
    if a.dtype.kind == b.dtype.kind == "f":
        return np.allclose(a, b, rtol=1e-9, atol=1e-12 * np.max(np.abs(b[np.isfinite(b)]), initial=0), equal_nan=True)
    return bool(np.all((a == b) | (pd.isna(a) & pd.isna(b))))
