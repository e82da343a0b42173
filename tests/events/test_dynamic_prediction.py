"""Predictions from a landmark, against brute force and against what happens in new trials."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from trials import JOINT, MARKER, share_covered, trial

import jointinla as ji

CAUSES = [lambda t, arm, a, b: -2.5 - 0.5 * arm + 0.8 * (a + b * t), lambda t, arm, a, b: -3 - 0.5 * (a + b * t)]
FORMULA = JOINT + '; other: Surv(stop, status == 2) ~ f(copy="y", scaled=True)'
DATA = trial(500, 0, CAUSES, shape=1.2)
PATIENT = pd.DataFrame({"id": "new", "arm": 1, "t": [0, 0.8, 1.7], "y": [0.6, 1.4, 1.5]})
STATISTICS = ["mean", "sd", "q025", "q50", "q975"]


@pytest.fixture(scope="module")
def fit():
    return ji.fit(FORMULA, DATA, time="t", family="weibull", competing=["event", "other"])


def summarised(values, weights):
    mean = np.average(values, weights=weights)
    limits = np.quantile(values, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf")
    return [mean, np.sqrt(np.average((values - mean) ** 2, weights=weights)), *limits]


@pytest.mark.parametrize(("landmark", "visits"), [(2, 3), (0, 1), (1, 0)])
def test_against_importance_sampling_from_the_prior_of_a_new_subject(fit, landmark, visits):
    draws, rng = fit.sample(60_000, seed=0), np.random.default_rng(0)
    own = {label: draws[[label]].to_numpy() for label in draws}
    z, rho = rng.normal(size=(2, len(draws), 1)), own["cor(y~Intercept,y~t|id)"]
    level = own["y~Intercept"] + own["sd(y~Intercept|id)"] * z[0]
    slope = own["y~t"] + own["sd(y~t|id)"] * (rho * z[0] + np.sqrt(1 - rho**2) * z[1])
    grid = np.linspace(0, 5, 101)
    middles, steps = (grid[1:] + grid[:-1]) / 2, []
    for name in ("event", "other"):
        eta = own[f"{name}~Intercept"] + own.get(f"{name}~arm", 0) + own[f"scale({name}~y)"] * (level + slope * middles)
        steps.append(np.exp(eta) * np.diff(grid ** own[f"shape({name})"]))
    log_survival = -np.cumsum(np.pad(sum(steps), ((0, 0), (1, 0))), axis=1)
    t, y, first = PATIENT["t"].to_numpy()[:visits], PATIENT["y"].to_numpy()[:visits], 20 * landmark
    weights = np.exp(log_survival[:, first]) * stats.norm(level + slope * t, own["sigma(y)"]).pdf(y).prod(axis=1)
    survival = np.exp(log_survival[:, first:] - log_survival[:, [first]])
    shares = [np.sum(-np.diff(survival) * (one / sum(steps))[:, first:], axis=1) for one in steps]

    history, options = PATIENT.assign(t=PATIENT["t"] + 2 * (visits == 0)), {"landmark": landmark, "at": 5}
    marker = fit.predict({"id": ["new"], "t": [5]}, history, landmark=landmark)
    found = pd.concat([fit.survival(history, **options), fit.incidence(history, **options), marker])[STATISTICS]
    expected = np.array([summarised(x, weights) for x in (survival[:, -1], *shares, (level + 5 * slope)[:, 0])])
    assert (abs(found - expected) <= expected[:, [1]] * [0.06, 0.06, 0.2, 0.08, 0.2]).all(axis=None)


def test_the_chances_start_at_one_and_add_up(fit):
    at = [2, 2.5, 6, 6, 60]
    survival, incidence = (own(DATA[DATA["id"] < 5], landmark=2, at=at) for own in (fit.survival, fit.incidence))
    assert survival[["id", "t"]].to_numpy().tolist() == [[i, t] for i in range(5) for t in at]
    assert incidence["cause"].tolist() == ["event", "other"] * 25
    assert survival[survival["t"] == 2][STATISTICS].to_numpy().tolist() == [[1, 0, 1, 1, 1]] * 5
    np.testing.assert_allclose(survival["mean"] + incidence["mean"].to_numpy().reshape(-1, 2).sum(axis=1), 1)
    assert (np.diff(survival["mean"].to_numpy().reshape(5, 5)) <= 0).all()
    assert fit.survival(PATIENT, landmark=2, at=2)["mean"].item() == 1


@settings(max_examples=8)
@given(st.floats(0, 4), st.integers(0, 100))
def test_nothing_after_the_landmark_leaks_in(fit, landmark, seed):
    whole = DATA[DATA["id"] < 8]
    known = whole[whole["t"] <= landmark].drop(columns=["stop", "status"]).sample(frac=1, random_state=seed)
    spoilt = whole.assign(y=whole["y"].where(whole["t"] <= landmark, np.inf), status=1 - whole["status"].clip(0, 1))
    first, *others = (fit.survival(own, landmark=landmark, at=5) for own in (whole, known, spoilt))
    for other in others:
        pd.testing.assert_frame_equal(first, other, atol=1e-6)


def test_a_carried_covariate_stops_at_the_landmark():
    data = DATA.assign(dose=np.round(DATA["y"]))
    fit = ji.fit("event: Surv(stop, status == 1) ~ locf(dose)", data, time="t", subject="id", family="exponential")
    new = pd.DataFrame({"id": 7, "t": [0, 1, 2.5], "dose": [0, 2, -3]})
    draws = fit.sample(20_000, seed=0)
    expected = np.exp(-3 * np.exp(draws["event~Intercept"] + 2 * draws["event~locf(dose)"])).mean()
    assert fit.survival(new, landmark=2, at=5)["mean"].item() == pytest.approx(expected, abs=0.003)


def test_fitted_subjects_are_those_at_risk(fit):
    found, people = fit.survival(landmark=3, at=5), DATA.drop_duplicates("id")
    assert found["id"].tolist() == people["id"][people["stop"] > 3].tolist()
    again = fit.survival(DATA[DATA["id"].isin(found["id"][:20])], landmark=3, at=5)
    np.testing.assert_allclose(found["mean"][:20], again["mean"], atol=0.015)


def test_predictions_are_calibrated_in_a_new_trial(fit):
    new = trial(2500, 9, CAUSES, shape=1.2)
    table = fit.calibration(new, landmark=2, at=5, outcome="event")
    assert table["predicted"].iloc[0] < 0.15 < 0.6 < table["predicted"].iloc[-1]
    np.testing.assert_allclose(table["predicted"], table["observed"], atol=0.07)


def test_the_intervals_hold_the_true_chance_to_survive():
    """Over several fits, since one fit's errors are shared by all its predictions."""
    fits = (ji.fit(JOINT, trial(200, seed), time="t", family="weibull") for seed in range(8))
    assert 0.91 < np.mean([share_covered(fit, trial(300, 100 + j)) for j, fit in enumerate(fits)]) < 0.99


