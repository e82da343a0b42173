"""Priors on a covariance matrix.

Each log density is with respect to the matrix's entries, and has the form `det_power * log det + rest(root)`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import multigammaln

from jointinla.algebra.arrays import Array, product, transform, transpose
from jointinla.model.priors import LKJ, PrecisionGamma, Prior, SampleCorrelation, positive_log_density

Rest = tuple[Array, Callable[[], Array]]  # the value, and its gradient with respect to the root on demand


@dataclass(frozen=True, eq=False)
class Wishart:
    """R-INLA's Wishart on the precision W, proportional to |W|^((df - k - 1) / 2) exp(-tr(scale W) / 2)."""

    df: float
    scale: Array

    @property
    def det_power(self) -> float:
        return -(self.df + len(self.scale) + 1) / 2

    def rest(self, root: Array, inverse: Callable[[], Array]) -> Rest:
        size, whitener = len(self.scale), transpose(inverse())
        constant = self.df / 2 * np.linalg.slogdet(self.scale / 2)[1] - multigammaln(self.df / 2, size)
        scaled = transform(self.scale, whitener)
        value = constant - 0.5 * np.einsum("ijb,ijb->b", scaled, whitener)
        return value, lambda: product(whitener, product(transpose(whitener), scaled))

    def marginals(self) -> list[Prior]:
        """Of each standard deviation, and then of each correlation."""
        size, spread = len(self.scale), np.sqrt(np.diag(self.scale))
        centres = (self.scale / np.outer(spread, spread))[np.triu_indices(size, 1)]
        sds = [PrecisionGamma((self.df - size + 1) / 2, own**2 / 2) for own in spread]
        return [*sds, *(SampleCorrelation(self.df - size + 2, centre) for centre in centres)]

    def __str__(self) -> str:
        entries = [*np.diag(self.scale), *self.scale[np.triu_indices(len(self.scale), 1)]]
        identity = np.array_equal(self.scale, np.eye(len(self.scale)))
        return f"wishart({self.df:.4g}, {'I' if identity else ', '.join(f'{entry:.4g}' for entry in entries)})"


@dataclass(frozen=True)
class Separation:
    """Independent priors on the standard deviations, and LKJ on the correlations."""

    sds: tuple[Prior, ...]
    correlation: LKJ

    @property
    def det_power(self) -> float:
        return self.correlation.eta - 1

    def rest(self, root: Array, inverse: Callable[[], Array]) -> Rest:
        size = len(self.sds)
        variance = np.einsum("ijb,ijb->ib", root, root)
        sd = np.sqrt(variance)
        density, slope = np.stack([positive_log_density(*pair) for pair in zip(self.sds, sd, strict=True)], axis=1)
        # From log sds and correlations to the entries, and from det(correlation) to det(covariance).
        power = size + 1 + 2 * self.det_power
        constant = size * math.log(2) + self.correlation.log_normaliser(size)
        value = (density - power * np.log(sd)).sum(axis=0) - constant
        return value, lambda: root * ((slope - power) / variance)[:, None]

    def marginals(self) -> list[Prior]:
        """Of each standard deviation, and then of each correlation."""
        size = len(self.sds)
        return [*self.sds, *[SampleCorrelation(2 * self.correlation.eta + size - 1, 0)] * math.comb(size, 2)]


CovariancePrior = Wishart | Separation
