"""The exact `log p(y, x, theta)`, in coordinates in which the field is nearly standard normal at every theta.

Each row that is not Gaussian is a fixed normal factor times a rest. Those factors, the priors and the Gaussian rows are
integrated in closed form, and normal numbers `z` stand for a draw of the field under them. The rest is then evaluated
at that draw. The factors cancel, so they decide how well chains mix, and not what they converge to.
"""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.algebra.solvers.general import SparseSolver
from jointinla.engines.batches import in_batches
from jointinla.engines.field import GaussianField
from jointinla.engines.likelihood import Likelihood, Task
from jointinla.engines.predictors import Predictors
from jointinla.engines.sites.fixed import SitedField
from jointinla.engines.sites.system import Sites


class Joint:
    """A column holds theta and then `z`. The factors suit the given draws, whose nodes are in the user's units."""

    def __init__(self, field: GaussianField, theta: Array, nodes: Array) -> None:
        self._likelihood, self.hyper = Likelihood(field, [Task(1, in_scalars=0)]), len(theta)
        self._rows = rows = Predictors.of(field, self._likelihood.outcomes, centred=True)
        self._working, self._flipped = self._likelihood.working[:, None], [part.T.tocsr() for part in rows.parts]
        values, every = field.model.scalar_values(theta), np.arange(field.model.nodes)
        eta = self._predictor(field.to_working(theta, nodes, every), rows.multipliers(values))
        with np.errstate(all="ignore"):
            slopes = self._likelihood.at(0, eta + self._working, self._likelihood.shared(values))[0][1]
        self._sites = _regressed(np.nan_to_num(slopes, posinf=0, neginf=0), eta)

        self.field = SitedField(field.model, rows, self._sites)
        forms = self.field.forms
        self._solver = SparseSolver(forms, len(every), len(field.model.coefficients.parameters), field.constraints)
        self._probes, self.size = self._solver.prepare(forms), self.hyper + self._solver.noises

    def gradient(self, state: Array) -> tuple[Array, Array]:
        return in_batches(self._step, state, len(state), len(self._working))

    def nodes(self, state: Array) -> Array:
        """In the user's units."""

        def step(own: Array) -> tuple[Array, Array]:
            theta, z = np.split(own, [self.hyper])
            return 0 * own[0], self.field.to_user(theta, self._solver.draw(self.field.weigh(theta).weights, z))

        return in_batches(step, state, self.field.model.nodes, len(state))[1]

    def _predictor(self, x: Array, multipliers: Array) -> Array:
        whole = np.vstack([x, np.ones(x.shape[1])])
        return np.asarray(sum(part @ (whole * own) for part, own in zip(self._rows.parts, multipliers, strict=True)))

    def _step(self, state: Array) -> tuple[Array, Array]:
        (theta, z), rows, sites = np.split(state, [self.hyper]), self._rows, self._sites
        weighing = self.field.weigh(theta)
        weights, multipliers = weighing.weights, rows.multipliers(weighing.values)
        log_integral, expected = self._solver.integrate(weights, self._probes)
        eta = self._predictor(x := self._solver.draw(weights, z), multipliers)
        found, of_values = self._likelihood.at(0, eta + self._working, self._likelihood.shared(weighing.values))
        pull = sites.precision * eta
        rest = found[0].sum(axis=0) - sites.linear[:, 0] @ eta + np.einsum("rb,rb->b", pull, eta) / 2

        pull += found[1] - sites.linear
        by_part = np.array([own @ pull for own in self._flipped])
        of_weights, of_z = self._solver.pull_back(weights, z, np.einsum("knb,kb->nb", by_part[:, :-1], multipliers))
        of_multipliers = np.einsum("knb,nb->kb", by_part[:, :-1], x) + by_part[:, -1]
        of_values = of_values + rows.multipliers.pull_back(weighing.values, of_multipliers)
        of_theta = weighing.gradient(of_weights - expected / 2, of_values)
        log_density = log_integral + weighing.log_constant + rest - np.einsum("nb,nb->b", z, z) / 2
        return log_density, np.vstack([of_theta, of_z - z])


def _regressed(slopes: Array, eta: Array) -> Sites:
    """The factors whose slopes fit each row's best. Unlike the mean curvature, that keeps a skewed row's variance."""
    centre = eta.mean(axis=1, keepdims=True)
    moves = eta - centre
    spread = np.vecdot(moves, moves) + 1e-12 * eta.shape[1]
    precision = np.maximum(-np.vecdot(slopes, moves) / spread, 0)[:, None]
    return Sites(slopes.mean(axis=1, keepdims=True) + precision * centre, precision)
