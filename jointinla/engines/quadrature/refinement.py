"""Measure the error of each block's rule, and raise those that matter."""

import numpy as np

from jointinla.engines.quadrature import rules
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.engines.weighted import harm
from jointinla.model.arrays import Array

_SHARE = 0.8  # of the squared errors, that the blocks raised in one round account for


class Ladder:
    """The blocks' log integrals at some posterior draws, by their own rules and by the next finer ones."""

    def __init__(self, marginal: Marginal, theta: Array) -> None:
        self._marginal, self._theta, self._blocks = marginal, theta, np.flatnonzero(marginal.rank)
        self._own, self._finer = (self._at(marginal.levels + step, self._blocks) for step in (0, 1))

    @property
    def error(self) -> float:
        return float(harm(np.sum(self._finer - self._own, axis=0)))

    def refine(self, tolerance: float) -> Marginal:
        levels, top = self._marginal.levels[self._blocks], self._marginal.top[self._blocks]
        while self.error > tolerance and (sizes := harm(self._finer - self._own) ** 2 * (levels < top)).any():
            worst = np.argsort(-sizes, kind="stable")
            raised = np.sort(worst[: np.searchsorted(np.cumsum(sizes[worst]), _SHARE * sizes.sum()) + 1])
            levels[raised] += 1
            every = self._marginal.levels.copy()
            every[self._blocks] = levels
            self._marginal = self._marginal.at_levels(every)
            going = raised[levels[raised] < top[raised]]  # the finest rule keeps the change that it made as its error
            self._own[going], self._finer[going] = self._finer[going], self._at(every + 1, self._blocks[going])
        return self._marginal

    def laplace_error(self) -> float:
        laplace = self._at(np.full_like(self._marginal.levels, rules.LAPLACE), self._blocks)
        return float(harm(np.sum(self._finer - laplace, axis=0)))

    def _at(self, levels: Array, blocks: Array) -> Array:
        return self._marginal.at_levels(levels).by_block(self._theta, blocks)
