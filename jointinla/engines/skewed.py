"""A smooth law with mean 0, sd 1 and any skewness: a shifted lognormal, mirrored if the skewness is negative."""

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Moments


def skewness(moments: Moments) -> Array:
    cube = moments.variance**1.5
    third = 0.0 if moments.third is None else moments.third
    return np.asarray(np.divide(third, cube, out=np.zeros(cube.shape), where=cube > 0))


def shape(skewness: Array) -> Array:
    """The lognormal's signed coefficient of variation `k`, which solves `k^3 + 3 k = skewness`. It is never zero."""
    root = 2 * np.sinh(np.arcsinh(skewness / 2) / 3)
    return np.where(np.abs(root) < 1e-8, 1e-8, root)


def from_normal(score: Array, shape: Array) -> Array:
    sd = _log_sd(shape)
    return np.asarray(np.expm1(sd * (score - sd / 2)) / shape)


def to_normal(x: Array, shape: Array) -> tuple[Array, Array]:
    """The normal score, and its derivative. Beyond the end of the law's range, the score is far out in the tail."""
    sd, step = _log_sd(shape), np.maximum(shape * x, 1e-15 - 1)
    return np.log1p(step) / sd + sd / 2, shape / (sd * (1 + step))


def _log_sd(shape: Array) -> Array:
    return np.asarray(np.copysign(np.sqrt(np.log1p(shape**2)), shape))
