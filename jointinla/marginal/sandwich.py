"""Standard errors, from how far each subject moves each estimate."""

from functools import cached_property

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import DataError
from jointinla.marginal.equations import Equations, Solution
from jointinla.marginal.quasi import Fitted

POWERS = {"kauermann-carroll": 0.5, "mancl-derouen": 1.0}  # of one less the leverage, by which residuals are divided
ERRORS = ["sandwich", "model", *POWERS]
_FULL_LEVERAGE = 1 - 1e-8
_STEP_IN_ERRORS, _STEP = 1e-4, 1e-8  # of differences in the coefficients, and in `alpha`


class Sandwich:
    """It works with the coefficients `inverse(root) @ beta`, whose information is the identity."""

    def __init__(self, equations: Equations, solution: Solution) -> None:
        self._equations, self._solution, self._clusters = equations, solution, equations.dependence.clusters
        design, self._residual = solution.whitened[:-1], solution.whitened[-1]
        self._root = np.linalg.inv(np.linalg.cholesky(design @ design.T)).T
        self._design = self._root.T @ design
        self._moves = self._clusters.sums(self._design * self._residual)
        self._inflation = design.shape[1] / (design.shape[1] - len(design))
        self.dispersion = 1.0 if equations.quasi.binary else solution.fitted.mean_square * self._inflation

    def root(self, errors: str) -> Array:
        """Its product with its own transpose is the coefficients' covariance."""
        if errors == "model":
            return np.asarray(self._root * np.sqrt(self.dispersion))
        moves = self._corrected(POWERS[errors]) if errors in POWERS else self._moves
        sizes, directions = np.linalg.eigh(moves @ moves.T)
        return np.asarray(self._root @ directions * np.sqrt(np.maximum(sizes, 0)))

    @cached_property
    def alone(self) -> Array:
        """The subjects who alone set some combination of the coefficients, in which their residuals are then zero."""
        totals = self._clusters.sums(np.einsum("ij,ij->j", self._design, self._design))
        found = [np.zeros(0, int)]
        for subjects, rows in self._clusters.batches(np.flatnonzero(totals > _FULL_LEVERAGE), len(self._design)):
            largest = np.linalg.svdvals(self._design[:, rows].transpose(1, 0, 2))[:, 0]
            found.append(subjects[largest**2 > _FULL_LEVERAGE])
        return np.concatenate(found)

    def hyper_errors(self) -> Array:
        """Of `alpha` and then of the dispersion. A subject moves them directly, and also through the coefficients."""
        equations, (beta, alpha, fitted, *_) = self._equations, self._solution
        scores, step = self._scores(alpha, fitted), _STEP_IN_ERRORS * np.sqrt(self.dispersion)
        moved = (equations.quasi.at(equations.predictor(beta + step * own)) for own in self._root.T)
        totals = scores.sum(axis=1)
        through = np.column_stack([self._scores(alpha, own).sum(axis=1) - totals for own in moved]) / step
        # Each equation holds only its own parameter, so one difference gives every slope.
        slopes = (totals - self._scores(alpha + _STEP, fitted).sum(axis=1)) / _STEP
        slopes[-1] = len(fitted.eta) / self._inflation
        spread = np.linalg.norm(scores + through @ self._moves, axis=1)
        return np.divide(spread, np.abs(slopes), out=np.full(len(slopes), np.nan), where=scores.any(axis=1))

    def _scores(self, alpha: Array, fitted: Fitted) -> Array:
        squares = self._clusters.sums(fitted.residual**2 - self._solution.fitted.mean_square)
        return np.vstack([self._equations.dependence.scores(alpha, fitted), squares])

    def _corrected(self, power: float) -> Array:
        """A fit is drawn toward each subject, whose residuals are too small by its leverage."""
        clusters, moves = self._clusters, np.empty_like(self._moves)
        if len(self.alone):
            raise DataError(
                f"Corrected errors need every coefficient to rest on more than one subject, but some rest on "
                f"{clusters.ids(self.alone)} alone. Merge rare levels, or remove the term that singles them out."
            )
        for subjects, rows in clusters.batches(np.arange(len(clusters)), len(self._design)):
            left, sizes, right = np.linalg.svd(self._design[:, rows].transpose(1, 0, 2), full_matrices=False)
            along = np.matvec(right, self._residual[rows]) * sizes / (1 - sizes**2) ** power
            moves[:, subjects] = np.matvec(left, along).T
        return moves
