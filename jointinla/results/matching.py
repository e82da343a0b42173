"""Pair the rows of several fits by their values, and put their responses on one scale."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.jacobians import Unwound, as_written, unwound
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.errors import DataError
from jointinla.formula.syntax import text
from jointinla.formula.values import level_name
from jointinla.model.families import Beta, Family
from jointinla.model.families.survival import EVENT, Survival
from jointinla.model.model import Outcome

_ROUNDING = 1e-11  # relative: values this close are the same


class Match(NamedTuple):
    """One fit's rows in the order that all share, and in that order what to add to each one's log density."""

    order: Array
    log_jacobian: Array


def match(outcome: str, fits: Mapping[str, Observations], columns: Sequence[str]) -> list[Match]:
    """The rows must agree in their responses and in `columns`."""
    names, seen = list(fits), list(fits.values())
    if len({len(own.rows) for own in seen}) > 1:
        counts = ", ".join(f"{len(own.rows)} in {name!r}" for name, own in fits.items())
        raise _different_rows(outcome, f"there are {counts}")
    scales = [as_written(own) for own in seen]
    if (found := _orders(seen, scales, columns)) is None:
        scales = [unwound(own) for own in seen]
        if (found := _orders(seen, scales, columns)) is None:
            raise _mismatch(outcome, fits, columns)
    events = [_events(own, scale)[order] for own, scale, order in zip(seen, scales, found, strict=True)]
    for name, own, other in zip(names[1:], events[1:], seen[1:], strict=True):
        _require_same_events(outcome, (names[0], name), events[0], own, seen[0].family == other.family)
    return [
        Match(order, np.where(np.isnan(event), np.log(abs(scale.slopes[order])), 0))
        for scale, order, event in zip(scales, found, events, strict=True)
    ]


def require_same_responses(outcome: str, fits: Mapping[str, Outcome]) -> None:
    """For rows that were stacked by hand, and so are paired by their position."""
    (first, wanted), *others = fits.items()
    for name, own in others:
        values = [one.response.reshape(len(one.response), -1)[:, 0] for one in (wanted, own)]
        if not np.array_equal(values[0], values[1]):
            raise DataError(
                f"Outcome {outcome!r}: {first!r} and {name!r} have different responses. Rows that were stacked by "
                "hand are paired by their position, so give both the same ones in the same order."
            )
        events = (np.where(one.family.discrete, values[0], _limits(one.family, one.response)) for one in (wanted, own))
        _require_same_events(outcome, (first, name), next(events), next(events), wanted.family == own.family)


def ids(rows: Rows, column: str) -> Array:
    """Each row's value as text, which does not depend on the column's type; "" where it has none."""
    names = np.array([*map(level_name, rows.dataset.levels(column).tolist()), ""], object)
    return np.asarray(names[rows.codes(column)])


def has(seen: Sequence[Observations], column: str) -> bool:
    return all(own.rows.locate(column) for own in seen)


def _orders(seen: Sequence[Observations], scales: Sequence[Unwound], columns: Sequence[str]) -> list[Array] | None:
    """For each fit, the order that lines its rows up with the others'; None if there is none."""
    keys = _refined(_ranks(np.array([scale.values for scale in scales])), *(_codes(seen, name) for name in columns))
    if not _alike(keys):
        return None
    # Rows that still tie, as binary ones do, are told apart by whichever other columns agree.
    for name in sorted(set(seen[0].rows.table.names) - set(columns)):
        if len(np.unique(keys[0])) == keys.shape[1]:
            break
        try:
            finer = _refined(keys, _codes(seen, name)) if has(seen, name) else keys
        except DataError:  # a column that the models do not use may hold anything
            continue
        if _alike(finer):
            keys = finer
        elif _picks_other_rows(seen, name):
            return None
    return list(np.argsort(keys, axis=1, kind="stable"))


def _picks_other_rows(seen: Sequence[Observations], column: str) -> bool:
    """Whether the tables hold the same values of the column, while the fitted rows do not."""
    whole = [sorted(ids(Rows.of(own.rows.dataset, own.rows.table), column)) for own in seen]
    return all(own == whole[0] for own in whole) and not _alike(_codes(seen, column))


