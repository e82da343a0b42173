"""Both solvers against dense algebra, and their gradients against differences."""

import dense
import numpy as np
import pytest
from cohorts import cohort

import jointinla as ji
from jointinla.engines.field import GaussianField
from jointinla.engines.laplace import Laplace

FORMULAS = [
    "y1 ~ t",
    "y1 ~ 0 + f(id)",
    "y1 ~ t + offset(t / 2) + f(id, ~ 1 + t)",
    "c(y1, y2, y3) ~ t + f(id, ~ 1 + t)",
    'c(y1, y2) ~ t + f(id, model="iid2d") + f(id, t, model="iid2d")',
    'y1 ~ t + f(id, ~ 1 + t); y2 ~ t + f(id) + f(copy="y1", scaled=True); y3 ~ f(copy="y2", scaled=True, lag=1)',
    'y1 ~ t + f(id, name="u"); y2 ~ t + f(id, copy="u", scaled=True)',
    "y1 ~ t + f(id) + f(site)",
    "c(y1, y2) ~ t + f(id) + f(rater)",
    "y1 ~ I(t + 2000) + f(id, ~ 1 + t, hyper=list(cor=list(fixed=TRUE, initial=1)))",
]


@pytest.fixture(params=["arrow", "lanes", "qdldl", "cholmod"])
def solver(request, factoriser):
    if request.param != "arrow":
        factoriser(request.param)
    return "arrow" if request.param == "arrow" else "sparse"


def model_and_thetas(formula, priors):
    data = cohort(9, 4, [1, 0.3, 0.8, 0.2, 0.5, 0.4], seed=3)
    data = data.assign(site=data["id"] % 3, rater=np.arange(len(data)) % 5, y2=data["y2"].where(data["id"] > 2))
    model = ji.build(formula, data, time="t", subject="id", default_priors=priors).model
    return model, np.random.default_rng(0).normal(0, 0.6, (len(model.hyperparameters), 3))


@pytest.mark.parametrize("priors", ["auto", "rinla"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_density_and_moments_equal_dense_algebra(formula, priors, solver):
    model, thetas = model_and_thetas(formula, priors)
    laplace, fixed = Laplace(GaussianField(model), solver), len(model.coefficients.parameters)
    (log_density, coefficients), effects = laplace.coefficients(thetas), laplace.effects(thetas)
    assert laplace.log_density(thetas) == pytest.approx(log_density, abs=1e-9)
    for j, theta in enumerate(thetas.T):
        log_likelihood, mean, covariance = dense.gaussian_posterior(model, theta)
        assert log_density[j] == pytest.approx(log_likelihood + dense.hyperprior(model, theta), abs=1e-6)
        assert np.append(coefficients.mean[:, j], effects.mean[:, j]) == pytest.approx(mean, rel=1e-6, abs=1e-8)
        variance = np.append(coefficients.variance[:, j], effects.variance[:, j])
        assert variance == pytest.approx(np.diag(covariance), rel=1e-6)
        if fixed:
            root = laplace.coefficient_root(thetas)[1][:, :, j]
            assert root @ root.T == pytest.approx(covariance[:fixed, :fixed], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("priors", ["auto", "rinla"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_gradient_equals_differences(formula, priors, solver):
    model, thetas = model_and_thetas(formula, priors)
    laplace = Laplace(GaussianField(model), solver)
    expected = dense.differences(laplace.log_density, thetas)
    assert laplace.gradient(thetas)[1] == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_a_theta_that_overflows_gets_no_mass_and_spoils_no_other(solver):
    model, thetas = model_and_thetas(FORMULAS[3], "auto")
    laplace = Laplace(GaussianField(model), solver)
    before = laplace.log_density(thetas)
    thetas[:, 1] = -800
    log_density, slope = laplace.gradient(thetas)
    assert log_density.tolist() == [pytest.approx(before[0]), -np.inf, pytest.approx(before[2])]
    assert np.isfinite(slope).all()


def test_a_theta_does_not_depend_on_its_batch():
    model, _ = model_and_thetas(FORMULAS[3], "auto")
    thetas = np.random.default_rng(1).normal(0, 0.5, (len(model.hyperparameters), 1001))
    laplace = Laplace(GaussianField(model))
    assert laplace.log_density(thetas)[[0, 517, 1000]] == pytest.approx(laplace.log_density(thetas[:, [0, 517, 1000]]))


def test_the_solver_follows_from_the_sparsity():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=4000), "a": rng.integers(0, 1500, 4000), "b": rng.integers(0, 1500, 4000)}
    assert Laplace(GaussianField(ji.build("y ~ f(a)", data).model)).solver.name == "block arrow"
    crossed = ji.build("y ~ f(a) + f(b)", data).model
    assert Laplace(GaussianField(crossed)).solver.name.startswith("sparse")
    with pytest.raises(ji.ArgumentError, match="do not split"):
        Laplace(GaussianField(crossed), "arrow")
