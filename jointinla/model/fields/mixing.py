"""The penalised-complexity prior on the share of a BYM2 field's variance that is spatial (Riebler et al., 2016)."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from scipy import sparse
from scipy.special import expit, logit

from jointinla.algebra.arrays import Array
from jointinla.algebra.forms import Forms
from jointinla.algebra.solvers.general import SparseSolver
from jointinla.model.domains import Domain
from jointinla.model.fields.intrinsic import Scaled
from jointinla.model.fields.margin import Margin
from jointinla.model.priors import Prior

_CUT = 12.0  # of the log odds. Beyond it, the prior would hold much of its mass at a share that rounds to 1.
_POINTS = 32
PHI = Domain(0, float(expit(_CUT)))


@dataclass(frozen=True, eq=False)
class PCMixing(Prior):
    """The distance from independent effects is exponential, and `P(phi < limit) = chance` before the cut at `PHI`."""

    name = "pc_mixing"
    limit: float
    chance: float
    spatial: Scaled = field(repr=False)

    def __post_init__(self) -> None:
        if not (0 < self.limit < PHI.high and 0 < self.chance < 1):
            raise ValueError("its limit and its chance must lie between 0 and 1")

    def __str__(self) -> str:
        return f"{self.name}({self.limit:.4g}, {self.chance:.4g})"

    def mass(self, domain: Domain) -> float:
        return 1.0

    def log_density(self, value: Array) -> tuple[Array, Array]:
        (curve, slope), odds = self._curves, logit(value)
        inside = np.clip(odds, *curve.domain)  # below the curve, the distance is proportional to the odds
        rest = value * (1 - value)
        of_odds = np.where(odds < inside, 1, slope(inside))
        return curve(inside) + odds - inside - np.log(rest), (of_odds - 1 + 2 * value) / rest

    @cached_property
    def _curves(self) -> tuple[Chebyshev, Chebyshev]:
        """The log density of the log odds, and its derivative."""
        ends = -6 - math.log(self.spatial.size) / 2, _CUT
        odds = np.mean(ends) + chebyshev.chebpts2(_POINTS - 1) * np.ptp(ends) / 2
        distance, slope = _distances(self.spatial, np.append(expit(odds), self.limit))
        rate = -math.log1p(-self.chance) / distance[-1]
        logs = np.log(rate * slope) - rate * distance - np.log(-np.expm1(-rate * distance[-2]))
        curve = Chebyshev.fit(odds, logs[:-1], len(odds) - 1, ends)
        return curve, curve.deriv()


def _distances(spatial: Scaled, phi: Array) -> tuple[Array, Array]:
    """The root of twice the divergence from `phi = 0`, and its derivative in the log odds.

    The covariance is `(1 - phi) I + phi R^+`. Its determinant and trace come from the sparse `(1 - phi) R + phi I`.
    """
    size, null = spatial.size, len(spatial.pins)
    forms = Forms.of_matrices([*spatial.matrices, sparse.eye_array(size)])
    solver = SparseSolver(forms, size, 0)
    log_integral, (of_structure, _) = solver.integrate(np.array([1 - phi, phi]), solver.prepare(forms))
    excess = spatial.variances().sum() - size
    log_det = -2 * log_integral - _log_pseudo_determinant(spatial) + null * np.log((1 - phi) / phi)
    distance = np.sqrt(phi * excess - log_det)
    rise = excess - (size - of_structure - null / (1 - phi)) / phi
    return distance, rise * phi * (1 - phi) / (2 * distance)


def _log_pseudo_determinant(spatial: Scaled) -> Array:
    return Margin(spatial, [None]).log_det_and_least(np.ones((1, 1)))[0]
