"""A polynomial that stands in for an expensive Laplace step, once it has predicted left-out values of it."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from jointinla.engines.inla.mode import Mode
from jointinla.engines.inla.proposal import standard_normals
from jointinla.engines.laplace import Laplace
from jointinla.engines.posterior import Check, Moments, Points, Report
from jointinla.model.arrays import Array

_MOST_POINTS = 1024
_POINTS_PER_TERM = 2.5
_SPREAD = 1.5  # of the design in one dimension, in posterior sds
_MOST_ERROR = 0.03  # a mean moves by at most this many posterior sds


@dataclass(frozen=True, eq=False)
class Surrogate:
    mode: Mode
    degree: int
    radius: float  # nothing is extrapolated beyond the design
    terms: Array  # rows: the log density's departure from the Gaussian, the coefficients' means, their log variances
    check: Check

    def __call__(self, theta: Array) -> tuple[Array, Moments]:
        z = np.linalg.solve(self.mode.root, theta - self.mode.theta[:, None])
        length = np.linalg.norm(z, axis=0)
        fitted = self.terms @ _monomials(z / np.maximum(1, length / self.radius), self.degree)
        mean, log_variance = np.split(fitted[1:], 2)
        return fitted[0] - length**2 / 2, Moments(mean, np.exp(log_variance))


def fit_surrogate(laplace: Laplace, mode: Mode, report: Report) -> Surrogate | None:
    """The lowest degree that is accurate enough, or None."""
    size = len(mode.theta)
    spread = 1 + (_SPREAD - 1) / math.sqrt(size)
    design = spread * standard_normals(size, _MOST_POINTS)
    known = np.empty((1 + 2 * len(laplace.model.coefficients.parameters), 0))
    for degree in range(2, 8):
        count = 32 * math.ceil(_POINTS_PER_TERM * math.comb(size + degree, degree) / 32)
        if count > _MOST_POINTS:
            break
        report(f"fitting a polynomial of degree {degree} to {count} values of the posterior")
        z, count = design[:, : max(count, 64)], max(count, 64)
        square = np.sum(z * z, axis=0)
        log_density, moments = laplace.coefficients(mode.theta[:, None] + mode.root @ z[:, known.shape[1] :])
        if not np.isfinite(log_density).all():
            break
        departure = log_density - mode.log_density + square[known.shape[1] :] / 2
        known = np.hstack([known, np.vstack([departure, moments.mean, np.log(moments.variance)])])
        weights = Points.from_logs(z, known[0] - square / 2 * (1 - spread**-2)).weights
        basis, triangle = np.linalg.qr(_monomials(z, degree).T)
        left_out = (known - known @ basis @ basis.T) / (1 - np.sum(basis**2, axis=1))
        left_out[1:] /= np.vstack(
            [np.exp(np.split(known[1:], 2)[1] / 2), np.full(moments.mean.shape[:1] + (count,), 2)]
        )
        check = Check("error of the polynomial in left-out values", np.sqrt(left_out**2 @ weights).max(), _MOST_ERROR)
        if check.ok:
            return Surrogate(
                mode, degree, math.sqrt(square.max()), np.linalg.solve(triangle, basis.T @ known.T).T, check
            )
    return None


def _monomials(z: Array, degree: int) -> Array:
    padded = np.vstack([np.ones(z.shape[1]), z])
    return np.array(
        [padded[list(term)].prod(axis=0) for term in combinations_with_replacement(range(len(padded)), degree)]
    )
