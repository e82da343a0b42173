"""The family that docs/families.md adds, against SciPy's density summed over a grid."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import jointinla as ji


@pytest.fixture(scope="module")
def family():
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text(encoding="utf-8")
    namespace = {"ji": ji}
    exec(re.search(r"## Adding a family.*?```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    return namespace["InverseGaussian"]()


def law(eta, shape):
    return stats.invgauss(1 / shape, scale=shape * np.exp(eta))


def test_its_density_support_and_draws(family):
    y = np.array([0.1, 2, 30])
    np.testing.assert_allclose(family.log_density(y, 0.7, 3.0), law(0.7, 3.0).logpdf(y))
    with pytest.raises(ji.DataError, match="inverse_gaussian family, y must be above 0"):
        ji.build("y ~ 1", {"y": y - 2}, family=family)
    model = ji.build("y ~ 1", {"y": np.resize(y, 5000)}, family=family)
    draws = model.simulate({"y~Intercept": 0.7, "shape(y)": 3}, seed=0)["y"]
    assert stats.kstest(draws, law(0.7, 3.0).cdf).pvalue > 0.01


def test_its_posterior(family):
    y = law(0.7, 3.0).rvs(40, random_state=0)
    eta, log_shape = np.meshgrid(np.linspace(-0.3, 1.7, 150), np.linspace(-1, 3, 150))
    likelihood = law(eta[..., None], np.exp(log_shape)[..., None]).logpdf(y).sum(axis=2)
    weights = special.softmax(likelihood + stats.norm.logpdf(eta, 0, 2) + stats.norm.logpdf(log_shape, 0, 3))
    summary = ji.fit("y ~ 1", {"y": y}, family=family, priors={"y~Intercept": "normal(0, 2)"}).summary()
    for label, values in {"y~Intercept": eta, "shape(y)": np.exp(log_shape)}.items():
        mean = np.sum(weights * values)
        sd = np.sqrt(np.sum(weights * (values - mean) ** 2))
        assert summary.loc[label, ["mean", "sd"]].tolist() == pytest.approx([mean, sd], abs=0.1 * sd)


def test_a_density_alone_is_enough_for_the_criteria():
    class Counts(ji.Poisson):
        def log_density(self, y, eta):
            return super().log_density(y, eta)

    model = {"formula": "y ~ 1 + f(id)", "data": {"y": np.arange(60) % 7, "id": np.arange(60) % 14}}
    found = ji.fit(**model, family=Counts())
    np.testing.assert_allclose(found.criteria(), ji.fit(**model, family="poisson").criteria())
    assert found.loo()["pit"].isna().all()
    with pytest.raises(ji.ArgumentError, match="has no method cdf"):
        ji.plot.pit(found)


def test_a_gaussian_with_its_own_density_is_not_taken_for_normal_noise():
    class Wide(ji.Gaussian):
        def log_density(self, y, eta, sigma):
            return super().log_density(y, eta, 3 * sigma)

    model = "c(x, y) ~ t + f(id)", ji.datasets.simulated("jmm_large")
    wide, plain = (
        ji.fit(*model, family={"x": own}, time="t").association("y", "x", at=1) for own in (Wide(), "normal")
    )
    assert wide["mean"].item() == pytest.approx(plain["mean"].item(), abs=0.02)
