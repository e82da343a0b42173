"""The second set of estimating equations: those for `alpha`, the dependence between a subject's visits."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import DataError, some
from jointinla.marginal.quasi import Fitted
from jointinla.marginal.structures import Exchangeable, Independence, Structure
from jointinla.model.domains import CORRELATION, POSITIVE, Domain
from jointinla.model.parameters import Parameter

_FEW_SUBJECTS = 10
_LONGEST_STEP, _MOST_LOG_ODDS = 2, 20
_LEAST_VARIANCE = 0.1  # of a product: past the correlation's bounds it turns negative, and any weight is unbiased
_TINY = 1e-150


class Dependence:
    """Each pair of rows pulls on the value of its slot, with a weight. The estimate balances the pulls."""

    title: ClassVar[str]
    kind: ClassVar[str] = "cor"
    domain: ClassVar[Domain] = CORRELATION

    def __init__(self, structure: Structure, y: Array, outcome: str) -> None:
        self.structure, self.clusters, self._y = structure, structure.clusters, y
        self.parameters = [
            Parameter(f"{self.kind}({name}|{self.clusters.dataset.subject})", self.kind, outcome, term, self.domain)
            for name, term in structure.names(outcome)
        ]

    def pulls(self, alpha: Array, fitted: Fitted) -> tuple[Array, Array]:
        """For each pair: its weight times its distance from the slot's value, and its weight."""
        raise NotImplementedError

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The subject and the slot of each pull."""
        return self.clusters.subject[self.structure.pairs.first], self.structure.slots

    def improved(self, alpha: Array, fitted: Fitted) -> Array:
        """By one step of Fisher scoring."""
        pull, weight = (np.bincount(self.places[1], own) for own in self.pulls(alpha, fitted))
        return self.structure.nearest(self.structure.values(alpha) + pull / weight, weight)

    def scores(self, alpha: Array, fitted: Fitted) -> Array:
        """Each subject's part of the equations, with a row for each parameter."""
        (subjects, slots), (owners, slopes), count = self.places, self.structure.slopes(alpha), len(self.clusters)
        pull = self.pulls(alpha, fitted)[0] * slopes[slots]
        return np.bincount(owners[slots] * count + subjects, pull, len(alpha) * count).reshape(-1, count)

    def whiten(self, alpha: Array, fitted: Fitted, columns: Array) -> Array:
        return self.structure.whiten(alpha, columns)

    def correlations(self, alpha: Array, fitted: Fitted, subject: int) -> Array:
        return self.structure.of_pairs(alpha, subject)

    def reported(self, alpha: Array) -> tuple[Array, Array]:
        """The values of `parameters`, and their slopes in `alpha`."""
        return alpha, np.ones(len(alpha))

    def notes(self, alpha: Array, fitted: Fitted) -> Iterator[str]:
        (subjects, slots), owners = self.places, self.structure.slopes(alpha)[0]
        seen = np.zeros((len(alpha), len(self.clusters)), bool)
        seen[owners[slots], subjects] = self.clusters.sizes[subjects] > 1
        if labels := self._labels(seen.sum(axis=1) < _FEW_SUBJECTS):
            yield f"Fewer than {_FEW_SUBJECTS} subjects inform {some(labels)}: do not rely on those standard errors."

    def _labels(self, which: Array) -> list[str]:
        return [self.parameters[j].label for j in np.flatnonzero(which)]


class Moments(Dependence):
    """Liang and Zeger's: the mean product of residuals, over their mean square."""

    title = "correlations by moments"

    def pulls(self, alpha: Array, fitted: Fitted) -> tuple[Array, Array]:
        products, counts = self._products(fitted.residual)
        return products / fitted.mean_square - counts * self.structure.values(alpha)[self.places[1]], counts

    def scores(self, alpha: Array, fitted: Fitted) -> Array:
        """Each subject also moves the mean square, and through it every product."""
        slots, (owners, slopes) = self.places[1], self.structure.slopes(alpha)
        totals = np.bincount(owners, np.bincount(slots, self._products(fitted.residual)[0]) * slopes)
        return super().scores(alpha, fitted) - np.outer(totals / fitted.mean_square**2, self._moves(fitted))

    def _products(self, residual: Array) -> tuple[Array, Array]:
        first, second = self.structure.pairs
        return residual[first] * residual[second], np.ones(len(first))

    def _moves(self, fitted: Fitted) -> Array:
        return self.clusters.sums(fitted.residual**2 - fitted.mean_square) / len(fitted.residual)


class PooledMoments(Moments):
    """With one slot, all the pairs of a subject pull as one, and need not be listed."""

    @cached_property
    def places(self) -> tuple[Array, Array]:
        return np.arange(len(self.clusters)), np.zeros(len(self.clusters), int)

    def _products(self, residual: Array) -> tuple[Array, Array]:
        sums, sizes = self.clusters.sums, self.clusters.sizes
        return (sums(residual) ** 2 - sums(residual**2)) / 2, sizes * (sizes - 1) / 2


class NoDependence(Dependence):
    title = "no correlation"

    @cached_property
    def places(self) -> tuple[Array, Array]:
        return np.zeros(0, int), np.zeros(0, int)

    def pulls(self, alpha: Array, fitted: Fitted) -> tuple[Array, Array]:
        return np.zeros(0), np.zeros(0)


