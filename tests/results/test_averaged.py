"""Population-averaged coefficients, against closed forms and adaptive quadrature."""

import numpy as np
import pandas as pd
import pytest
from result_checks import STATISTICS, assert_describes, covariance, fit_at
from scipy import integrate, stats

import jointinla as ji
from jointinla.results.summaries import integrals

LAWS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
U = ["u~Intercept", "u~t"]


def averaged(law, mean, sd):
    """The link of the average inverse link, by adaptive quadrature."""
    return law.ppf(integrate.quad_vec(lambda z: law.cdf(mean + sd * z) * stats.norm.pdf(z), -9, 9, epsrel=1e-7)[0])


def regressed(columns, response):
    return np.linalg.lstsq(np.column_stack(np.broadcast_arrays(*columns)), response)[0]


@pytest.mark.parametrize("sd", [0.05, 1, 4, 12, 40])
@pytest.mark.parametrize("link", LAWS)
def test_every_link_matches_quadrature(shares, link, sd):
    values = {"u~Intercept": -1.5, "u~t": 0.5, "sd(u~Intercept|id)": sd, "sd(u~t|id)": sd / 4}
    fit, _ = fit_at("u ~ t + f(id, ~ 1 + t)", shares, values, family=ji.Binomial(link=link))
    t = shares["t"].to_numpy()
    expected = regressed([1, t], averaged(LAWS[link], -1.5 + 0.5 * t, sd * np.hypot(1, t / 4)))
    found = fit.population_averaged("u")
    assert (list(found.index), list(found)) == (U, ["kind", "outcome", "term", *STATISTICS])
    np.testing.assert_allclose(found["mean"], expected, atol=1e-4)


@pytest.mark.parametrize("link", ["logit", "cloglog", "loglog", "cauchit"])
def test_the_table_of_many_cells_matches_quadrature(link):
    rng = np.random.default_rng(1)
    sd = np.exp(rng.uniform(-4, 3, 5000))
    mean = rng.uniform(-2.5, 2.5, 5000) * np.maximum(sd, 1)
    found = integrals.marginal_predictor(link, mean, sd)
    np.testing.assert_allclose(found[:40], averaged(LAWS[link], mean[:40], sd[:40]), rtol=1e-3, atol=1e-3)


def test_probabilities_that_round_to_one_keep_their_logit():
    mean, sd = np.array([-60.0, 60, 200]), np.array([3.0, 3, 0])
    np.testing.assert_allclose(integrals.marginal_predictor("logit", mean, sd), [-55.5, 55.5, 200], atol=1e-3)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_the_log_link_adds_half_the_variance(shares, family):
    data = shares.assign(u=shares["u"] + 1)
    formula = "u ~ t + offset(dose) + f(id) + f(centre)"
    fit, draws = fit_at(formula, data, {"u~t": 0.3, "sd(u~Intercept|id)": 3}, 0.2, family=family)
    half = (draws["sd(u~Intercept|id)"] ** 2 + draws["sd(u~Intercept|centre)"] ** 2) / 2
    assert_describes(fit.population_averaged("u"), [draws["u~Intercept"] + half, draws["u~t"]])


def test_intervals_hold_when_rows_are_too_many_for_every_draw(shares):
    fit, draws = fit_at("u ~ t + f(id, ~ 1 + t)", shares, {"u~t": 1}, 0.2, family=ji.Binomial(link="probit"))
    design = np.column_stack([np.ones(480), shares["t"]])
    variance = np.einsum("ri,dij,rj->rd", design, covariance(draws, U), design)
    expected = regressed(design.T, design @ draws[U].T.to_numpy() / np.sqrt(1 + variance))
    assert_describes(fit.population_averaged("u"), expected)


def test_copies_are_folded_in_and_offsets_stay_offsets(shares):
    formula = 'x ~ t + age + offset(dose) + f(id); y ~ t + offset(t^2 / 9) + f(id) + f(copy="x", scaled=True, lag=0)'
    values = {"x~Intercept": 1, "x~t": -0.4, "x~age": 0.6, "y~t": 0.2, "scale(y~x)": -0.8, "sd(x~Intercept|id)": 2}
    fit, _ = fit_at(formula, shares, values, family={"y": "beta"})
    t, age, dose = shares[["t", "age", "dose"]].T.to_numpy()
    offset = t**2 / 9 - 0.8 * dose
    marginal = averaged(stats.logistic, 0.2 * t - 0.8 * (1 - 0.4 * t + 0.6 * age) + offset, np.hypot(1, 1.6))
    found = fit.population_averaged("y")
    assert list(found.index) == ["y~Intercept", "y~t", "y~age"]
    np.testing.assert_allclose(found["mean"], regressed([1, t, age], marginal - offset), atol=1e-4)


def test_each_level_of_a_factor_has_its_own_coefficients(shares):
    formula = 'x ~ t + offset(dose) + offset(age) + f(id); u ~ 1 + f(copy="x", scaled=True, by=arm)'
    values = {"x~t": 0.3, "u~Intercept": -1, "scale(u~x)[A]": 0.5, "scale(u~x)[B]": 2}
    fit, _ = fit_at(formula, shares, values, family={"u": ji.Binomial(link="probit")})
    t, offset, found = shares["t"], shares["dose"] + shares["age"], fit.population_averaged("u")["mean"]
    for level, scale in {"A": 0.5, "B": 2}.items():
        expected = regressed([1, t], (-1 + scale * (0.3 * t + offset)) / np.hypot(1, scale) - scale * offset)
        np.testing.assert_allclose(found[[f"{label}[{level}]" for label in U]], expected, atol=1e-6)


def test_collinear_columns_share_the_right_sum(shares):
    values = {"u~t": 0.3, "u~I(2*t)": 0.1}
    fit, _ = fit_at("u ~ t + I(2 * t) + f(id)", shares, values, family=ji.Binomial(link="probit"))
    assert fit.population_averaged("u")["mean"] @ [0, 1, 2] == pytest.approx(0.5 / np.sqrt(2))


def test_the_identity_link_changes_nothing(fits):
    pd.testing.assert_frame_equal(fits["scaled"].population_averaged("y"), fits["scaled"].combined("y").iloc[:2])
    found, fixed = fits["mixed"].population_averaged("x"), fits["mixed"].fixed.iloc[:2]
    pd.testing.assert_frame_equal(found, fixed, rtol=0, atol=0.02 * fixed["sd"].min())


def test_an_outcome_without_coefficients_has_none(shares):
    assert fit_at("u ~ 0 + f(id)", shares, {}, family="binomial")[0].population_averaged("u").empty


def test_an_unknown_outcome_is_an_error(fits):
    with pytest.raises(ji.ArgumentError, match="Did you mean 'y'"):
        fits["mixed"].population_averaged("Y")


def test_a_curved_link_with_a_smooth_term_is_refused():
    fit = ji.fit("y ~ f(period, model='rw1') + f(subject)", ji.datasets.epil(), family="poisson")
    with pytest.raises(ji.ArgumentError, match="smooth or spatial term"):
        fit.population_averaged("y")
