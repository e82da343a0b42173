"""A change of coordinates under which a skewed posterior is nearly standard normal.

Where the log density departs from the normal's by a Hermite polynomial, a triangular map that is one degree lower
cancels that departure to first order. Each layer is such a Newton step, for the terms up to the cubic ones.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice, weighted
from jointinla.engines.inla.margins import Margin
from jointinla.engines.mode import Mode
from jointinla.engines.posterior import Points, Report

Gradient = Callable[[Array], tuple[Array, Array]]  # a log density and its gradient
PullBack = Callable[[Array], Array]

_REACH = 4.0  # sds, beyond which a layer stops bending
_MOST_SKEW = 2 / _REACH  # keeps each coordinate's map increasing
_MEAN_SQUARE = 0.85  # of a standard normal once saturated
_NEWTON_STEPS = 4
_MOST_LAYERS = 7
_MOST_DRAWS = 2048
_TEMPER = 0.6  # the power of the weights: 0 would shun the tails, 1 would follow a few draws
_CLOSE = 0.8  # the efficiency from which one more layer is safe unseen, and enough
_OUTLIER = 2.0  # gradients on a cliff are cut down to this many times the usual length
_STEEPEST = 1e50  # keeps their squares finite until then
_NOISE = 2.0  # cubic terms whose square is under this many times their variance are dropped


@dataclass(frozen=True, eq=False)
class Layer:
    """`centre + root @ y`, where `y[i] = u' bend[i] u + z[i] exp(asinh(stretch[i] @ u))` and `u` is `z` saturated."""

    centre: Array
    root: Array
    bend: list[Array]  # that of `i` takes the coordinates before `i`
    stretch: Array  # lower triangular

    def __call__(self, z: Array) -> tuple[Array, Array, PullBack]:
        """The image, the log Jacobian, and the map from a log density's gradient there to its gradient here."""
        (u, rate), skew = _saturate(z), np.diag(self.stretch)[:, None]
        tilt = self.stretch @ u
        scale, cosh = _scale(tilt)
        y, lean = z * scale, skew * z * rate / cosh
        for i, bend in enumerate(self.bend):
            y[i] += _form(bend, u[:i])

        def pull_back(slope: Array) -> Array:
            slope = self.root.T @ slope
            of_u = self.stretch.T @ ((slope * z * scale + 1 - lean / (1 + lean) * tilt / cosh) / cosh)
            of_u += skew / (cosh * (1 + lean)) * (1 - 3 * u * u / _REACH**2)
            for i, bend in enumerate(self.bend):
                of_u[:i] += bend @ (u[:i] * (2 * slope[i]))
            return np.asarray(slope * scale + of_u * rate)

        log_jacobian = np.log(np.diag(self.root)).sum() + np.log((scale * (1 + lean)).prod(axis=0))
        return self.centre[:, None] + self.root @ y, log_jacobian, pull_back

    def inverse(self, image: Array) -> Array:
        z, u = np.linalg.inv(self.root) @ (image - self.centre[:, None]), np.empty_like(image)
        for i, bend in enumerate(self.bend):
            goal, tilt, skew = z[i] - _form(bend, u[:i]), self.stretch[i, :i] @ u[:i], self.stretch[i, i]
            z[i] = goal / _scale(tilt)[0]
            for _ in range(_NEWTON_STEPS):
                u[i], rate = _saturate(z[i])
                scale, cosh = _scale(tilt + skew * u[i])
                z[i] -= (z[i] - goal / scale) / (1 + skew * goal / scale * rate / cosh).clip(min=0.5)
            u[i] = _saturate(z[i])[0]
        return np.asarray(z)


def _saturate(z: Array) -> tuple[Array, Array]:
    """A bounded stand-in for `z`, and its derivative."""
    damping = 1 / np.sqrt(1 + z * z / _REACH**2)
    return z * damping, damping * damping * damping


def _scale(tilt: Array) -> tuple[Array, Array]:
    """The exponential and the cosh of `asinh(tilt)`."""
    cosh = np.sqrt(1 + tilt * tilt)
    return tilt + cosh, cosh


def _form(matrix: Array, u: Array) -> Array:
    return np.asarray(np.einsum("jb,jb->b", matrix @ u, u))


