"""The latent field given theta, under a strategy."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines import skewed
from jointinla.engines.posterior import Moments, Points, Rowwise
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.strategies import Strategy

_TIED = 0.1  # an eigenvalue of the coefficients' correlations, below which a contrast is left as it was


class Corrected:
    """Corrections change slowly with theta. The coefficients' are linear in it, the effects' are those at its mean."""

    def __init__(self, laplace: SiteLaplace, strategy: Strategy, points: Points) -> None:
        self._laplace, self._strategy, self.cost = laplace, strategy, laplace.cost
        self._fixed, self._centre = len(laplace.model.coefficients.parameters), points.moments()[0][:, None]
        self._design = points.thinned(max(laplace.few, 3 * len(self._centre)))
        self._of_coefficients = self._linear(self._corrections(self._design.theta, slice(0, self._fixed)))

    def coefficients(self, theta: Array, gaussian: Moments) -> Moments:
        return _apply(self._of_coefficients(theta), gaussian)

    def central(self) -> Moments:
        """Of the coefficients, at the mean theta."""
        return self.coefficients(self._centre, self._laplace.coefficients(self._centre)[1])

    def coefficient_root(self, theta: Array) -> tuple[Array, Array]:
        mean, root = self._laplace.coefficient_root(theta)
        (move, log_factor, _, expanded), sd = self._of_coefficients(theta), np.linalg.norm(root, axis=1)
        growth = np.tensordot(self._sharing, np.expm1(log_factor)[:, None] * root, 1)
        return mean + expanded * sd + self._sharing @ ((move - expanded) * sd), root + growth

    def effects(self, theta: Array) -> Moments:
        return _apply(self._of_effects, self._laplace.effects(theta))

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        """The random effects are only moved."""
        coefficients, effects = np.split(self._laplace.draw(theta, rng), [self._fixed])
        (move, log_factor, skewness, expanded), (mean, log_sd) = self._of_coefficients(theta), self._gaussian(theta)
        z, sd = (coefficients - mean) * np.exp(-log_sd), np.exp(log_sd)
        change = move + np.exp(log_factor) * skewed.from_normal(z, skewed.shape(skewness)) - z
        effects = effects + self._effect_moves
        return np.vstack([coefficients + expanded * sd + self._sharing @ ((change - expanded) * sd), effects])

    def log_density(self, theta: Array) -> Array:
        return self._laplace.log_density(theta)

    def rowwise(self, chosen: list[Array] | None = None) -> Callable[[Array], list[Rowwise]]:
        return self._laplace.rowwise(chosen)

    @cached_property
    def _sharing(self) -> Array:
        """Pins correct one coefficient at a time. This keeps that out of contrasts which the data fix far better.

        An intercept and a separated coefficient, say, are both much wider than they seem, but their sum is not.
        """
        root = self._laplace.coefficient_root(self._centre)[1][..., 0]
        sd = np.linalg.norm(root, axis=1, keepdims=True)
        sizes, axes = np.linalg.eigh((root / sd) @ (root / sd).T)
        return np.asarray((sd * axes / (1 + (_TIED / sizes) ** 4)) @ (axes / sd).T)

    @cached_property
    def _gaussian(self) -> Callable[[Array], Array]:
        """The coefficients' means and log sds, before any correction."""
        mean, variance, _ = self._laplace.coefficients(self._design.theta)[1]
        return self._linear(np.array([mean, np.log(variance) / 2]))

    @cached_property
    def _of_effects(self) -> Array:
        return self._corrections(self._centre, slice(self._fixed, self._laplace.model.nodes))

    @cached_property
    def _effect_moves(self) -> Array:
        return np.asarray(self._of_effects[0] * np.sqrt(self._laplace.effects(self._centre).variance))

    def _corrections(self, theta: Array, nodes: slice) -> Array:
        with np.errstate(all="ignore"):
            return self._strategy(self._laplace, theta, nodes)

    def _linear(self, values: Array) -> Callable[[Array], Array]:
        """The function of theta that fits these values at the design's points."""
        root = np.sqrt(self._design.weights)
        slopes = values * root @ np.linalg.pinv(_regressors(self._centre, self._design.theta) * root, rtol=1e-8)
        return partial(_along, slopes, self._centre)


def _along(slopes: Array, centre: Array, theta: Array) -> Array:
    return np.asarray(slopes @ _regressors(centre, theta))


def _regressors(centre: Array, theta: Array) -> Array:
    return np.vstack([np.ones(theta.shape[1]), theta - centre])


def _apply(corrections: Array, gaussian: Moments) -> Moments:
    (move, log_factor, skewness, _), sd = corrections, np.sqrt(gaussian.variance)
    own = sd * np.exp(log_factor)
    return Moments(gaussian.mean + move * sd, own * own, skewness * own**3)
