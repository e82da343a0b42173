"""Whole fits of binary models against their exact posteriors."""

import exact
import numpy as np
import pandas as pd
import pytest
import references
import sauter_held
from scipy.special import expit

import jointinla as ji

QUICK = {"draws": 2048, "step": 0.08}


def within_promise(found, truth):
    return (references.errors(found, truth) <= references.TOLERANCES).all()


@pytest.fixture(scope="module")
def separated():
    data = sauter_held.trial(75)
    return data, sauter_held.truth(data, **QUICK)


def test_the_exact_posterior_agrees_with_long_mcmc():
    _, data, _, truth = references.load("toenail_ri")
    found = sauter_held.truth(data, draws=1024, step=0.15)
    assert (references.errors(found.summary, truth) <= references.TOLERANCES / 2).all()


def test_the_default_is_right_when_most_subjects_are_constant(separated):
    data, truth = separated
    fit = sauter_held.fit(data)
    assert fit.diagnostics.ok
    assert fit.diagnostics.constant_share == {"y": 0.75}
    assert within_promise(fit.random, truth.random)
    assert within_promise(fit.summary(), truth.summary)


def test_classical_inla_is_wrong_there_by_about_the_reported_error(separated):
    data, truth = separated
    with pytest.warns(ji.AccuracyWarning, match="FAILED"):
        classical = sauter_held.fit(data, ji.INLA(strategy="simplified_laplace"))
    error = references.errors(classical.summary(), truth.summary)["mean"]
    assert error > 0.5
    assert error / 2 < classical.diagnostics.laplace_error < error * 2


def rated(sd, subjects=150, raters=4):
    """Each subject meets each rater. To the exact posterior, the few raters' effects are coefficients."""
    rng = np.random.default_rng(0)
    subject, rater = np.divmod(np.arange(subjects * raters), raters)
    eta = rng.normal(-sd / 2, sd, subjects)[subject] + np.linspace(-1, 1, raters)[rater]
    data = pd.DataFrame({"id": subject, "rater": rater, "y": (rng.random(len(eta)) < expit(eta)).astype(int)})

    def log_prior(coefficients, sds):
        of_raters = -raters * np.log(sds[0]) - np.sum((coefficients[1:] / sds[0]) ** 2) / 2
        of_sds = -np.log(sds[0]) - (np.log(sds[0]) / 0.3) ** 2 / 2 - (sds[1] / 5) ** 2 / 2
        return of_raters + of_sds - (coefficients[0] / 3) ** 2 / 2

    labels = ["y~Intercept", *range(raters), "sd(y~Intercept|rater)", "sd(y~Intercept|id)"]
    design = np.column_stack([np.ones(len(eta)), np.eye(raters)[rater]])
    truth = exact.posterior(
        data["y"], design, subject, labels, lambda y, eta, _: exact.bernoulli(y, eta), log_prior, step=0.08
    )
    return data, truth.summary.drop(range(raters)), truth.random


def fit_rated(data, solver):
    priors = {"y~*": "normal(0, 3)", "sd(*|rater)": "lognormal(0, 0.3)", "sd(*|id)": "half_normal(5)"}
    return ji.fit("y ~ f(id) + f(rater)", data, family="bernoulli", priors=priors, engine=ji.INLA(solver=solver))


def test_expectation_propagation_is_right_on_a_crossed_model_where_its_checks_pass():
    data, summary, random = rated(sd=1)
    fit = fit_rated(data, "sparse")
    assert "Expectation propagation took its place" in str(fit.diagnostics)
    assert fit.diagnostics.ok
    assert fit.diagnostics.laplace_error > 0.1
    assert within_promise(fit.summary(), summary)
    assert within_promise(fit.random.query("group == 'id'").reset_index(), random)


def test_where_it_is_wrong_it_owns_up_and_the_default_takes_quadrature():
    data, summary, random = rated(sd=5)
    with pytest.warns(ji.AccuracyWarning, match="far from normal"):
        fit = fit_rated(data, "sparse")
    error = references.errors(fit.summary(), summary)["mean"]
    assert not fit.diagnostics.ok
    assert error / 2 < fit.diagnostics.checks[0].value < error * 2

    fit = fit_rated(data, "auto")
    assert fit.diagnostics.ok
    assert within_promise(fit.summary(), summary)
    assert within_promise(fit.random.query("group == 'id'").reset_index(), random)