@pytest.mark.parametrize(
    "family", ["weibull", "loglogistic", "lognormal", ji.Weibull(variant=1), "piecewise", "smooth"]
)
def test_a_model_without_markers_agrees_with_kaplan_and_meier(family):
    rng = np.random.default_rng(1)
    time = rng.weibull(1.5, 1500) * np.tile([1, 2], 750)
    data = pd.DataFrame({"time": time.clip(max=1.5), "died": time < 1.5, "arm": np.tile(["a", "b"], 750)})
    fit = ji.fit("Surv(time, died) ~ arm", data, family=family)
    found = fit.survival(pd.DataFrame({"arm": ["b", "a"]}, index=["x", "y"]), landmark=0.3, at=1)
    assert (found.index.tolist(), found.columns.tolist()) == (["x", "y"], ["time", *STATISTICS])
    np.testing.assert_allclose(
        found["mean"], [np.mean(own[own > 0.3] > 1) for own in (time[1::2], time[::2])], atol=0.05
    )
    assert fit.accuracy(landmark=0.3, at=1, folds=2)["auc"].item() == pytest.approx(0.66, abs=0.04)


def test_late_entry_on_the_age_scale_predicts():
    data = trial(300, 2, late=2)
    data = data.assign(**{name: data[name] + 60 for name in ("t", "start", "stop")})
    formula = f"{MARKER}; event: Surv(start, stop, status) ~ arm + f(copy='y', scaled=True)"
    fit, patient = ji.fit(formula, data, time="t"), PATIENT.assign(t=PATIENT["t"] + 60.5)
    assert fit.summary().loc["scale(event~y)", "mean"] == pytest.approx(0.8, abs=0.2)
    found, stated = (fit.survival(own, landmark=63, at=65) for own in (patient, patient.assign(start=60.5)))
    pd.testing.assert_frame_equal(found, stated)
    t = np.linspace(3, 5, 50)
    assert found["q025"].item() < np.exp(-np.trapezoid(np.exp(-3 + 0.8 * (0.8 + 0.35 * t)), t)) < found["q975"].item()
    assert fit.accuracy(landmark=61, at=64)["at_risk"].item() == data.query("start <= 61 < stop")["id"].nunique()


