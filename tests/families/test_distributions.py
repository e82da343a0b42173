"""Each family's distribution function and variance against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import jointinla as ji

ETA = np.linspace(-2.9, 2.6, 7)[:, None]
POSITIVE, COUNTS, TRIALS = np.array([1e-3, 0.4, 7, 90]), np.array([0.0, 1, 2, 17]), np.array([3.0, 1, 9, 17])
MEAN, SHARE = np.exp(ETA), special.expit(ETA)
SCORE = stats.beta(12 * SHARE, 12 * (1 - SHARE), 2, 42)
CASES = [
    (ji.Gaussian(), POSITIVE - 1, [1.7], stats.norm(ETA, 1.7)),
    (ji.Lognormal(), POSITIVE, [0.6], stats.lognorm(0.6, scale=MEAN)),
    (ji.StudentT(), POSITIVE - 1, [0.8, 3.5], stats.t(3.5, ETA, 0.8)),
    (ji.StudentT(), POSITIVE - 1, [0.8, 1.5], stats.t(1.5, ETA, 0.8)),
    (ji.Gamma(), POSITIVE, [2.5], stats.gamma(2.5, scale=MEAN / 2.5)),
    (ji.Beta(bounds=(2, 44)), np.array([2.3, 11, 30, 43.7]), [12.0], SCORE),
    (ji.Poisson(), COUNTS, [], stats.poisson(MEAN)),
    (ji.NegativeBinomial(), COUNTS, [0.7], stats.nbinom(0.7, 0.7 / (0.7 + MEAN))),
    (ji.Binomial(), np.array([COUNTS, TRIALS - COUNTS]), [], stats.binom(TRIALS, SHARE)),
    (ji.Bernoulli(link="probit"), np.array([[0.0, 1], [1, 0]]), [], stats.bernoulli(special.ndtr(ETA))),
]


@pytest.mark.parametrize(("family", "y", "parameters", "law"), CASES, ids=[case[0].name for case in CASES])
def test_against_scipy(family, y, parameters, law):
    values = y[0] if y.ndim > 1 else y
    expected = law.cdf(values - family.discrete), law.cdf(values)
    np.testing.assert_allclose(family.cdf(y, ETA, *parameters), expected, rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(*np.broadcast_arrays(family.variance(y, ETA, *parameters), law.var()))


def test_a_censored_row_gives_the_ends_of_its_interval():
    found = ji.Beta(bounds=(2, 44), censor=0.5).cdf(np.array([2, 2.4, 11, 43.5, 44]), ETA, 12.0)
    np.testing.assert_allclose(found, [SCORE.cdf([2, 2, 11, 43.5, 43.5]), SCORE.cdf([2.5, 2.5, 11, 44, 44])])


def test_a_new_density_inherits_neither():
    class Laplace(ji.Gaussian):
        name = "laplace"

        def log_density(self, y, eta, sigma):
            return -abs(y - eta) / sigma - np.log(2 * sigma)

    for method in (Laplace().cdf, Laplace().variance):
        with pytest.raises(ji.ArgumentError, match="the family 'laplace' lacks"):
            method(0.0, 0.0, 1.0)
