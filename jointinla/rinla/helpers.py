"""What scripts call around a fit: survival responses, linear combinations, bins, graphs, links and options."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.algebra.arrays import Array
from jointinla.compiler.graphs import read_graph, read_matrix
from jointinla.errors import ArgumentError, DataError, require_choice, some
from jointinla.formula import bins
from jointinla.model.links import LINKS

__all__ = [
    "as_sparse", "group", "hyperpar", "link_cauchit", "link_cloglog", "link_identity", "link_invcauchit",
    "link_invcloglog", "link_invidentity", "link_invlog", "link_invlogit", "link_invloglog", "link_invprobit",
    "link_log", "link_logit", "link_loglog", "link_probit", "make_lincomb", "make_lincombs", "read_graph", "rerun",
    "setOption", "surv",
]  # fmt: skip

_PROCESS_OPTIONS = (
    "blas.num.threads", "debug", "inla.arg", "inla.call", "inla.mode", "inla.timeout", "keep", "malloc.lib", "mkl",
    "num.threads", "pardiso.license", "safe", "save.memory", "short.summary", "show.warning.graph.file", "silent",
    "smtp", "verbose", "working.directory",
)  # fmt: skip

Lincombs = dict[str, dict[str, Any]]  # by name: for each term or coefficient, a vector or a sparse row of weights


def floats(name: str, given: Any) -> Array:
    """A fresh array of numbers, with NaN for whatever is missing."""
    try:
        values = np.asarray(given)
        if values.dtype.kind not in "biufO":
            raise TypeError
        return np.where(pd.isna(values), np.nan, values).astype(float)
    except TypeError, ValueError:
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


def group(x: Any, n: int = 25, method: str = "cut", idx_only: bool = False) -> Array:
    """Each value's bin, as its median or with `idx_only` its number. The bins have equal widths, or equal counts."""
    values = floats("group's x", x)
    try:
        return bins.group(values, n, method, idx_only)(values)
    except ValueError as error:
        raise ArgumentError(f"In group, {error}.") from None


def as_sparse(matrix: Any) -> sparse.csr_array:
    """A sparse copy of a matrix."""
    return read_matrix(matrix, "as_sparse's argument")


def hyperpar(result: Any, *finer: Any, **options: Any) -> Any:
    """The result itself: its hyperparameters are already integrated until their measured error is small."""
    return result


def rerun(result: Any, plain: bool = False) -> Any:
    """The result itself: a search that does not converge is an error."""
    return result


def setOption(*pair: Any, **options: Any) -> None:
    """Accept settings that only steer R-INLA's process, by keyword or as a name and a value."""
    if len(pair) not in (0, 2):
        raise ArgumentError("setOption takes a name and a value, or keywords such as num_threads=1.")
    for key, value in [*[pair] * bool(pair), *options.items()]:
        if (name := str(key).replace("_", ".")) != "scale.model.default":
            require_choice("option", name, _PROCESS_OPTIONS)
        elif value:
            raise ArgumentError("scale.model.default would change later models. Write scale.model=TRUE in each f().")


def _link(name: str, inverted: bool) -> Callable[..., Any]:
    def link(x: Any, inverse: bool = False) -> Any:
        return (LINKS[name].inverse if bool(inverse) != inverted else LINKS[name].link)(floats("x", x))[()]

    return link


link_identity, link_invidentity = _link("identity", False), _link("identity", True)
link_log, link_invlog = _link("log", False), _link("log", True)
link_logit, link_invlogit = _link("logit", False), _link("logit", True)
link_probit, link_invprobit = _link("probit", False), _link("probit", True)
link_cloglog, link_invcloglog = _link("cloglog", False), _link("cloglog", True)
link_loglog, link_invloglog = _link("loglog", False), _link("loglog", True)
link_cauchit, link_invcauchit = _link("cauchit", False), _link("cauchit", True)
