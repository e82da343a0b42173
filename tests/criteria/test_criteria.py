"""The criteria, against closed forms, their definitions on draws, and exact values for public data."""

import numpy as np
import pandas as pd
import pytest
import references
from scipy import special, stats

import jointinla as ji
from jointinla.engines.inla import importance
from jointinla.results.scores import rows as criteria

# mlik, DIC, WAIC and minus the sum of log CPO
EXACT = {
    "epil_poisson": [-696.34, 1273.15, 1329.76, 671.39],
    "pbc_jmm": [-2538.38, 3287.45, 3363.77, 1780.06],
    "sim_beta_jmm": [-148.27, -180.8, -175.37, -71.85],
    "sim_jmm_small": [-1603.18, 2567.29, 2573.42, 1296.71],
}
SLEEP = ji.datasets.sleepstudy()


@pytest.mark.parametrize("name", EXACT)
def test_exact_values(name):
    formula, data, options, _ = references.load(name)
    table = ji.fit(formula, data, **options).criteria()
    assert (abs(table.loc["total", ["mlik", "dic", "waic", "cpo"]] - EXACT[name]) < [0.15, 1.5, 1.5, 0.5]).all()
    np.testing.assert_allclose(table.iloc[:-1, 1:].sum(), table.iloc[-1, 1:])


@pytest.mark.parametrize(("integration", "tolerance"), [("auto", 0.01), ("grid", 0.01), ("ccd", 0.05), ("eb", 0.05)])
def test_a_regression_has_its_closed_forms(integration, tolerance):
    """Flat coefficients and a gamma prior on the precision give a t law for each row that is left out."""
    options = {"default_priors": "rinla", "priors": {"Reaction~*": "flat"}, "engine": ji.INLA(integration=integration)}
    fit = ji.fit("Reaction ~ Days", SLEEP, **options)
    x, y, rate = np.column_stack([np.ones(len(SLEEP)), SLEEP["Days"]]), SLEEP["Reaction"].to_numpy(), 5e-5
    hat = x @ np.linalg.solve(x.T @ x, x.T)
    residuals, freedom, df = y - hat @ y, 1 - np.diag(hat), len(y) - 2
    evidence = np.log(rate) + special.gammaln(1 + df / 2) - (1 + df / 2) * np.log(rate + residuals @ residuals / 2)
    evidence -= df / 2 * np.log(2 * np.pi) + np.linalg.slogdet(x.T @ x)[1] / 2
    assert fit.criteria()["mlik"].tolist() == pytest.approx([evidence] * 2, abs=tolerance)
    if integration != "eb":
        square = (2 * rate + residuals @ residuals - residuals**2 / freedom) / (df + 1)
        law = stats.t(df + 1, scale=np.sqrt(square / freedom))
        np.testing.assert_allclose(fit.loo()["log_cpo"], law.logpdf(residuals / freedom), atol=0.03)
        np.testing.assert_allclose(fit.loo()["pit"], law.cdf(residuals / freedom), atol=0.003)


def test_hamiltonian_moves_give_the_same_marginal_likelihood(monkeypatch):
    formula = "Reaction ~ Days + f(Subject, ~ Days)"
    expected = ji.fit(formula, SLEEP).posterior.log_evidence
    monkeypatch.setattr(importance, "_MOST_DRAWS", 0)
    monkeypatch.setattr(importance, "_LEAST_DRAWS", 128)
    fit = ji.fit(formula, SLEEP)
    assert "Hamiltonian" in fit.diagnostics.method
    assert fit.posterior.log_evidence == pytest.approx(expected, abs=0.05)


def test_a_lognormal_outcome_adds_its_jacobian():
    of_log = ji.fit("log(Reaction) ~ Days + f(Subject)", SLEEP)
    own, jacobian = ji.fit("Reaction ~ Days + f(Subject)", SLEEP, family="lognormal"), np.log(SLEEP["Reaction"]).sum()
    gaps = (own.criteria() - of_log.criteria()).loc["total"]
    np.testing.assert_allclose(gaps, np.array([-1, 2, 2, 1, 0, 0]) * jacobian, atol=1e-3)
    gap = own.loo(by="Subject")["log_density"].sum() - of_log.loo(by="Subject")["log_density"].sum()
    assert gap == pytest.approx(-jacobian, abs=1e-3)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    ids, t = np.repeat(np.arange(150), 6), np.tile(np.linspace(-1, 1, 6), 150)
    level = rng.normal(size=150)[ids]
    mean = special.expit(level + t)
    data = pd.DataFrame({"id": ids, "t": t, "x": rng.normal(level, 0.5), "n": rng.poisson(np.exp(level))})
    data = data.assign(b=rng.random(900) < mean, s=rng.beta(4 * mean, 4 * (1 - mean)))
    formula = "x ~ f(id);" + ";".join(f"{name} ~ t + f(copy='x', scaled=True)" for name in "nbs")
    return ji.fit(formula, data, family={"n": "poisson", "b": "binomial", "s": ji.Beta(censor=0.03)})


