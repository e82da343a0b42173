"""A polynomial that stands in for an expensive log density, once left-out values show that it would change no summary.

It need not be close at every point. It has the low powers of each reported parameter among its terms, so what it misses
is nearly unrelated to any of them, and averages out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jointinla.engines import lattice
from jointinla.engines.inla.accuracy import Assessment
from jointinla.engines.posterior import Check, Moments, Points, Report
from jointinla.model.arrays import Array

Exact = Callable[[Array], tuple[Array, Moments]]  # a nearly standard normal log density, and the coefficients

_COUNTS = 64, 128, 256, 512, 1024
_POINTS_PER_TERM = 2.5
_MOST_DEGREE, _RIDGE_DEGREE = 7, 4
_MOST_LEVERAGE = 3.0  # beyond it the polynomial would extrapolate, so the exact value is taken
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
    whitener: Array  # of the design's terms: a point's leverage is the square of its image
    fitted: Array  # rows: the log density's departure from the normal, the coefficients' means, their log variances
    check: Check

    def __call__(self, z: Array) -> tuple[Array, Moments]:
        terms = self.whitener @ self.terms(z)
        found = self.fitted @ terms
        if (far := np.einsum("ib,ib->b", terms, terms) > _MOST_LEVERAGE).any():
            found[:, far] = _evaluate(self.exact, z[:, far])
        mean, log_variance = np.split(found[1:], 2)
        return found[0] - np.sum(z * z, axis=0) / 2, Moments(mean, np.exp(log_variance))


def fit_surrogate(exact: Exact, reported: Callable[[Array], Array], size: int, report: Report) -> Surrogate | None:
    """From the fewest exact values that are enough, or None."""
    spread = 1 + (_SPREAD - 1) / math.sqrt(size)
    design, batches, done = spread * lattice.normals(size, _COUNTS[-1]), [], 0
    directions = reported(np.eye(size)) - reported(-np.eye(size))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    for count in _COUNTS:
        degrees = [own for own in range(1, _MOST_DEGREE + 1) if _POINTS_PER_TERM * _Terms.count(size, own) <= count]
        if not degrees:
            continue
        report(f"fitting a polynomial to {count} values of the posterior")
        z, terms = design[:, :count], _Terms(degrees[-1], directions)
        batches.append(_evaluate(exact, z[:, done:]))
        known, done = np.hstack(batches), count
        if not np.isfinite(known).all():
            break
        weights = Points.from_logs(z, known[0] - np.sum(z * z, axis=0) / 2 * (1 - spread**-2)).weights
        # Points count by the root of their importance weight, so that the tails count too.
        root = (weights / weights.mean()) ** 0.25
        matrix = terms(z) * root
        scales, axes = np.linalg.eigh(matrix @ matrix.T)
        kept = scales > 1e-12 * scales[-1]
        whitener = (axes[:, kept] / np.sqrt(scales[kept])).T
        basis = whitener @ matrix
        fitted = (known * root) @ basis.T
        left_out = (known - fitted @ (whitener @ terms(z))) / (1 - np.sum(basis**2, axis=0))
        check = Assessment(reported(z), weights, count).under_errors(left_out[0])
        of_means, of_variances = np.split(left_out[1:], 2)
        in_sds = np.vstack([of_means / np.exp(np.split(known[1:], 2)[1] / 2), of_variances / 2])
        close = np.all(in_sds**2 @ weights <= _MOST_COEFFICIENT_MISS**2) and left_out[0] ** 2 @ weights <= _MOST_MISS**2
        if check.ok and close:
            return Surrogate(exact, terms, whitener, fitted, check)
    return None


def _evaluate(exact: Exact, z: Array) -> Array:
    log_density, moments = exact(z)
    variance = np.maximum(moments.variance, np.finfo(float).tiny)
    return np.vstack([log_density + np.sum(z * z, axis=0) / 2, moments.mean, np.log(variance)])
