"""Draws from the prior against SciPy's laws."""

import numpy as np
import pytest
from scipy import stats

import jointinla as ji
from jointinla.compiler import prior_draws
from jointinla.model.effects import sds_and_correlations

SLEEP = ji.datasets.sleepstudy()


def assert_law(values, law):
    assert stats.kstest(values, law.cdf).pvalue > 0.002


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("normal(1, 2)", stats.truncnorm(-0.5, np.inf, 1, 2)),
        ("half_normal(2)", stats.halfnorm(0, 2)),
        ("half_cauchy(2)", stats.halfcauchy(0, 2)),
        ("lognormal(0, 2)", stats.lognorm(2)),
        ("gamma(3, 2)", stats.gamma(3, scale=0.5)),
        ("exponential(2)", stats.expon(scale=0.5)),
        ("precision_gamma(3, 2)", stats.gengamma(3, -2, scale=2**0.5)),
    ],
)
def test_a_scalar(prior, law):
    model = ji.build("Reaction ~ 1", SLEEP, priors={"sigma(*)": prior}).model
    assert_law(prior_draws.draw_prior(model, 3000, np.random.default_rng(0))[0][0], law)


def test_covariances():
    rng, priors = np.random.default_rng(0), {"cor(*)": "lkj(3)", "sd(*)": "exponential(1)"}
    block = ji.build("Reaction ~ f(Subject, ~ poly(Days, 2))", SLEEP, priors=priors).model.effects[0]
    values = sds_and_correlations(prior_draws._roots(block, 4000, rng))
    for own, law in zip(values, [stats.expon] * 3 + [stats.beta(3.5, 3.5, -1, 2)] * 3, strict=True):
        assert_law(own, law)
    block = ji.build('Reaction ~ f(Subject, ~ Days, model="iid2d", param=c(9, 2, 5, 1))', SLEEP).model.effects[0]
    root = prior_draws._roots(block, 20_000, rng)
    np.testing.assert_allclose(np.einsum("ikd,jkd->ij", root, root) / 20_000, block.prior.scale / 6, rtol=0.05)


def test_responses():
    priors = {"*~Intercept": "normal(5, 2)", "*~Days": "normal(1, 0.5)", "s*": "lognormal(1, 1e-4)"}
    draws = ji.build("Reaction ~ Days + f(Subject)", SLEEP, priors=priors).simulate_prior(3000, seed=0)
    assert_law(draws.loc[("Reaction", 4)], stats.norm(9, np.sqrt(4 + 4 + 2 * np.e**2)))


def test_wild_draws_are_infinite_and_flat_priors_are_refused():
    epil = ji.datasets.epil()
    draws = ji.build("y ~ lbase", epil, family="negbin", priors={"y~*": "normal(0, 30)"}).simulate_prior(50, 0)
    assert 0.05 < np.isinf(draws.to_numpy()).mean() < 0.5
    with pytest.raises(ji.ArgumentError, match="'y~Intercept' is flat"):
        ji.build("y ~ lbase", epil, default_priors="rinla").simulate_prior()
