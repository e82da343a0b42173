"""The Laplace step with sites, its strategies, and expectation propagation, against dense algebra and sampling."""

import dense
import numpy as np
import pytest
from mixed_models import MODELS, around, build, visits

import jointinla as ji
from jointinla.engines.field import GaussianField
from jointinla.engines.posterior import Points
from jointinla.engines.sites.propagation import Propagation
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.strategies import STRATEGIES, Corrected

both_solvers = pytest.mark.parametrize("solver", ["arrow", "sparse"])


def crossed():
    data = visits([4] * 6, seed=1).assign(rater=np.arange(24) % 4)
    return ji.build("sick ~ t + f(id) + f(rater)", data, family="bernoulli").model


@both_solvers
@pytest.mark.parametrize("name", [*MODELS, "crossed"])
def test_density_and_moments_equal_a_dense_laplace_approximation(name, solver):
    model = crossed() if name == "crossed" else build(name)
    laplace, thetas = SiteLaplace(GaussianField(model), solver), around(model.initial())
    (log_density, coefficients), effects = laplace.coefficients(thetas), laplace.effects(thetas)
    for j, theta in enumerate(thetas.T):
        joint = dense.Joint(model, theta)
        total, mode, covariance = joint.laplace()
        assert name != "outliers" or joint.derivatives(mode)[1].min() < 0
        assert log_density[j] == pytest.approx(total, abs=1e-4)
        assert np.append(coefficients.mean[:, j], effects.mean[:, j]) == pytest.approx(mode, abs=1e-4)
        variance = np.append(coefficients.variance[:, j], effects.variance[:, j])
        assert variance == pytest.approx(np.diag(covariance), rel=1e-4)


@both_solvers
@pytest.mark.parametrize("name", [name for name in MODELS if name != "no effects"])
def test_gradient_equals_differences(name, solver):
    laplace = SiteLaplace(GaussianField(build(name)), solver)
    thetas = around(laplace.initial())
    expected = dense.differences(laplace.log_density, thetas, 1e-3)
    assert laplace.gradient(thetas)[1] == pytest.approx(expected, abs=1e-3)


@both_solvers
def test_each_strategy_comes_closer_to_the_true_marginals(solver):
    model = ji.build("count ~ t + f(id)", visits([3] * 5, seed=2), family="poisson").model
    laplace, theta = SiteLaplace(GaussianField(model), solver), model.initial()[:, None]
    _, mean, sd, skewness = dense.Joint(model, theta[:, 0]).sampled()

    def errors(strategy):
        corrected = Corrected(laplace, STRATEGIES[strategy], Points(theta, np.ones(1)))
        parts = corrected.coefficients(theta, laplace.coefficients(theta)[1]), corrected.effects(theta)
        found, variance, third = np.concatenate(parts, axis=1)[..., 0]
        return np.abs([(found - mean) / sd, np.sqrt(variance) / sd - 1, third / variance**1.5 - skewness]).max(axis=1)

    gaussian, simplified, full = map(errors, ["gaussian", "simplified_laplace", "laplace"])
    assert (gaussian[[0, 2]] > 0.1).all()
    assert (simplified < [0.02, 0.05, 0.04]).all()
    assert (full < [0.02, 0.01, 0.04]).all()


@both_solvers
def test_expectation_propagation_mends_the_laplace_approximation_of_a_crossed_model(solver):
    model = crossed()
    laplace, theta = SiteLaplace(GaussianField(model), solver), np.full((2, 1), 0.3)
    total, mean, sd, _ = dense.Joint(model, theta[:, 0]).sampled()
    propagated = laplace.by(Propagation)
    log_density, coefficients = propagated.coefficients(theta)
    assert abs(laplace.log_density(theta) - total) > 0.15
    assert log_density == pytest.approx(total, abs=0.04)
    assert (np.append(coefficients.mean, propagated.effects(theta).mean) - mean) / sd == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("name", ["intercept", "joint", "copy", "censored"])
def test_gradient_of_expectation_propagation_equals_differences(name):
    propagated = SiteLaplace(GaussianField(build(name)), "auto").by(Propagation)
    propagated.settle()
    thetas = around(propagated.initial())
    expected = dense.differences(propagated.log_density, thetas, 1e-2)
    assert propagated.gradient(thetas)[1] == pytest.approx(expected, abs=0.05)  # the sites stop short of their limit
