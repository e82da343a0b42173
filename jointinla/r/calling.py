"""R's way of calling a function, and the table of the functions that R code may call."""

import functools
import inspect
import keyword
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jointinla.errors import suggest
from jointinla.r.conditions import RError, Unsupported
from jointinla.r.values import Names, simplest, value

MISSING = object()  # an argument that was left out, or a variable that has no value yet


class Named(NamedTuple):
    """A named argument that keeps its place among the unnamed ones."""

    name: str
    value: Any


class Function:
    """Matches arguments as R does: by name, then by the start of a name, then by position.

    A parameter `*dots` is R's `...`, and gets named arguments as `Named`. Under any other name it takes none.
    """

    def __init__(self, call: Callable[..., Any], name: str | None = None) -> None:
        self.call, self.name = call, name or call.__name__

    @functools.cached_property
    def _signature(self) -> tuple[dict[str, inspect.Parameter], list[str], str | None]:
        """The parameters by `spelling`, those before the dots, and the name of the dots."""
        parameters = inspect.signature(self.call).parameters.values()
        rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
        formals = {spelling(p.name): p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        return formals, [key for key, p in formals.items() if p.kind is p.POSITIONAL_OR_KEYWORD], rest

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if any(arg is MISSING for arg in (*split(args)[0], *named.values())):
            raise RError(f"{self.name}() was given a missing argument, or a variable that has no value yet")
        return self._run(args, named)

    def _run(self, args: Sequence[Any], named: dict[str, Any]) -> Any:
        given = [Named(arg.name, value(arg.value)) if type(arg) is Named else value(arg) for arg in args]
        given += [Named(name, value(arg)) for name, arg in named.items()]
        positional, keywords = self._match(given)
        with np.errstate(all="ignore"):
            return simplest(value(self.call(*positional, **keywords)))

    def formal(self, name: str) -> str | None:
        """The Python name of the parameter that has exactly this R name."""
        parameter = self._signature[0].get(spelling(name))
        return None if parameter is None else parameter.name

    def check(self, names: Iterable[str | None]) -> None:
        """Refuse a call whose arguments, given by their names, do not fit."""
        self._match([Named(name, None) if name else None for name in names])

    def _match(self, given: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        formals, leading, rest = self._signature
        found: dict[str, Any] = {}
        left = [arg for arg in given if not (type(arg) is Named and _claim(found, arg, formals))]
        left = [arg for arg in left if not (type(arg) is Named and self._claim_by_start(found, arg))]
        free, dots = [key for key in leading if key not in found], []
        for arg in left:
            if type(arg) is not Named and free:
                found[free.pop(0)] = arg
            elif type(arg) is Named and rest != "dots":
                known = [key.replace("_", ".") for key in formals]
                raise Unsupported(f"{self.name}() takes no argument {arg.name!r} here. {suggest(arg.name, known)}")
            elif rest is None:
                raise Unsupported(f"{self.name}() takes at most {len(leading)} unnamed arguments here")
            else:
                dots.append(arg)
        for key in free:
            found[key] = self._default(formals[key])
        positional = [found.pop(key) for key in leading]
        return positional + dots, {formals[key].name: arg for key, arg in found.items()}

    def _claim_by_start(self, found: dict[str, Any], arg: Named) -> bool:
        keys = [key for key in self._signature[1] if key.startswith(spelling(arg.name)) and key not in found]
        if len(keys) > 1:
            raise RError(f"the argument {arg.name!r} matches several parameters of {self.name}()")
        found.update(dict.fromkeys(keys, arg.value))
        return bool(keys)

    def _default(self, parameter: inspect.Parameter) -> Any:
        if parameter.default is parameter.empty:
            raise Unsupported(f"{self.name}() needs its argument {spelling(parameter.name)!r}")
        return parameter.default


def _claim(found: dict[str, Any], arg: Named, formals: dict[str, Any]) -> bool:
    if (key := spelling(arg.name)) in found:
        raise RError(f"the argument {arg.name!r} is given twice")
    if key in formals:
        found[key] = arg.value
    return key in formals


def spelling(name: str) -> str:
    """What an argument's R name and its Python name have in common."""
    return name.replace(".", "_").rstrip("_") or name


def python_name(name: str) -> str:
    name = name.replace(".", "_")
    return name + "_" * keyword.iskeyword(name)


def split(dots: Sequence[Any]) -> tuple[list[Any], Names]:
    """The values of `...`, and their names if any has one."""
    names = [arg.name if type(arg) is Named else "" for arg in dots]
    return [arg.value if type(arg) is Named else arg for arg in dots], names if any(names) else None


def join(values: Iterable[Any], names: Iterable[str | None] | None) -> list[Any]:
    if names is None:
        return list(values)
    return [Named(name, arg) if name else arg for name, arg in zip(names, values, strict=True)]


FUNCTIONS: dict[str, Function] = {}  # by R name
EXPORTS: dict[str, str] = {}  # the name in `jointinla.r` of each
SCRIPT_ONLY: set[str] = set()  # those that print, write or draw random numbers, which a pasted call may not


def builtin[F: Callable[..., Any]](
    *names: str, python: str | None = None, script_only: bool = False
) -> Callable[[F], F]:
    """Offer a function under these R names."""

    def register(call: F) -> F:
        for name in names:
            FUNCTIONS[name] = Function(call, name)
            EXPORTS[name] = python or python_name(f"with_{name[:-2]}" if name.endswith("<-") else name)
            if script_only:
                SCRIPT_ONLY.add(name)
        return call

    return register


def as_function(f: Any, in_script: bool = False) -> Callable[..., Any]:
    """A function, or the one that has this name."""
    if isinstance(f, str) and (f not in FUNCTIONS or (f in SCRIPT_ONLY and not in_script)):
        raise Unsupported(f"the function {f!r} cannot be found by its name; pass the function itself")
    if not callable(f := FUNCTIONS[f] if isinstance(f, str) else f):
        raise RError("a function is needed here")
    return f


def apply(f: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Call an R function or a Python one."""
    if isinstance(f, Function):
        return f(*args)
    named = {python_name(arg.name): arg.value for arg in args if type(arg) is Named}
    return f(*(arg for arg in args if type(arg) is not Named), **named)
