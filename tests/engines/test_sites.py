"""The Laplace step with sites, its strategies, and expectation propagation, against dense algebra and sampling."""

import dense
import numpy as np
import pytest
from mixed_models import MODELS, around, build, visits
from scipy import stats

import jointinla as ji
from jointinla.engines.field import GaussianField
from jointinla.engines.posterior import Points
from jointinla.engines.sites.corrected import Corrected
from jointinla.engines.sites.propagation import Propagation
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.strategies import STRATEGIES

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
    propagated.settle(propagated.initial(), 0.1 * np.eye(len(propagated.initial())))
    thetas = around(propagated.initial())
    expected = dense.differences(propagated.log_density, thetas, 1e-2)
    assert propagated.gradient(thetas)[1] == pytest.approx(expected, abs=0.05)  # the sites stop short of their limit


@pytest.fixture(scope="module")
def separated():
    """The reference level has no case, so the intercept and the other level's coefficient are both unbounded."""
    data = visits([5] * 30, seed=3).assign(exposed=np.arange(150) % 4 > 0)
    return {"formula": "sick ~ exposed + t + f(id)", "data": data.assign(sick=data["sick"] * data["exposed"])}


def test_a_separated_coefficient_is_as_wide_as_by_quadrature(separated):
    expected = ji.fit(**separated, family="bernoulli")
    found = ji.fit(**separated, family="bernoulli", engine=ji.INLA(solver="sparse"))
    rows, total = separated["data"].head(2), {"total": lambda draws: draws.iloc[:, :2].sum(axis=1)}
    for table in (ji.Fit.summary, lambda fit: fit.predict(rows, kind="link"), lambda fit: fit.derive(total)):
        own, truth = table(found), table(expected)
        assert ((own["mean"] - truth["mean"]) / truth["sd"]).abs().max() < 0.1
        assert (own["sd"] / truth["sd"] - 1).abs().max() < 0.1


def test_the_error_of_a_chosen_strategy_is_reported_without_hyperparameters(separated):
    model = {"formula": "sick ~ exposed + t", "data": separated["data"], "family": "bernoulli"}
    with pytest.warns(ji.AccuracyWarning):
        found = ji.fit(**model, engine=ji.INLA(strategy="gaussian"))
    truth = ji.fit(**model).fixed
    error = ((found.fixed["mean"] - truth["mean"]) / truth["sd"]).abs().max()
    assert found.diagnostics.laplace_error == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("options", [{}, {"correct": False}, {"integration": "ccd"}, {"integration": "grid"}], ids=str)
def test_models_without_a_free_parameter(options):
    data, grid = visits([3] * 5, seed=2), np.linspace(-8, 8, 401)
    plain = ji.fit("count ~ 0 + offset(t)", data, family="poisson", engine=ji.INLA(**options))
    by_row = stats.poisson.logpmf(data["count"], np.exp(data["t"]))
    assert plain.criteria()["mlik"]["total"] == pytest.approx(by_row.sum())
    assert plain.loo(by="id")["log_density"].to_numpy() == pytest.approx(by_row.reshape(5, 3).sum(axis=1))

    held = ji.fit("count ~ 0 + f(id, fixed=TRUE, initial=0)", data, family="poisson", engine=ji.INLA(**options))
    likelihood = stats.poisson.pmf(data["count"].to_numpy().reshape(5, 3, 1), np.exp(grid)).prod(axis=1)
    expected = np.log(likelihood @ stats.norm.pdf(grid) * (grid[1] - grid[0])).sum()
    assert held.criteria()["mlik"]["total"] == pytest.approx(expected, abs=0.1)
