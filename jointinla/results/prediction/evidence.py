"""The draws that predictions are made from: the posterior's, updated by any history of new subjects."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

from jointinla.compiler.history import History
from jointinla.engines.units import Units
from jointinla.errors import AccuracyWarning, some
from jointinla.model.arrays import Array
from jointinla.results.result import Draws

_MOST_DRAWS, _CELLS = 8192, 2**24
_SEED = 1  # not that of the posterior's draws, or the new effects would repeat their noise
_ENOUGH_SHARE, _ENOUGH_DRAWS = 0.1, 100  # effective draws; below both, the weights are tempered


@dataclass(frozen=True, eq=False)
class Evidence:
    """`weights` has a row for each unit of the history, and a last, even one for all other subjects."""

    theta: Array
    weights: Array
    _fitted: Array
    _new: Array

    @staticmethod
    def of(latent: Draws, history: History | None) -> "Evidence":
        count = latent.theta.shape[1]
        if history is None:
            return Evidence(latent.theta, np.full((1, count), 1 / count), latent.nodes, np.empty((0, count)))
        units = Units(history.model, history.of_node, history.of_rows)
        nodes = np.where(history.source[:, None] < 0, 0, latent.nodes[history.source])
        # Several draws of the new effects for each of the parameters, to cut their Monte Carlo error.
        repeats, rng = int(np.clip(_CELLS // nodes.size, 1, _MOST_DRAWS // count)), np.random.default_rng(_SEED)
        logs = np.vstack([units.log_likelihood(latent.theta, nodes), np.zeros(count)])
        new = np.hstack([units.draw(latent.theta, nodes, rng) for _ in range(repeats)])
        weights, far = _tempered(logs)
        if len(far):
            warnings.warn(
                f"The history of {some(history.subjects(far).tolist())} in given would change the fit's parameters too "
                "much to follow without a refit, so the prediction may be off and too narrow. Check those values, "
                "or add them to the data and fit again.",
                AccuracyWarning,
                stacklevel=5,
            )
        return Evidence(np.tile(latent.theta, repeats), np.tile(weights, repeats) / repeats, latent.nodes, new)

    def nodes(self, chosen: Array) -> Array:
        """Some nodes, in increasing order. The history's are numbered after the fitted ones."""
        size, count = self._fitted.shape
        fitted = np.tile(self._fitted[chosen[chosen < size]], self.theta.shape[1] // count)
        return np.vstack([fitted, self._new[chosen[chosen >= size] - size]])


def _tempered(logs: Array) -> tuple[Array, Array]:
    """The weights, and the units that are so far out that theirs had to be spread over more draws."""
    logs, least = np.where(np.isfinite(logs), logs, -1e300), min(_ENOUGH_SHARE * logs.shape[1], _ENOUGH_DRAWS)
    weights, rows, far = np.empty_like(logs), np.arange(len(logs)), np.zeros(len(logs), bool)
    while len(rows):
        weights[rows] = special.softmax(logs[rows], axis=1)
        rows = rows[1 / np.sum(weights[rows] ** 2, axis=1) < least]
        logs[rows], far[rows] = 0.8 * logs[rows], True
    return weights, np.flatnonzero(far)
