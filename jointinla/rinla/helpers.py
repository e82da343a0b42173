"""What scripts call to prepare the arguments of a fit: survival responses, linear combinations and links."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.errors import ArgumentError, DataError, some
from jointinla.model.arrays import Array

Lincombs = dict[str, dict[str, Any]]  # by name: for each term or coefficient, a vector or a sparse row of weights


def floats(name: str, given: Any) -> Array:
    """A fresh array of numbers, with NaN for whatever is missing."""
    try:
        values = np.asarray(given)
        if values.dtype.kind not in "biufO":
            raise TypeError
        return np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError):
        raise ArgumentError(f"{name} must hold numbers, in a vector or a matrix.") from None


def padded(prefix: str, count: int) -> list[str]:
    """Names numbered from 1, all of one width."""
    width = len(str(count))
    return [prefix + str(j).zfill(width) for j in range(1, count + 1)]


@dataclass(frozen=True, eq=False)
class Surv:
    """A survival response. A row is unobserved if its `time` is NaN."""

    time: Array
    event: Array  # 0 right censored, 1 observed, 2 left censored, 3 between time and time2, 4 observed before time2
    time2: Array
    truncation: Array  # the time of entry


def surv(time: Any, event: Any = None, time2: Any = None, truncation: Any = None) -> Surv:
    """`inla.surv`. Without `event`, every time is that of an event."""
    time = floats("surv's time", time).ravel()
    event = _beside(time, "event", event, 1.0)
    time2, truncation = _beside(time, "time2", time2, 0.0), _beside(time, "truncation", truncation, 0.0)
    seen = ~np.isnan(time)
    if (unknown := seen & np.isnan(event)).any():
        warnings.warn(f"surv's event is missing in rows {_rows(unknown)}. These count as events.", stacklevel=2)
        event[unknown] = 1
    time2[np.isnan(time2)], truncation[np.isnan(truncation)] = 0, 0
    faults = {
        "event must be 0 (right censored), 1 (observed), 2 (left censored), 3 or 4": ~np.isin(event, range(5)),
        "time must be finite and not negative": np.isinf(time) | (time < 0),
        "truncation, the time of entry, must lie between 0 and time": (truncation < 0) | (truncation > time),
        "time2 must be above time where event is 3": (event == 3) & (time2 <= time),
        "time2 must not be below time where event is 4": (event == 4) & (time2 < time),
    }
    for rule, broken in faults.items():
        if (broken & seen).any():
            raise DataError(
                f"surv's {rule}. See rows {_rows(broken & seen)}, counted from 1. "
                "The order of the arguments is time, event, time2, truncation."
            )
    return Surv(time, event, time2, truncation)


def _beside(time: Array, name: str, given: Any, default: float) -> Array:
    values = floats(f"surv's {name}", default if given is None else given).ravel()
    if len(values) not in (1, len(time)):
        raise DataError(f"surv's {name} has {len(values)} values, but time has {len(time)}.")
    return np.broadcast_to(values, time.shape).copy()


def _rows(chosen: Array) -> str:
    return some(np.flatnonzero(chosen) + 1)


def make_lincomb(named: Mapping[str, Any] | None = None, /, **weights: Any) -> Lincombs:
    """One linear combination: a weight for each coefficient, and a vector of them for each term. NaN is no weight."""
    given = _weights(named, weights)
    return {"lc": {name: own.reshape(1, -1) if sparse.issparse(own) else own.ravel() for name, own in given.items()}}


def make_lincombs(named: Mapping[str, Any] | None = None, /, **weights: Any) -> Lincombs:
    """Several: a vector for each coefficient and a matrix for each term, with a row for each combination."""
    given = {name: own.reshape(-1, 1) if own.ndim < 2 else own for name, own in _weights(named, weights).items()}
    counts = {name: own.shape[0] for name, own in given.items()}
    if len(set(counts.values())) > 1:
        raise ArgumentError(f"make_lincombs needs a row for each combination throughout, but the rows are {counts}.")
    names = padded("lc", max(counts.values()))
    return {
        label: {name: own[j : j + 1] if sparse.issparse(own) else own[j] for name, own in given.items()}
        for j, label in enumerate(names)
    }


def _weights(named: Mapping[str, Any] | None, weights: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(named, Mapping | None) or not (named or weights):
        raise ArgumentError('A linear combination takes weights by name, such as x=1 or {"(Intercept)": 1}.')
    if twice := set(named or ()) & set(weights):
        raise ArgumentError(f"A linear combination has two sets of weights for {some(sorted(twice))}.")
    return {
        name: sparse.csr_array(own, dtype=float) if sparse.issparse(own) else floats(f"The weights of {name!r}", own)
        for name, own in {**(named or {}), **weights}.items()
    }
