"""Find the modes of p(theta | y) by Newton's method. The Hessian is from differences of gradients."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.target import Target
from jointinla.errors import ConvergenceError, some

_MOST_STEPS = 200
_DIFFERENCE = 0.1  # in posterior sds, times the root of the tolerance
_STALLED = 1e3  # times the tolerance: accepted if noise allows no further step
_NOISY = 0.1  # a tolerance above which the curvature is in doubt too
_LONGEST_STEP = 3.0  # in any one coordinate
_LENGTHS = np.array([4, 2, 1.4, 1, 0.7, 0.35, 0.1, 0.01])
_DAMPINGS = np.array([0, 1, 30, 1000])
_LIKELIEST = np.array([3, 1, 5, 2, 19, 4, 0, 6])  # among the trial steps
_WORTHWHILE = 0.1  # the gain of such a step, against that which its slope promises
_WALK = np.array([1, 2, 3, 4.5, 6, 8, 11, 15])
_MOST_MODES = 8
_LEVEL = 0.01  # a slope of the log density, kept up for two steps of a walk
_TOO_LOW = 40.0  # log density below the mode, before the other coordinates have adjusted
_NEGLIGIBLE = 12.0  # log mass below the largest


@dataclass(frozen=True, eq=False)
class Mode:
    """Near the mode, theta is about `theta + root @ z` with z standard normal."""

    theta: Array
    root: Array
    log_density: float

    @property
    def log_mass(self) -> float:
        """The Gaussian approximation of the log integral."""
        return float(self.log_density + np.linalg.slogdet(self.root)[1] + len(self.theta) * np.log(2 * np.pi) / 2)

    @property
    def inflation(self) -> Array:
        """Each coordinate's variance, over its variance given the others."""
        return np.asarray(np.sum(self.root**2, axis=1) * np.sum(np.linalg.inv(self.root) ** 2, axis=0))

    def covers(self, theta: Array, sds: float) -> bool:
        return bool(np.linalg.norm(np.linalg.solve(self.root, theta - self.theta)) < sds)


class RanAway(ConvergenceError):
    labels: str  # of the parameters that moved most


def find_modes(target: Target) -> list[Mode]:
    """The modes that hold some mass, largest first.

    A gamma prior on a precision has a spike at a tiny variance, which is a second mode unless the data rule it out.
    """
    modes = [climb(target, target.initial())]
    for mode in modes:  # the list grows as new modes are found
        for start in _other_hills(target, mode):
            if len(modes) < _MOST_MODES:
                _add_mode(modes, target, start)
    return _weighty(modes)


def polish(target: Target, modes: Sequence[Mode]) -> list[Mode]:
    """The modes of a more accurate target, from those of another."""
    found = [climb(target, modes[0].theta, modes[0].root)]
    for mode in modes[1:]:
        _add_mode(found, target, mode.theta, mode.root)
    return _weighty(found)


def _add_mode(modes: list[Mode], target: Target, start: Array, root: Array | None = None) -> None:
    with suppress(ConvergenceError):
        found = climb(target, start, root)
        if not any(known.covers(found.theta, 0.5 + 2 * np.sqrt(target.tolerance)) for known in modes):
            modes.append(found)


