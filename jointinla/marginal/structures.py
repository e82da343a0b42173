"""Working correlations: which pairs of visits share a value, and how to make a subject's rows uncorrelated."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, islice
from typing import ClassVar, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import DataError
from jointinla.marginal.clusters import Clusters, Pairs

_LEAST_EIGENVALUE = 1e-10
_GRID, _ZOOMS = np.linspace(0, 1, 65), 6


class Patterns(NamedTuple):
    """Of a batch of subjects with the same number of visits."""

    subjects: Array
    rows: Array
    pairs: Array  # of one subject for each pattern
    pattern: Array  # of each subject


class Structure:
    """Each pair of rows is in a slot, whose pairs share one value. Here each slot has a parameter of its own."""

    timed: ClassVar[bool] = True
    reach: ClassVar[int | None] = None  # of the pairs that the parameters are estimated from

    def __init__(self, clusters: Clusters) -> None:
        self.clusters = clusters

    @cached_property
    def pairs(self) -> Pairs:
        return self.clusters.pairs(self.reach)

    @cached_property
    def slots(self) -> Array:
        return np.zeros(len(self.pairs.first), int)

    def names(self, outcome: str) -> list[tuple[str, str]]:
        """For each parameter: the middle of its label, and its term."""
        raise NotImplementedError

    def values(self, alpha: Array) -> Array:
        """Of each slot."""
        return alpha

    def slopes(self, alpha: Array) -> tuple[Array, Array]:
        """For each slot: its parameter, and the slope of its value in that."""
        return np.arange(len(alpha)), np.ones(len(alpha))

    def nearest(self, values: Array, weights: Array) -> Array:
        """The parameters, by weighted least squares."""
        return values

    def of_pairs(self, alpha: Array, subject: int) -> Array:
        """The value of each pair of one subject's rows."""
        return np.asarray(self.values(alpha)[self.slots[self.clusters.subject[self.pairs.first] == subject]])

    def whiten(self, alpha: Array, columns: Array) -> Array:
        """Multiply each subject's rows, along the last axis, by an inverse root of their correlation."""
        return self._whiten(self.values(alpha)[self.slots], columns, self._by_visits)

    def whiten_each(self, correlations: Array, columns: Array) -> Array:
        """The same, given a correlation for each pair."""
        return self._whiten(correlations, columns, self._by_subject)

    def _whiten(self, correlations: Array, columns: Array, batches: list[Patterns]) -> Array:
        whitened = columns.copy()
        for subjects, rows, pairs, pattern in batches:
            matrices = correlation_matrices(correlations[pairs], rows.shape[1])
            try:
                roots = np.linalg.cholesky(matrices).transpose(1, 2, 0)
            except np.linalg.LinAlgError:
                roots = None
            if roots is None or roots.diagonal().min() ** 2 < _LEAST_EIGENVALUE:
                least = np.linalg.eigvalsh(matrices)[pattern, 0]
                raise self._indefinite(subjects[least < _LEAST_EIGENVALUE], correlations)
            own, roots = columns.take(rows.T, axis=1), roots.take(pattern, axis=2)
            for j in range(1, len(roots)):  # forward substitution, with the subjects innermost
                own[:, j] = (own[:, j] - np.einsum("kb,ckb->cb", roots[j, :j], own[:, :j])) / roots[j, j]
            for column, values in zip(whitened, own, strict=True):
                column[rows.T] = values
        return whitened

    @cached_property
    def _by_subject(self) -> list[Patterns]:
        counts = self.clusters.sizes * (self.clusters.sizes - 1) // 2
        firsts = np.cumsum(counts) - counts
        return [
            Patterns(own, rows, firsts[own, None] + np.arange(counts[own[0]]), np.arange(len(own)))
            for own, rows in self.clusters.batches(np.flatnonzero(counts))
        ]

    @cached_property
    def _by_visits(self) -> list[Patterns]:
        """Subjects who came to the same visits share a matrix, which is factored once."""
        found = []
        for subjects, rows, pairs, _ in self._by_subject:
            order = np.lexsort((times := self.clusters.times[rows]).T)
            new = np.append(True, np.diff(times[order], axis=0).any(axis=1))
            found.append(Patterns(subjects[order], rows[order], pairs[order[new]], np.cumsum(new) - 1))
        return found

    def _indefinite(self, subjects: Array, correlations: Array) -> DataError:
        low, high = (f"{own:.3f}" for own in (correlations.min(), correlations.max()))
        return DataError(
            f"The working correlation is not positive definite for {self.clusters.ids(subjects)}: it is estimated "
            f"{f'as {low}' if low == high else f'from {low} to {high}'}. Few subjects, a variance that changes with "
            "time and repeated rows can each cause this. Choose a simpler corr=: the sandwich errors hold for any, "
            "and 'independence' cannot fail."
        )


class Independence(Structure):
    timed = False

    def names(self, outcome: str) -> list[tuple[str, str]]:
        return []

    def of_pairs(self, alpha: Array, subject: int) -> Array:
        return np.zeros(1)

    def whiten(self, alpha: Array, columns: Array) -> Array:
        return columns


