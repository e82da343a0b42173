"""Each row's share of DIC and WAIC, and how well it is predicted from all other rows."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array, chunks
from jointinla.engines import leave_out
from jointinla.engines.posterior import Posterior, Rowwise
from jointinla.model.model import Model, Outcome

_MANY = 768  # thetas, for the rows that move the posterior
_SECONDS, _SECONDS_PER_ROW = 0.02, 1e-7
_MANY_ROWS = 20_000
_ROWS_AT_ONCE, _MOST_PARTS = 8192, 16
_BATCH = 32
_CELLS_AT_ONCE = 2**16


class Scores(NamedTuple):
    """By row, outcome after outcome."""

    dic: Array
    p_dic: Array
    waic: Array
    p_waic: Array
    log_cpo: Array
    below: Array  # given all other rows, the chance of a lower response
    up_to: Array


def score_rows(
    model: Model, posterior: Posterior, refits: leave_out.Refits, wanted: Sequence[bool], chances: bool
) -> Scores:
    """For the rows of the outcomes that are `wanted`. Without `chances`, `below` and `up_to` are NaN."""
    chosen = np.flatnonzero(np.repeat(wanted, np.diff(model.row_starts)))
    outcomes, rows, size = list(compress(model.outcomes, wanted)), len(chosen), len(posterior.points.theta)
    # The fewer the rows, the more each one's scores change over the posterior, and the less a theta costs.
    affordable = _SECONDS / (posterior.conditional.cost + _SECONDS_PER_ROW * rows)
    least = max(3 * _BATCH, 8 * size) if rows < _MANY_ROWS else max(2 * _BATCH, 5 * size)
    theta = posterior.points.matched(max(least, min(int(affordable) // _BATCH * _BATCH, _MANY)))
    # Each part costs a pass over the field. That is little for Gaussian rows, and keeps their arrays in the cache.
    count = min(_MOST_PARTS, -(-rows // _ROWS_AT_ONCE)) if all(own.gaussian for own in model.outcomes) else 1
    with np.errstate(all="ignore"):
        found = [_Rows(model, posterior, refits, own, chances).averages(theta) for own in np.array_split(chosen, count)]
        predictor, mean, p_waic, fit, log_cpo, *ends = np.hstack(found)
    below, up_to = _tidied(outcomes, log_cpo, *ends) if chances else np.full((2, rows), np.nan)
    values = model.scalar_values(posterior.mode[:, None])
    by_outcome = zip(
        outcomes, np.split(predictor[:, None], np.cumsum([len(own.response) for own in outcomes])), strict=False
    )
    plugged = np.concatenate([outcome.log_density(own, values)[:, 0] for outcome, own in by_outcome])
    p_dic = 2 * (plugged - mean)
    return Scores(p_dic - 2 * mean, p_dic, 2 * (p_waic - fit), p_waic, log_cpo, below, up_to)


def _tidied(outcomes: Sequence[Outcome], log_cpo: Array, below: Array, up_to: Array) -> tuple[Array, Array]:
    """Where a response has a chance of its own, that is known more exactly than the chances on either side."""
    atom = np.concatenate([np.full(len(own.response), own.family.discrete) for own in outcomes])
    chance = np.exp(np.minimum(log_cpo, 0))
    lower = (1 - chance) * below / np.maximum(below + 1 - up_to, 1e-300)
    return np.where(atom, lower, below), np.where(atom, lower + chance, up_to)


class _Rows:
    def __init__(self, model: Model, posterior: Posterior, refits: leave_out.Refits, rows: Array, chances: bool):
        self._model, self._posterior, self._refits, self._rows, self._chances = model, posterior, refits, rows, chances

    def averages(self, theta: Array) -> Array:
        """The fields of `Rowwise`, with theta integrated out."""
        rowwise, first = (
            self._posterior.conditional.rowwise(_by_outcome(self._model, self._rows)),
            leave_out.Reweighting(),
        )
        sums, centre = np.zeros((4, len(self._rows))), np.zeros((len(self._rows), 1))
        for batch in chunks(theta.shape[1], len(self._rows), _CELLS_AT_ONCE, _BATCH):
            own = _joined(rowwise(theta[:, batch]))
            centre = centre if batch.start else own.mean[:, :1]
            level = own.mean - centre
            parts = own.predictor, level, level * level + own.variance, np.exp(own.log_mean - centre)
            sums += np.array([part.sum(axis=1) for part in parts]) / theta.shape[1]
            first.add(self._left_out(own))
        (predictor, level, square, density), centre = sums, centre[:, 0]
        left_out = leave_out.settle(first, self)
        return np.vstack([predictor, centre + level, square - level**2, centre + np.log(density), left_out])

    def log_posterior(self, draws: Array) -> Array:
        return self._posterior.conditional.log_density(draws)

    def many_draws(self) -> Array:
        return self._posterior.points.matched(_MANY)

    def evaluate(self, units: Array) -> Callable[[Array], Array]:
        rowwise = self._posterior.conditional.rowwise(_by_outcome(self._model, self._rows[units]))
        return lambda theta: self._left_out(_joined(rowwise(theta)))

    def refit(self, unit: int) -> Array:
        model, chosen = self._model, _by_outcome(self._model, self._rows[[unit]])
        kept = [np.delete(np.arange(len(own.response)), rows) for own, rows in zip(model.outcomes, chosen, strict=True)]
        log_density, rest = self._refits.without(kept)
        if rest is None or not self._chances:
            return np.array([log_density, *[np.nan, np.nan] * self._chances])
        (row,) = (outcome.keep(rows) for outcome, rows in zip(model.outcomes, chosen, strict=True) if len(rows))
        theta = rest.draws.matched(_MANY)
        values, nodes = model.scalar_values(theta), rest.conditional.draw(theta, np.random.default_rng(0))
        ends = row.family.cdf_if_any(row.columns, row.predictor(nodes, values), *values[list(row.scalars)])
        return np.array([log_density, *np.mean(ends, axis=(1, 2))])

    def _left_out(self, own: Rowwise) -> Array:
        return np.vstack([own.left_out[None], own.chances()]) if self._chances else own.left_out[None]


def _by_outcome(model: Model, rows: Array) -> list[Array]:
    starts = model.row_starts
    return [
        own - start for own, start in zip(np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
    ]


def _joined(found: list[Rowwise]) -> Rowwise:
    *arrays, chances = zip(*found, strict=True)
    return Rowwise._make([*map(np.concatenate, arrays), lambda: np.concatenate([own() for own in chances], axis=1)])
