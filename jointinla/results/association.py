"""The slope of one outcome on others, from the covariance that the model implies for any design of random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.rows import Rows
from jointinla.engines.posterior import Points
from jointinla.errors import ArgumentError, DataError, require_choice, some
from jointinla.formula.syntax import names_in
from jointinla.model.arrays import Array
from jointinla.model.model import Factors, multiplier
from jointinla.results import statistics

_DEFAULT_TIMES = 5
_CELLS_AT_ONCE = 2**21

Source = tuple[int, tuple[str, ...]]  # a block, and the columns that pick its level


@dataclass(frozen=True, eq=False)
class _Loading:
    """How one outcome's predictor depends on one source's effects, with a row for each subject."""

    outcome: int
    source: Source
    factors: Factors
    values: Array


def association(
    compiled: CompiledModel,
    draws: Points,
    outcome: str,
    covariates: Sequence[str],
    adjust: Sequence[str],
    at: Any,
    lag: float,
    profile: Mapping[str, Any],
) -> pd.DataFrame:
    """Indexed by time and covariate."""
    names = [outcome, *covariates, *adjust]
    _check(compiled, names, lag, profile)
    subjects = _subjects(compiled, names, profile)
    time = subjects.dataset.time
    times = _times(compiled, outcome, time, at)
    model = compiled.model
    scalars = model.scalar_values(draws.theta)
    roots = [block.root(own) for block, own in model.by_block(draws.theta)]
    sigmas = {own.name: scalars[own.scalars[0]] for own in model.outcomes}
    noise = np.array([sigmas[name] ** 2 for name in names[1:]])
    slopes = []
    for moment in times:
        loadings = _loadings(compiled, names, subjects, moment, lag)
        _require_linked(names, len(covariates), loadings)
        slopes.append(_mean_slopes(loadings, roots, scalars, noise)[: len(covariates)])
    index = pd.MultiIndex.from_product([times, covariates], names=[time or "time", "covariate"])
    return pd.DataFrame(statistics.of_draws(np.vstack(slopes), draws.weights), index, statistics.STATISTICS)


def _check(compiled: CompiledModel, names: Sequence[str], lag: float, profile: Mapping[str, Any]) -> None:
    for name in names:
        require_choice("sub-model", name, compiled.observed)
    if not (isinstance(lag, Real) and np.isfinite(lag)):
        raise ArgumentError("lag= must be one number.")
    if len(names) < 2 or len(set(names[1:])) < len(names) - 1 or (names[0] in names[1:] and not lag):
        raise ArgumentError("Give one or more covariates, each once. The outcome can be one of them only with a lag.")
    for name, value in profile.items():
        require_choice("column in profile=:", name, compiled.dataset.names())
        if not pd.api.types.is_scalar(value) or pd.isna(value) or name == compiled.dataset.time:
            raise ArgumentError(f"profile[{name!r}] must be one value. Times go in at=.")


def _subjects(compiled: CompiledModel, names: Sequence[str], profile: Mapping[str, Any]) -> Rows:
    """One row for each of the outcome's subjects, with the time column settled."""
    dataset, rows = compiled.dataset, compiled.observed[names[0]].rows
    if dataset.time is None:
        expressions = [node for name in names for node in compiled.observed[name].design.random_expressions()]
        columns = {found.name for node in expressions for found in names_in(node) if dataset.has(found.name)}
        if len(columns := columns - set(profile)) > 1:
            raise ArgumentError(
                f"The random effects vary with {some(sorted(columns))}. Fit with time= to name the time."
            )
        dataset = dataset.with_time(columns.pop() if columns else None)
    rows = replace(rows, dataset=dataset, profile=profile)
    if dataset.subject is None or dataset.subject not in rows.table:
        return rows
    return rows.keep(np.unique(dataset.subjects(rows.table, "association")[rows.positions], return_index=True)[1])


