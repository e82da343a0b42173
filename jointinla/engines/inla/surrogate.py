"""A polynomial that stands in for an expensive Laplace step, once it has predicted left-out values of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from jointinla.engines import lattice
from jointinla.engines.posterior import Check, Moments, Points, Report
from jointinla.model.arrays import Array

Exact = Callable[[Array], tuple[Array, Moments]]  # a nearly standard normal log density, and the coefficients

_LEAST_POINTS, _MOST_POINTS = 64, 1024
_POINTS_PER_TERM = 2.5
_MOST_LEVERAGE = 3.0  # beyond it the polynomial would extrapolate, so the Laplace step is taken
_SPREAD = 1.7  # of the design in one dimension, in posterior sds
_MOST_ERROR = 0.03  # a mean moves by at most this many posterior sds


@dataclass(frozen=True, eq=False)
class Surrogate:
    exact: Exact
    degree: int
    whitener: Array  # of the design's monomials: a point's leverage is the square of its image
    terms: Array  # rows: the log density's departure from the normal, the coefficients' means, their log variances
    check: Check

    def __call__(self, z: Array) -> tuple[Array, Moments]:
        monomials = self.whitener @ _monomials(z, self.degree)
        fitted = self.terms @ monomials
        far = np.einsum("ib,ib->b", monomials, monomials) > _MOST_LEVERAGE
        fitted[:, far] = _evaluate(self.exact, z[:, far])
        mean, log_variance = np.split(fitted[1:], 2)
        return fitted[0] - np.sum(z * z, axis=0) / 2, Moments(mean, np.exp(log_variance))


def fit_surrogate(exact: Exact, size: int, report: Report) -> Surrogate | None:
    """The lowest degree that is accurate enough, or None."""
    spread = 1 + (_SPREAD - 1) / math.sqrt(size)
    design, batches, done = spread * lattice.normals(size, _MOST_POINTS), [], 0
    for degree in range(2, 8):
        count = max(_LEAST_POINTS, 32 * math.ceil(_POINTS_PER_TERM * math.comb(size + degree, degree) / 32))
        if count > _MOST_POINTS:
            break
        report(f"fitting a polynomial of degree {degree} to {count} values of the posterior")
        z, square = design[:, :count], np.sum(design[:, :count] ** 2, axis=0)
        batches.append(_evaluate(exact, z[:, done:]))
        known, done = np.hstack(batches), count
        if not np.isfinite(known).all():
            break
        # The square root of the importance weights, so that the tails count.
        weights = Points.from_logs(z, (known[0] - square / 2 * (1 - spread**-2)) / 2).weights
        basis, triangle = np.linalg.qr(_monomials(z, degree).T)
        left_out = (known - known @ basis @ basis.T) / (1 - np.sum(basis**2, axis=1))
        of_means, of_variances = np.split(left_out[1:], 2)
        in_sds = np.vstack([left_out[0], of_means / np.exp(np.split(known[1:], 2)[1] / 2), of_variances / 2])
        check = Check("error of the polynomial in left-out values", np.sqrt(in_sds**2 @ weights).max(), _MOST_ERROR)
        if check.ok:
            return Surrogate(exact, degree, np.linalg.inv(triangle).T, known @ basis, check)
    return None


def _evaluate(exact: Exact, z: Array) -> Array:
    log_density, moments = exact(z)
    variance = np.maximum(moments.variance, np.finfo(float).tiny)
    return np.vstack([log_density + np.sum(z * z, axis=0) / 2, moments.mean, np.log(variance)])


def _monomials(z: Array, degree: int) -> Array:
    padded = np.vstack([np.ones(z.shape[1]), z])
    terms = combinations_with_replacement(range(len(padded)), degree)
    return np.array([padded[list(term)].prod(axis=0) for term in terms])
