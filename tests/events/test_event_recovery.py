"""True values from simulated trials."""

import numpy as np
import pandas as pd
import pytest
import references
from scipy import special
from trials import JOINT, MARKER, trial

import jointinla as ji

COPY = "f(copy='y', scaled=True{})"


def assert_recovers(fit, truth):
    own = fit.summary().loc[list(truth)]
    assert fit.diagnostics.ok
    assert (abs(own["mean"] - pd.Series(truth)) < 3 * own["sd"]).all(), own
    assert (own["sd"] < 0.3 * abs(pd.Series(truth))).all(), "too vague to show anything"


@pytest.mark.parametrize(
    ("terms", "effect", "truth"),
    [
        (COPY.format(", what='slope'"), lambda t, arm, a, b: 2.5 * b + 0 * t, {"scale(event~y,slope)": 2.5}),
        (
            COPY.format(", what='area'"),
            lambda t, arm, a, b: 0.3 * (a * t + b * t * t / 2),
            {"scale(event~y,area)": 0.3},
        ),
        (COPY.format(", lag=2"), lambda t, arm, a, b: a + b * (t - 2), {"scale(event~y,lag=2)": 1}),
        (COPY.format(", what='random'"), lambda t, arm, a, b: a + (b - 0.2) * t, {"scale(event~y,random)": 1}),
        (
            "arm + " + COPY.format(", by=arm"),
            lambda t, arm, a, b: (1 - 1.6 * arm) * (a + b * t),
            {"scale(event~y)[0]": 1, "scale(event~y)[1]": -0.6},
        ),
        (
            COPY.format("") + " + " + COPY.format(", what='slope'"),
            lambda t, arm, a, b: 0.7 * (a + b * t) - 2.5 * b,
            {"scale(event~y)": 0.7, "scale(event~y,slope)": -2.5},
        ),
    ],
    ids=["slope", "area", "lag", "random", "by", "value and slope"],
)
def test_each_association(terms, effect, truth):
    data = trial(600, 1, [lambda *own: effect(*own) - 2.3], shape=1.3)
    fit = ji.fit(f"{MARKER}; event: Surv(stop, status) ~ {terms}", data, time="t", family="weibull")
    assert_recovers(fit, truth | {"shape(event)": 1.3, "y~t": 0.2, "sd(y~t|id)": 0.3})


def test_competing_causes_after_late_entry():
    causes = [lambda t, arm, a, b: -2.5 + 0.9 * (a + b * t), lambda t, arm, a, b: -3 + arm - 0.6 * (a + b * t)]
    formula = f"{MARKER}; one: Surv(stop, status == 1) ~ {COPY}; two: Surv(stop, status == 2) ~ arm + {COPY}"
    formula = formula.replace("{}", "").replace("Surv(", "Surv(start, ")
    fit = ji.fit(formula, trial(700, 2, causes, late=2), time="t", family="exponential", competing=["one", "two"])
    truth = {"scale(one~y)": 0.9, "scale(two~y)": -0.6, "two~arm": 1, "one~Intercept": -2.5, "two~Intercept": -3}
    assert_recovers(fit, truth)


def test_a_binary_and_a_count_marker_with_the_smooth_baseline():
    data, rng = trial(400, 3, [lambda t, arm, a, b: -2.2 + np.sin(t) + 0.9 * a]), np.random.default_rng(0)
    other = rng.normal(size=400)[data["id"]]
    data = data.assign(seen=rng.random(len(data)) < special.expit(other), count=rng.poisson(np.exp(1 + data["level"])))
    formula = """seen ~ f(id); count ~ t + f(id)
        event: Surv(stop, status) ~ f(copy='count', scaled=True) + f(copy='seen', scaled=True)"""
    fit = ji.fit(formula, data, time="t", family={"seen": "bernoulli", "count": "poisson"})
    assert_recovers(fit, {"scale(event~count)": 0.9, "sd(count~Intercept|id)": 1})
    assert (ratio := fit.hazard_ratios().loc["scale(event~seen)"])["q025"] < 1 < ratio["q975"]
    curve, at = fit.baseline_hazard([0.5, 1.5, 3, 4.5]), np.array([0.5, 1.5, 3, 4.5])
    assert (abs(curve["mean"] - np.exp(-3.1 + np.sin(at))) < 3 * curve["sd"]).all()
    assert curve["q025"][1] > curve["q975"][3]


