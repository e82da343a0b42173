"""Adaptive importance sampling of theta, which goes on until its measured error is small."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointinla.engines.inla.accuracy import Assessment, Integration
from jointinla.engines.inla.mode import Mode
from jointinla.engines.inla.proposal import Proposal
from jointinla.engines.posterior import Check, Moments, Points, Report
from jointinla.engines.weighted import pareto_shape
from jointinla.model.arrays import Array
from jointinla.model.model import Model

Target = Callable[[Array], tuple[Array, Moments]]  # log p(y, theta), and the coefficients' moments

_PILOT, _ADAPTING, _STRIDE, _MOST_DRAWS = 2048, 4096, 256, 2**18
_LEAST_EFFECTIVE = 3_000
_GOOD_EFFICIENCY, _LEAST_EFFICIENCY = 0.5, 0.1
_MOST_ADAPTATIONS = 7
_MOST_PARETO_SHAPE = 0.7
_HARMLESS_WEIGHT = 0.002  # if no draw has more, the shape of the weights' tail cannot matter


@dataclass(frozen=True, eq=False)
class _Sample:
    """Draws from one proposal."""

    theta: Array
    log_weights: Array
    mean: Array
    variance: Array

    def __len__(self) -> int:
        return len(self.log_weights)

    def __add__(self, other: "_Sample") -> "_Sample":
        fields = "theta", "log_weights", "mean", "variance"
        return _Sample(*(np.concatenate([getattr(self, name), getattr(other, name)], axis=-1) for name in fields))

    @cached_property
    def points(self) -> Points:
        return Points.from_logs(self.theta, self.log_weights)

    @property
    def efficiency(self) -> float:
        return self.points.effective_size / len(self)


def importance_sample(model: Model, target: Target, modes: Sequence[Mode], report: Report) -> Integration:
    """If the weights degenerate, a check fails and the points are only fit to start chains from."""
    proposal = Proposal.around(modes)
    uniforms = proposal.uniforms()

    def draw(count: int) -> _Sample:
        report(f"importance sampling: {count} more draws")
        theta = proposal.draw(uniforms.take(count))
        log_density, moments = target(theta)
        theta[:, np.isneginf(log_density)] = modes[0].theta[:, None]  # no weight, but a value that is finite
        return _Sample(theta, log_density - proposal.log_density(theta), *moments)

    sample, earlier = draw(_PILOT), list[Points]()
    while True:
        assessment = None
        if sample.efficiency >= (_GOOD_EFFICIENCY if len(earlier) < 2 else _LEAST_EFFICIENCY):
            sample, assessment = _extend(model, sample, draw)
        checks = _checks(sample, assessment)
        hopeless = sample.points.effective_size < min(len(sample.theta) ** 2 / 8, len(sample) * _LEAST_EFFICIENCY)
        if (
            all(check.ok for check in checks)
            or len(earlier) == _MOST_ADAPTATIONS
            or (hopeless and len(earlier) != 1 and len(sample.theta) > 20)
        ):
            method = f"importance sampling, {len(sample):,} draws ({sample.points.effective_size:,.0f} effective)"
            return Integration(method, sample.points, Moments(sample.mean, sample.variance), checks)
        earlier.append(sample.points)
        proposal = proposal.refit(_pool(earlier), guarded=len(earlier) > 1)
        sample = draw(_ADAPTING)


def _extend(model: Model, sample: _Sample, draw: Callable[[int], _Sample]) -> tuple[_Sample, Assessment | None]:
    """Draw more until the errors meet the target, or until the weights show that the proposal misses something."""
    assessment, shortfall = None, _LEAST_EFFECTIVE / sample.points.effective_size
    while assessment is None or (shortfall > 1 and len(sample) < _MOST_DRAWS):
        if shortfall > 1:
            wanted = min(len(sample) * min(1.1 * shortfall, 3), _MOST_DRAWS) - len(sample)
            sample += draw(_STRIDE * math.ceil(wanted / _STRIDE))
        if not all(check.ok for check in _checks(sample, None)[:2]):
            return sample, None
        shortfall = _LEAST_EFFECTIVE / sample.points.effective_size
        if shortfall <= 1 or len(sample) >= _MOST_DRAWS:
            assessment = Assessment.of(model, sample.points, len(sample))
            shortfall = assessment.shortfall
    return sample, assessment


def _checks(sample: _Sample, assessment: Assessment | None) -> list[Check]:
    weights = sample.points.weights
    checks = [Check("draws per effective draw", 1 / sample.efficiency, 1 / _LEAST_EFFICIENCY)]
    if weights.max() <= _HARMLESS_WEIGHT:
        checks.append(Check("largest weight", weights.max(), _HARMLESS_WEIGHT))
    else:
        checks.append(Check("Pareto shape of the weights", pareto_shape(weights), _MOST_PARETO_SHAPE))
    return checks + (assessment.checks() if assessment else [Check("not assessed", 1, 0)])


def _pool(rounds: Sequence[Points]) -> Points:
    weights = np.concatenate([points.weights * points.effective_size for points in rounds])
    return Points(np.hstack([points.theta for points in rounds]), weights / weights.sum())
