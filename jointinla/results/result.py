"""What all parts of a fit's interface share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointinla.compiler.compiled import CompiledModel
from jointinla.engines.posterior import Posterior
from jointinla.model.arrays import Array
from jointinla.threads import serial_blas

_DRAWS = 256, 1024  # the least and the most that are kept
_CELLS = 2**24


class Draws(NamedTuple):
    """Equally weighted joint draws, one in each column. The nodes are in the user's units."""

    theta: Array
    nodes: Array


class Result:
    def __init__(self, model: CompiledModel, posterior: Posterior) -> None:
        self.model, self.posterior = model, posterior

    @serial_blas
    def draw_latent(self, count: int, rng: np.random.Generator) -> Draws:
        """Stratified, and so more even than independent draws."""
        theta = self.posterior.draws.matched(count)
        return Draws(theta[: len(self.model.model.initial())], self.posterior.conditional.draw(theta, rng))

    @cached_property
    def latent(self) -> Draws:
        """The same draws every time."""
        count = np.clip(_CELLS // max(1, self.model.model.nodes) // 64 * 64, *_DRAWS)
        return self.draw_latent(int(count), np.random.default_rng(0))
