"""What every engine must pass."""

import pickle
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jointinla as ji

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
PAGE = (Path(__file__).parents[2] / "docs" / "engines.md").read_text(encoding="utf-8")
OWN = {"ji": ji, "np": np}
exec(re.search(r"^class Metropolis:.*?(?=^\S)", PAGE, re.MULTILINE | re.DOTALL)[0], OWN)

ENGINES = {
    "inla": "inla",
    "ml": "ml",
    "reml": ji.ML(reml=True),
    "laplace": ji.ML(laplace=True),
    "mcmc": ji.MCMC(chains=32, warmup=60, draws=60),
    "own": OWN["Metropolis"](),
}
MARKER = "x ~ t + f(id)"
MODELS = {
    "gaussian": (f'{MARKER}; y ~ previous(y) + f(copy="x", scaled=True)', "gaussian"),
    "binary": (f'{MARKER}; y: sick ~ t + f(copy="x", scaled=True)', {"y": "binomial"}),
    "event": (f'{MARKER}; y: Surv(stop, died) ~ 1 + f(copy="x", scaled=True)', {"y": "weibull"}),
}
TRUTH = {"x~Intercept": 0, "x~t": 0.3, "sigma(x)": 0.5, "scale(y~x)": 0.8, "sd(x~Intercept|id)": 1}
CASES = [(engine, "gaussian") for engine in ENGINES if engine != "laplace"]
CASES += [(engine, model) for engine in ("inla", "ml", "laplace", "mcmc") for model in ("binary", "event")]


def visits(model):
    rng, subjects = np.random.default_rng(5), 120
    level = rng.normal(size=(subjects, 1)) + 0.3 * np.arange(5)
    y = 0.8 * level + rng.normal(0, 0.5, level.shape)
    for visit in range(1, 5):
        y[:, visit] += 0.4 * y[:, visit - 1]
    event = np.log1p(0.24 * rng.exponential(size=subjects) / (0.1 * np.exp(0.8 * level[:, 0]))) / 0.24
    columns = {"x": level + rng.normal(0, 0.5, level.shape), "y": y, "sick": rng.binomial(1, expit(0.8 * level))}
    data = pd.DataFrame({"id": np.repeat(np.arange(subjects), 5), "t": np.tile(np.arange(5.0), subjects)})
    data = data.assign(**{name: own.ravel() for name, own in columns.items()})
    data = data.assign(stop=np.minimum(event, 5)[data["id"]], died=(event < 5)[data["id"]])
    return data[data["t"] < data["stop"]] if model == "event" else data


def run(engine, model, data):
    formula, family = MODELS[model]
    return ji.fit(formula, data, family=family, time="t", engine=ENGINES[engine], progress=False)


@cache
def fitted(engine, model):
    data = visits(model)
    fit = run(engine, model, data)
    pd.testing.assert_frame_equal(data, visits(model))
    return fit


def assert_near(table, expected, sds):
    assert table.index.equals(expected.index) and list(table.columns) == list(expected.columns)
    assert (table["q025"] < table["q50"]).all() and (table["q50"] < table["q975"]).all()
    off = (table[STATISTICS] - expected[STATISTICS]).abs().div(expected["sd"], axis=0).max(skipna=False)
    assert (off < sds * np.array([1, 0.5, 2, 1, 2])).all(), off


@pytest.mark.parametrize(("engine", "model"), CASES)
class TestEveryEngine:
    def test_recovers_the_truth_and_says_how(self, engine, model):
        fit = fitted(engine, model)
        table = fit.summary()
        assert (abs(table["mean"] - pd.Series(TRUTH)) / table["sd"]).max() < 3
        assert_near(table, fitted("inla", model).summary(), 0.4)
        pd.testing.assert_frame_equal(pd.concat([fit.fixed, fit.hyper]), table)
        assert fit.diagnostics.ok
        assert fit.diagnostics.method in repr(fit) and "<table" in fit._repr_html_()

    def test_draws_agree_with_the_summary(self, engine, model):
        fit = fitted(engine, model)
        table, draws = fit.summary(), fit.sample(4000, seed=0)
        np.testing.assert_allclose((draws.mean() - table["mean"]) / table["sd"], 0, atol=0.12)
        np.testing.assert_allclose(draws.std(), table["sd"], rtol=0.07)
        curve = fit.marginal("x~t")
        assert np.trapezoid(curve["density"], curve["x"]) == pytest.approx(1, abs=0.02)
        twice = fit.derive({"x~t": 2}).iloc[0]
        np.testing.assert_allclose(twice[["mean", "sd"]], 2 * table.loc["x~t", ["mean", "sd"]].astype(float), rtol=0.04)

    def test_every_table_works(self, engine, model):
        new, history = {"id": [3, 999], "t": [5.0, 5.0]}, visits(model).query("id == 3").assign(id=999)
        questions = [
            lambda fit: fit.random,
            lambda fit: fit.covariance(),
            lambda fit: fit.combined("x"),
            lambda fit: fit.predict(new, outcome="x"),
            lambda fit: fit.predict(new, history[["id", "t", "x"]], outcome="x", kind="observation"),
        ]
        if model == "binary":
            questions += [lambda fit: fit.association("y", "x", at=[0, 4]), lambda fit: fit.population_averaged("y")]
        if model == "event":
            questions += [lambda fit: fit.survival(history, landmark=0.5, at=[2, 4]), lambda fit: fit.hazard_ratios()]
        fit, default = fitted(engine, model), fitted("inla", model)
        for question in questions:
            assert_near(question(fit), question(default), 0.4)
        np.testing.assert_allclose(fit.residuals()["x"], default.residuals()["x"], atol=0.06)
        assert fit.simulate(3, seed=0).shape == default.simulate(3, seed=0).shape

    def test_scores_or_says_why_not(self, engine, model):
        fit = fitted(engine, model)
        if isinstance(fit, ji.LikelihoodFit):
            assert fit.criteria().loc["total", "aic"] == 2 * len(fit.summary()) - 2 * fit.loglik
            with pytest.raises(ji.ArgumentError, match="needs a posterior"):
                fit.loo()
        else:
            default, columns = fitted("inla", model), ["dic", "waic", "cpo"]
            np.testing.assert_allclose(fit.criteria()[columns], default.criteria()[columns], atol=2)
            np.testing.assert_allclose(fit.loo(by="id"), default.loo(by="id"), atol=0.15)
            assert not fit.sensitivity()["driven"].any()

    def test_survives_pickling(self, engine, model):
        fit = fitted(engine, model)
        again = pickle.loads(pickle.dumps(type(fit)(fit.model, fit.posterior)))
        pd.testing.assert_frame_equal(again.random, fit.random)


@pytest.mark.parametrize("engine", [name for name, model in CASES if model == "gaussian"])
def test_every_engine_repeats_itself_whatever_the_order_of_rows(engine):
    table = fitted(engine, "gaussian").summary()
    pd.testing.assert_frame_equal(run(engine, "gaussian", visits("gaussian")).summary(), table, check_exact=True)
    shuffled = visits("gaussian").sample(frac=1, random_state=0)
    assert_near(run(engine, "gaussian", shuffled).summary(), table, 0.2 if engine == "mcmc" else 1e-3)


def test_only_gaussian_outcomes_are_integrated_exactly():
    with pytest.raises(ji.ArgumentError, match="'y' is not one"):
        run("own", "binary", visits("binary"))
