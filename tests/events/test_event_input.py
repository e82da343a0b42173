"""Survival data as users have it, and what is refused."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from trials import MARKER, trial

import jointinla as ji

DATA = trial(120, 0).drop(columns=["level", "slope", "start"])
PEOPLE, VISITS = DATA.drop_duplicates("id")[["id", "arm", "stop", "status"]], DATA[["id", "t", "y"]]
EVENT = MARKER + "; event: Surv(stop, status) ~ "
JOINT = EVENT + "arm + f(copy='y', scaled=True)"
OPTIONS = {"time": "t", "family": "weibull"}
DIED = int(PEOPLE.query("status == 1")["id"].iloc[0])


def assert_same(one, other, tolerance=0.06):
    found, expected = (own[["mean", "sd"]].to_numpy() for own in (one, other))
    assert (abs(found - expected) <= tolerance * expected[:, 1:]).all()


@pytest.fixture(scope="module")
def fit():
    return ji.fit(JOINT, DATA, **OPTIONS)


@pytest.mark.parametrize(
    ("data", "per_subject"),
    [
        (pl.from_pandas(DATA.sample(frac=1, random_state=0)), None),
        (VISITS, PEOPLE),
        (DATA[["id", "t", "y", "arm"]], PEOPLE.drop(columns="arm")),
        ({"y": VISITS}, PEOPLE),
        ({"y": VISITS, "event": PEOPLE[::-1]}, None),
    ],
    ids=["shuffled", "per_subject", "covariate with the visits", "dict and per_subject", "dict"],
)
def test_every_layout_gives_the_same_fit_and_predictions(fit, data, per_subject):
    other = ji.fit(JOINT, data, per_subject=per_subject, **OPTIONS)
    assert_same(other.summary(), fit.summary())
    assert_same(other.survival(landmark=2, at=4), fit.survival(landmark=2, at=4), 0.1)
    scores = other.accuracy(data, per_subject=per_subject, landmark=2, at=4), other.accuracy(landmark=2, at=4)
    pd.testing.assert_frame_equal(*scores, atol=0.01)  # other data also inform the parameters
    assert other.accuracy(landmark=2, at=4, folds=2)["auc"].item() == pytest.approx(scores[0]["auc"].item(), abs=0.06)
    assert other.residuals("martingale")["event"].count() == 120


@pytest.mark.parametrize(("family", "form"), [("smooth", "value"), ("weibull", "slope"), ("weibull", "area")])
def test_the_unit_of_time_changes_nothing(family, form):
    formula = f"{EVENT} strata(arm) + f(copy='y', scaled=True, what='{form}')"
    years, days = (
        ji.fit(formula, DATA.assign(t=DATA["t"] * k, stop=DATA["stop"] * k), time="t", family=family) for k in (1, 365)
    )
    label = years.hazard_ratios().index
    power = {"value": 0, "slope": -1, "area": 1}[form]
    assert_same(days.summary().loc[label, ["mean", "sd"]] * 365.0**power, years.summary().loc[label])
    assert_same(days.survival(landmark=730, at=1460), years.survival(landmark=2, at=4), 0.15)


def test_a_subject_without_marker_values_is_kept():
    fit = ji.fit(JOINT, VISITS[VISITS["id"] != DIED], per_subject=PEOPLE, **OPTIONS)
    blank = ji.fit(JOINT, DATA.assign(y=DATA["y"].where(DATA["id"] != DIED)), **OPTIONS)
    assert_same(fit.random, blank.random, 0.1)
    assert fit.random.query("level == @DIED and term == 'Intercept'")["sd"].item() > 0.7
    assert len(fit.survival(landmark=0, at=3)) == 120


def test_a_landmark_before_the_first_visits_predicts_from_covariates(fit):
    late = DATA[DATA["t"] > 1]
    found = fit.survival(late, landmark=0.5, at=4)
    assert found["mean"].round(10).nunique() == 2
    assert fit.accuracy(late.assign(arm=1), landmark=0.5, at=4)["auc"].item() == pytest.approx(0.5, abs=1e-12)
    assert fit.accuracy(late, landmark=0.5, at=4)["at_risk"].item() == late["id"].nunique()


def test_dropped_rows_stay_out_of_predictions():
    data = DATA.assign(arm=DATA["arm"].where(DATA["id"] != 5))
    fit = ji.fit(JOINT.replace("y ~ t", "y ~ t + arm"), data, missing="drop", **OPTIONS)
    assert set(PEOPLE["id"]) - set(fit.survival(landmark=0, at=3)["id"]) == {5}
    assert fit.accuracy(landmark=0, at=3, folds=2)["at_risk"].item() == 119


def test_a_visit_at_the_event_is_allowed_and_no_time_is_edited():
    data = pd.concat([DATA, DATA[DATA["id"] == DIED][:1].assign(t=lambda own: own["stop"])])
    before, compiled = data.copy(), ji.build(JOINT, data, **OPTIONS)
    pd.testing.assert_frame_equal(data, before)
    assert compiled.rows.query("outcome == 'event'")["response"].tolist() == PEOPLE["stop"].tolist()


def test_one_family_goes_to_the_responses_that_it_suits():
    data = DATA.assign(y=np.round(abs(DATA["y"])))
    for family, expected in {"weibull": ["gaussian", "weibull"], "poisson": ["poisson", "smooth"]}.items():
        assert ji.build(JOINT, data, time="t", family=family).outcomes["family"].tolist() == expected


def changed(column, value, visits=slice(None)):
    data = DATA.astype({column: float})
    data.loc[data.index[data["id"] == DIED][visits], column] = value
    return data


TWO = JOINT + "; other: Surv({}) ~ 1"
CAUSES = {"competing": ["event", "other"]}


@pytest.mark.parametrize(
    ("formula", "data", "options", "messages"),
    [
        (JOINT, changed("stop", 0), {}, ["a time above 0", f"id {DIED}"]),
        (
            JOINT.replace("Surv(", "Surv(entry, "),
            DATA.assign(entry=DATA["stop"] * (DATA["id"] == DIED)),
            {},
            ["after any entry", f"id {DIED}"],
        ),
        (JOINT, changed("t", 7, -1), {}, ["'y' is measured after the event", f"id {DIED}"]),
        (JOINT, changed("stop", 9, 0), {}, ["differ and overlap", f"id {DIED}"]),
        (JOINT, changed("status", 0, 0), {}, ["differ and overlap", f"id {DIED}"]),
        (JOINT, changed("status", 2), {}, ["Surv(time, status == 2)", f"id {DIED}"]),
        (JOINT, changed("arm", np.nan), {}, ["'event'", "'arm' is missing", f"id {DIED}"]),
        (JOINT.replace("y ~ t", "y ~ t + x"), DATA.assign(x=DATA["t"] > 1), {}, ["'x', which changes", "locf(x)"]),
        (JOINT.replace("y ~ t", "y ~ t + x"), {"y": VISITS.assign(x=DATA["t"] > 1), "event": PEOPLE}, {}, ["locf(x)"]),
        (
            JOINT.replace("y ~ t", "y ~ t + x"),
            {"y": VISITS.assign(x=DATA["t"] > 1), "event": PEOPLE.assign(x=False)},
            {},
            ["'x', which changes", "locf(x)"],
        ),
        (EVENT + "locf(y)", changed("y", np.nan, 0), {}, ["no earlier value", f"id {DIED}"]),
        (JOINT, DATA, {"family": "loglogistic"}, ["needs proportional hazards"]),
        (JOINT.replace("status", "status, type='left'"), DATA, {}, ["only on the right"]),
        (JOINT.replace("y ~ t", "y ~ f(t, model='rw2')"), DATA, {}, ["between the visits", "ns()"]),
        ("y ~ f(id); event: Surv(stop, status) ~ f(copy='y', scaled=True, what='slope')", DATA, {}, ["has no slope"]),
        (EVENT.replace("y ~ t", "y ~ locf(arm)") + "f(copy='y', scaled=True, what='area')", DATA, {}, ["uses locf()"]),
        ("y ~ strata(arm)", DATA, {"family": "gaussian"}, ["needs a Surv() response"]),
        (EVENT + "strata(arm) + strata(id)", DATA, {}, ["one strata()"]),
        (TWO.format("stop, status"), DATA, CAUSES, ["More than one of the competing", f"id {DIED}"]),
        (TWO.format("stop + 1, 1 - status"), DATA, CAUSES, ["must have the same times"]),
        (JOINT, DATA, {"competing": ["event"]}, ["two or more"]),
        (JOINT, DATA, {"competing": ["event", "y"]}, ["Unknown Surv() sub-model"]),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, data, options, messages):
    with pytest.raises(ji.Error) as caught:
        ji.build(formula, data, **OPTIONS | options)
    assert [own for own in messages if own not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.survival(landmark=2, at=1), "absolute time"),
        (lambda fit: fit.survival(landmark=-1, at=1), "a time from 0"),
        (lambda fit: fit.survival(landmark=9, at=10), "No one is at risk at the landmark 9"),
        (lambda fit: fit.survival(VISITS.assign(id=VISITS["id"] + 500), landmark=1, at=2), "'arm'"),
        (lambda fit: fit.survival(VISITS, landmark=1, at=2), "'arm'"),
        (lambda fit: fit.survival(DATA.drop(columns="t"), landmark=1, at=2), "'t'"),
        (lambda fit: fit.survival(changed("t", np.nan, 0), landmark=1, at=2), "'t' is missing"),
        (lambda fit: fit.survival(changed("arm", 0.5, 0), landmark=6, at=7), "'arm', which changes"),
        (lambda fit: fit.survival({"y": VISITS, "event": PEOPLE[1:]}, landmark=1, at=2), "has no row for id 0"),
        (lambda fit: fit.accuracy(DATA.drop(columns="stop"), landmark=1, at=2), "Scores need its response"),
        (lambda fit: fit.accuracy(changed("stop", np.nan), landmark=1, at=2), f"id {DIED}"),
        (lambda fit: fit.accuracy(DATA, landmark=1, at=2, folds=2), "splits the fitted subjects"),
        (lambda fit: fit.accuracy(DATA.assign(t=12 * DATA["t"]), landmark=1, at=2), "one unit and origin"),
        (lambda fit: fit.accuracy(landmark=1, at=2, folds=1), "from 2 to the number of subjects"),
        (lambda fit: fit.predict(DATA, outcome="event"), "Use fit.survival"),
        (lambda fit: fit.predict(DATA, landmark=2), "given="),
        (lambda fit: ji.plot.survival(fit, "nobody", landmark=2), "name a fitted subject"),
        (lambda fit: ji.fit(MARKER, DATA).survival(landmark=1, at=2), "Surv() response"),
    ],
)
def test_what_cannot_be_predicted_is_refused(fit, call, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        call(fit)
