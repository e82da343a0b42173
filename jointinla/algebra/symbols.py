"""Symbolic stand-ins for arrays. NumPy code that runs on them leaves a graph, which can be differentiated.

Special functions are spelt out in the few operations of `OPERATIONS`, so their derivatives need no rules of their own.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from jointinla.errors import ArgumentError

OPERATIONS = "add", "subtract", "multiply", "divide", "choose", "exp", "log", "sqrt"

_FOLDED = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_known: dict[tuple[Any, ...], Symbol] = {}
_serials = itertools.count()


class Symbol(NDArrayOperatorsMixin):
    """Equal expressions are one object, and each has a later `serial` than its arguments."""

    def __init__(self, operation: str, arguments: tuple[Symbol, ...], value: Any) -> None:
        self.operation, self.arguments, self.value, self.serial = operation, arguments, value, next(_serials)
        own = frozenset([value] if operation == "variable" else [])
        self.variables: frozenset[Any] = own.union(*(argument.variables for argument in arguments))

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Symbol:
        if method != "__call__" or function not in _FUNCTIONS or options.keys() - {"out"}:
            raise _unsupported(function.__name__)
        return _FUNCTIONS[function](*map(symbol, inputs))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Symbol:
        if function is not np.where:
            raise _unsupported(function.__name__)
        return _choose(*map(symbol, arguments))

    def __bool__(self) -> bool:
        raise ArgumentError("A family's log density cannot branch with `if`. Use numpy.where.")

    def equals(self, number: float) -> bool:
        return self.operation == "constant" and bool(self.value == number)


def variable(name: Any) -> Symbol:
    return _node("variable", value=name)


def symbol(value: Any) -> Symbol:
    return value if isinstance(value, Symbol) else _node("constant", value=float(value))


def in_order(results: Iterable[Symbol]) -> list[Symbol]:
    """All that the results are made from, arguments first."""
    found: dict[int, Symbol] = {}
    waiting = list(results)
    while waiting:
        if (node := waiting.pop()).serial not in found:
            found[node.serial] = node
            waiting += node.arguments
    return [found[serial] for serial in sorted(found)]


def derivative(result: Symbol, name: Any) -> Symbol:
    slopes: dict[int, Symbol] = {}
    for node in in_order([result]):
        if name not in node.variables or node.operation == "variable":
            slopes[node.serial] = symbol(name in node.variables)
        else:
            own = [slopes[argument.serial] for argument in node.arguments]
            slopes[node.serial] = _RULES[node.operation](node, *node.arguments, *own)
    return slopes[result.serial]


def _node(operation: str, *arguments: Symbol, value: Any = None) -> Symbol:
    key = operation, value, *(argument.serial for argument in arguments)
    return _known[key] if key in _known else _known.setdefault(key, Symbol(operation, arguments, value))


def _arithmetic(operation: str) -> Callable[[Symbol, Symbol], Symbol]:
    def build(a: Symbol, b: Symbol) -> Symbol:
        if a.operation == b.operation == "constant":
            return symbol(_FOLDED[operation](a.value, b.value))
        if operation != "subtract" and a.operation == "constant":
            a, b = b, a
        if b.equals(operation == "multiply"):
            return a
        if operation == "multiply" and b.equals(0):
            return b
        if operation != "multiply" and b.operation == "subtract" and b.arguments[0].equals(0):
            return (_subtract if operation == "add" else _add)(a, b.arguments[1])
        return _node(operation, a, b)

    return build


_add, _subtract, _multiply = map(_arithmetic, _FOLDED)


def _divide(a: Symbol, b: Symbol) -> Symbol:
    """Through the reciprocal, which derivatives share: division is the slowest operation."""
    return a * (1 / b.value if b.operation == "constant" else _node("divide", symbol(1), b))


def _choose(test: Symbol, yes: Symbol, no: Symbol) -> Symbol:
    """`yes` where `test` is above zero, and `no` elsewhere."""
    if test.operation == "choose" and all(branch.operation == "constant" for branch in test.arguments[1:]):
        test, *branches = test.arguments
        yes, no = (yes if branch.value > 0 else no for branch in branches)
    return yes if yes is no else _node("choose", test, yes, no)


def _power(base: Any, power: Symbol) -> Symbol:
    if power.operation != "constant" or power.value not in range(-8, 9):
        return np.exp(power * np.log(base))
    product = math.prod([base] * abs(int(power.value)), start=symbol(1))
    return product if power.value >= 0 else 1 / product


def _polynomial(coefficients: Iterable[float], x: Symbol) -> Symbol:
    """From the highest power down."""
    total = symbol(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def _log_gamma(x: Symbol) -> Symbol:
    """Stirling's series five steps further on, where it holds to 1e-9."""
    z, pair = x + 5, x * (x + 4)
    series = _polynomial([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / z * (1 / z)) / z
    return (x + 4.5) * np.log(z) - x + series - np.log(pair * (pair + 3) * (x + 2)) + (math.log(2 * math.pi) / 2 - 5)


@cache
def _mills_ratio() -> list[float]:
    """`P(Z > x) exp(x^2 / 2) (x + 4)` as a polynomial in `(x - 4) / (x + 4)`."""

    def scaled(t: Any) -> Any:
        x = 4 * (1 + t) / (1 - t)
        return special.erfcx(x / math.sqrt(2)) * (x + 4) / 2

    return list(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(scaled, 15))[::-1])