@pytest.mark.parametrize("family", ["smooth", "piecewise", "weibull"])
def test_strata_have_their_own_baselines(family):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"site": np.tile(["a", "b"], 600), "x": rng.normal(size=1200)})
    time = 10 * (rng.exponential(size=1200) * np.exp(-0.7 * data["x"])) ** np.where(data["site"] == "a", 1 / 0.7, 1 / 2)
    data = data.assign(time=time.clip(upper=15), died=time < 15)
    fit = ji.fit("event: Surv(time, died) ~ x + strata(site)", data, family=family)
    assert_recovers(
        fit,
        {"event~x": 0.7} | {"shape(event)[a]": 0.7, "shape(event)[b]": 2} if family == "weibull" else {"event~x": 0.7},
    )
    assert fit.hazard_ratios().index.tolist() == ["event~x"]
    curve, shapes, at = fit.baseline_hazard([2.5, 9.5]), np.repeat([0.7, 2], 2), np.tile([0.25, 0.95], 2)
    np.testing.assert_allclose(curve["mean"], shapes / 10 * at ** (shapes - 1), rtol=0.3)
    found = fit.survival({"site": ["a", "b"], "x": [0.0, 0.0]}, landmark=2.5, at=9.5)
    np.testing.assert_allclose(found["mean"], np.exp(-np.diff((at**shapes).reshape(2, 2))[:, 0]), atol=0.05)


@pytest.mark.parametrize("family", ["weibull", "smooth"])
@pytest.mark.parametrize("shapes", [(1.3, 0.9), (0.7, 1.1)])
def test_an_effect_that_changes_with_the_log_of_time(family, shapes):
    arm = np.tile([0, 1], 700)
    time = np.random.default_rng(6).weibull(np.take(shapes, arm))
    data = pd.DataFrame({"id": range(1400), "arm": arm, "t": 0, "stop": time.clip(max=2), "died": time < 2})
    fit = ji.fit("event: Surv(stop, died) ~ arm + arm:log(t)", data, time="t", subject="id", family=family)
    assert_recovers(fit, {"event~arm:log(t)": shapes[1] - shapes[0]})


def test_recurrent_events_with_a_frailty():
    rng, rows = np.random.default_rng(5), []
    for person, (frailty, arm) in enumerate(zip(rng.normal(0, 0.7, 200), np.tile([0, 1], 100), strict=True)):
        times = [0, *np.sort(rng.uniform(0, 4, rng.poisson(4 * np.exp(frailty - 0.8 * arm)))), 4]
        rows += [(person, arm, times[j], end, end < 4) for j, end in enumerate(times[1:])]
    data = pd.DataFrame(rows, columns=["id", "arm", "start", "stop", "event"])
    fit = ji.fit("event: Surv(start, stop, event) ~ arm + f(id)", data, family="exponential")
    assert_recovers(fit, {"event~arm": -0.8, "sd(event~Intercept|id)": 0.7})

    # The next event of someone who has had three by the landmark, and one after it.
    given = {"id": [0] * 4, "arm": [1] * 4, "start": [0, 0.2, 0.9, 1.5], "stop": [0.2, 0.9, 1.5, 2.1], "event": [1] * 4}
    draws = fit.sample(100_000, seed=0)
    rate = np.exp(draws["event~Intercept"] + draws["event~arm"] + rng.normal(0, draws["sd(event~Intercept|id)"]))
    expected = np.average(np.exp(-rate), weights=rate**3 * np.exp(-2 * rate))
    assert fit.survival(given, landmark=2, at=3)["mean"].item() == pytest.approx(expected, abs=0.01)
    so_far = {name: own[:3] for name, own in given.items()}
    assert fit.survival(so_far, landmark=2, at=3)["mean"].item() == pytest.approx(expected, abs=0.01)


def test_a_smooth_baseline_that_may_be_straight_is_the_same_by_sites():
    """Its sd reaches down to where rounding matters. The two routes share no integration over the field."""
    first = ji.datasets.pbcseq().drop_duplicates("id")
    engines = ji.INLA(), ji.INLA(solver="sparse")
    drawn, by_sites = (ji.fit("Surv(years, death) ~ age + log(bili)", first, engine=own) for own in engines)
    assert ("quadrature" in drawn.diagnostics.method, "sparse" in by_sites.diagnostics.method) == (True, True)
    assert (references.errors(drawn.summary(), by_sites.summary()) <= references.TOLERANCES).all()
    assert drawn.posterior.log_evidence == pytest.approx(by_sites.posterior.log_evidence, abs=0.05)


def test_a_hazard_that_falls_steeply_from_time_zero():
    data = trial(300, 7, [lambda t, arm, a, b: -0.5 - (a + b * t)], shape=0.3, sigma=0.2)
    assert_recovers(ji.fit(JOINT, data, time="t"), {"scale(event~y)": -1})


def test_times_in_whole_years():
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"x": rng.normal(size=800)})
    time = np.ceil(12 * rng.exponential(np.exp(-0.6 * data["x"])))
    assert_recovers(ji.fit("y: Surv(time, died) ~ x", data.assign(time=time.clip(max=6), died=time <= 6)), {"y~x": 0.6})
