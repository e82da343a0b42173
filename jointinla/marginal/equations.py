"""Solve the estimating equations. Once a subject's rows are whitened, each step is one of least squares."""

from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.errors import ConvergenceError, DataError
from jointinla.marginal.dependence import Dependence
from jointinla.marginal.quasi import Fitted, Quasi

_MOST_STEPS, _MOST_HALVINGS = 300, 60
_TOLERANCE = 1e-6  # of a step: in standard errors for the coefficients, and as it is for `alpha`
_NEAR = 0.5  # in standard errors: from there the start needs no more care
_SHORT, _LONGEST = 1e-4, 2  # in the predictor's units: the last step, and one of the start from zero
_ROUNDING, _EXACT = 1e-14, 1e-13  # shares of the predictor, and of the response


class Solution(NamedTuple):
    beta: Array
    alpha: Array
    fitted: Fitted
    whitened: Array  # the weighted design, with the residuals as its last row
    steps: int


class Equations:
    """`design` has a row for each coefficient."""

    def __init__(self, quasi: Quasi, design: Array, offset: Array, dependence: Dependence) -> None:
        self.quasi, self.design, self.offset, self.dependence = quasi, design, offset, dependence

    def predictor(self, beta: Array) -> Array:
        return np.asarray(beta @ self.design + self.offset)

    def solve(self) -> Solution:
        try:
            with np.errstate(all="ignore"):  # an overflow shows in the step
                return self._iterate(self._start())
        except np.linalg.LinAlgError:
            raise _unsolved("The estimating equations diverged") from None

    def _start(self) -> Array:
        """Near the fit of independent rows. That has a likelihood, which says when a step is too long."""
        quasi, design = self.quasi, self.design
        beta = np.linalg.solve(design @ design.T, design @ (quasi.family.working(quasi.y) - self.offset))
        if quasi.family.normal:
            return beta
        reached = quasi.log_likelihood(self.predictor(beta))
        for _ in range(_MOST_STEPS):
            fitted = quasi.at(self.predictor(beta))
            step, squared = _least_squares(self._weighted(fitted))
            if squared <= _NEAR**2 * min(1, fitted.mean_square):
                return np.asarray(beta + step)
            step *= min(1, (_LONGEST + np.linalg.norm(beta) / 2) / np.linalg.norm(step))
            for _ in range(_MOST_HALVINGS):
                if (found := quasi.log_likelihood(self.predictor(beta + step))) > reached:
                    break
                step /= 2
            else:
                break
            beta, reached = beta + step, found
        return beta

    def _iterate(self, beta: Array) -> Solution:
        """A step for `alpha` and one for the coefficients, in turn."""
        dependence, of_alpha, of_beta = self.dependence, _Damper(), _Damper()
        alpha, largest = np.zeros(len(dependence.parameters)), np.abs(self.quasi.values).max()
        for count in range(1, _MOST_STEPS + 1):
            fitted = self.quasi.at(self.predictor(beta))
            if not np.isfinite(variance := fitted.mean_square * fitted.variance.mean()):
                raise _unsolved("The estimating equations diverged")
            if np.sqrt(variance) <= _EXACT * largest:
                raise DataError("The terms give the response exactly, so it has no errors. Remove the term that does.")
            change = dependence.improved(alpha, fitted) - alpha
            alpha = alpha + of_alpha(change)
            whitened = dependence.whiten(alpha, fitted, self._weighted(fitted))
            step, squared = _least_squares(whitened)
            if self._is_settled(step, squared, fitted) and np.all(np.abs(change) <= _TOLERANCE):
                return Solution(beta, alpha, fitted, whitened, count)
            beta = beta + of_beta(step)
        raise _unsolved(f"The estimating equations did not converge in {_MOST_STEPS} steps")

    def _is_settled(self, step: Array, squared: float, fitted: Fitted) -> bool:
        """The design's rows have a mean square of 1, so a step is in the predictor's units."""
        longest = np.abs(step).max()
        if longest > _SHORT and not self.quasi.family.normal:  # a fit that runs away has huge standard errors
            return False
        return bool(squared <= _TOLERANCE**2 * fitted.mean_square or longest <= _ROUNDING * np.abs(fitted.eta).max())

    def _weighted(self, fitted: Fitted) -> Array:
        columns = np.empty((len(self.design) + 1, len(fitted.eta)))
        np.multiply(self.design, fitted.weight, out=columns[:-1])
        columns[-1] = fitted.residual
        return columns


class _Damper:
    """Shortens steps while they swing back and forth."""

    def __init__(self) -> None:
        self._last: Array | float = 0.0
        self._share = 1.0

    def __call__(self, step: Array) -> Array:
        swings = np.sum(step * self._last) < -np.sum(self._last**2) / 2
        self._last, self._share = step, self._share / 2 if swings else min(1, 1.1 * self._share)
        return self._share * step


def _least_squares(columns: Array) -> tuple[Array, float]:
    """The regression of the last row on the others, and the sum of squares that it explains."""
    gram = columns @ columns.T
    step = np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
    return step, float(step @ gram[:-1, -1])


def _unsolved(what: str) -> ConvergenceError:
    return ConvergenceError(
        f"{what}. With few subjects or rare responses they may have no solution. Choose a simpler corr=, such as "
        "'independence', or remove terms that few subjects inform."
    )