@pytest.mark.parametrize("subject", [None, "id"])
def test_a_centre_is_not_judged_by_its_survivors(subject):
    rng, centre = np.random.default_rng(0), np.arange(600) % 20
    rates = 0.2 * np.exp(rng.normal(size=20))
    time = rng.exponential(1 / rates[centre])
    data = pd.DataFrame({"id": range(600), "centre": centre, "stop": time.clip(max=6), "died": time < 6})
    fit = ji.fit("event: Surv(stop, died) ~ f(centre)", data, family="exponential", subject=subject)
    for folds in (None, 3):
        (row,) = fit.calibration(landmark=2, at=4, groups=1, folds=folds).itertuples()
        assert row.predicted == pytest.approx(row.observed, abs=0.06 if folds else 0.03)  # twenty centres vary
    known = fit.survival({"id": range(1000, 1020), "centre": range(20)}, landmark=2, at=4)
    assert (abs(known["mean"] - np.exp(-2 * rates)) < 3.5 * known["sd"]).all()
    draws = fit.sample(100_000, seed=0)
    rate = np.exp(rng.normal(draws["event~Intercept"], draws["sd(event~Intercept|centre)"]))
    for count in (1, 100):
        found = fit.survival({"id": range(1000, 1000 + count), "centre": [99] * count}, landmark=2, at=4)["mean"]
        np.testing.assert_allclose(found, np.average(np.exp(-2 * rate), weights=np.exp(-2 * rate)), atol=0.01)


def test_people_who_are_rows_take_their_clusters_columns_and_need_one_order():
    people = DATA.drop_duplicates("id").assign(centre=lambda own: own["id"] % 8)[["centre", "stop", "status"]]
    centres = pd.DataFrame({"centre": range(7, -1, -1), "size": range(8)})
    formula = "a: Surv(stop, status == 1) ~ size + f(centre); b: Surv(stop, status == 2) ~ 1"
    options = {"family": "exponential", "competing": ["a", "b"]}
    apart = ji.fit(formula, {"a": people, "b": people}, per_subject=centres, **options)
    joined = ji.fit(formula, people.assign(size=7 - people["centre"]), **options)
    pd.testing.assert_frame_equal(*(own.incidence(landmark=2, at=4) for own in (apart, joined)), atol=1e-3)
    with pytest.raises(ji.DataError, match="cannot be matched"):
        apart.accuracy({"a": people, "b": people[::-1]}, per_subject=centres, landmark=2, at=4)


def test_a_spell_that_begins_later_is_not_read():
    data = DATA.drop_duplicates("id")
    fit = ji.fit("Surv(start, stop, status == 1) ~ arm", data, subject="id", family="exponential")
    spells = pd.DataFrame({"id": 0, "start": [0, 1, 3], "stop": [1, 3, 2], "status": 0, "arm": [0, 1, np.nan]})
    pd.testing.assert_frame_equal(*(fit.survival(own, landmark=2, at=4) for own in (spells, spells[:2])))