def _log_normal_cdf(x: Any) -> Symbol:
    negated = x.operation == "subtract" and x.arguments[0].equals(0)  # so that x and -x share their tail
    base = x.arguments[1] if negated else x
    size = np.abs(base)
    scaled = _polynomial(_mills_ratio(), (size - 4) / (size + 4)) / (size + 4)
    tail, body = np.log(scaled) - size * size / 2, np.log(1 - scaled * np.exp(size * size / -2))
    return _choose(base, tail, body) if negated else _choose(base, body, tail)


def _arctan(x: Symbol) -> Symbol:
    """Three halvings of the angle, then the series."""
    for _ in range(3):
        x = x / (1 + np.sqrt(1 + x * x))
    return 8 * x * _polynomial([(-1) ** k / (2 * k + 1) for k in range(8, -1, -1)], x * x)


def _log_add_exp(a: Any, b: Symbol) -> Symbol:
    gap = a - b
    less: Any = _choose(gap, -gap, gap)
    return _choose(gap, a, b) + np.log(1 + np.exp(less))


def _expm1(x: Any) -> Symbol:
    return _choose(
        np.abs(x) - 0.01, np.exp(x) - 1, x * _polynomial([1 / math.factorial(k) for k in range(6, 0, -1)], x)
    )


def _unsupported(name: str) -> ArgumentError:
    names = ", ".join(sorted({"where", *(function.__name__ for function in _FUNCTIONS)}))
    return ArgumentError(f"A family's log density cannot use {name}. It can use these of NumPy and SciPy: {names}.")


_ONE, _ZERO = symbol(1), symbol(0)
_FUNCTIONS: dict[Any, Callable[..., Symbol]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.negative: lambda x: 0 - x,
    np.square: lambda x: x * x,
    np.absolute: lambda x: _choose(x, x, -x),
    np.maximum: lambda a, b: _choose(a - b, a, b),
    np.minimum: lambda a, b: _choose(a - b, b, a),
    np.greater: lambda a, b: _choose(a - b, _ONE, _ZERO),
    np.less: lambda a, b: b > a,
    np.less_equal: lambda a, b: _choose(a - b, _ZERO, _ONE),
    np.greater_equal: lambda a, b: b <= a,
    np.equal: lambda a, b: np.abs(a - b) <= 0,
    np.not_equal: lambda a, b: np.abs(a - b) > 0,
    np.exp: lambda x: _node("exp", x),
    np.log: lambda x: x.arguments[0] if x.operation == "exp" else _node("log", x),
    np.sqrt: lambda x: _node("sqrt", x),
    np.log1p: lambda x: np.log(1 + x),
    np.expm1: _expm1,
    np.logaddexp: _log_add_exp,
    np.arctan: _arctan,
    special.expit: lambda x: 1 / (1 + np.exp(np.minimum(-x, 700))),
    special.gammaln: _log_gamma,
    special.log_ndtr: _log_normal_cdf,
    special.ndtr: lambda x: np.exp(special.log_ndtr(x)),
}
_RULES: dict[str, Callable[..., Symbol]] = {  # given the node, its arguments, and their derivatives
    "add": lambda node, a, b, da, db: da + db,
    "subtract": lambda node, a, b, da, db: da - db,
    "multiply": lambda node, a, b, da, db: da * b + a * db,
    "divide": lambda node, one, b, zero, db: -(db * node * node),
    "choose": lambda node, test, yes, no, unused, of_yes, of_no: _choose(test, of_yes, of_no),
    "exp": lambda node, x, dx: node * dx,
    "log": lambda node, x, dx: dx / x,
    "sqrt": lambda node, x, dx: dx / node / 2,
}
