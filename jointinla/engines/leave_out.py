"""Predictive densities of rows or subjects that are left out, from the posterior that includes them.

The posterior without a unit is the full one over the unit's density. Where those weights are too uneven, more draws are
taken, then draws that are moved toward that posterior, and at last the model is fitted without the unit.
"""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.inla import INLA
from jointinla.engines.posterior import Posterior
from jointinla.errors import AccuracyWarning, ConvergenceError
from jointinla.model.model import Model

MOST_ERROR = 0.035  # the Monte Carlo error of a log predictive density

_MOVES = 4, 4, 2, 1  # each takes one in so many of the many draws
_LEAST_MOVED = 128


class Question(Protocol):
    def many_draws(self) -> Array: ...

    def log_posterior(self, draws: Array) -> Array: ...

    def evaluate(self, units: Array) -> Callable[[Array], Array]:
        """For draws: by unit and draw, the log density, stacked on anything whose mean without the unit is wanted."""

    def refit(self, unit: int) -> Array:
        """The same for one unit, with the draws integrated out."""


class Reweighting:
    """Running sums over batches of draws."""

    def __init__(self) -> None:
        self.count, self._top = 0, np.array(-np.inf)
        self._sums = self._squares = np.array(0.0)

    def add(self, found: Array, log_ratio: Array | float = 0.0) -> None:
        """`log_ratio` is that of the posterior to the law that the draws come from."""
        with np.errstate(all="ignore"):
            logs = np.where(np.isneginf(log_ratio), -np.inf, log_ratio - found[0])
            top = np.maximum(self._top, logs.max(axis=-1))
            weights, shrink = np.exp(logs - top[:, None]), np.exp(self._top - top)
            sums = np.vstack(
                [weights.sum(axis=-1), np.einsum("kub,ub->ku", np.where(weights > 0, found[1:], 0), weights)]
            )
            self._sums, self._top = self._sums * shrink + sums, top
            self._squares = self._squares * shrink**2 + np.einsum("ub,ub->u", weights, weights)
        self.count += found.shape[-1]

    def of(self, units: Array) -> Reweighting:
        other = copy(self)
        other._top, other._sums, other._squares = self._top[units], self._sums[:, units], self._squares[units]
        return other

    @property
    def answer(self) -> Array:
        return np.vstack([-self._top - np.log(self._sums[0] / self.count), self._sums[1:] / self._sums[0]])

    @property
    def unsure(self) -> Array:
        return np.asarray(~(self._squares / self._sums[0] ** 2 - 1 / self.count <= MOST_ERROR**2))


@np.errstate(all="ignore")  # draws that are moved too far have no density
def settle(first: Reweighting, question: Question) -> Array:
    """The first answers, with those that are unsure worked out again."""
    answer, units = first.answer, np.flatnonzero(first.unsure)
    if not len(units):
        return answer
    draws, second = question.many_draws(), first.of(units)
    more = max(draws.shape[1] - first.count, draws.shape[1] // 2)  # the first draws still count
    second.add(found := question.evaluate(units)(draws[:, :more]))
    answer[:, units] = second.answer
    heights = cache(lambda count: question.log_posterior(draws[:, :count]))
    for unit, logs in zip(units[second.unsure], -found[0, second.unsure], strict=True):
        moved = _by_moving(question, unit, draws, heights, logs)
        answer[:, unit] = question.refit(unit) if moved is None else moved
    return answer


def _by_moving(
    question: Question, unit: int, draws: Array, heights: Callable[[int], Array], log_weights: Array
) -> Array | None:
    evaluate, move = question.evaluate(np.array([unit])), np.zeros((len(draws), 1))
    for share in _MOVES:
        if not np.isfinite(log_weights).all():
            break
        # For a normal posterior and linear log weights, their covariance is exactly how far its mean moves.
        own = draws[:, : len(log_weights)]
        move += (own - own.mean(axis=1, keepdims=True)) @ log_weights[:, None] / len(log_weights)
        moved, sums = draws[:, : max(_LEAST_MOVED, draws.shape[1] // share)] + move, Reweighting()
        log_ratio, found = question.log_posterior(moved) - heights(moved.shape[1]), evaluate(moved)
        sums.add(found, log_ratio)
        if not sums.unsure[0]:
            return sums.answer[:, 0]
        log_weights = log_ratio - found[0, 0]
    return None


class Refits:
    """All are by the default engine, whichever made the fit: the errors of two engines would not cancel."""

    def __init__(self, model: Model, flat: bool) -> None:
        self._model, self._flat = model, flat

    def without(self, kept: list[Array]) -> tuple[float, Posterior | None]:
        """Given these rows of each outcome: the log density of the others, and the posterior unless it is improper."""
        outcomes = tuple(outcome.keep(rows) for outcome, rows in zip(self._model.outcomes, kept, strict=True))
        try:
            rest = _fit(replace(self._model, outcomes=outcomes))
        except ConvergenceError:
            if not self._flat:
                raise
            return -np.inf, None
        return self._log_evidence - rest.log_evidence, rest

    @cached_property
    def _log_evidence(self) -> float:
        return _fit(self._model).log_evidence


def _fit(model: Model) -> Posterior:
    posterior = INLA().uncorrected(model, lambda stage: None)
    if not posterior.diagnostics.ok:
        warnings.warn(f"A refit to leave rows out may be off. {posterior.diagnostics!r}", AccuracyWarning, stacklevel=2)
    return posterior
