"""The importance sampler's proposal: a mixture of Student t laws, drawn through a Sobol sequence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from jointinla.engines.inla.mode import Mode
from jointinla.engines.posterior import Points
from jointinla.model.arrays import Array

_EM_STEPS = 5
_EM_POINTS = 3_000
_GUARD_SHARE, _GUARD_WIDTH = 0.1, 1.4  # a wide component that bounds the weights where the others are thin


class Uniforms:
    """A scrambled Sobol sequence with a fixed seed, so that results repeat."""

    def __init__(self, dimensions: int) -> None:
        from scipy.stats import qmc  # slow to import, and `ji.build` does not need it

        self._sequence = qmc.Sobol(dimensions, rng=np.random.default_rng(0))

    def take(self, count: int) -> Array:
        """The first count must be a power of two."""
        return np.ascontiguousarray(self._sequence.random(count).T) + 2.0**-31


def standard_normals(dimensions: int, count: int) -> Array:
    return np.asarray(ndtri(Uniforms(dimensions).take(count)))


@dataclass(frozen=True, eq=False)
class Proposal:
    shares: Array
    centres: Array  # component, coordinate
    roots: Array  # component, then the Cholesky factor of its scale matrix

    @staticmethod
    def around(modes: Sequence[Mode]) -> "Proposal":
        masses = np.array([mode.log_mass for mode in modes])
        shares = np.exp(masses - masses.max()) + 0.05
        return Proposal(shares / shares.sum(), np.array([m.theta for m in modes]), np.array([m.root for m in modes]))

    @property
    def df(self) -> int:
        """Even, and large enough that the shared scale does not spread the weights in many dimensions."""
        return 2 * max(5, self.centres.shape[1] // 2)

    def uniforms(self) -> Uniforms:
        return Uniforms(self.centres.shape[1] + 1 + self.df // 2)

    def draw(self, uniforms: Array) -> Array:
        size = self.centres.shape[1]
        chi_square = -2 * np.log(uniforms[size + 1 :]).sum(axis=0)
        z = ndtri(uniforms[:size]) * np.sqrt(self.df / chi_square)
        theta = self.centres[0][:, None] + self.roots[0] @ z
        component = np.searchsorted(np.cumsum(self.shares)[:-1], uniforms[size])
        for j in range(1, len(self.shares)):
            own = np.flatnonzero(component == j)
            theta[:, own] = self.centres[j][:, None] + self.roots[j] @ z[:, own]
        return np.asarray(theta)

    def log_density(self, theta: Array) -> Array:
        """Up to a constant."""
        logs = self._log_components(theta)
        top = logs.max(axis=0)
        return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0)))

    def refit(self, points: Points, guarded: bool) -> "Proposal":
        """Add a component where the weights are largest, and fit all to the points by EM.

        `guarded` says that this proposal's last component is the wide one, which is replaced and not fitted.
        """
        size = self.centres.shape[1]
        kept = slice(len(self.shares) - guarded)
        heaviest = points.theta[:, points.weights.argmax()]
        capped = np.minimum(points.weights, 1 / np.sqrt(len(points.weights)))  # no single draw decides the fit
        theta, weights = Points(points.theta, capped / capped.sum()).thinned(_EM_POINTS)
        effective = min(_EM_POINTS, capped.sum() ** 2 / (capped @ capped))
        proposal = Proposal(
            np.append(0.85 * self.shares[kept], 0.15),
            np.vstack([self.centres[kept], (heaviest + theta @ weights) / 2]),
            np.concatenate([self.roots[kept], self.roots[:1]]),
        )
        before = proposal.roots @ proposal.roots.swapaxes(1, 2)
        for _ in range(_EM_STEPS):
            logs = proposal._log_components(theta)
            belonging = np.exp(logs - logs.max(axis=0))
            belonging = belonging * (weights / belonging.sum(axis=0)) + 1e-9 * weights
            shares = belonging.sum(axis=1)
            centres, spreads = zip(*(Points(theta, own).moments() for own in belonging / shares[:, None]), strict=True)
            trust = (shares * effective / (shares * effective + 2 * size))[:, None, None]
            proposal = Proposal(shares, np.array(centres), np.linalg.cholesky(trust * spreads + (1 - trust) * before))
        mean = proposal.shares @ proposal.centres
        apart = (proposal.centres - mean)[:, :, None]
        spread = np.tensordot(proposal.shares, proposal.roots @ proposal.roots.mT + apart @ apart.mT, 1)
        shares = np.maximum(proposal.shares, 0.02)
        return Proposal(
            np.append((1 - _GUARD_SHARE) * shares / shares.sum(), _GUARD_SHARE),
            np.vstack([proposal.centres, mean]),
            np.concatenate([proposal.roots * np.sqrt(1 - 1 / self.df), [_GUARD_WIDTH * np.linalg.cholesky(spread)]]),
        )

    def _log_components(self, theta: Array) -> Array:
        logs = np.empty((len(self.shares), theta.shape[1]))
        for j, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            z = np.linalg.inv(root) @ (theta - centre[:, None])
            distance = np.log1p(np.einsum("ij,ij->j", z, z) / self.df)
            logs[j] = np.log(self.shares[j]) - np.log(np.diag(root)).sum() - (self.df + len(z)) / 2 * distance
        return logs
