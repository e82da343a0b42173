"""The coordinates in which the shared nodes are drawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jointinla.algebra.arrays import Array
from jointinla.engines.field import GaussianField

Gradient = Callable[[Array], tuple[Array, Array]]  # a log density and its gradient

_STEP = 1e-2  # for the curvature, in working units
_RIDGE = 1e-12
_STIFFEST = 1e14  # of a prior precision: beyond it, rounding would swamp the density along a null space


class Placed(NamedTuple):
    """`pull_back` takes a log density's gradient in the nodes. It adds the Jacobian's, in `z` and in the weights."""

    nodes: Array
    log_jacobian: Array | float
    pull_back: Callable[[Array], tuple[Array, Array | float]]


class Plain:
    """The working nodes themselves, which suits coefficients."""

    cost = 0.0

    def __init__(self, theta: Array, size: int) -> None:
        self.initial = np.append(theta, np.zeros(size))

    def __call__(self, z: Array, weights: Array) -> Placed:
        return Placed(z, 0.0, lambda slope: (slope, 0.0))

    def coordinates(self, nodes: Array, weights: Array) -> Array:
        return nodes


class Whitened(Plain):
    """For shared random effects, whose spread changes with theta: nearly standard normal at every theta.

    The data's curvature is measured once, at a central state. The coordinates span what the constraints leave.
    Coefficients without a prior are not integrated over: their coordinates come last, and have no Jacobian.
    """

    def __init__(self, field: GaussianField, shared: Array, state: Array, gradient: Gradient) -> None:
        theta, self._centre = np.split(state, [len(state) - len(shared)])
        rows = field.constraints.rows[:, shared].toarray()
        held = 0 if field.priors else len(field.model.coefficients.parameters)
        self._axes = axes = np.roll(linalg.block_diag(np.eye(held), free_axes(field, shared[held:])), -held, axis=1)
        self.integrated = np.arange(axes.shape[1]) < axes.shape[1] - held
        self._log_volume = -np.linalg.slogdet(rows @ rows.T)[1] / 2
        super().__init__(theta, size := axes.shape[1])
        self.cost = 1e-5 + 3e-10 * size**3

        forms, place = field.forms, np.full(field.model.nodes + 1, -1)
        place[shared] = np.arange(len(shared))
        inside = np.flatnonzero((forms.index >= field.first_prior) & (place[forms.row] >= 0))
        self._forms, index = np.unique(forms.index[inside], return_inverse=True)
        halves = np.zeros((len(self._forms), len(shared), len(shared)))
        np.add.at(halves, (index, place[forms.row[inside]], place[forms.column[inside]]), forms.value[inside] / 2)
        self._squares, self._pulls = (own := axes.T @ (halves + halves.mT)) @ axes, own @ self._centre
        self._heaviest = _STIFFEST / np.abs(halves).max(axis=(1, 2)).clip(1e-50)

        steps = np.pad(_STEP * np.hstack([axes, -axes]), ((len(theta), 0), (0, 0)))
        up, down = np.split(axes.T @ gradient(state[:, None] + steps)[1][len(theta) :], 2, axis=1)
        weights, curvature = field.weigh(theta[:, None]).weights[self._forms, 0], (down - up) / (2 * _STEP)
        sizes, directions = np.linalg.eigh((curvature + curvature.T) / 2 - np.tensordot(weights, self._squares, 1))
        self._curvature = directions * np.maximum(sizes, 1e-6) @ directions.T
        self._slope = np.median(up + down, axis=1) / 2 + weights @ self._pulls

    def __call__(self, z: Array, weights: Array) -> Placed:
        (usable, whitener, mean), size = self._normal(weights), len(z)

        def pull_back(slope: Array) -> tuple[Array, Array]:
            of_z = _times(whitener, slope.T @ self._axes)
            of_mean = _times(whitener.mT, of_z)
            of_root = (np.tri(size) - np.eye(size) / 2) * z.T[:, :, None] * of_z[:, None]
            of_root += np.diag(self.integrated) / 2
            of_precision = whitener.mT @ of_root @ whitener + of_mean[:, :, None] * mean[:, None]
            of_weights = np.zeros_like(weights)
            of_weights[self._forms] = -np.tensordot(self._squares, of_precision, ((1, 2), (1, 2)))
            of_weights[self._forms] -= self._pulls @ of_mean.T
            return of_z.T, of_weights

        nodes = self._centre[:, None] + self._axes @ (mean + _times(whitener.mT, z.T)).T
        log_jacobian = self._log_volume + np.log(np.einsum("bii->bi", whitener)) @ self.integrated
        return Placed(nodes, np.where(usable, log_jacobian, -np.inf), pull_back)

    def coordinates(self, nodes: Array, weights: Array) -> Array:
        _, whitener, mean = self._normal(weights)
        return np.linalg.solve(whitener.mT, ((nodes.T - self._centre) @ self._axes - mean)[..., None])[..., 0].T

    def _normal(self, weights: Array) -> tuple[Array, Array, Array]:
        """Whether the weights are usable, and the whitener and the mean of the nodes along the axes."""
        usable = np.all(np.abs(weights[self._forms]) < self._heaviest[:, None], axis=0)
        own, size = np.where(usable, weights[self._forms], 0), len(self._slope)
        precision = (self._curvature + np.tensordot(own.T, self._squares, 1)) * (1 + _RIDGE * np.eye(size))
        whitener = np.linalg.inv(np.linalg.cholesky(precision))
        return usable, whitener, _times(whitener.mT, _times(whitener, self._slope - own.T @ self._pulls))


def free_axes(field: GaussianField, shared: Array) -> Array:
    """Those of the shared nodes that the constraints leave."""
    rows = field.constraints.rows[:, shared].toarray()
    return linalg.null_space(rows) if len(rows) else np.eye(len(shared))


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("bij,bj->bi", matrices, vectors))