class Exchangeable(Structure):
    timed = False

    def names(self, outcome: str) -> list[tuple[str, str]]:
        return [(outcome, "exchangeable")]

    def of_pairs(self, alpha: Array, subject: int) -> Array:
        return alpha

    def whiten(self, alpha: Array, columns: Array) -> Array:
        """A subject's mean is one eigenvector, and all that is orthogonal to it shares the other eigenvalue."""
        clusters, within = self.clusters, 1 - alpha[0]
        between = 1 + (clusters.sizes - 1) * alpha[0]
        if (wrong := (np.minimum(within, between) < _LEAST_EIGENVALUE) & (clusters.sizes > 1)).any():
            raise self._indefinite(np.flatnonzero(wrong), alpha)
        shifts = clusters.sums(columns) * ((1 - np.sqrt(within / between)) / clusters.sizes)
        return np.asarray((columns - np.repeat(shifts, clusters.sizes, axis=1)) / np.sqrt(within))


class Toeplitz(Structure):
    """A slot for each lag that occurs."""

    @cached_property
    def slots(self) -> Array:
        return np.searchsorted(self.lags, self._lags_of(self.pairs))

    @cached_property
    def lags(self) -> Array:
        return np.sort(np.unique_values(self._lags_of(self.pairs)))

    def names(self, outcome: str) -> list[tuple[str, str]]:
        return [(f"{outcome},lag={lag}", f"lag={lag}") for lag in self.lags]

    def _lags_of(self, pairs: Pairs) -> Array:
        return np.asarray(self.clusters.times[pairs.second] - self.clusters.times[pairs.first])


class Autoregressive(Toeplitz):
    """The correlation is `alpha ** (lag / step)`. The step divides every lag, so the unit of time does not matter."""

    reach = 20  # which keeps the pairs linear in the rows

    def __init__(self, clusters: Clusters) -> None:
        super().__init__(clusters)
        self._step = np.gcd.reduce(clusters.gaps)
        self._powers = self.lags // self._step
        # A sign that flips with each step makes sense only if visits are usually one step apart.
        usual = np.median(clusters.gaps) / self._step
        self._grid = 2 * _GRID - 1 if usual == 1 else _GRID ** (1 / usual)

    def names(self, outcome: str) -> list[tuple[str, str]]:
        return [(f"{outcome},lag={self._step}", f"lag={self._step}")]

    def values(self, alpha: Array) -> Array:
        return np.asarray(alpha**self._powers)

    def slopes(self, alpha: Array) -> tuple[Array, Array]:
        return np.zeros(len(self.lags), int), self._powers * alpha ** (self._powers - 1)

    def nearest(self, values: Array, weights: Array) -> Array:
        """By ever finer grids, as the sum of squares can have several minima."""
        grid = self._grid
        for _ in range(_ZOOMS):
            best = int(np.argmin((self.values(grid[:, None]) - values) ** 2 @ weights))
            alpha, low, high = grid[[best]], grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            grid = low + (high - low) * _GRID
        return np.asarray(alpha)

    def of_pairs(self, alpha: Array, subject: int) -> Array:
        rows = np.add(np.triu_indices(self.clusters.sizes[subject], 1), self.clusters.starts[subject])
        return np.asarray(alpha ** (self._lags_of(Pairs(*rows)) // self._step))

    def whiten(self, alpha: Array, columns: Array) -> Array:
        """What each visit adds to the one before."""
        clusters, carried = self.clusters, np.zeros(columns.shape[1])
        if 1 - abs(alpha[0]) < _LEAST_EIGENVALUE:
            raise self._indefinite(np.flatnonzero(clusters.sizes > 1), alpha)
        carried[clusters.later] = self.values(alpha)[self._slots_of_gaps]
        return np.asarray((columns - carried * np.roll(columns, 1, axis=1)) / np.sqrt(1 - carried**2))

    @cached_property
    def _slots_of_gaps(self) -> Array:
        return np.searchsorted(self.lags, self.clusters.gaps)


class Unstructured(Structure):
    """A slot for each pair of visits."""

    def __init__(self, clusters: Clusters) -> None:
        super().__init__(clusters)
        self._visits = np.sort(np.unique_values(clusters.times))
        count, place = len(self._visits), np.searchsorted(self._visits, clusters.times)
        a, b = place[self.pairs.first], place[self.pairs.second]
        self.slots = a * (2 * count - a - 3) // 2 + b - 1
        seen = np.unique_values(self.slots)
        if lacking := count * (count - 1) // 2 - len(seen):
            first = np.setdiff1d(np.arange(len(seen) + 1), seen)[0]
            early, late = next(islice(self._pairs_of_visits(), first, None))
            raise DataError(
                f"No subject has both of the visits {early} and {late} in {clusters.dataset.time!r}"
                + f", nor {lacking - 1:,} other pair(s) of its {count:,} values" * (lacking > 1)
                + ", so an unstructured correlation cannot be estimated. Merge rare visits, or use corr='ar1', "
                "'toeplitz' or 'exchangeable'."
            )

    def names(self, outcome: str) -> list[tuple[str, str]]:
        return [(f"{outcome}[{a}],{outcome}[{b}]", f"{a},{b}") for a, b in self._pairs_of_visits()]

    def _pairs_of_visits(self) -> Iterator[tuple[int, int]]:
        return combinations(self._visits.tolist(), 2)


def correlation_matrices(correlations: Array, size: int) -> Array:
    """One for each row of `correlations`, which are in the order of `Pairs`."""
    matrices, (j, k) = np.ones((len(correlations), size, size)), np.triu_indices(size, 1)
    matrices[:, j, k] = matrices[:, k, j] = correlations
    return matrices


STRUCTURES: dict[str, type[Structure]] = {
    "independence": Independence,
    "exchangeable": Exchangeable,
    "ar1": Autoregressive,
    "toeplitz": Toeplitz,
    "unstructured": Unstructured,
}