def test_waic_follows_its_definition_on_draws(mixed):
    theta, nodes = mixed.draw_latent(8192, np.random.default_rng(1))
    values = mixed.model.model.scalar_values(theta)
    for outcome in mixed.model.model.outcomes:
        logs = outcome.log_density(outcome.predictor(nodes, values), values)
        penalty, fitted = logs.var(axis=1).sum(), (special.logsumexp(logs, axis=1) - np.log(logs.shape[1])).sum()
        found = mixed.criteria().loc[outcome.name]
        assert found["p_waic"] == pytest.approx(penalty, abs=0.6)
        assert found["waic"] == pytest.approx(2 * (penalty - fitted), abs=1.5)


def test_pit_is_uniform_under_the_true_model(mixed):
    table = mixed.loo()
    for _, own in table.groupby("outcome"):
        assert stats.kstest(own["uniform_pit"], "uniform").pvalue > 0.01
    binary = mixed.loo(outcome="b").assign(y=mixed.model.rows["response"])
    np.testing.assert_allclose(binary["pit"], np.where(binary["y"] == 1, 1, binary["cpo"]), atol=1e-9)


@pytest.mark.parametrize("solver", ["arrow", "sparse"])
def test_latent_draws_have_the_posterior_moments(solver):
    fit = ji.fit("Reaction ~ Days + f(Subject, ~ Days) + f(Days)", SLEEP, engine=ji.INLA(solver=solver))
    expected, nodes = pd.concat([fit.fixed, fit.random]), fit.latent.nodes
    assert (abs(nodes.mean(axis=1) - expected["mean"]) < 0.1 * expected["sd"]).all()
    np.testing.assert_allclose(nodes.std(axis=1), expected["sd"], rtol=0.15)


def test_a_balanced_design_keeps_the_covariance_of_independent_effects():
    """Here intercept and slope cancel in the cross products, but a row's predictor still needs both."""
    data, formula = SLEEP.assign(t=SLEEP["Days"] - 4.5), "Reaction ~ t + (1 + t || Subject)"
    nudged = data.assign(t=data["t"] + 1e-7 * np.cos(data.index))
    np.testing.assert_allclose(ji.fit(formula, data).criteria(), ji.fit(formula, nudged).criteria(), atol=1e-2)


def test_a_held_sd_has_no_prior_left_in_the_marginal_likelihood():
    priors, formula = (
        {"sigma(*": "halfnormal(50)", "sd(*Days*": "halfnormal(10)"},
        "Reaction ~ Days + f(Subject, ~ Days{})",
    )
    held = ji.fit(formula.format(", hyper=list(prec1=list(fixed=TRUE, initial=-6))"), SLEEP, priors=priors)
    pinned = ji.fit(formula.format(""), SLEEP, priors=priors | {"sd(*Intercept*": "lognormal(3, 0.001)"})
    assert held.posterior.log_evidence == pytest.approx(pinned.posterior.log_evidence, abs=0.02)
    held = ji.fit("Reaction ~ Days + f(Subject, fixed=TRUE, initial=-6)", SLEEP)
    pinned = ji.fit("Reaction ~ Days + f(Subject)", SLEEP, priors={"sd(*": "lognormal(3, 0.001)"})
    assert held.posterior.log_evidence == pytest.approx(pinned.posterior.log_evidence, abs=0.02)


def test_rows_scored_in_parts_give_the_same_table(monkeypatch):
    formula, data, options, _ = references.load("sim_jsm_large")
    expected = ji.fit(formula, data, **options).loo()
    monkeypatch.setattr(criteria, "_ROWS_AT_ONCE", 200)
    pd.testing.assert_frame_equal(ji.fit(formula, data, **options).loo(), expected)
