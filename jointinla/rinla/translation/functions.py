"""R-INLA's functions that a call may use, such as `inla.surv`."""

from collections.abc import Callable
from typing import Any

from jointinla.rinla import helpers

FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"inla.{name.replace('_', '.')}": getattr(helpers, name) for name in helpers.__all__
}
