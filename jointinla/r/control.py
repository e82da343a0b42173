"""Loops, `switch`, errors and clocks, for ported scripts."""

import time
import warnings
from contextlib import AbstractContextManager
from typing import Any, Literal, NoReturn

import numpy as np

from jointinla.errors import ConvergenceError
from jointinla.r import values as v
from jointinla.r.calling import builtin, split
from jointinla.r.conditions import RError, RWarning, Unsupported, warn
from jointinla.r.printing import joined
from jointinla.r.values import Kind

ERRORS = (RError, ConvergenceError, OSError)  # what `tryCatch` catches: R would have failed too


class Condition(v.NamedList):
    """An error or a warning that was caught."""

    classes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(self["message"])


def caught(error: Exception) -> Condition:
    condition, kind = Condition(message=str(error)), "warning" if isinstance(error, Warning) else "error"
    condition.classes = (f"simple{kind.title()}", kind, "condition")
    return condition


def try_error(condition: Condition) -> Condition:
    condition.classes = ("try-error",)
    return condition


def on_warning(action: Literal["error", "ignore"]) -> AbstractContextManager[None]:
    return warnings.catch_warnings(action=action, category=RWarning)


def untranslated(line: int, reason: str) -> NoReturn:
    raise Unsupported(f"Line {line} of the R script was not translated: {reason}. Write it in Python, or remove it.")


def each(x: Any) -> list[Any]:
    """The values of a loop's variable."""
    x = v.value(x)
    return v.elements(v.make(v.texts(x), Kind.TEXT) if v.is_factor(x) else x)


def switch(chosen: Any, *labels: str) -> int:
    """The number of the case, or 0 for none. An empty label marks the default."""
    if v.length(chosen) != 1 or v.kind_of(chosen) is Kind.LIST:
        raise RError("switch() needs one value")
    if v.kind_of(chosen) is not Kind.TEXT:
        return int(np.nan_to_num(v.cells(chosen)[0]))
    return next((labels.index(label) + 1 for label in (v.texts(chosen)[0], "") if label in labels), 0)


@builtin("stop", script_only=True)
def stop(*items: Any, call_: bool = True) -> NoReturn:
    raise RError(joined(items))


@builtin("stopifnot", script_only=True)
def stopifnot(*dots: Any) -> None:
    items, tags = split(dots)
    for at, x in enumerate(items):
        if v.kind_of(x) is not Kind.LOGICAL or not (v.cells(x) == 1).all():
            raise RError((tags and tags[at]) or f"condition {at + 1} of stopifnot() is not TRUE")


@builtin("inherits")
def inherits(x: Any, what: Any) -> bool:
    tests = {"data.frame": v.is_frame(x), "factor": v.is_factor(x), "inla": hasattr(type(x), "summary_fixed")}
    names = ["try-error", "error", "simpleError", "warning", "simpleWarning", "condition"]
    tests |= {name: isinstance(x, Condition) and name in x.classes for name in names}
    if not tests.keys() >= set(v.texts(what)):
        raise Unsupported(f"inherits() knows only the classes {', '.join(tests)}")
    return any(tests[name] for name in v.texts(what))


@builtin("proc.time", script_only=True)
def proc_time() -> Any:
    times = np.array([time.process_time(), 0, time.monotonic()])
    return v.make(times, Kind.NUMBER, ["user.self", "sys.self", "elapsed"])


@builtin("difftime")
def difftime(time1: Any, time2: Any, *, units: str) -> Any:
    if units not in (seconds := {"secs": 1, "mins": 60, "hours": 3600}):
        raise Unsupported(f"units must be one of {', '.join(seconds)}")
    return (v.number(time1, "time1") - v.number(time2, "time2")) / seconds[units]


builtin("Sys.time", script_only=True)(lambda: time.time())
builtin("warning", script_only=True)(lambda *items, call_=True: warn(joined(items)))
builtin("conditionMessage")(lambda c: c["message"])
