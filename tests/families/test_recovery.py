"""Each family finds the parameters that its data were drawn with: alone, and joined with a Gaussian marker."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji

SUBJECTS, VISITS = 120, 6
FAMILIES = {  # with its parameters, and SciPy's law given the predictor
    "beta": ("beta", {"phi(y)": 15}, lambda eta: stats.beta(15 * special.expit(eta), 15 * special.expit(-eta))),
    "censored": (
        ji.Beta(link="probit", bounds=(0, 42), censor=0.5),
        {"phi(y)": 6},
        lambda eta: stats.beta(6 * special.ndtr(eta), 6 * special.ndtr(-eta), scale=42),
    ),
    "bernoulli": ("bernoulli", {}, lambda eta: stats.bernoulli(special.expit(eta))),
    "binomial": (ji.Binomial(link="cloglog"), {}, lambda eta: stats.binom(5, stats.gumbel_l.cdf(eta))),
    "poisson": ("poisson", {}, lambda eta: stats.poisson(np.exp(eta))),
    "negbin": ("negbin", {"size(y)": 2}, lambda eta: stats.nbinom(2, 2 / (2 + np.exp(eta)))),
    "gamma": ("gamma", {"shape(y)": 3}, lambda eta: stats.gamma(3, scale=np.exp(eta) / 3)),
    "lognormal": ("lognormal", {"sigma(y)": 0.5}, lambda eta: stats.lognorm(0.5, scale=np.exp(eta))),
    "t": ("t", {"sigma(y)": 0.4, "df(y)": 2.5}, lambda eta: stats.t(2.5, eta, 0.4)),
}
OF_X = {"x~Intercept": 0.2, "x~t": -0.4, "sigma(x)": 0.3, "sd(x~Intercept|id)": 1}
OF_Y = {"y~Intercept": 0.3, "y~t": 0.5, "sd(y~Intercept|id)": 0.8}
JOINS = {
    "alone": ("{} ~ t + f(id)", {}),
    "block": ("c(x, {}) ~ t + f(id)", {**OF_X, "cor(x~Intercept,y~Intercept|id)": 0.6}),
    "copy": ('x ~ t + f(id); {} ~ t + f(id) + f(copy="x", scaled=True)', {**OF_X, "scale(y~x)": -0.6}),
}


def draw(name, join):
    rng = np.random.default_rng(7)
    subject, t = np.repeat(np.arange(SUBJECTS), VISITS), np.tile(np.linspace(-1, 1, VISITS), SUBJECTS)
    u, v = rng.normal(size=(2, SUBJECTS))[:, subject]
    marker = 0.2 - 0.4 * t + u
    eta = 0.3 + 0.5 * t + 0.8 * (0.6 * u + 0.8 * v if join == "block" else v) - 0.6 * marker * (join == "copy")
    y = FAMILIES[name][2](eta).rvs(random_state=rng)
    return pd.DataFrame({"id": subject, "t": t, "x": rng.normal(marker, 0.3), "y": y})


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("name", FAMILIES)
def test_recovery(name, join):
    (family, own, _), (formula, shared) = FAMILIES[name], JOINS[join]
    response = "cbind(y, 5 - y)" if name == "binomial" else "y"
    summary = ji.fit(formula.format(response), draw(name, join), family={"y": family}).summary()
    truth = pd.Series(OF_Y | own | shared)
    assert set(summary.index) == set(truth.index)
    errors = (summary["q50"] - truth) / summary["sd"]
    assert errors.abs().max() < 3.5, errors
    assert (summary["sd"] < 0.4 * np.maximum(truth.abs(), 0.5)[summary.index]).all(), "Too wide to show anything."


def test_a_score_s_bounds_change_no_estimate():
    table = draw("beta", "alone")
    unit = ji.fit("y ~ t + f(id)", table, family="beta").summary()
    wide = ji.fit("y ~ t + f(id)", table.assign(y=42 * table["y"] - 7), family=ji.Beta(bounds=(-7, 35))).summary()
    assert ((unit["mean"] - wide["mean"]).abs() < 0.01 * unit["sd"]).all()


def test_units_change_only_a_gamma_s_intercept():
    table = draw("gamma", "alone")
    small, large = (
        ji.fit("y ~ t + f(id)", own, family="gamma").summary() for own in (table, table.eval("y = y * 1e9"))
    )
    large.loc["y~Intercept", "mean"] -= np.log(1e9)
    assert ((small["mean"] - large["mean"]).abs() < 0.01 * small["sd"]).all()


@pytest.mark.parametrize("name", ["bernoulli", "poisson"])
def test_separation_gives_a_finite_fit(name):
    table = draw(name, "alone").eval("cured = id < 20")
    fit = ji.fit("y ~ t + cured + f(id)", table.assign(y=table["y"] * ~table["cured"]), family=name)
    assert "separation by 'cured[True]'" in str(fit)
    assert -100 < fit.fixed.loc["y~cured[True]", "q025"] < fit.fixed.loc["y~cured[True]", "q975"] < -2
    assert fit.fixed.loc["y~t", "mean"] == pytest.approx(0.5, abs=0.35)
