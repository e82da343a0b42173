"""The family "coxph": Poisson rows for the pieces of each follow-up, and the term `baseline.hazard`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.intervals import cut
from jointinla.errors import ArgumentError, DataError, require_choice
from jointinla.formula.parser import parse
from jointinla.formula.syntax import Call
from jointinla.r import FUNCTIONS
from jointinla.r import values as v
from jointinla.rinla.helpers import Surv
from jointinla.rinla.translation.terms import Written
from jointinla.rinla.translation.variables import Variables, at_rows, count, numbers, of_length, vector, word

NAME = "baseline.hazard"
_INTERVALS, _MOST_INTERVALS = 15, 10_000


class Expanded(NamedTuple):
    origin: Array  # the given row of each piece
    events: Array
    exposure: Array
    baseline: Written


def expand(response: Array | Surv, control: Mapping[str, Any], variables: Variables) -> Expanded:
    """A row whose time is NA stays one row, with no response and no baseline."""
    if not isinstance(response, Surv):
        raise DataError("The response of the family 'coxph' must be inla.surv(time, event).")
    seen = ~np.isnan(response.time)
    if (other := seen & (response.event > 1)).any():
        raise DataError(
            f"The family 'coxph' takes events and right censoring, 1 and 0, but see {at_rows(other)}. For other "
            "censoring, use 'weibullsurv' or another family of survival times."
        )
    entry, time, event = (np.where(seen, own, 0) for own in (response.truncation, response.time, response.event))
    settings = dict(control)
    cutpoints = _cutpoints(settings.pop("cutpoints", None), settings.pop("n.intervals", _INTERVALS), time)
    pieces, blank = cut(entry, time, event, cutpoints), np.flatnonzero(~seen)
    order = np.argsort(origin := np.append(pieces.row, blank), kind="stable")
    events, exposure, start = (
        np.append(own, np.full(len(blank), np.nan))[order]
        for own in (pieces.event, pieces.exposure, cutpoints[pieces.interval])
    )
    require_choice(
        "model of control.hazard", model := word("model", settings.pop("model", "rw1")), ["rw1", "rw2", "iid"]
    )
    arguments = {"values": cutpoints, "constr": True} | settings
    if "strata.name" in arguments:
        arguments["replicate"] = _strata(word("strata.name", arguments.pop("strata.name")), variables, seen)[
            origin[order]
        ]
    (node,) = parse(f"f({NAME})")
    assert isinstance(node, Call)
    return Expanded(origin[order], events, exposure, Written(node, NAME, model, start, 1.0, "Intercept", arguments))


def _cutpoints(given: Any, intervals: Any, time: Array) -> Array:
    if given is None:
        cutpoints = np.linspace(0, time.max(), min(count("n.intervals", intervals), _MOST_INTERVALS + 1) + 1)
    else:
        cutpoints = numbers("cutpoints", given)
    if len(cutpoints) > _MOST_INTERVALS + 1:
        raise ArgumentError(f"A baseline hazard can have up to {_MOST_INTERVALS:,} intervals.")
    return cutpoints


def _strata(name: str, variables: Variables, seen: Array) -> Array:
    """Numbered from 1, in the order of their levels."""
    require_choice("column in strata.name:", name, variables.data)
    values = of_length(name, vector(name, variables.data[name]), len(seen))
    if (lost := np.isnan(strata := v.cells(FUNCTIONS["factor"](values))) & seen).any():
        raise DataError(f"The stratum {name} is NA in {at_rows(lost)}. Fill it in, or remove those rows.")
    return strata
