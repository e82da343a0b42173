"""Importance sampling of the straightened posterior, which adds draws where its measured error comes from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointinla.engines.inla import sobol
from jointinla.engines.inla.accuracy import Assessment, Integration, weight_check
from jointinla.engines.inla.basins import Basin
from jointinla.engines.posterior import Check, Moments, Points, Report
from jointinla.model.arrays import Array
from jointinla.model.model import Model

_RUNS = 16  # each stratum is cut into this many Sobol nets, whose spread measures the error
_LEAST_DRAWS, _MOST_DRAWS = 2048, 2**18
_MOST_DOUBLINGS = 3  # of the first draws: one for each further layer that the warp needed
_TARGETED = 3  # strata in each round
_LEAST_EFFICIENCY = 0.02
_WIDENING = 0.25  # of the proposal's sd in one dimension
_TAIL = 0.012  # a cubic term this large makes the tails heavier than exponential


@dataclass(frozen=True, eq=False)
class _Stratum:
    """Draws from one normal law."""

    basin: Basin
    centre: Array
    x: Array
    log_density: Array  # of the posterior at x
    theta: Array
    values: Array
    coefficients: Moments

    def __len__(self) -> int:
        return len(self.log_density)


class _Sample:
    def __init__(self, model: Model, report: Report) -> None:
        self._model, self._report = model, report
        self.strata: list[_Stratum] = []
        size = len(model.hyperparameters)
        self._width, self._tail = 1 + _WIDENING / math.sqrt(size), _TAIL * min(2, math.sqrt(12 / size))

    def __len__(self) -> int:
        return sum(map(len, self.strata))

    def draw(self, basin: Basin, centre: Array, count: int) -> None:
        self._report(f"importance sampling: {len(self) + count:,} draws")
        normals = sobol.normals(len(centre), count, seed=100 + len(self.strata))
        x = centre[:, None] + normals.reshape(len(centre), _RUNS, -1).mT.reshape(len(centre), -1)
        swell = self._tail * x * x
        theta, log_density, coefficients = basin.evaluate(self._width * x * (1 + swell))
        log_density += np.log((1 + 3 * swell).prod(axis=0))
        self.strata.append(_Stratum(basin, centre, x, log_density, theta, self._model.values(theta), coefficients))

    def points(self) -> Points:
        """Each draw is weighed against the mixture of all the strata in its basin."""
        log_weights = []
        for stratum in self.strata:
            peers = [peer for peer in self.strata if peer.basin is stratum.basin]
            centres = np.array([peer.centre for peer in peers])
            heights = np.exp(-0.5 * np.sum(centres**2, axis=1)) * [len(peer) for peer in peers]
            log_proposal = np.log(heights @ np.exp(centres @ stratum.x)) - 0.5 * np.sum(stratum.x**2, axis=0)
            log_weights.append(stratum.log_density - log_proposal)
        return Points.from_logs(np.hstack([stratum.theta for stratum in self.strata]), np.concatenate(log_weights))

    def source(self, blame: Array) -> tuple[Basin, Array]:
        """The basin and the place that most of `blame` comes from."""
        parts = np.split(blame, np.cumsum([len(stratum) for stratum in self.strata])[:-1])
        by_basin: dict[Basin, list[tuple[Array, Array]]] = {}
        for stratum, part in zip(self.strata, parts, strict=True):
            by_basin.setdefault(stratum.basin, []).append((stratum.x, part))
        basin = max(by_basin, key=lambda basin: sum(part.sum() for _, part in by_basin[basin]))
        total = sum(part.sum() for _, part in by_basin[basin])
        centre = np.sum([x @ part for x, part in by_basin[basin]], axis=0) / total
        noise = sum(part @ part for _, part in by_basin[basin]) / total**2
        return basin, centre * np.maximum(0, 1 - 2 * noise / (centre * centre + 1e-300))


def importance_sample(model: Model, basins: Sequence[Basin], report: Report) -> Integration:
    """If the weights degenerate, a check fails and the points are only fit to start chains from."""
    sample, origin = _Sample(model, report), np.zeros(len(model.hyperparameters))
    for basin in basins:
        sample.draw(basin, origin, _LEAST_DRAWS << int(np.clip(len(basin.warp.layers) - 1, 0, _MOST_DOUBLINGS)))
    while True:
        points, count = sample.points(), len(sample)
        assessment = Assessment(np.hstack([stratum.values for stratum in sample.strata]), points.weights, _RUNS)
        efficiency = Check("draws per effective draw", count / points.effective_size, 1 / _LEAST_EFFICIENCY)
        tail = weight_check(points.weights)
        if (tail.ok and assessment.shortfall <= 1) or not efficiency.ok or count >= _MOST_DRAWS:
            break
        aims = [sample.source(blame) for blame in assessment.culprits(_TARGETED) or [points.weights**4]]
        each = sobol.power_of_two(count / 6)
        for basin, centre in [*aims, (sample.source(points.weights**2)[0], origin)]:
            sample.draw(basin, centre, each)
    surrogates = [basin.surrogate.check for basin in basins if basin.surrogate]
    method = f"importance sampling{' on a polynomial' * bool(surrogates)}, {count:,} draws"
    coefficients = Moments(*np.concatenate([stratum.coefficients for stratum in sample.strata], axis=-1))
    return Integration(method, points, coefficients, [*surrogates, efficiency, tail, *assessment.checks()])
