import sys

import dense
import mixed_models
import numpy as np
import pandas as pd
import pytest
import references
from scipy import stats

import jointinla as ji
from jointinla.engines.field import GaussianField
from jointinla.engines.mcmc.joint import Joint

SHORT = ji.MCMC(chains=32, warmup=60, draws=50)
TINY = ji.MCMC(chains=2, warmup=20, draws=8)
SLEEP = ji.datasets.sleepstudy()
UNMIXED = "ignore::jointinla.AccuracyWarning"


def joint_and_states(model):
    rng = np.random.default_rng(0)
    theta = model.initial()[:, None] + rng.normal(0, 0.3, (len(model.initial()), 40))
    joint = Joint(GaussianField(model), theta, rng.normal(0, 0.5, (model.nodes, 40)))
    return joint, np.vstack([theta[:, :2], rng.normal(size=(joint.size - len(theta), 2))])


@pytest.mark.parametrize("name", mixed_models.MODELS)
def test_the_density_is_the_exact_joint_one(name):
    joint, states = joint_and_states(model := mixed_models.build(name))
    for state, found in zip(states.T, joint.gradient(states)[0], strict=True):
        nodes = joint.nodes(state[:, None] + np.eye(len(state), len(state) + 1)[:, joint.hyper :])
        log_jacobian = np.linalg.slogdet(nodes[:, :-1] - nodes[:, -1:])[1]
        expected = dense.Joint(model, state[: joint.hyper]).log_density(nodes[:, -1]) + log_jacobian
        assert found - model.nodes * np.log(2 * np.pi) / 2 == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", [*mixed_models.MODELS, "constrained"])
def test_the_gradient_against_differences(name):
    if name == "constrained":
        formula = "count ~ f(step, model='rw2') + f(late, model='iid', constr=TRUE) + f(id)"
        model = ji.build(formula, mixed_models.visits().assign(step=lambda own: own.index % 6), family="poisson").model
    else:
        model = mixed_models.build(name)
    joint, states = joint_and_states(model)
    expected = dense.differences(lambda own: joint.gradient(own)[0], states)
    np.testing.assert_allclose(joint.gradient(states)[1], expected, atol=1e-5, rtol=1e-5)


@pytest.mark.filterwarnings(UNMIXED)
@pytest.mark.parametrize("name", ["pbc_jmm", "sim_beta_jsm", "toenail_rirs", "pbc_survival"])
def test_the_chains_meet_the_true_posterior(name):
    formula, data, options, truth = references.load(name)
    fit = ji.fit(formula, data, engine=SHORT, progress=False, **options)
    errors = (fit.summary()[["mean", "sd"]] - truth[["mean", "sd"]]).div(truth["sd"], axis=0).loc[truth.index]
    noise = np.hypot(pd.Series(fit.diagnostics.mc_error), 3000**-0.5)[truth.index]
    assert noise.max() < 0.1
    assert (errors["mean"].abs() < 3.5 * noise).all() and (errors["sd"].abs() < 0.04 + 3.5 * noise).all()


def test_a_skewed_posterior_without_hyperparameters():
    fit = ji.fit("y ~ 1", {"y": [0, 1, 0, 2]}, family="poisson", priors={"y~Intercept": "flat"}, engine="mcmc")
    exact, row = stats.loggamma(3, loc=-np.log(4)), fit.summary().iloc[0]
    expected = [exact.mean(), exact.std(), exact.median()]
    np.testing.assert_allclose(row[["mean", "sd", "q50"]].astype(float), expected, atol=0.06)


@pytest.mark.filterwarnings(UNMIXED)
def test_a_smooth_baseline_keeps_its_constraint_and_can_be_scored():
    data = ji.datasets.pbcseq().groupby("id").head(1)
    fit, default = (ji.fit("Surv(years, death) ~ age", data, engine=own, progress=False) for own in (SHORT, "inla"))
    np.testing.assert_allclose((fit.random["mean"] - default.random["mean"]) / default.random["sd"], 0, atol=0.2)
    np.testing.assert_allclose(fit.random["mean"].sum(), default.random["mean"].sum(), atol=0.1)
    state = fit.posterior.draws.theta[:, :50]
    marginal, drawn = default.posterior.conditional, fit.posterior.conditional.shared_nodes(state)
    np.testing.assert_allclose(marginal.shared_nodes(state[:-1]), drawn, atol=1e-8)
    np.testing.assert_allclose(fit.criteria(), default.criteria(), atol=1)


def test_validate_passes_the_default_and_catches_classical_inla():
    model = {"formula": "y ~ t + f(id)", "data": ji.datasets.toenail()[:700], "family": "binomial"}
    engine = ji.MCMC(chains=32, warmup=80, draws=90)
    good = (fit := ji.fit(**model)).validate(engine, progress=False)
    bad = ji.fit(**model, engine=ji.INLA(correct=False)).validate(engine, progress=False)
    assert good["ok"].all() and good["mc_error"].between(0.005, 0.05).all() and good["r_hat"].max() < 1.05
    np.testing.assert_allclose(good["d_mean"], (fit.summary()["mean"] - good["mcmc_mean"]) / good["mcmc_sd"])
    assert not bad.loc["sd(y~Intercept|id)", "ok"] and bad.loc["sd(y~Intercept|id)", "d_mean"] < -0.4
    np.testing.assert_allclose((bad["mcmc_mean"] - good["mcmc_mean"]) / good["mcmc_sd"], 0, atol=0.15)


def test_short_chains_warn_and_a_seed_picks_the_draws(capsys):
    with pytest.warns(ji.AccuracyWarning, match=r"smallest effective size: \d+ \(at least 400\) FAILED"):
        engines = TINY, TINY, ji.MCMC(chains=2, warmup=20, draws=8, seed=1)
        first, again, other = (ji.fit("Reaction ~ Days", SLEEP, engine=own, progress=True).hyper for own in engines)
    assert first.equals(again) and not first.equals(other)
    assert "starting 2 chains" in capsys.readouterr().err


def test_an_interrupt_stops_the_chains():
    class Interrupted:
        def fit(self, model, report):
            start = ji.INLA().fit(model, report)
            return ji.MCMC(draws=10**6).after(model, start, self.report)

        def report(self, stage):
            if "starting" not in stage:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ji.fit("Reaction ~ Days + f(Subject)", SLEEP, engine=Interrupted())


@pytest.mark.parametrize(
    "options", [{"chains": 1}, {"chains": 500}, {"draws": 2.5}, {"seed": -1}, {"target_accept": 1}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ji.ArgumentError, match=f"{next(iter(options))}="):
        ji.MCMC(**options)


def test_a_missing_sampler_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(ImportError, match=r"jointinla\[mcmc\]"):
        ji.fit("Reaction ~ Days", SLEEP, engine="mcmc")