class Prentice(Dependence):
    """The means and the correlation of two binary visits give the variance of their product, and so its weight."""

    title = "correlations by Prentice's equations"

    def pulls(self, alpha: Array, fitted: Fitted) -> tuple[Array, Array]:
        (first, second), correlation = self.structure.pairs, self.structure.values(alpha)[self.structure.slots]
        skewness = (1 - 2 * fitted.mean) / np.sqrt(fitted.variance)
        weight = 1 / np.maximum(1 + correlation * (skewness[first] * skewness[second] - correlation), _LEAST_VARIANCE)
        return weight * (fitted.residual[first] * fitted.residual[second] - correlation), weight

    def notes(self, alpha: Array, fitted: Fitted) -> Iterator[str]:
        yield from super().notes(alpha, fitted)
        correlation, (low, high) = self.structure.values(alpha)[self.structure.slots], self._bounds(fitted)
        if count := np.sum((correlation < low) | (correlation > high)):
            yield (
                f"In {count} of {len(low)} pairs of visits, the fitted means do not allow the fitted correlation. The "
                "coefficients stay valid; method='alr' gives odds ratios, which have no such bounds."
            )

    def _bounds(self, fitted: Fitted) -> tuple[Array, Array]:
        """Of the correlation of binary responses with these means."""
        root_odds = np.clip(fitted.mean / np.sqrt(fitted.variance), _TINY, 1 / _TINY)
        a, b = (root_odds[rows] for rows in self.structure.pairs)
        return -np.minimum(a * b, 1 / (a * b)), np.minimum(a / b, b / a)


class Alternating(Dependence):
    """The logistic regression of one visit on another, of Carey, Zeger and Diggle. `alpha` are log odds ratios.

    The other visit's own chance does not depend on the odds ratio. So the score is that of the pair's two by two table,
    whichever visit comes first.
    """

    title = "odds ratios by alternating logistic regression"
    kind = "odds_ratio"
    domain = POSITIVE

    def pulls(self, alpha: Array, fitted: Fitted) -> tuple[Array, Array]:
        first, second = self.structure.pairs
        common, a, b, both = self._tables(alpha, fitted)
        cells = np.maximum([both, a - both, b - both, 1 - a - b + both], _TINY)
        information, usual = 1 / np.sum(1 / cells, axis=0), self._y == common
        seen = np.take_along_axis(cells, (2 * usual[first] + usual[second])[None], axis=0)[0]
        return self._agreement * information / seen, information

    def improved(self, alpha: Array, fitted: Fitted) -> Array:
        alpha = np.clip(super().improved(alpha, fitted), alpha - _LONGEST_STEP, alpha + _LONGEST_STEP)
        if labels := self._labels(np.abs(alpha) > _MOST_LOG_ODDS):
            raise DataError(
                f"{some(labels)} would be zero or infinite: some combination of responses never occurs in those pairs "
                "of visits. Choose a simpler corr=, or method='moments'."
            )
        return alpha

    def whiten(self, alpha: Array, fitted: Fitted, columns: Array) -> Array:
        return self.structure.whiten_each(self._correlations(alpha, fitted), columns)

    def correlations(self, alpha: Array, fitted: Fitted, subject: int) -> Array:
        return np.asarray(self._correlations(alpha, fitted)[self.places[0] == subject])

    def reported(self, alpha: Array) -> tuple[Array, Array]:
        return np.exp(alpha), np.exp(alpha)

    @cached_property
    def _agreement(self) -> Array:
        return np.where(np.equal(*(self._y[rows] for rows in self.structure.pairs)), 1.0, -1.0)

    def _tables(self, alpha: Array, fitted: Fitted) -> tuple[Array, Array, Array, Array]:
        """Each row's commoner response; then for each pair, the chance of the rarer at each visit, and at both.

        Counted that way, small chances are not lost to rounding.
        """
        (first, second), common, slots = self.structure.pairs, fitted.mean > 0.5, self.structure.slots
        rare = fitted.variance / np.maximum(fitted.mean, 1 - fitted.mean)
        a, b, ratio = rare[first], rare[second], np.exp([alpha, -alpha])[(common[first] != common[second]) * 1, slots]
        middle = 1 + (a + b) * (ratio - 1)
        root = np.sqrt(np.maximum(middle**2 - 4 * ratio * (ratio - 1) * a * b, 0))
        return common, a, b, 2 * ratio * a * b / (middle + root)

    def _correlations(self, alpha: Array, fitted: Fitted) -> Array:
        (first, second), (common, a, b, both) = self.structure.pairs, self._tables(alpha, fitted)
        signed_sd = np.sqrt(fitted.variance) * (1 - 2 * common)
        return np.asarray((both - a * b) / (signed_sd[first] * signed_sd[second]))


METHODS: dict[str, type[Dependence]] = {"moments": Moments, "prentice": Prentice, "alr": Alternating}


def dependence_of(method: str, structure: Structure, y: Array, outcome: str) -> Dependence:
    quicker: dict[type, type[Dependence]] = {Independence: NoDependence, Exchangeable: PooledMoments}
    own = quicker.get(type(structure), Moments) if method == "moments" else METHODS[method]
    return own(structure, y, outcome)
