"""The draws that predictions are made from: the posterior's, updated by any history of new subjects."""

import contextlib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.compiler.history import History
from jointinla.compiler.new_fields import NewFields
from jointinla.engines.units import Units
from jointinla.errors import AccuracyWarning, some
from jointinla.model.model import Model
from jointinla.results.result import Draws

_LEAST_DRAWS, _MOST_DRAWS, _CELLS = 256, 8192, 2**24
OWN_FILES = str(Path(__file__).parents[2] / "results"), contextlib.__file__.removesuffix(".py")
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
    def of(
        model: Model,
        latent: Draws,
        fields: NewFields,
        history: History | None,
        most: int = _MOST_DRAWS,
        weigh: bool = True,
    ) -> Evidence:
        """From at `most` so many draws. A history that the posterior has already seen must not `weigh` them again."""
        enough = min(_ENOUGH_SHARE, _ENOUGH_DRAWS / latent.theta.shape[1])
        count = min(latent.theta.shape[1], most, max(_LEAST_DRAWS, _CELLS // max(1, fields.stop - fields.start)))
        latent, rng = Draws(*(own[:, :count] for own in latent)), np.random.default_rng(_SEED)
        of_fields = fields.draw(latent.nodes, scalars := model.scalar_values(latent.theta), rng)
        even = Evidence(latent.theta, np.full((1, count), 1 / count), latent.nodes, of_fields)
        if history is None:
            return even
        units, known = Units(history.model, history.of_node, history.of_rows), np.flatnonzero(history.source >= 0)
        nodes = np.zeros((len(history.source), count))
        nodes[known] = even.nodes(history.source[known])
        # Several draws of the new effects for each of the parameters, to cut their Monte Carlo error.
        repeats = int(np.clip(_CELLS // (nodes.size + of_fields.size), 1, most // count))
        logs = np.zeros((units.count + 1, count))
        if weigh:
            logs[:-1] = units.log_likelihood(latent.theta, nodes)
        new = np.hstack([units.draw(latent.theta, nodes, rng) for _ in range(repeats)])
        of_fields = np.tile(of_fields, repeats)
        of_fields[history.brought - fields.start] = new[history.first_of_fields :][: len(history.brought)]
        fields.refill(of_fields, np.tile(scalars, repeats), rng)
        weights, shares = _tempered(logs)
        if len(far := np.flatnonzero(shares < enough)):
            warnings.warn(
                f"The history of {some(history.subjects(far).tolist())} in given would change the fit's parameters too "
                "much to follow without a refit, so the prediction may be off and too narrow. Check those values, "
                "or add them to the data and fit again.",
                AccuracyWarning,
                skip_file_prefixes=OWN_FILES,
            )
        theta, weights = np.tile(latent.theta, repeats), np.tile(weights, repeats) / repeats
        return Evidence(theta, weights, latent.nodes, np.vstack([of_fields, new]))

    def nodes(self, chosen: Array) -> Array:
        """Some nodes, in increasing order. The fields' new ones and the history's are numbered after the fitted."""
        size, count = self._fitted.shape
        fitted = np.tile(self._fitted[chosen[chosen < size]], self.theta.shape[1] // count)
        return np.vstack([fitted, self._new[chosen[chosen >= size] - size]])


def _tempered(logs: Array) -> tuple[Array, Array]:
    """The weights, spread over more draws where a unit is far out; and the share of draws that was effective before."""
    logs, least = np.where(np.isfinite(logs), logs, -1e300), min(_ENOUGH_SHARE * logs.shape[1], _ENOUGH_DRAWS)
    weights = special.softmax(logs, axis=1)
    rows = np.flatnonzero((effective := 1 / np.sum(weights**2, axis=1)) < least)
    while len(rows):
        logs[rows] *= 0.8
        weights[rows] = special.softmax(logs[rows], axis=1)
        rows = rows[1 / np.sum(weights[rows] ** 2, axis=1) < least]
    return weights, effective / logs.shape[1]
