"""Measure the error of each block's rule, and raise those that matter."""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.engines.weighted import harm

_SHARE = 0.8  # of the squared errors, that the blocks raised in one round account for


class Ladder:
    """The blocks' log integrals at some posterior draws, by their own rules and by the next finer ones.

    The blocks of a deck climb together, since their errors cancel.
    """

    def __init__(self, marginal: Marginal, theta: Array) -> None:
        self._marginal, self._theta, self._blocks = marginal, theta, np.flatnonzero(marginal.rank)
        pair = marginal.levels, rules.finer(marginal.rank, marginal.levels)
        self._own, self._finer = (self._at(levels, self._blocks) for levels in pair)

    @property
    def error(self) -> float:
        return float(harm(np.sum(self._finer - self._own, axis=0)))

    @property
    def bias(self) -> float:
        """What the finer rules add on average. Only the marginal likelihood feels it."""
        return float(np.nanmedian(np.sum(self._finer - self._own, axis=0)))

    def refine(self, tolerance: float) -> Marginal:
        blocks, deck, top = self._blocks, self._marginal.deck[self._blocks], self._marginal.top[self._blocks]
        rank = self._marginal.rank
        while self.error > tolerance:
            levels, changes = self._marginal.levels.copy(), np.zeros((deck.max() + 1, self._theta.shape[1]))
            np.add.at(changes, deck, (self._finer - self._own) * (levels[blocks] < top)[:, None])
            if not (sizes := harm(changes) ** 2).any():
                break
            worst = np.argsort(-sizes, kind="stable")
            worst = worst[: np.searchsorted(np.cumsum(sizes[worst]), _SHARE * sizes.sum()) + 1]
            raised = np.isin(deck, worst) & (levels[blocks] < top)
            levels[blocks[raised]] = rules.finer(rank, levels)[blocks[raised]]
            self._marginal = self._marginal.at_levels(levels)
            going = raised & (levels[blocks] < top)  # the finest rule keeps the change that it made as its error
            self._own[going], self._finer[going] = (
                self._finer[going],
                self._at(rules.finer(rank, levels), blocks[going]),
            )
        return self._marginal

    def laplace_error(self) -> float:
        laplace = self._at(np.full_like(self._marginal.levels, rules.LAPLACE), self._blocks)
        return float(harm(np.sum(self._finer - laplace, axis=0)))

    def _at(self, levels: Array, blocks: Array) -> Array:
        return self._marginal.at_levels(levels).by_block(self._theta, blocks)
