"""Quantiles and densities of awkward posteriors, against root finding and known laws."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from jointinla.engines.posterior import Moments
from jointinla.model.parameters import Parameter
from jointinla.results.summaries import marginals, statistics

SHAPES = {
    "alike": lambda rng, n: (1e6 + 0.1 * rng.normal(size=n), np.exp(0.1 * rng.normal(size=n))),
    "heavy tails": lambda rng, n: (np.zeros(n), np.exp(rng.normal(size=n))),
    "skewed": lambda rng, n: (rng.exponential(size=n), np.full(n, 0.2)),
    "two peaks": lambda rng, n: (np.where(rng.random(n) < 0.3, 6.0, 0.0), rng.uniform(0.5, 1, n)),
}


@pytest.mark.parametrize("size", [1, 50, 10_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_mixtures_of_normals(shape, size):
    rng = np.random.default_rng(2)
    (means, sds), weights = SHAPES[shape](rng, size), rng.dirichlet(np.ones(size))
    mean = means @ weights
    sd = np.sqrt(((means - mean) ** 2 + sds**2) @ weights)
    limits = [
        optimize.brentq(lambda x, p: stats.norm.cdf(x, means, sds) @ weights - p, mean - 9 * sd, mean + 9 * sd, level)
        for level in (0.025, 0.5, 0.975)
    ]
    found = statistics.of_mixture(Moments(np.array([means, -means]), np.array([sds, sds]) ** 2), weights)
    expected = [[mean, sd, *limits], [-mean, sd, *np.negative(limits[::-1])]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.003 * sd)

    x, density = marginals.mixture_density(Moments(means[None], sds[None] ** 2), weights)
    exact = stats.norm.pdf(x[:, None], means, sds) @ weights
    assert integrate.trapezoid(np.abs(density - exact), x) < 0.005
    assert integrate.trapezoid(density, x) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("size", [1, 50, 3000])
@pytest.mark.parametrize("law", [stats.lognorm(0.05), stats.lognorm(0.3), stats.lognorm(0.7), stats.gamma(4)])
@pytest.mark.parametrize("sign", [1, -1])
def test_mixtures_of_skewed_laws(law, size, sign):
    rng, (mean, variance, skewness) = np.random.default_rng(3), law.stats("mvs")
    shifts, weights = 0.5 * law.std() * rng.normal(size=size), rng.dirichlet(np.ones(size))
    ones, tolerance = np.ones((1, size)), 0.06 if law.dist.name == "gamma" else 0.005
    moments = Moments(sign * (mean + shifts[None]), variance * ones, sign * skewness * variance**1.5 * ones)
    limits = [optimize.brentq(lambda x, p: law.cdf(x - shifts) @ weights - p, -99, 99, p) for p in (0.025, 0.5, 0.975)]
    found = statistics.of_mixture(moments, weights)[0, 2:]
    np.testing.assert_allclose(found, np.sort(sign * np.array(limits)), rtol=0, atol=tolerance * law.std())

    x, density = marginals.mixture_density(moments, weights)
    assert integrate.trapezoid(np.abs(density - law.pdf(sign * x[:, None] - shifts) @ weights), x) < 2 * tolerance
    assert integrate.trapezoid(density, x) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(
    ("kind", "law"),
    [
        ("scale", stats.norm(-3, 1e-4)),
        ("sd", stats.halfnorm()),
        ("sd", stats.halfcauchy()),
        ("family", stats.lognorm(0.5)),
        ("cor", stats.beta(4, 1, -1, 2)),
    ],
)
def test_smoothed_densities_keep_their_range_and_resolve_long_tails(kind, law):
    values = law.ppf((np.arange(20_000) + 0.5) / 20_000)
    x, density = marginals.smoothed_density(values, np.full(20_000, 1 / 20_000), Parameter("", kind, "", "").domain)
    assert law.support()[0] <= x[0] < x[-1] <= law.support()[1]
    assert integrate.trapezoid(np.abs(density - law.pdf(x)), x) < 0.05
    assert integrate.trapezoid(density, x) == pytest.approx(1, abs=0.01)
