"""R's values and base functions, for pasted calls and ported scripts. `as.numeric` is `r.as_numeric`."""

from typing import Any

from jointinla.r import files, frames, statistics, strings  # noqa: F401  (they fill the table of functions)
from jointinla.r.calling import EXPORTS, FUNCTIONS, Named
from jointinla.r.evaluation import Columns, evaluate
from jointinla.r.formulas import Formula
from jointinla.r.values import NA, value, vector

__all__ = ["NA", "Columns", "Formula", "Named", "evaluate", "value", "vector"]

_BY_PYTHON_NAME = {python: FUNCTIONS[name] for name, python in EXPORTS.items()}


def __getattr__(name: str) -> Any:
    if name not in _BY_PYTHON_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _BY_PYTHON_NAME[name]
