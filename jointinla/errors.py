"""The errors and warnings that jointinla raises."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """The base of every error that jointinla raises."""


class FormulaError(Error, ValueError):
    """A formula cannot be parsed, or does not describe a model."""


class DataError(Error, ValueError):
    """The data do not fit the formula."""


class ArgumentError(Error, ValueError):
    """An argument, such as a prior, a family or an engine's option, is not valid."""


class ConvergenceError(Error, RuntimeError):
    """The engine found no posterior."""


class AccuracyWarning(UserWarning):
    """A fit ended, but failed one of its own checks."""


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items, for a message."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the choices."""
    names = {choice.casefold(): choice for choice in known}
    near = difflib.get_close_matches(str(name).casefold(), names, n=1)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    return f"The choices are {some(names.values(), 20)}." if names else "There are none."


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise ArgumentError(f"Unknown {what} {value!r}. {suggest(value, known)}")
