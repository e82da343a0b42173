"""Tables from posteriors whose coefficients are drawn together with theta, or skewed."""

from dataclasses import replace

import numpy as np
import pytest
from result_checks import STATISTICS, assert_describes
from scipy import integrate, stats

import jointinla as ji
from jointinla.engines.posterior import Moments, Points


class Below:
    """Reads the coefficients from the rows below theta."""

    cost = 1e-6

    def __init__(self, conditional, size):
        self.conditional, self.size = conditional, size

    def coefficient_root(self, theta):
        return theta[-self.size :], np.zeros((self.size, self.size, theta.shape[1]))

    def effects(self, theta):
        return self.conditional.effects(theta[: -self.size])


@pytest.fixture(scope="module")
def drawn(fits):
    fit = fits["scaled"]
    theta, weights = fit.posterior.draws
    mean, root = fit.posterior.conditional.coefficient_root(theta)
    values = mean + np.einsum("ijb,jb->ib", root, np.random.default_rng(0).normal(size=mean.shape))
    points, conditional = Points(np.vstack([theta, values]), weights), Below(fit.posterior.conditional, len(mean))
    return ji.Fit(fit.model, ji.Posterior(points, Moments(values, 0 * values), conditional, points, fit.diagnostics))


@pytest.fixture(scope="module")
def skewed(fits):
    fit = fits["scaled"]
    mean, variance, _ = fit.posterior.coefficients
    third = np.array([[0.8], [-0.5], [0.3], [-0.6]]) * variance**1.5
    return ji.Fit(fit.model, replace(fit.posterior, coefficients=Moments(mean, variance, third)))


@pytest.mark.parametrize(
    "table",
    [ji.Fit.summary, ji.Fit.covariance, lambda fit: fit.random, lambda fit: fit.combined("y")],
    ids=["summary", "covariance", "random", "combined"],
)
def test_drawn_coefficients_give_the_same_tables(fits, drawn, table):
    found, expected = table(drawn), table(fits["scaled"])
    gaps = (found[STATISTICS] - expected[STATISTICS]).abs().to_numpy()
    assert (gaps <= 0.15 * expected[["sd"]].to_numpy()).all()


@pytest.mark.parametrize("kind", ["drawn", "skewed"])
def test_samples_densities_and_tables_agree(kind, request):
    fit = request.getfixturevalue(kind)
    sample = fit.sample(40_000, seed=1)
    assert_describes(fit.fixed, sample[fit.fixed.index].T.to_numpy())
    sums = [sample[f"y~{term}"] + sample["scale(y~x)"] * sample[f"x~{term}"] for term in ("Intercept", "t")]
    assert_describes(fit.combined("y").iloc[:2], sums)
    x, density = fit.marginal("x~Intercept").T.to_numpy()
    levels = np.interp(
        fit.fixed.loc["x~Intercept", STATISTICS[2:]].tolist(), x[1:], integrate.cumulative_trapezoid(density, x)
    )
    np.testing.assert_allclose(levels, [0.025, 0.5, 0.975], atol=0.012)
    assert stats.skew(sample["x~Intercept"]) == pytest.approx(0.8 * (kind == "skewed"), abs=0.15)
