"""What all parts of a fit's interface share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.stacked import StackedModel
from jointinla.engines.posterior import Moments, Points, Posterior
from jointinla.errors import ArgumentError
from jointinla.threads import serial_blas

_DRAWS = 256, 1024  # the least and the most that are kept
_CELLS = 2**24
_FINER_DRAWS, _FINER_CELLS = (4096, 2048), 2**22
_EFFECT_POINTS = 32, 256  # the least and the most thetas that the random effects are mixed over
_EFFECT_CELLS, _EFFECT_SECONDS = 2e6, 1.0
_COSTLY = 2e-5  # seconds for one theta, from which a few are tried first
_MOST_BETWEEN = 1.5  # a few will do if a node's variance between thetas is at most so many times that within one


class Draws(NamedTuple):
    """Equally weighted joint draws, one in each column. The nodes are in the user's units."""

    theta: Array
    nodes: Array


class Result:
    def __init__(self, model: CompiledModel | StackedModel, posterior: Posterior) -> None:
        self.model, self.posterior = model, posterior

    @property
    def written(self) -> CompiledModel:
        """The model, for whatever needs its sub-models' formulas and tables."""
        if isinstance(self.model, StackedModel):
            raise ArgumentError(
                "This needs the sub-models and the tables of ji.fit, and the rows of this model were stacked by hand. "
                "Write it for ji.fit, or read the result of rinla.inla: summary_fitted_values predicts the rows whose "
                "response is NA, and summary_lincomb_derived and rinla.posterior_sample give other quantities."
            )
        return self.model

    def block_labels(self) -> list[tuple[str, list[str]]]:
        """For each of the model's blocks of effects: the name of its group, and the label of each effect."""
        if isinstance(self.model, StackedModel):
            blocks = self.model.blocks[: len(self.model.model.effects)]
            return [(block.group, ["~".join(effect) for effect in block.effects]) for block in blocks]
        return [(block.group.name, [effect.label for effect in block.effects]) for block in self.model.layout.blocks]

    @serial_blas
    def draw_latent(self, count: int, rng: np.random.Generator, over: Points | None = None) -> Draws:
        """Stratified, and so more even than independent draws. `over` takes the place of the posterior's draws."""
        theta = (over or self.posterior.draws).matched(count)
        return Draws(theta[: len(self.model.model.initial())], self.posterior.conditional.draw(theta, rng))

    @cached_property
    def latent(self) -> Draws:
        """The same draws every time."""
        return self.draw_latent(self.draw_count(), np.random.default_rng(0))

    def draw_count(self, fine: bool = False) -> int:
        """The limits of an interval need more draws than a mean does: if `fine`, a model that can afford them."""
        nodes = max(1, self.model.model.nodes)
        usual = int(np.clip(_CELLS // nodes // 64 * 64, *_DRAWS))
        return next((count for count in _FINER_DRAWS if fine and count * nodes <= _FINER_CELLS), usual)

    @cached_property
    @serial_blas
    def effect_mixture(self) -> tuple[Points, Moments]:
        """Some thetas, and at each the moments of every node after the coefficients."""
        model, conditional = self.model.model, self.posterior.conditional
        nodes = model.nodes - len(model.coefficients.parameters)
        affordable = min(_EFFECT_CELLS / nodes, _EFFECT_SECONDS / max(conditional.cost, 1e-9))
        most, few = int(np.clip(affordable, *_EFFECT_POINTS)), 32 * max(2, -(-len(self.posterior.points.theta) // 2))
        for count in [few] * (2 * few <= most and conditional.cost > _COSTLY) + [most]:
            points = self.posterior.points.thinned(count)
            moments = conditional.effects(points.theta)
            if (moments.mean.var(axis=1) <= _MOST_BETWEEN * moments.variance.mean(axis=1)).all():
                break
        return points, moments
