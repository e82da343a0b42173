"""The law of many linear combinations of draws: a smooth one from their cumulants, or a table of their quantiles."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse, special

from jointinla.algebra.arrays import Array
from jointinla.algebra.simd.compiled import kernel
from jointinla.engines import skewed
from jointinla.engines.posterior import Moments
from jointinla.threads import in_parallel

_ROWS_PER_THREAD = 2000
_STEP = special.ndtri(0.975) / 8  # so that the limits of an interval are in the table
SCORES = _STEP * np.arange(-15, 16)
_MOST_SKEWNESS = 2.0  # more than this comes from a few wild draws, which say little about the quantiles


class Law(NamedTuple):
    """A smooth law for each row."""

    mean: Array
    variance: Array
    third: Array

    def select(self, rows: Array | slice) -> Law:
        return Law(*(own[rows] for own in self))

    def at(self, scores: Array) -> Array:
        """The quantiles at some normal scores, with a row for each score."""
        sd, skewness = np.sqrt(self.variance), skewed.skewness(Moments(*self))
        shape = skewed.shape(skewness.clip(-_MOST_SKEWNESS, _MOST_SKEWNESS))
        return np.asarray(self.mean + sd * skewed.from_normal(scores[:, None], shape))


class Tabled(NamedTuple):
    """A law of any shape for each row, by its quantiles at `SCORES`."""

    mean: Array
    variance: Array
    quantiles: Array

    def select(self, rows: Array | slice) -> Tabled:
        return Tabled(*(own[rows] for own in self))

    def at(self, scores: Array) -> Array:
        shares = np.array([np.interp(scores, SCORES, one) for one in np.eye(len(SCORES))])
        return np.asarray(shares.T @ self.quantiles.T)


def quantiles_of(values: Array) -> Array:
    """At `SCORES`, for each row of equally weighted draws."""
    return np.sort(values, axis=1)[:, (special.ndtr(SCORES) * values.shape[1]).astype(int)]


def cumulants_of(design: sparse.csr_array, draws: Array, weights: Array, choice: Array) -> Array:
    """The first four of each row of `design @ draws`, under its `choice` among the rows of `weights`."""
    centre = draws.mean(axis=1)
    spread = np.ptp(draws, axis=1) + 1e-12 * np.abs(centre) + 1e-300  # the mean of equal draws may be rounded
    # Once centred and scaled, single precision is enough, and twice as fast.
    standard = ((draws - centre[:, None]) / spread[:, None]).astype(np.float32, order="C")
    starts, columns = (np.asarray(own, np.int64) for own in (design.indptr, design.indices))
    values, shares, found = design.data * spread[columns], weights.astype(np.float32), np.empty((len(choice), 4))

    def task(rows: slice) -> None:
        _cumulants(starts[rows.start :], columns, values, standard, shares, choice[rows].astype(np.int64), found[rows])

    in_parallel(task, len(choice), len(choice) // _ROWS_PER_THREAD)
    found[:, 0] += design @ centre
    return found.T


@numba.njit(fastmath={"reassoc", "contract"})  # so that the sums vectorise
def _moments(x: Array, weights: Array) -> tuple[float, float, float, float]:
    first = second = third = fourth = np.float32(0)
    for d in range(len(x)):
        term = weights[d] * x[d]
        first += term
        second += term * x[d]
        third += term * x[d] * x[d]
        fourth += term * x[d] * x[d] * x[d]
    return np.float64(first), np.float64(second), np.float64(third), np.float64(fourth)


@kernel
def _cumulants(
    starts: Array, columns: Array, values: Array, draws: Array, weights: Array, choice: Array, found: Array
) -> None:
    x = np.empty(draws.shape[1], np.float32)
    for row in range(len(found)):
        unit = 1e-300
        for j in range(starts[row], starts[row + 1]):
            unit += abs(values[j])
        for d in range(len(x)):
            x[d] = 0
        for j in range(starts[row], starts[row + 1]):
            share, own = np.float32(values[j] / unit), draws[columns[j]]
            for d in range(len(x)):
                x[d] += share * own[d]
        first, second, third, fourth = _moments(x, weights[choice[row]])
        found[row, 0] = unit * first
        found[row, 1] = unit**2 * max(second - first**2, 0.0)
        found[row, 2] = unit**3 * (third - 3 * first * second + 2 * first**3)
        found[row, 3] = unit**4 * (fourth - 4 * first * third - 3 * second**2 + 12 * first**2 * second - 6 * first**4)
