"""The slope of one outcome on others, from the covariance that the model implies for any design of random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.rows import Rows
from jointinla.engines.posterior import Points
from jointinla.errors import ArgumentError, DataError, some
from jointinla.formula.latent import Index
from jointinla.model.arrays import Array
from jointinla.model.model import Factors, Model, multiplier
from jointinla.results import population, statistics

_CELLS_AT_ONCE = 2**17

Pair = tuple[int, int]  # positions among the outcome, which is 0, and the covariates


@dataclass(frozen=True)
class _Effects:
    """Some of a block's effects, times the factors of the copies that they come through."""

    block: int
    places: tuple[int, ...]
    factors: Factors


@dataclass(frozen=True, eq=False)
class _Loading:
    """How a predictor depends on some effects, with a row for each subject."""

    effects: _Effects
    values: Array
    rows: Rows
    index: Index


@dataclass(frozen=True, eq=False)
class _Term:
    """Two predictors' covariance is a sum of terms: `products` of loadings times the covariances of their effects."""

    left: _Effects
    right: _Effects
    products: Array


class _Covariances:
    """The entries that terms ask for, with a column for each draw. They are kept, as all times ask for the same."""

    def __init__(self, model: Model, theta: Array) -> None:
        self._blocks, self._scalars = model.by_block(theta), model.scalar_values(theta)
        self.noise = {outcome.name: self._scalars[outcome.scalars[0]] ** 2 for outcome in model.outcomes}
        self._roots: dict[int, Array] = {}
        self._entries: dict[tuple[_Effects, _Effects], Array] = {}

    def of(self, left: _Effects, right: _Effects) -> Array:
        if left.block not in self._roots:
            block, theta = self._blocks[left.block]
            self._roots[left.block] = block.root(theta)
        if (left, right) not in self._entries:
            root, factor = self._roots[left.block], multiplier(left.factors + right.factors, self._scalars)
            entries = [np.einsum("kd,kd->d", root[i], root[j]) for i, j in product(left.places, right.places)]
            self._entries[left, right] = np.array(entries) * factor
        return self._entries[left, right]


def association(
    compiled: CompiledModel,
    draws: Points,
    outcome: str,
    covariates: Sequence[str],
    adjust: Sequence[str],
    at: Array | None,
    lag: float,
    profile: Mapping[str, Any],
) -> pd.DataFrame:
    """Indexed by time and covariate."""
    names = [outcome, *covariates, *adjust]
    subjects = population.subjects(compiled, names, profile, timed=at is not None or bool(lag))
    time = subjects.dataset.time or "time"
    times = population.default_times(compiled, names, subjects.dataset, lag) if at is None else at
    occasions = population.occasions(compiled, names, subjects.dataset) if lag else set()
    covariances, tables = _Covariances(compiled.model, draws.theta), []
    noise = [covariances.noise[name] for name in names[1:]]
    for moment in times:
        try:
            loadings = [_loadings(compiled, name, subjects, moment - lag * (j > 0)) for j, name in enumerate(names)]
        except DataError as error:
            unset = population.columns(compiled, names) - {time, *profile}
            remedy = f" To give all subjects one value of {some(sorted(unset))}, pass profile=." if unset else ""
            raise DataError(f"The association at {time} = {moment:g} cannot be computed. {error}{remedy}") from None
        terms = _terms(compiled, loadings, occasions)
        _require_linked(names, terms, lag)
        slopes = _mean_slopes(terms, covariances, noise, len(subjects))
        tables.append(statistics.of_draws(slopes[: len(covariates)], draws.weights))
    index = pd.MultiIndex.from_product([times, covariates], names=[time, "covariate"])
    return pd.DataFrame(np.vstack(tables), index, statistics.STATISTICS)


def _loadings(compiled: CompiledModel, name: str, subjects: Rows, time: float) -> list[_Loading]:
    layout, design = compiled.layout, compiled.observed[name].design
    rows = replace(subjects, times=np.full(len(subjects), time, float)).borrowing(design.table)
    loadings = []
    for piece in design.pieces(rows, random_only=True):
        assert piece.target is not None
        assert piece.index is not None
        blocks, places = np.array(layout.places[piece.target]).T
        for block in np.unique(blocks).tolist():
            effects = _Effects(block, tuple(places[blocks == block].tolist()), layout.factors(piece))
            loadings.append(_Loading(effects, piece.values[:, blocks == block], piece.rows, piece.index))
    return loadings