@dataclass(frozen=True, eq=False)
class Warp:
    """The map from `z` to theta: the layers, newest first, and then the mode's own centre and root."""

    mode: Mode
    layers: tuple[Layer, ...] = ()
    margins: tuple[Margin, ...] = ()  # they act last

    def __call__(self, z: Array) -> tuple[Array, Array, PullBack]:
        log_jacobian, steps = np.full(z.shape[1], np.log(np.diag(self.mode.root)).sum()), []
        for layer in self.layers:
            z, own, step = layer(z)
            log_jacobian += own
            steps.append(step)
        theta, bends = self.mode.theta[:, None] + self.mode.root @ z, []
        for margin in self.margins:
            theta[margin.coordinate], stretch, bend = margin(theta[margin.coordinate])
            log_jacobian += np.log(stretch)
            bends.append((margin.coordinate, stretch, bend))

        def pull_back(slope: Array) -> Array:
            slope = slope.copy()
            for j, stretch, bend in bends:
                slope[j] = slope[j] * stretch + bend
            slope = self.mode.root.T @ slope
            for step in reversed(steps):
                slope = step(slope)
            return slope

        return theta, log_jacobian, pull_back

    def inverse(self, theta: Array) -> Array:
        theta = theta.copy()
        for margin in self.margins:
            theta[margin.coordinate] = margin.inverse(theta[margin.coordinate])
        z = np.linalg.inv(self.mode.root) @ (theta - self.mode.theta[:, None])
        for layer in reversed(self.layers):
            z = layer.inverse(z)
        return np.asarray(z)


def fit_warp(gradient: Gradient, mode: Mode, costly: bool, report: Report, margins: tuple[Margin, ...] = ()) -> Warp:
    """Add layers until the density is close to normal, or else return the closest that was seen."""
    size, warp = len(mode.theta), Warp(mode, (), margins)
    count = least = min(lattice.power_of_two(max(64, size**2) if costly else max(256, 1.5 * size**2)), _MOST_DRAWS)
    seen: list[tuple[float, Warp]] = []
    for step in range(_MOST_LAYERS):
        report(f"straightening the posterior, step {step + 1}: {count} gradients")
        half = lattice.normals(size, count // 2, seed=step)
        z = np.hstack([half, -half])
        theta, log_jacobian, pull_back = warp(z)
        log_density, slope = gradient(theta)
        log_weights = log_density + log_jacobian + 0.5 * np.einsum("ib,ib->b", z, z)
        efficiency = weighted.efficiency(log_weights)
        seen.append((efficiency, warp))
        worse = least == _MOST_DRAWS and step > 1 and efficiency < 0.9 * seen[-2][0]  # the layers only add noise
        if not np.isfinite(efficiency) or worse or (step > 2 and efficiency < 1.05 * seen[-3][0]):
            break
        slope = pull_back(slope.clip(-_STEEPEST, _STEEPEST)) + z
        layer = _newton_layer(Points.from_logs(z, _TEMPER * weighted.trimmed(log_weights)), slope)
        warp = Warp(mode, (layer, *warp.layers), margins)
        if efficiency > _CLOSE:
            return warp
        count = min(least << min(step + 1 - costly, 2), _MOST_DRAWS)
    return max(seen, key=lambda pair: pair[0])[1]


def _newton_layer(points: Points, slope: Array) -> Layer:
    """By Stein's identity, the departure's Hermite coefficients are moments of its gradient `slope`."""
    (z, weights), size = points, len(slope)
    length = np.linalg.norm(slope, axis=0)
    slope = slope / np.maximum(1, length / (_OUTLIER * np.sqrt(size) + _OUTLIER * np.median(length)))
    linear = slope @ weights
    slope = slope - linear[:, None]
    quadratic = (slope * weights) @ z.T
    quadratic = (quadratic + quadratic.T) / 2
    slope = (slope - quadratic @ z) * weights
    flattening, axes = np.linalg.eigh(quadratic)
    covariance = (axes / np.clip(1 - flattening, 0.4, 4)) @ axes.T
    root = np.linalg.cholesky(covariance)

    half = z[:, : len(weights) // 2]  # the other half mirrors it
    even, half = root.T @ (slope[:, : half.shape[1]] + slope[:, half.shape[1] :]), root.T @ half
    cubic = np.array([(half * own) @ half.T for own in even]) - even.sum(axis=1)[:, None, None] * (root.T @ root)
    cubic = (cubic + cubic.transpose(1, 0, 2) + cubic.transpose(2, 1, 0)) / 3
    noise = np.einsum("ib,ib->i", even, even) / 9
    noise = noise[:, None, None] + noise[:, None] + noise
    cubic *= np.maximum(0, 1 - _NOISE * noise / (cubic * cubic + 1e-300))

    bend = [cubic[i, :i, :i] / 2 for i in range(size)]
    stretch = np.tril(np.einsum("iij->ij", cubic), -1) / 2
    stretch += np.diag(np.clip(np.einsum("iii->i", cubic) / 6, -_MOST_SKEW, _MOST_SKEW))
    drift = _MEAN_SQUARE * (np.array([own.trace() for own in bend]) + np.diag(stretch))
    return Layer(covariance @ linear - root @ drift, root, bend, stretch)
