"""Each way to integrate over the hyperparameters, against closed forms and brute-force quadrature."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dense
import numba
import numpy as np
import pandas as pd
import pytest
import references
import threadpoolctl
from cohorts import cohort
from scipy import stats

import jointinla as ji
from jointinla.engines import lattice, weighted
from jointinla.engines.field import GaussianField
from jointinla.engines.inla import hamiltonian, importance
from jointinla.engines.inla.accuracy import Assessment
from jointinla.engines.inla.margins import fit_margins
from jointinla.engines.inla.warp import Warp, fit_warp
from jointinla.engines.laplace import Laplace
from jointinla.engines.mode import Mode, find_modes
from jointinla.engines.posterior import Points
from jointinla.model.parameters import Parameter
from jointinla.results.summaries.statistics import STATISTICS, of_draws, of_mixture


def quadrature(fit, *ranges, steps=260):
    """The summary from a fine lattice over theta."""
    model = fit.model.model
    theta = np.reshape(np.meshgrid(*(np.linspace(*own, steps) for own in ranges)), (len(ranges), -1))
    log_density, moments = Laplace(GaussianField(model)).coefficients(theta)
    weights = Points.from_logs(theta, log_density).weights
    table = np.vstack([of_mixture(moments, weights), of_draws(model.values(theta), weights)])
    return pd.DataFrame(table, fit.summary().index, STATISTICS)


def assert_close(fit, truth, share=1.0):
    errors = references.errors(fit.summary(), truth)
    assert (errors <= share * references.TOLERANCES).all(), errors


@pytest.mark.parametrize("integration", ["auto", "grid"])
def test_linear_regression_has_its_conjugate_posterior(integration):
    data = cohort(4, 3, [0, 0], missing=0)
    priors = {"y1~*": "flat", "sigma(y1)": "precision_gamma(2, 0.5)"}
    summary = ji.fit("y1 ~ t", data, priors=priors, engine=ji.INLA(integration=integration)).summary()
    x = np.column_stack([np.ones(12), data["t"]])
    estimate, (squares,), *_ = np.linalg.lstsq(x, data["y1"])
    shape, rate = 2 + 5, 0.5 + squares / 2
    slope = stats.t(2 * shape, estimate[1], np.sqrt(rate / shape * np.linalg.inv(x.T @ x)[1, 1]))
    for label, law in {"y1~t": slope, "sigma(y1)": stats.gengamma(shape, -2, 0, np.sqrt(rate))}.items():
        expected = [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])]
        assert summary.loc[label, STATISTICS].tolist() == pytest.approx(expected, abs=0.06 * law.std())


@pytest.mark.parametrize("solver", ["arrow", "sparse"])
@pytest.mark.parametrize("sd", [0, 0.15, 1])
def test_a_variance_at_or_near_zero(sd, solver):
    fit = ji.fit("y1 ~ t + f(id)", cohort(12, 3, [sd, 0], seed=5), engine=ji.INLA(solver=solver))
    assert_close(fit, quadrature(fit, (-2.5, 1.5), (-12, 2.5)), share=0.6)


def test_a_second_mode_at_a_tiny_variance():
    fit = ji.fit("y1 ~ t + f(id)", cohort(30, 3, [0.4, 0], seed=1), default_priors="rinla")
    assert "2 modes" in fit.diagnostics.method
    assert_close(fit, quadrature(fit, (-0.5, 1.6), (-7, 1.5)), share=0.6)


def test_a_second_mode_where_the_effects_fit_the_outcome_exactly():
    data = {"id": [1, 1, 2, 2, 3, 3], "t": [1, 2, 1, 3, 2, 2.2], "y": [1.0, 1.3, 0.2, 1.1, 2.0, 1.5]}
    formula = "y ~ f(id, fixed=TRUE, initial=-1) + f(id, t, prior='normal', param=c(4, 1))"
    fit = ji.fit(formula, data, default_priors="rinla")
    assert "2 modes" in fit.diagnostics.method
    assert_close(fit, quadrature(fit, (-7, 2.5), (-5, 3.5)), share=0.6)


def test_an_expensive_model_runs_on_a_polynomial_with_the_same_answer():
    data = cohort(3000, 5, [1, 0.3])
    fits = [ji.fit("y1 ~ t + f(id, ~ t)", data, engine=ji.INLA(solver=solver)) for solver in ("sparse", "arrow")]
    assert ["polynomial" in fit.diagnostics.method for fit in fits] == [True, False]
    assert_close(fits[0], fits[1].summary(), share=0.5)


@pytest.mark.parametrize(("integration", "share"), [("grid", 0.6), ("ccd", 1.5), ("eb", 2.5)])
def test_classical_rules_hold_where_the_data_are_plenty(integration, share):
    fit = ji.fit("y1 ~ t + f(id)", cohort(300, 5, [1, 0]), engine=ji.INLA(integration=integration))
    assert_close(fit, quadrature(fit, (-0.3, 0.05), (-0.4, 0.2)), share)
    assert "not checked" in fit.diagnostics.method


@pytest.mark.parametrize(("formula", "rule"), [("y1 ~ f(id)", "grid"), ("y1 ~ f(id, ~ t)", "central composite")])
def test_classical_inla_picks_its_rule_by_dimension(formula, rule):
    assert rule in ji.fit(formula, cohort(40, 5, [1, 0.3]), engine=ji.INLA(correct=False)).diagnostics.method


def test_hamiltonian_moves_take_over_when_importance_sampling_fails(monkeypatch):
    formula, data, options, truth = references.load("sim_jsm_small")
    monkeypatch.setattr(importance, "_LEAST_DRAWS", 256)
    monkeypatch.setattr(importance, "_MOST_DRAWS", 256)
    fit = ji.fit(formula, data, **options)
    assert "Hamiltonian" in fit.diagnostics.method
    assert_close(fit, truth)

    monkeypatch.setattr(hamiltonian, "_BUDGET", 0)
    monkeypatch.setattr(hamiltonian, "_TRAVEL", 0.01)
    with pytest.warns(ji.AccuracyWarning, match="FAILED"):
        assert not ji.fit(formula, data, **options).diagnostics.ok


def test_an_improper_posterior_is_an_error():
    with pytest.raises(ji.ConvergenceError, match=r"sd\(y1~Intercept\|id\)"):
        ji.fit("y1 ~ t + f(id)", cohort(2, 9, [1, 0]), priors={"y1~*": "flat", "sd(*": "flat"})


def test_results_repeat_across_runs_threads_and_pickling(monkeypatch):
    formula, data, options, _ = references.load("pbc_pairwise")
    blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: ji.fit(formula, data, **options), range(3)))
    assert [pool["num_threads"] for pool in threadpoolctl.threadpool_info()] == blas
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    alone = pickle.loads(pickle.dumps(ji.fit(formula, data, **options)))
    for fit in fits:
        pd.testing.assert_frame_equal(fit.summary(), alone.summary(), check_exact=True)


@pytest.fixture(scope="module")
def skewed():
    formula, data, options, _ = references.load("auto_jmm_small")
    laplace = Laplace(GaussianField(ji.build(formula, data, **options).model))
    return laplace, fit_warp(laplace.gradient, find_modes(laplace)[0], False, lambda stage: None)


def test_warp_has_the_jacobian_inverse_and_gradient_that_it_claims(skewed):
    laplace, warp = skewed
    z = np.random.default_rng(0).normal(0, 1.3, (12, 5))
    theta, log_jacobian, pull_back = warp(z)
    jacobians = dense.differences(lambda z: warp(z)[0], z).T
    assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobians)[1], abs=1e-6)
    assert warp.inverse(theta) == pytest.approx(z, abs=1e-6)
    expected = dense.differences(lambda z: laplace.log_density(warp(z)[0]) + warp(z)[1], z)
    assert pull_back(laplace.gradient(theta)[1]) == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_warp_makes_a_skewed_posterior_nearly_normal(skewed):
    laplace, warp = skewed
    z = np.random.default_rng(0).normal(size=(12, 4000))
    theta, log_jacobian, _ = warp(z)
    plain = laplace.log_density(warp.mode.theta[:, None] + warp.mode.root @ z)
    assert weighted.efficiency(plain + np.sum(z * z, axis=0) / 2) < 0.5
    assert weighted.efficiency(laplace.log_density(theta) + log_jacobian + np.sum(z * z, axis=0) / 2) > 0.75


def test_standard_errors_of_independent_normal_draws_have_their_closed_forms():
    count = 40_000
    values = np.random.default_rng(0).normal(3, 2, (1, count))
    limit = np.sqrt(0.025 * 0.975) / stats.norm.pdf(1.96)
    found = Assessment(values, np.full(count, 1 / count), 1000).errors[0] * np.sqrt(count)
    assert found == pytest.approx([1, np.sqrt(0.5), limit, limit], rel=0.15)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_shape_is_recovered(shape):
    weights = stats.genpareto(shape).ppf(lattice.uniforms(1, 2**15)[0])
    assert weighted.pareto_shape(weights) == pytest.approx(shape, abs=0.05)


def test_gradients_that_overflow_when_squared_do_not_stop_the_warp():
    def gradient(theta):
        cliff = theta[0] > 2
        return np.where(cliff, -1e200, -np.sum(theta**2, axis=0) / 2), np.where(cliff, -1e200, -theta)

    warp = fit_warp(gradient, Mode(np.zeros(2), np.eye(2), 0.0), False, lambda stage: None)
    assert np.abs(warp(np.zeros((2, 1)))[0]).max() < 0.2


def test_a_margin_makes_the_log_of_a_half_normal_sd_normal():
    class HalfNormal:
        parameters = (Parameter("sd", "sd", "y", ""),)

        def log_density(self, theta):
            return theta[0] - np.exp(2 * theta[0]) / 2

    mode = Mode(np.zeros(1), np.array([[0.5**0.5]]), -0.5)
    warp, z = Warp(mode, (), fit_margins(HalfNormal(), mode)), np.linspace(-2.5, 2.5, 11)[None]
    theta, log_jacobian, pull_back = warp(z)
    np.testing.assert_allclose(np.exp(theta), stats.halfnorm.ppf(stats.norm.cdf(z)), rtol=0.02)
    np.testing.assert_allclose(warp.inverse(warp(3 * z)[0]), 3 * z, atol=1e-9)
    (up, up_jacobian, _), (down, down_jacobian, _) = warp(z + 1e-6), warp(z - 1e-6)
    np.testing.assert_allclose(np.exp(log_jacobian), (up - down)[0] / 2e-6, rtol=1e-6)
    np.testing.assert_allclose(pull_back(np.ones_like(z)), (up - down + up_jacobian - down_jacobian) / 2e-6, atol=1e-4)
