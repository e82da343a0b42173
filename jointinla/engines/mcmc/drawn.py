"""The latent field of a posterior whose every node was drawn."""

from collections.abc import Callable

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Conditional, Moments, Points, Rowwise, mixed_order


class Numbered(Points):
    """Equally weighted draws whose last row is their number. They are picked, and never moved."""

    def matched(self, count: int) -> Array:
        evenly = ((np.arange(count) + 0.5) * len(self.weights) / count).astype(int)
        return self.theta[:, evenly[mixed_order(count)]]


class Drawn:
    """Leaving a row out needs the field's law given theta, which draws do not show. `start` has that, for the rows
    above the number."""

    def __init__(self, nodes: Array, fixed: int, start: Conditional) -> None:
        self._nodes, self._fixed, self._start = nodes, fixed, start
        self.cost, self.shared = start.cost, np.arange(len(nodes))

    def shared_nodes(self, theta: Array) -> Array:
        return self._nodes[:, theta[-1].astype(int)]

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        return self._nodes[: self._fixed, theta[-1].astype(int)], np.zeros((self._fixed, self._fixed, theta.shape[1]))

    def effects(self, theta: Array) -> Moments:
        return Moments(own := self.shared_nodes(theta)[self._fixed :], 0 * own)

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        return self.shared_nodes(theta)

    def log_density(self, theta: Array) -> Array:
        return self._start.log_density(theta[:-1])

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        at = self._start.rowwise(chosen)
        return lambda theta: at(theta[:-1])
