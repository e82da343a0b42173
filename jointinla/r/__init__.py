"""R's values and base functions, for pasted calls and ported scripts. `as.numeric` is `r.as_numeric`."""

from math import inf as Inf
from typing import Any

from jointinla.r import files  # noqa: F401  (it adds to the table of functions)
from jointinla.r.calling import EXPORTS, FUNCTIONS, MISSING, Named
from jointinla.r.conditions import RWarning
from jointinla.r.control import ERRORS, caught, each, on_warning, switch, try_error, untranslated
from jointinla.r.environments import Closure as function
from jointinla.r.environments import Scope, run
from jointinla.r.evaluation import CONSTANTS, Columns, evaluate
from jointinla.r.formulas import Formula, as_formula
from jointinla.r.frames import Written
from jointinla.r.helpers import foreign
from jointinla.r.operators import and_then, holds, or_else
from jointinla.r.printing import show, visible
from jointinla.r.values import NA, value, vector

__all__ = [
    "ERRORS", "MISSING", "NA", "Columns", "Formula", "Inf", "Named", "RWarning", "Scope", "Written", "and_then",
    "as_formula", "caught", "each", "evaluate", "foreign", "function", "holds", "on_warning", "or_else", "run", "show",
    "switch", "try_error", "untranslated", "value", "vector", "visible",
]  # fmt: skip

_BY_PYTHON_NAME = CONSTANTS | {python: FUNCTIONS[name] for name, python in EXPORTS.items()}


def __getattr__(name: str) -> Any:
    if name not in _BY_PYTHON_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _BY_PYTHON_NAME[name]
