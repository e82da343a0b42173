"""Classical INLA's integration over theta: the mode alone, a central composite design, or a grid."""

import numpy as np
from scipy.special import chdtri

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.inla.accuracy import Integration
from jointinla.engines.mode import Mode
from jointinla.engines.posterior import Points
from jointinla.engines.target import Target
from jointinla.errors import ArgumentError

_DRAWS = 4096
_CCD_RADIUS = 1.1  # times the square root of the dimension
_MOST_CCD_SIZE = 120
_GRID_STEPS = {1: 0.5, 2: 0.75, 3: 0.75, 4: 1, 5: 1, 6: 1.25, 7: 1.5, 8: 1.5, 9: 1.5}  # by dimension, in sds
_MOST_GRID_POINTS = 2_000_000


def empirical_bayes(target: Target, mode: Mode) -> Integration:
    points = Points(mode.theta[:, None], np.ones(1))
    draws = _equal(mode, mode.root @ lattice.normals(len(mode.theta), _DRAWS))
    return Integration(
        "empirical Bayes: the mode alone", points, target.coefficients(points.theta)[1], [], mode.log_mass, draws
    )


def central_composite(target: Target, mode: Mode) -> Integration:
    size, axes = len(mode.theta), _principal_axes(mode)
    if size > _MOST_CCD_SIZE:
        raise _too_many("ccd", size, _MOST_CCD_SIZE)
    # A Gaussian drops by 1 at sqrt(2) sds. Each half axis is stretched to match the posterior's drop there.
    drops = mode.log_density - target.log_density(mode.theta[:, None] + np.sqrt(2) * np.hstack([axes, -axes]))
    up, down = np.clip(drops, 0.1, 10).reshape(2, size, 1) ** -0.5

    star = np.sqrt(size) * np.eye(size)
    shell = _CCD_RADIUS * np.hstack([star, -star, _factorial(size)])
    stretch = np.where(shell > 0, up, np.where(shell < 0, down, (up + down) / 2))
    theta = mode.theta[:, None] + axes @ np.column_stack([np.zeros(size), shell * stretch])
    log_density, moments = target.coefficients(theta)
    # These weights make a Gaussian's second moments exact.
    log_volume = size * _CCD_RADIUS**2 / 2 - np.log(shell.shape[1] * (_CCD_RADIUS**2 - 1))
    log_volumes = np.append(0, log_volume + np.log(stretch / ((up + down) / 2)).sum(axis=0))

    z = lattice.normals(size, _DRAWS)
    stretch = np.where(z > 0, up, down)
    draws = Points.from_logs(mode.theta[:, None] + axes @ (z * stretch), np.log(stretch).sum(axis=0))
    log_integral = mode.log_mass + np.log((up + down) / 2).sum()
    method = f"central composite design, {len(log_density):,} points"
    return Integration(method, Points.from_logs(theta, log_density + log_volumes), moments, [], log_integral, draws)


def grid(target: Target, mode: Mode) -> Integration:
    """Spread out from the mode, for as long as the density stays within reach of it."""
    size = len(mode.theta)
    if size not in _GRID_STEPS:
        raise _too_many("grid", size, max(_GRID_STEPS))
    cell = _GRID_STEPS[size] * _principal_axes(mode)
    floor = mode.log_density - max(8, chdtri(size, 0.002) / 2)
    shape = (min(2 ** (62 // size), 4096),) * size
    middle, strides = shape[0] // 2, shape[0] ** np.arange(size)
    behind, front = np.zeros(0, int), np.array([middle * strides.sum()])
    found: list[Array] = []
    while len(front):
        z = np.array(np.unravel_index(front, shape)) - middle
        inside = (target.log_density(mode.theta[:, None] + cell @ z) > floor) & (np.abs(z).max(axis=0) < middle - 1)
        found.append(z[:, inside])
        if sum(kept.shape[1] for kept in found) > _MOST_GRID_POINTS:
            raise ArgumentError("This posterior is too wide for a grid. Use integration='auto'.")
        around = np.sort((front[inside, None] + np.concatenate([strides, -strides])).ravel())
        around = around[np.diff(around, prepend=-1) > 0]
        behind = np.concatenate([behind, front])
        front = around[~np.isin(around, behind)]
    z = np.hstack(found)
    log_density, moments = target.coefficients(mode.theta[:, None] + cell @ z)
    nodes = Points.from_logs(z, log_density)

    # Draws are spread over the cells, then shrunk by the variance that this adds.
    (mean, covariance), chosen = nodes.moments(), nodes.thinned(_DRAWS)
    repeats = -(-_DRAWS // len(chosen.weights))
    spread = np.repeat(chosen.theta, repeats, axis=1)
    spread = spread + lattice.uniforms(size, 2 * _DRAWS)[:, : spread.shape[1]] - 0.5
    shrink = np.sqrt(np.diag(covariance) / (np.diag(covariance) + 1 / 12))[:, None]
    theta = mode.theta[:, None] + cell @ (mean[:, None] + shrink * (spread - mean[:, None]))
    draws = Points(theta, np.repeat(chosen.weights, repeats) / repeats)
    points = Points(mode.theta[:, None] + cell @ z, nodes.weights)
    log_integral = np.logaddexp.reduce(log_density) + np.linalg.slogdet(cell)[1]
    return Integration(f"grid, {len(log_density):,} points", points, moments, [], log_integral, draws)


def _principal_axes(mode: Mode) -> Array:
    directions, lengths, _ = np.linalg.svd(mode.root)
    signs = np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(len(lengths))])
    return np.asarray(directions * lengths * signs)


def _factorial(size: int) -> Array:
    """A two-level design of resolution V: Walsh functions, no four or fewer of which multiply to a constant."""
    chosen: list[int] = []
    sums: list[set[int]] = [{0}, {0}, {0}, {0}]  # the XORs of at most 0, 1, 2 and 3 chosen indices
    index = 0
    while len(chosen) < size:
        index += 1
        if index not in sums[3]:
            chosen.append(index)
            for count in (3, 2, 1):
                sums[count] |= {index ^ other for other in sums[count - 1]}
    runs = np.arange(2 ** index.bit_length())
    return np.where(np.bitwise_count(np.array(chosen)[:, None] & runs) % 2, -1.0, 1.0)


def _equal(mode: Mode, offsets: Array) -> Points:
    return Points.from_logs(mode.theta[:, None] + offsets, np.zeros(offsets.shape[1]))


def _too_many(design: str, size: int, most: int) -> ArgumentError:
    return ArgumentError(
        f"integration={design!r} takes at most {most} hyperparameters, and this model has {size}. Use 'auto'."
    )


DESIGNS = {"eb": empirical_bayes, "ccd": central_composite, "grid": grid}
