"""A polynomial that stands in for an expensive log density, once left-out values show that it would change no summary.

It need not be close at every point. It has the low powers of each reported parameter among its terms, so what it misses
is nearly unrelated to any of them, and averages out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.inla.accuracy import Assessment
from jointinla.engines.posterior import Check, Moments, Points, Report

Exact = Callable[[Array], tuple[Array, Moments]]  # a nearly standard normal log density, and the coefficients

_COUNTS = 64, 128, 256, 384, 512, 768, 1024, 1536, 2048
_POINTS_PER_TERM, _MOST_TERMS = 2.5, 400
_PATIENCE = 512
_MOST_DEGREE, _RIDGE_DEGREE = 7, 4
_LEVERAGES = 3.0, 60.0  # beyond them the polynomial would extrapolate, and the exact value is taken
_MOST_DOUBT = 0.5  # between them, it is taken where the standard error of the log density is larger
_SAFE_SDS = 3.5
_SPREAD = 1.7  # of the design in one dimension, in posterior sds
_MOST_MISS = 0.4  # the spread of the log density's errors, up to which their effect is nearly linear
_MOST_COEFFICIENT_MISS = 0.05  # in their sds


@dataclass(frozen=True, eq=False)
class _Terms:
    """All monomials up to `degree`, and higher powers along each of `directions`."""

    degree: int
    directions: Array

    @staticmethod
    def count(size: int, degree: int) -> int:
        return math.comb(size + degree, degree) + size * max(0, _RIDGE_DEGREE - degree)

    def __call__(self, z: Array) -> Array:
        found, starts = [np.ones((1, z.shape[1]))], np.zeros(len(z), int)
        for _ in range(self.degree):
            products = [own * found[-1][start:] for own, start in zip(z, starts, strict=True)]
            starts = np.cumsum([0, *map(len, products[:-1])])
            found.append(np.vstack(products))
        along = power = self.directions @ z
        for degree in range(2, _RIDGE_DEGREE + 1):
            power = power * along
            found += [power] * (degree > self.degree)
        return np.vstack(found)


@dataclass(frozen=True, eq=False)
class Surrogate:
    exact: Exact
    terms: _Terms
    factor: Array  # of the cross products of the design's terms
    fitted: Array  # rows: the log density's departure from the normal, the coefficients' means, their log variances
    most_leverage: float
    safe_square: float  # points that are nearer the centre than this are inside the design
    check: Check

    def __call__(self, z: Array) -> tuple[Array, Moments]:
        terms, square = self.terms(z), np.einsum("ib,ib->b", z, z)
        found, along = self.fitted @ terms, np.abs(self.terms.directions @ z).max(axis=0)
        outer = np.flatnonzero((square > self.safe_square) | (along > _SAFE_SDS))
        whitened = solve_triangular(self.factor, terms[:, outer], lower=True, check_finite=False)
        if len(far := outer[np.einsum("ib,ib->b", whitened, whitened) > self.most_leverage]):
            found[:, far] = _evaluate(self.exact, z[:, far])
        mean, log_variance = np.split(found[1:], 2)
        return found[0] - square / 2, Moments(mean, np.exp(log_variance))


def fit_surrogate(exact: Exact, reported: Callable[[Array], Array], size: int, report: Report) -> Surrogate | None:
    """From the fewest exact values that are enough, or None."""
    spread = 1 + (_SPREAD - 1) / math.sqrt(size)
    design, batches, done = spread * lattice.normals(size, _COUNTS[-1]), [], 0
    directions = reported(np.eye(size)) - reported(-np.eye(size))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    enough = 0.0
    for count in _COUNTS:
        most = min(count / _POINTS_PER_TERM, _MOST_TERMS)
        degrees = [own for own in range(1, _MOST_DEGREE + 1) if _Terms.count(size, own) <= most]
        if not degrees or count < enough:
            continue
        report(f"fitting a polynomial to {count} values of the posterior")
        z, terms = design[:, :count], _Terms(degrees[-1], directions)
        batches.append(_evaluate(exact, z[:, done:]))
        known, done = np.hstack(batches), count
        if not np.isfinite(known).all():
            break
        square = np.sum(z * z, axis=0)
        log_weights = known[0] - square / 2 * (1 - spread**-2)
        weights = Points.from_logs(z, log_weights).weights
        # Points count by the root of their importance weight, so that the tails count too.
        root = (weights / weights.mean()) ** 0.25
        own = terms(z)
        gram = (matrix := own * root) @ matrix.T
        # A touch of ridge, since a power along a direction may repeat other terms.
        factor = np.linalg.cholesky(gram + 1e-10 * np.diag(np.diag(gram)))
        basis = solve_triangular(factor, matrix, lower=True, check_finite=False)
        fitted = solve_triangular(factor, basis @ (known * root).T, lower=True, trans="T", check_finite=False).T
        left_out = (known - fitted @ own) / (1 - np.sum(basis**2, axis=0))
        lost = weights - Points.from_logs(z, log_weights - left_out[0]).weights
        check = Assessment(reported(z), weights, count).under_errors(lost)
        of_means, of_variances = np.split(left_out[1:], 2)
        in_sds = np.vstack([of_means / np.exp(np.split(known[1:], 2)[1] / 2), of_variances / 2])
        miss = np.sqrt(abs(left_out[0] @ lost)) + 1e-9
        close = miss <= _MOST_MISS and np.all(in_sds**2 @ weights <= _MOST_COEFFICIENT_MISS**2)
        if check.ok and close:
            fitted[0, 0] += logsumexp(log_weights) - logsumexp(log_weights - left_out[0])  # keeps the integral right
            most_leverage = np.clip((_MOST_DOUBT / miss) ** 2, *_LEVERAGES)
            return Surrogate(exact, terms, factor, fitted, most_leverage, np.quantile(square, 0.75), check)
        if count >= _PATIENCE and not close:
            break
        enough = min(count * check.value / check.limit, 2 * count)
    return None


def _evaluate(exact: Exact, z: Array) -> Array:
    log_density, moments = exact(z)
    variance = np.maximum(moments.variance, np.finfo(float).tiny)
    return np.vstack([log_density + np.sum(z * z, axis=0) / 2, moments.mean, np.log(variance)])
