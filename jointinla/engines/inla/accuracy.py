"""The Monte Carlo errors of weighted draws, against the accuracy that the default integration works toward."""

from dataclasses import dataclass

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines import weighted
from jointinla.engines.posterior import Check, Moments, Points

# A quarter of the promise: each mean within 0.1 posterior sd, each sd within 10%, each 95% limit within 0.25 sd.
_TARGETS = np.array([0.025, 0.025, 0.0625, 0.0625])
_SLACK = 1.6  # a run that ends on its budget still passes with errors this many times the target
_MOST_STAND_IN_ERROR = 0.03
_TAILS = np.array([0.025, 0.975])
_WINDOW = 0.0125  # of probability, on each side of a quantile, for its density
_MOST_DISAGREEMENT = 4.5  # standard errors; exceeded by chance about once in 1,000 fits of 70 parameters
_MOST_PARETO_SHAPE = 0.5  # above it, the weights have no variance
_HARMLESS_WEIGHT = 0.002  # if no draw has more, the shape of the weights' tail cannot matter


@dataclass(frozen=True, eq=False)
class Integration:
    """The outcome of one way to integrate over theta."""

    method: str
    points: Points
    coefficients: Moments
    checks: list[Check]
    log_integral: float
    draws: Points | None = None  # if not the points


class Assessment:
    """Standard errors by the delta method. Draw `i` belongs to run `i % runs`, and only the runs are independent.

    `errors` has a row for each row of `values`, and columns for its mean, its sd and its two limits, in its sds.
    """

    def __init__(self, values: Array, weights: Array, runs: int) -> None:
        self._weights, self._runs = weights, runs
        with np.errstate(all="ignore"):  # degenerate weights give NaN, which fails every check
            mean, sd = weighted.mean_and_sd(values, weights)
            self._z = (values - mean[:, None]) / sd[:, None]
            levels = np.concatenate([_TAILS, _TAILS - _WINDOW, _TAILS + _WINDOW])
            self._limits, below, above = np.split(weighted.quantiles(self._z, weights, levels), 3, axis=1)
            self._sparsity = (above - below) / (2 * _WINDOW)
            errors = [self._standard_error(self._influence(slice(None), j), weights) for j in range(len(_TARGETS))]
        self.errors = np.nan_to_num(np.column_stack(errors), nan=np.inf)

    @property
    def shortfall(self) -> float:
        """How many times as many draws would reach the target."""
        return float(np.max(self.errors / _TARGETS) ** 2)

    def culprits(self, most: int) -> list[Array]:
        """For the statistics that are furthest over the target, each draw's part in their variance."""
        excess = (self.errors / _TARGETS).ravel()
        worst = [divmod(int(cell), len(_TARGETS)) for cell in np.argsort(-excess)[:most] if excess[cell] > 1]
        return [(self._influence(slice(row, row + 1), j)[0] * self._weights) ** 2 for row, j in worst]

    def checks(self) -> list[Check]:
        worst, limits = self.errors.max(axis=0), _SLACK * _TARGETS
        found = {"means": worst[0], "sds": worst[1], "95% limits": worst[2:].max()}
        return [
            Check(f"Monte Carlo error of the {name}, in posterior sds", float(error), round(float(limit), 3))
            for (name, error), limit in zip(found.items(), limits, strict=False)
        ]

    def agreement(self) -> Check:
        """The largest gap in a mean or a variance between the earlier and the later draws."""
        half, gaps = len(self._weights) // 2, []
        for quantity in (self._z, self._z**2):
            means, variances = [], []
            for own in (slice(half), slice(half, None)):
                share = self._weights[own] / self._weights[own].sum()
                means.append(quantity[:, own] @ share)
                variances.append(self._standard_error(quantity[:, own] - means[-1][:, None], share) ** 2)
            gaps.append(np.abs(means[0] - means[1]) / np.sqrt(variances[0] + variances[1]))
        return Check("gap between the halves of the run, in standard errors", float(np.max(gaps)), _MOST_DISAGREEMENT)

    @np.errstate(all="ignore")  # as in the errors themselves
    def under_errors(self, shares: Array) -> Check:
        """How far these changes to the weights would move the statistics: by their noise, or by a clear bias."""
        moves = []
        for j, target in enumerate(_TARGETS):
            influence = self._influence(slice(None), j)
            noise = influence**2 @ shares**2
            moves.append(np.sqrt(np.maximum(noise, (influence @ shares) ** 2 - 3 * noise)) * _TARGETS[0] / target)
        return Check("error from the polynomial, in posterior sds", float(np.max(moves)), _MOST_STAND_IN_ERROR)

    def _influence(self, rows: slice, statistic: int) -> Array:
        z, tail = self._z[rows], statistic - 2
        if tail < 0:
            return (z * z - 1) / 2 if statistic else z
        return np.asarray(((z <= self._limits[rows, [tail]]) - _TAILS[tail]) * self._sparsity[rows, [tail]])

    def _standard_error(self, influence: Array, weights: Array) -> Array:
        totals = np.einsum(
            "inr,nr->ir", influence.reshape(len(influence), -1, self._runs), weights.reshape(-1, self._runs)
        )
        return np.asarray(np.sqrt(np.einsum("ir,ir->i", totals, totals) * self._runs / (self._runs - 1)))


def weight_check(weights: Array) -> Check:
    """Weights with a heavy tail make standard errors too small."""
    if weights.max() <= _HARMLESS_WEIGHT:
        return Check("largest weight", float(weights.max()), _HARMLESS_WEIGHT)
    return Check("Pareto shape of the weights", weighted.pareto_shape(weights), _MOST_PARETO_SHAPE)
