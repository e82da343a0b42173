"""Smooth and spatial terms in `ji.fit`: against the R-INLA door, against refits, and in other units."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import jointinla as ji
from jointinla import rinla

SUBJECTS, VISITS, REGIONS = 24, 8, 12
RNG = np.random.default_rng(2)
RING = np.roll(np.eye(REGIONS), 1, axis=0) + np.roll(np.eye(REGIONS), -1, axis=0)
ENV = {"W": RING, "C": 2.5 * np.eye(REGIONS) - RING, "Z": RNG.normal(size=(REGIONS, 4))}
DATA = pd.DataFrame({"id": np.arange(SUBJECTS).repeat(VISITS) + 1, "t": np.tile(np.arange(VISITS) + 1, SUBJECTS)})
DATA["region"], DATA["arm"] = DATA["id"] % REGIONS + 1, DATA["id"] % 2 + 1
SERIES = RNG.normal(0, 0.4, (SUBJECTS, VISITS)).cumsum(axis=1).ravel()
DATA["y"] = np.sin(DATA["t"]) + np.cos(DATA["region"] / 2) + SERIES + RNG.normal(0, 0.4, len(DATA))
DATA["count"] = RNG.poisson(np.exp(DATA["y"] / 2))

TERMS = [
    "f(t, model='rw1')",
    "f(t, model='rw2')",
    "f(t, model='rw2', cyclic=TRUE)",
    "f(t, model='ar1')",
    "f(t, model='seasonal', season.length=4)",
    "f(region, model='besag', graph=W)",
    "f(region, model='bym', graph=W)",
    "f(region, model='bym2', graph=W)",
    "f(region, model='generic0', Cmatrix=C)",
    "f(region, model='z', Z=Z)",
    "f(region, constr=TRUE)",
    "f(t, model='ar1', replicate=id)",
    "f(t, model='rw1', replicate=arm)",
    "f(id, group=t, control.group=list(model='ar1'))",
    "f(region, model='besag', graph=W, group=arm)",
]


def assert_agree(found, wanted, tolerance):
    found, wanted = (np.asarray(own[["mean", "sd"]]) for own in (found, wanted))
    assert (abs(found - wanted) / wanted[:, 1:]).max() < tolerance


@pytest.mark.parametrize("term", TERMS)
def test_under_its_priors_a_term_is_that_of_the_door(term):
    native = ji.fit(f"y ~ {term}", DATA, env=ENV, default_priors="rinla")
    door = rinla.inla(f"y ~ {term}", data=DATA, env=ENV)
    assert_agree(native.predict(kind="link"), door.summary_linear_predictor, 0.1)
    np.testing.assert_allclose(native.criteria().loc["total"], door.fit.criteria().loc["total"], atol=0.4)


@pytest.mark.parametrize("term", TERMS)
def test_units_and_row_order_change_nothing(term):
    other = DATA.assign(y=1000 * DATA["y"] + 5, t=30 * DATA["t"] + 2000).sample(frac=1, random_state=0)
    first, second = (ji.fit(f"y ~ {term}", own, env=ENV) for own in (DATA, other))
    scaled = second.predict().sort_index()
    assert_agree(scaled.assign(mean=(scaled["mean"] - 5) / 1000, sd=scaled["sd"] / 1000), first.predict(), 0.08)
    assert second.posterior.log_evidence + len(DATA) * np.log(1000) == pytest.approx(
        first.posterior.log_evidence, abs=0.05
    )


@pytest.mark.parametrize("term", TERMS)
def test_every_method_takes_a_term(term):
    fit = ji.fit(f"count ~ {term}", DATA, family="poisson", env=ENV, subject="id", time="t")
    assert fit.diagnostics.ok
    assert fit.fitted()["count"].mean() == pytest.approx(DATA["count"].mean(), rel=0.03)
    assert fit.simulate(50, seed=0).mean(axis=None) == pytest.approx(DATA["count"].mean(), rel=0.1)
    assert fit.simulate(5, seed=0, subjects="new").shape == fit.simulate_prior(5, seed=0).shape
    criteria = fit.criteria().loc["total"]
    assert 2 * criteria["cpo"] == pytest.approx(criteria["waic"], rel=0.03)
    assert -fit.loo(by="id")["log_density"].sum() == pytest.approx(criteria["cpo"], rel=0.25)
    (stored,) = (own for name, own in fit.to_arviz(draws=100).posterior.items() if name.startswith("field_"))
    assert (abs(stored.mean(["chain", "draw"]).to_numpy().ravel() - fit.random["mean"]) < 0.3 * fit.random["sd"]).all()
    assert "Field count~" in str(pickle.loads(pickle.dumps(fit)))
    row = DATA[:1].assign(id=99)
    assert np.isfinite(fit.predict(row, effects="population")["mean"]).all()


@pytest.mark.parametrize(
    ("term", "times"),
    [
        ("f(t, model='rw1', scale.model=FALSE)", [2.5, 11, -1]),
        ("f(t, model='ar1')", [9, 12, -1]),
        ("f(t, model='seasonal', season.length=4, scale.model=FALSE)", [9, 12]),
        ("f(t, model='ar1', replicate=id)", [9, 11]),
    ],
)
def test_a_forecast_is_that_of_a_fit_with_missing_responses(term, times):
    new, priors = pd.DataFrame({"id": 3, "t": times}), {"sd(*)": "exponential(1)", "y~Intercept": "normal(0, 10)"}
    short, long = (
        ji.fit(f"y ~ {term}", own, priors=priors) for own in (DATA, pd.concat([DATA, new], ignore_index=True))
    )
    assert len(long.random) > len(short.random)
    assert_agree(short.predict(new), long.predict(new), 0.12)


def test_a_smooth_trend_goes_on_between_and_beyond_its_nodes():
    data = pd.DataFrame({"t": np.arange(41.0)}).eval("y = t ** 2 / 100") + [0, 1] * RNG.normal(0, 0.05, (41, 1))
    found = ji.fit("y ~ f(t, model='rw2')", data).predict({"t": [10, 10.5, 11, 42, 50]})
    assert found["mean"][:4].tolist() == pytest.approx([1, 1.1, 1.21, 17.6], abs=0.2)
    assert found["sd"][1] == pytest.approx(found["sd"][0], rel=0.1)
    assert found["sd"][4] > 4 * found["sd"][3] > 8 * found["sd"][0]


@pytest.mark.parametrize("term", ["f(t, model='ar1', replicate=id)", "f(t, model='rw1', replicate=id) + f(id)"])
def test_a_new_subject_has_a_series_of_its_own(term):
    formula, priors = f"y ~ f(t + 0, model='rw2') + {term}", {"s*": "exponential(1)", "y~Intercept": "normal(0, 10)"}
    mine = DATA["id"] == 5
    without, whole = (ji.fit(formula, own, priors=priors, subject="id") for own in (DATA[~mine], DATA))
    assert_agree(without.predict(DATA[mine], given=DATA[mine]), whole.predict(DATA[mine]), 0.12)
    wanted = whole.posterior.log_evidence - without.posterior.log_evidence
    assert whole.loo(by="id").loc[5, "log_density"] == pytest.approx(wanted, abs=0.15)
    new, fitted = (whole.predict({"id": own, "t": [4]})["sd"].item() for own in (99, 5))
    assert new > 2 * fitted


def test_outcomes_have_their_own_trends_and_may_copy_one():
    data = DATA.assign(x=2 * np.sin(DATA["t"]) + RNG.normal(0, 0.3, len(DATA)))
    both = ji.fit("c(x, y) ~ f(t, model='rw2') + f(id)", data)
    assert {"sd(x~rw2|t)", "sd(y~rw2|t)", "cor(x~Intercept,y~Intercept|id)"} <= set(both.hyper.index)
    for copy, label in [("t, copy='trend'", "scale(y~trend)"), ("copy='x'", "scale(y~x)")]:
        fit = ji.fit(f"x ~ f(t, model='rw2', name='trend'); y ~ f(id) + f({copy}, scaled=True)", data)
        assert fit.summary().loc[label, "mean"] == pytest.approx(0.5, abs=0.1)


def test_regions_keep_their_own_ids():
    names = [f"county {chr(ord('Z') - j)}" for j in range(REGIONS)]
    graph = {name: [names[j - 1], names[(j + 1) % REGIONS]] for j, name in enumerate(names)}
    named = DATA.assign(region=np.array(names)[DATA["region"] - 1])
    formula = "y ~ f(region, model='besag', graph=W)"
    found = ji.fit(formula, named, env={"W": graph}).random.set_index("level").loc[names]
    assert_agree(found, ji.fit(formula, DATA, env=ENV).random, 0.01)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("f(id, model='besag', graph=W)", "Its nodes are"),
        ("f(region, model='besag')", "needs graph="),
        ("f(t, model='seasonal')", "needs season.length="),
        ("f(t, model='rw2', graph=W)", "takes no graph="),
        ("f(sqrt(t), model='ar1')", "not on one grid"),
        ("f(arm, model='rw2')", "3 or more distinct values"),
        ("f(t, ~ 1 + arm, model='rw1')", "one weight"),
    ],
)
def test_mistakes_are_named(term, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        ji.build(f"y ~ {term}", DATA, env=ENV)