def _times(compiled: CompiledModel, outcome: str, time: str | None, at: Any) -> Array:
    if at is None:
        table = next(
            (
                table
                for table in (compiled.observed[outcome].rows.table, *compiled.dataset.tables)
                if time and time in table
            ),
            None,
        )
        if table is None:
            return np.zeros(1)
        seen = compiled.dataset.with_time(time).clock(table, "association")
        return np.unique(np.linspace(np.nanmin(seen), np.nanmax(seen), _DEFAULT_TIMES))
    times = np.atleast_1d(np.asarray(at))
    if times.ndim != 1 or not len(times) or times.dtype.kind not in "iuf" or not np.isfinite(times).all():
        raise ArgumentError("at= must be one or more finite numbers.")
    return times


def _loadings(compiled: CompiledModel, names: Sequence[str], subjects: Rows, time: float, lag: float) -> list[_Loading]:
    layout, loadings = compiled.layout, []
    for position, name in enumerate(names):
        design = compiled.observed[name].design
        rows = replace(subjects, times=np.full(len(subjects), time - lag * (position > 0), float)).borrowing(
            design.table
        )
        try:
            pieces = list(design.pieces(rows, random_only=True))
        except DataError as error:
            raise DataError(f"{error} To set a column for all subjects, pass profile=.") from None
        for piece in pieces:
            assert piece.target is not None
            assert piece.index is not None
            by_block: dict[int, Array] = {}
            for column, (block, place) in zip(piece.values.T, layout.places[piece.target], strict=True):
                by_block.setdefault(block, np.zeros((len(rows), len(layout.blocks[block].effects))))[:, place] = column
            for block, values in by_block.items():
                loadings.append(_Loading(position, (block, piece.index.key), layout.factors(piece), values))
    return loadings


def _require_linked(names: Sequence[str], reported: int, loadings: Sequence[_Loading]) -> None:
    sources = [{loading.source for loading in loadings if loading.outcome == j} for j in range(len(names))]
    _, component = connected_components(np.array([[bool(a & b) for b in sources] for a in sources]))
    for j in range(1, reported + 1):
        if component[j] != component[0]:
            raise ArgumentError(
                f"Nothing in the model links {names[0]!r} and {names[j]!r}, so it says nothing of their association. "
                "Correlate their random effects, with c(...) or block=, or let one copy the other."
            )


def _mean_slopes(loadings: Sequence[_Loading], roots: Sequence[Array], scalars: Array, noise: Array) -> Array:
    """The regression of the first outcome on the others, for each draw, averaged over subjects."""
    stacked = np.hstack([loading.values for loading in loadings])
    kinds, counts = (
        (stacked[:1], np.ones(1)) if (stacked == stacked[0]).all() else np.unique(stacked, axis=0, return_counts=True)
    )
    covariates, draws = noise.shape
    total = np.zeros((draws, covariates))
    step = max(1, _CELLS_AT_ONCE // (draws * (covariates + 1) * max(len(root) for root in roots)))
    for start in range(0, len(kinds), step):
        chunk = kinds[start : start + step]
        own = np.split(chunk, np.cumsum([loading.values.shape[1] for loading in loadings])[:-1], axis=1)
        whitened: dict[Source, Array] = {}  # loadings on independent standard normals
        for loading, values in zip(loadings, own, strict=True):
            root = roots[loading.source[0]]
            into = whitened.setdefault(loading.source, np.zeros((covariates + 1, len(chunk), len(root), draws)))
            into[loading.outcome] += np.tensordot(values, root, 1) * multiplier(loading.factors, scalars)
        covariance = np.sum([np.einsum("askd,bskd->sdab", each[1:], each) for each in whitened.values()], axis=0)
        among, with_outcome = covariance[..., 1:] + noise.T[:, :, None] * np.eye(covariates), covariance[..., :1]
        slopes = with_outcome / among if covariates == 1 else np.linalg.solve(among, with_outcome)
        total += np.tensordot(counts[start : start + step], slopes[..., 0], 1)
    return np.asarray(total.T / counts.sum())
