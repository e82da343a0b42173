"""Importance sampling of the straightened posterior, which adds draws where its measured error comes from."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.inla.accuracy import Assessment, Integration, weight_check
from jointinla.engines.inla.basins import Basin
from jointinla.engines.inla.strata import RUNS, Strata
from jointinla.engines.posterior import Moments, Points, Report
from jointinla.engines.weighted import efficiency

_LEAST_DRAWS, _MOST_DRAWS = 2048, 2**18
_MOST_DOUBLINGS = 2  # of the first draws: one for each further layer that the warp needed
_BUDGET = 30.0  # seconds, by the target's own estimate, after which Hamiltonian moves are the better bet
_CHAIN_DRAWS = 2**15  # those moves cost at least as much as so many exact values
_GAIN = 4  # how many times fewer draws than foreseen may do, since they are aimed
_TARGETED = 3  # strata in each round
_HOPELESS = 0.08  # the efficiency below which Hamiltonian moves are quicker


def importance_sample(basins: Sequence[Basin], report: Report) -> Integration:
    """If the weights degenerate, a check fails and the points are only fit to start chains from."""
    samples = [Strata(basin) for basin in basins]
    for sample in samples:
        report("importance sampling")
        sample.spread(_LEAST_DRAWS << int(np.clip(len(sample.basin.warp.layers) - 1, 0, _MOST_DOUBLINGS)))
    while True:
        strata = [stratum for sample in samples for stratum in sample.strata]
        log_weights = np.concatenate([sample.log_weights() for sample in samples])
        points, count = (
            Points.from_logs(np.hstack([stratum.theta for stratum in strata]), log_weights),
            len(log_weights),
        )
        assessment = Assessment(np.hstack([stratum.values for stratum in strata]), points.weights, RUNS)
        tail = weight_check(points.weights)
        seconds = sum(basin.seconds for basin in basins) * max(1, assessment.shortfall / _GAIN)
        spent = count >= _MOST_DRAWS or seconds > max(_BUDGET, _CHAIN_DRAWS * basins[0].target.cost)
        if (tail.ok and assessment.shortfall <= 1) or spent or efficiency(log_weights) < _HOPELESS:
            break
        report(f"importance sampling: adding to {count:,} draws")
        each = lattice.power_of_two(count / 6)
        culprits = [_source(samples, blame) for blame in assessment.culprits(_TARGETED) or [points.weights**4]]
        widest, _ = _source(samples, points.weights**2)
        for sample, centre in [(sample, sample.centre_of(blame)) for sample, blame in culprits]:
            sample.aim(centre, each)
        widest.spread(each)
    surrogates = [basin.surrogate.check for basin in basins if basin.surrogate]
    method = "importance sampling" + " on a polynomial" * bool(surrogates)
    method += f", {count:,} draws ({points.effective_size:,.0f} effective)"
    by_moment = zip(*(stratum.coefficients for stratum in strata), strict=True)
    coefficients = Moments(*(np.hstack(parts) for parts in by_moment if parts[0] is not None))
    return Integration(
        method, points, coefficients, [*surrogates, tail, *assessment.checks()], float(logsumexp(log_weights))
    )


def _source(samples: Sequence[Strata], blame: Array) -> tuple[Strata, Array]:
    """The basin that holds the most of `blame`, with its own part of it."""
    parts = np.split(blame, np.cumsum([len(sample) for sample in samples])[:-1])
    return max(zip(samples, parts, strict=True), key=lambda pair: pair[1].sum())