def _codes(seen: Sequence[Observations], column: str) -> Array:
    """A row for each fit. Times count by their rank, so that their unit and origin may differ."""
    if any(column == own.rows.dataset.time for own in seen):
        return np.array([np.unique(np.asarray(own.rows.codes(column)), return_inverse=True)[1] for own in seen])
    return np.asarray(pd.factorize(np.concatenate([ids(own.rows, column) for own in seen]))[0].reshape(len(seen), -1))


def _ranks(values: Array) -> Array:
    distinct, position = np.unique(values, return_inverse=True)
    apart = np.diff(distinct, prepend=-np.inf) > _ROUNDING * abs(distinct)
    return np.asarray(np.cumsum(apart)[position].reshape(values.shape))


def _refined(keys: Array, *codes: Array) -> Array:
    for own in codes:
        keys = np.unique(keys * (own.max() + 1) + own, return_inverse=True)[1].reshape(keys.shape)
    return keys


def _alike(keys: Array) -> bool:
    return bool((np.sort(keys, axis=1) == np.sort(keys[0])).all())


def _events(seen: Observations, scale: Unwound) -> Array:
    """What each row's likelihood is of: NaN for a density, and otherwise the value or the limit of a probability."""
    family, y = seen.family, seen.response
    if family.discrete:
        return scale.values
    limits = _limits(family, y)
    if isinstance(family, Beta):
        inner = np.where(seen.ends < 0, family.bounds[0] + family.censor, family.bounds[1] - family.censor)
        limits = np.where(seen.ends, scale.values + (inner - y) / scale.slopes, np.nan)
    return limits


def _limits(family: Family, y: Array) -> Array:
    if isinstance(family, Survival):  # one number stands for the kind of censoring and its limits
        return np.where(
            (y[:, 1] == EVENT) & (y[:, 3] == 0), np.nan, y[:, 0] * (1 + y[:, 1]) + y[:, 2] - np.pi * y[:, 3]
        )
    limits = np.full(len(y), np.nan)
    for rows, log_density in family.cases(y):
        if log_density != family.log_density:
            limits[rows] = np.inf  # a limit that only the family knows
    return limits


def _require_same_events(outcome: str, names: tuple[str, str], first: Array, second: Array, same_family: bool) -> None:
    if count := np.sum(np.isnan(first) != np.isnan(second)):
        raise DataError(
            f"Outcome {outcome!r}: in {count} row(s), one of {names[0]!r} and {names[1]!r} gives the probability of a "
            "discrete or censored value and the other a density, and these cannot be compared. Use families of one "
            "kind, with the same censoring, or compare another outcome with outcome=."
        )
    size = np.nanmax(abs(np.where(np.isinf(first), 0, first)), initial=0)
    if not np.allclose(first, second, 0, 1e-7 * size, equal_nan=True) or (np.isinf(first).any() and not same_family):
        raise DataError(
            f"Outcome {outcome!r}: {names[0]!r} and {names[1]!r} censor it at different limits, so their "
            "probabilities are of different events. Give both the same censoring."
        )


def _mismatch(outcome: str, fits: Mapping[str, Observations], columns: Sequence[str]) -> DataError:
    seen = list(fits.values())
    for name in columns:
        if not _alike(_codes(seen, name)):
            return _different_rows(outcome, f"they differ in {name!r}")
    written = list(dict.fromkeys(text(own.written.node) for own in seen))
    if len(written) == 1:
        return _different_rows(outcome, f"they differ in {written[0]}, or in where its values fall")
    return DataError(
        f"Outcome {outcome!r}: the responses {' and '.join(written)} do not come from the same values. Responses can "
        "be compared if they are equal, or if each is a smooth, strictly monotone function of one and the same column "
        "that is written in the formula, as log(y) is."
    )


def _different_rows(outcome: str, detail: str) -> DataError:
    return DataError(
        f"Outcome {outcome!r}: the fits are of different rows; {detail}. Fit all models to the same rows, mind those "
        "that missing='drop' or previous() leaves out, and write any transform of the response in the formula."
    )