def _terms(
    compiled: CompiledModel, loadings: Sequence[Sequence[_Loading]], occasions: set[tuple[str, ...]]
) -> dict[Pair, list[_Term]]:
    """For each pair that shares effects. The outcome's own variance plays no part in a regression, and is left out."""
    terms: dict[Pair, list[_Term]] = {}
    for a, b in list(combinations_with_replacement(range(len(loadings)), 2))[1:]:
        for left, right in product(loadings[a], loadings[b]):
            across_lag = a == 0 and (left.index.key in occasions or right.index.key in occasions)
            if left.effects.block == right.effects.block and not across_lag:
                shared = _same_level(compiled, left, right)
                products = np.einsum("s,si,sj->sij", shared, left.values, right.values).reshape(len(shared), -1)
                if shared.any():  # a link, even where the loadings are zero
                    terms.setdefault((a, b), [])
                if products.any():
                    terms[a, b].append(_Term(left.effects, right.effects, products))
    return terms


def _same_level(compiled: CompiledModel, left: _Loading, right: _Loading) -> Array:
    """A copy of a term may pick its levels by other columns, and shares an effect only where they agree."""
    if left.index.key == right.index.key:
        return np.ones(len(left.values))
    group = compiled.layout.blocks[left.effects.block].group
    first, second = (group.codes(replace(own.rows, times=None), own.index) for own in (left, right))
    return np.asarray(first == second, float)


def _require_linked(names: Sequence[str], terms: Mapping[Pair, Sequence[_Term]], lag: float) -> None:
    linked = np.array([[(a, b) in terms for b in range(len(names))] for a in range(len(names))])
    _, component = connected_components(linked, directed=False)
    if len(apart := np.flatnonzero(component != component[0])):
        raise ArgumentError(
            f"Nothing in the model links {names[0]!r} and {names[apart[0]]!r}{' across a lag' if lag else ''}, so it "
            "says nothing of their association. Correlate their random effects, with c(...) or block=, or let one "
            "copy the other."
        )


def _mean_slopes(
    terms: Mapping[Pair, Sequence[_Term]], covariances: _Covariances, noise: Sequence[Array], subjects: int
) -> Array:
    """The regression of the outcome on the covariates, for each draw, averaged over subjects."""
    size, draws = len(noise), len(noise[0])
    products = {pair: np.hstack([term.products for term in own]) for pair, own in terms.items() if own}
    entries = {pair: np.vstack([covariances.of(term.left, term.right) for term in terms[pair]]) for pair in products}
    distinct, counts = _distinct_rows(np.hstack([np.zeros((subjects, 1)), *products.values()]))
    total = np.zeros((size, draws))
    for chunk in statistics.chunks(len(distinct), draws, _CELLS_AT_ONCE):
        rows = distinct[chunk]
        upper = {pair: products[pair][rows] @ entries[pair] for pair in products}
        slopes = _regress(upper, noise, (len(rows), draws))
        total += [counts[chunk] @ slope for slope in slopes]
    return total / subjects


def _distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """The position and the count of each. Comparing rows as bytes is much faster than `np.unique(axis=0)`."""
    rows = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()
    _, first, counts = np.unique(rows, return_index=True, return_counts=True)
    return first, counts.astype(float)


def _regress(upper: dict[Pair, Array], noise: Sequence[Array], shape: tuple[int, int]) -> list[Array]:
    """Gaussian elimination on whole arrays, since LAPACK is slow on many tiny systems. `upper` is overwritten."""
    last = len(noise)
    for b in range(1, last + 1):
        upper |= {(a, b): np.zeros(shape) for a in range(b + 1) if (a, b) not in upper}
        upper[b, b] += noise[b - 1]
    for pivot in range(last, 1, -1):
        for b in range(1, pivot):
            ratio = upper[b, pivot] / upper[pivot, pivot]
            for a in range(b + 1):
                upper[a, b] -= ratio * upper[a, pivot]
    slopes: list[Array] = []
    for b in range(1, last + 1):
        for a, slope in enumerate(slopes, 1):
            upper[0, b] -= upper[a, b] * slope
        slopes.append(upper[0, b] / upper[b, b])
    return slopes
