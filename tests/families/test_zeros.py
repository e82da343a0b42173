"""Zero-inflated and hurdle counts, and the t of variance 1, against SciPy's laws."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji

COUNTS = np.arange(400.0)


def chances(y, eta, hurdle, zero, size=None):
    law = stats.poisson(np.exp(eta)) if size is None else stats.nbinom(size, size / (size + np.exp(eta)))
    return zero * (y == 0) + (1 - zero) * law.pmf(y) * ((y > 0) / law.sf(0) if hurdle else 1)


@pytest.mark.parametrize("eta", [-9, -1, 2])
@pytest.mark.parametrize("hurdle", [False, True])
@pytest.mark.parametrize("size", [None, 1.5])
def test_the_law(size, hurdle, eta):
    family = (ji.ZeroInflatedNegativeBinomial if size else ji.ZeroInflatedPoisson)(hurdle=hurdle)
    parameters, expected = [size, 0.3] if size else [0.3], chances(COUNTS, eta, hurdle, 0.3, size)
    np.testing.assert_allclose(np.exp(family.log_density(COUNTS, eta, *parameters)), expected, 1e-8, 1e-200)
    below, up_to = family.cdf(COUNTS, eta, *parameters)
    np.testing.assert_allclose([up_to, up_to - below], [np.cumsum(expected), expected], atol=1e-9)
    mean = COUNTS @ expected
    moments = family.mean(eta, *parameters), family.variance(0, eta, *parameters)
    assert moments == pytest.approx((mean, (COUNTS - mean) ** 2 @ expected))
    draws = family.sample(np.zeros(4000), np.full(4000, eta), parameters, np.random.default_rng(0))
    assert np.abs(np.mean(draws[:, None] <= COUNTS[:40], axis=0) - up_to[:40]).max() < 0.03


@pytest.mark.parametrize(("hurdle", "solver"), [(False, "auto"), (False, "sparse"), (True, "auto")])
def test_a_posterior_with_random_effects_against_a_grid(hurdle, solver):
    """A subject with only zeros has two explanations, and a density that is not log-concave."""
    rng, family = np.random.default_rng(3), ji.ZeroInflatedPoisson(hurdle=hurdle)
    y = family.sample(np.zeros(150), rng.normal(1.5, 0.8, 50).repeat(3), [0.35], rng).reshape(50, 3)
    means, zeros, nodes = np.linspace(0.6, 2.4, 31), np.linspace(0.15, 0.6, 31), np.linspace(-4, 7, 220)
    by_subject = chances(y[..., None], nodes, hurdle, zeros[:, None, None, None]).prod(axis=2)
    logs = np.log(by_subject @ stats.norm.pdf(nodes[:, None], means, 0.8) * 11 / 219).sum(axis=1)
    logs += stats.norm.logpdf(means, 0, 3)
    data, priors = {"y": y.ravel(), "id": np.arange(150) // 3}, {"y~*": "normal(0, 3)"}
    formula = "y ~ f(id, fixed=TRUE, initial=-2 * log(0.8))"
    fit = ji.fit(formula, data, family=family, priors=priors, engine=ji.INLA(solver=solver))
    for (_, row), values in zip(fit.summary().iterrows(), np.meshgrid(means, zeros), strict=True):
        mean = np.sum(special.softmax(logs) * values)
        sd = np.sqrt(np.sum(special.softmax(logs) * (values - mean) ** 2))
        assert [row["mean"], row["sd"]] == pytest.approx([mean, sd], abs=0.08 * sd)
    assert fit.posterior.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(0.06 * 0.015), abs=0.3)


def test_recovery_and_prediction_of_a_hurdle():
    rng, family = np.random.default_rng(4), ji.ZeroInflatedNegativeBinomial(hurdle=True)
    x = rng.normal(size=800)
    data = pd.DataFrame({"x": x, "y": family.sample(x, 1 + 0.8 * x, [2, 0.4], rng)})
    fit = ji.fit("y ~ x", data, family="zeroinflatednbinomial0")
    summary, draws = fit.summary(), fit.sample(4000, seed=0).to_numpy()
    assert (abs(summary["mean"] - [1, 0.8, 2, 0.4]) < 3 * summary["sd"]).all()
    each = chances(COUNTS[:60, None], draws[:, 0] - 2 * draws[:, 1], True, draws[:, 3], draws[:, 2])
    means, new = COUNTS[:60] @ each, {"x": [-2.0]}
    assert fit.predict(new)[["mean", "sd"]].iloc[0].tolist() == pytest.approx([means.mean(), means.std()], abs=0.004)
    quantiles = np.searchsorted(np.cumsum(each.mean(axis=1)), [0.025, 0.5, 0.975])
    assert fit.predict(new, kind="observation").iloc[0, -3:].tolist() == quantiles.tolist()
    assert stats.kstest(fit.loo()["uniform_pit"], "uniform").pvalue > 0.01


def test_a_t_of_unit_variance():
    family, law, y = ji.StudentT(unit_variance=True), stats.t(5, 1, 2 * np.sqrt(3 / 5)), np.array([-4.0, 2])
    assert family.log_density(y, 1, 2, 5) == pytest.approx(law.logpdf(y))
    assert family.cdf(y, 1, 2, 5)[1] == pytest.approx(law.cdf(y))
    assert family.variance(y, 1, 2, 5) == pytest.approx(4)
    summary = ji.fit("y ~ 1", {"y": law.rvs(1000, 0)}, family=family, default_priors="rinla").summary()
    assert (abs(summary["mean"] - [1, 2, 5]) < 3 * summary["sd"]).all()
