"""A ported script's own functions and variables, as R text sees them."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jointinla.formula.parser import parse
from jointinla.r.calling import MISSING, Function, as_function
from jointinla.r.evaluation import evaluate
from jointinla.r.printing import hidden

RESERVED = frozenset({"r", "rinla", "dots", "globals"})  # a script's Python uses these names itself


class Closure(Function):
    """A function of the script. As in R, an argument may be left out as long as it is not used."""

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        hidden.clear()
        return self._run(args, named)

    def _default(self, parameter: inspect.Parameter) -> Any:
        return MISSING if parameter.default is parameter.empty else parameter.default


class Scope(Mapping[str, Any]):
    """The live variables of the script or the function that makes it, under their R names, and those outside."""

    def __init__(self, outer: Scope | None = None, renamed: Mapping[str, str] | None = None) -> None:
        self._frame, self._outer = sys._getframe(1), outer
        self._r_names: dict[str, str] = (
            {python: name for name, python in (renamed or {}).items()} if outer is None else outer._r_names
        )

    def _own(self) -> dict[str, str]:
        """The Python name of each variable."""
        found = [name for name, x in self._frame.f_locals.items() if x is not MISSING]
        return {self._r_names.get(name, name): name for name in found if name[0] != "_" and name not in RESERVED}

    def _values(self, name: str) -> Iterator[Any]:
        """From the innermost variable of this name outwards."""
        if python := self._own().get(name):
            yield self._frame.f_locals[python]
        if self._outer is not None:
            yield from self._outer._values(name)

    def __getitem__(self, name: str) -> Any:
        for found in self._values(name):
            return found
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._own(), *(() if self._outer is None else self._outer)]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __or__(self, more: dict[str, Any]) -> Mapping[str, Any]:
        return ChainMap(more, self)  # type: ignore[arg-type]

    def function(self, name: str) -> Callable[..., Any]:
        """What a call of this name calls: it passes over variables that hold something else."""
        return next(filter(callable, self._values(name)), None) or as_function(name, in_script=True)

    def inherited(self, name: str) -> Any:
        """What a variable holds until the function assigns it."""
        return self.get(name, MISSING)

    def clear(self) -> None:
        for python in self._own().values():
            del self._frame.f_globals[python]


def run(source: str, scope: Mapping[str, Any]) -> Any:
    """The value of one R expression, such as a formula."""
    (node,) = parse(source)
    return evaluate(node, scope)
