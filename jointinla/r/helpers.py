"""R-INLA's helpers, as a script calls them."""

import inspect
from collections.abc import Callable
from typing import Any

from jointinla.r import values as v
from jointinla.r.calling import Function, python_name, split
from jointinla.r.conditions import Unsupported
from jointinla.r.distributions import generator
from jointinla.r.environments import Closure


def foreign(helper: Callable[..., Any]) -> Function:
    """The helper with R's matching of arguments, R's shapes of results, and the script's random numbers."""
    parameters = inspect.signature(helper).parameters.values()
    places = [own.name for own in parameters if own.kind is own.POSITIONAL_OR_KEYWORD]
    takes_terms = any(own.kind is own.POSITIONAL_ONLY for own in parameters)  # whose names must stay as they are

    def call(*dots: Any) -> Any:
        items, tags = split(dots)
        items = [x.call if isinstance(x, Closure) else x for x in items]
        pairs = list(zip(tags or [""] * len(items), items, strict=True))
        named = {tag if takes_terms else python_name(tag): x for tag, x in pairs if tag}
        unnamed = [x for tag, x in pairs if not tag]
        if any(own.name == "seed" for own in parameters) and not named.get("seed"):  # R-INLA's 0 asks for none
            named["seed"] = generator
        leading = []
        for name in places:
            if unnamed:
                leading.append(named.pop(name) if name in named else unnamed.pop(0))
        try:
            bound = inspect.signature(helper).bind(*leading, *unnamed, **named)
        except TypeError as error:
            raise Unsupported(f"rinla.{helper.__name__}() cannot take this call: {error}") from None
        return _in_r_shape(helper.__name__, helper(*bound.args, **bound.kwargs))

    return Function(call, helper.__name__)


def _in_r_shape(helper: str, x: Any) -> Any:
    if v.is_frame(x):
        return v.make_list(v.elements(x), list(x)) if helper == "smarginal" else v.as_matrix(x)
    return v.List(x) if type(x) is list else x
