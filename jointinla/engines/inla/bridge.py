"""The integral of a density that has been sampled, by bridge sampling (Meng and Wong, 1996)."""

import numpy as np
from scipy.special import expit

from jointinla.engines import lattice
from jointinla.engines.posterior import Points
from jointinla.engines.target import Target
from jointinla.model.priors import LOG_2PI

_DRAWS = 2048
_STEPS = 60


def log_integral(target: Target, points: Points) -> float:
    """The bridge leads to the normal law with the draws' mean and covariance."""
    mean, covariance = points.moments()
    root, own = np.linalg.cholesky(covariance), points.theta[:, :: max(1, len(points.weights) // _DRAWS)][:, :_DRAWS]
    normals = lattice.normals(len(mean), _DRAWS)[:, : own.shape[1]]
    z = np.hstack([np.linalg.solve(root, own - mean[:, None]), normals])
    ratios = target.log_density(mean[:, None] + root @ z) + (np.sum(z * z, axis=0) + len(z) * LOG_2PI) / 2
    of_draws, of_normals = np.split(ratios + np.log(np.diag(root)).sum(), 2)
    found = float(np.median(of_draws))
    for _ in range(_STEPS):
        found += np.log(expit(of_normals - found).sum() / expit(found - of_draws).sum())
    return found