def _weighty(modes: list[Mode]) -> list[Mode]:
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def _other_hills(target: Target, mode: Mode) -> list[Array]:
    """Walk out along each hyperparameter but the correlations, and return the points that hint at another mode."""
    kinds = np.array([parameter.kind for parameter in target.parameters])
    walked = np.tile(np.flatnonzero(~np.isin(kinds, ["cor", "fixed"])), 2)
    signs = np.repeat([1, -1], len(walked) // 2)
    walks = mode.theta[:, None, None] + (np.eye(len(kinds))[:, walked] * signs)[:, :, None] * _WALK
    drops = mode.log_density - target.log_density(walks.reshape(len(walks), walks[:1].size)).reshape(walks.shape[1:])
    with np.errstate(invalid="ignore"):
        descent = np.diff(drops, prepend=0) / np.diff(_WALK, prepend=0)
        # A sigma's walk toward zero only grows steeper, unless the other terms can fit the outcome exactly.
        eased = (np.diff(descent, prepend=0) < -1) & ((kinds[walked] == "family") & (signs < 0))[:, None]
    flat = (np.abs(descent) < _LEVEL) & (drops < _NEGLIGIBLE)
    if len(level := walked[(flat[:, 1:] & flat[:, :-1]).any(axis=1) & (kinds[walked] != "scale")]):
        raise ConvergenceError(
            f"The posterior is improper, or nearly: it does not fall off in {_labels(target, level)}. The data say "
            "too little about it for a flat prior. Give it an informative one."
        )
    # The other coordinates win back part of a drop, the more so as they are confounded with this one.
    hints = eased | ((descent < -0.01) & (drops < _TOO_LOW * mode.inflation[walked, None]))
    return [walks[:, j, np.where(own, descent[j], np.inf).argmin()] for j, own in enumerate(hints) if own.any()]


def climb(
    target: Target, theta: Array, guess: Array | None = None, difference: float | None = None, steps: int = _MOST_STEPS
) -> Mode:
    """`difference` is in sds, for a gradient that is smoother than its tolerance suggests."""
    root = 0.1 * np.eye(len(theta)) if guess is None else guess
    start, difference = theta, difference or _DIFFERENCE * np.sqrt(target.tolerance)
    _, log_density, slopes = _survey(target, theta[:, None], difference * root)
    for _ in range(steps):
        if not np.isfinite(log_density).all():
            break
        slopes = root.T @ slopes
        hessian = (slopes[:, :1] - slopes[:, 1:]) / difference
        curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        # Flat directions are given a width, so that the next differences stay local.
        widest = np.sum((root @ axes) ** 2, axis=0) / (10 * _LONGEST_STEP) ** 2
        axes = axes / np.sqrt(np.maximum(np.abs(curvature), widest))
        root, slope = root @ axes, axes.T @ slopes[:, 0]
        concave, distance = curvature.min(initial=1) > 0, slope @ slope
        if concave and distance < target.tolerance:
            return Mode(theta + root @ slope, _canonical(root), log_density[0] + distance / 2)
        trials = theta[:, None] + _trial_steps(root, slope, curvature)
        # The likeliest steps go with their differences, in one batch.
        likeliest = trials[:, _LIKELIEST[: max(1, target.width // (len(theta) + 1))]]
        found = _survey(target, likeliest, difference * root)
        if found[1][0] > log_density[0] + _WORTHWHILE * min(distance, np.sqrt(distance)):
            theta, log_density, slopes = found
            continue
        heights = target.log_density(trials)
        if heights.max() <= log_density[0]:
            if distance < _STALLED * target.tolerance and (concave or target.tolerance > _NOISY):
                return Mode(theta, _canonical(root), log_density[0])
            break
        theta, log_density, slopes = _survey(target, trials[:, [heights.argmax()]], difference * root)
    moved = np.abs(theta - start)
    labels = _labels(target, np.flatnonzero(moved >= moved.max() / 2))
    error = RanAway(
        f"The search for the posterior's mode did not converge; it ran away in {labels}. This happens when the "
        "terms fit an outcome exactly, or when flat priors leave a parameter undetermined. Simplify the model, or "
        "give these parameters informative priors."
    )
    error.labels = labels
    raise error


def _survey(target: Target, centres: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """The highest of the centres, and the log densities and gradients there and at its offsets."""
    size, count = centres.shape
    around = centres[:, :, None] + np.column_stack([np.zeros(size), offsets])[:, None]
    log_density, slopes = target.gradient(around.reshape(size, count * (size + 1)))
    best = int(log_density[:: size + 1].argmax())
    own = slice(best * (size + 1), (best + 1) * (size + 1))
    return centres[:, best], log_density[own], slopes[:, own]


def _labels(target: Target, coordinates: Array) -> str:
    return some(target.parameters[j].label for j in np.unique(coordinates))


def _trial_steps(root: Array, slope: Array, curvature: Array) -> Array:
    """Newton's step and damped versions of it, each at several lengths."""
    push = np.where((curvature < 0) & (np.abs(slope) < 0.1), np.copysign(0.1, slope), slope)  # off a saddle
    systems = np.eye(len(slope)) + _DAMPINGS[:, None, None] * (root.T @ root)
    steps = root @ np.linalg.solve(systems, push[:, None])[..., 0].T
    steps = (steps[:, :, None] * _LENGTHS).reshape(len(slope), -1)
    limit = _LONGEST_STEP * np.tile(_LENGTHS, len(_DAMPINGS)).clip(max=1)
    return steps / np.maximum(1, np.abs(steps).max(axis=0) / limit)


def _canonical(root: Array) -> Array:
    """The lower triangular root with a positive diagonal, which does not depend on the path of the search."""
    upper = np.linalg.qr(root.T).R
    return np.asarray(upper.T * np.sign(np.diag(upper)))
