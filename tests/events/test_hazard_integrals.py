"""The rows of a hazard against closed forms and adaptive integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, special
from trials import JOINT, MARKER, trial

import jointinla as ji
from jointinla.model.piecewise import cumulative_hazards, log_likelihoods

DATA = trial(40, 0)
PEOPLE = DATA.drop_duplicates("id")


def state(compiled, values, baseline=0.0):
    """The nodes and the scalars, with each subject's true line as its random effects."""
    model = compiled.model
    nodes = np.zeros(model.nodes)
    fixed = [values.get(own.label, 0.0) for own in model.coefficients.parameters]
    nodes[: len(fixed)] = fixed
    if model.effects:
        nodes[model.effects[0].nodes] = PEOPLE[["level", "slope"]].to_numpy().ravel()
    nodes[compiled.layout.baseline_nodes("event")] = baseline
    return nodes[:, None], np.array([[values.get(own.parameter.label, 1.0)] for own in model.scalars])


@pytest.mark.parametrize("shape", [0.3, 0.5, 0.8, 1, 1.3, 2, 3.5, 5])
@pytest.mark.parametrize("entry", [0, 1e-9, 1e-3, 0.1, 0.7])
@pytest.mark.parametrize("rate", [-0.3, 0.4])
def test_a_weibull_hazard_with_a_linear_trend_has_its_closed_form(shape, entry, rate):
    data = PEOPLE.assign(start=entry * PEOPLE["stop"])
    compiled = ji.build("event: Surv(start, stop, status) ~ t", data, family="weibull", time="t", subject="id")
    at = state(compiled, {"event~Intercept": -2, "event~t": rate, "shape(event)": shape})
    start, stop, event = data[["start", "stop", "status"]].to_numpy().T
    total = [np.exp(-2) * t**shape * special.hyp1f1(shape, shape + 1, rate * t) for t in (start, stop)]
    (outcome,) = compiled.model.outcomes
    found = cumulative_hazards(outcome, *at)[:, 0]
    np.testing.assert_allclose(found, total[1] - total[0], rtol=2.5e-3)
    log_hazard = np.log(shape) + (shape - 1) * np.log(stop) - 2 + rate * stop
    np.testing.assert_allclose(log_likelihoods(outcome, *at)[:, 0] + found, event * log_hazard, atol=1e-7)
    finer = cumulative_hazards(compiled.finer().model.outcomes[0], *at)[:, 0]
    np.testing.assert_allclose(finer, total[1] - total[0], rtol=4e-4)


def test_a_steady_predictor_makes_any_shape_exact():
    compiled = ji.build("event: Surv(stop, status) ~ t", PEOPLE, family="weibull", time="t", subject="id")
    found = cumulative_hazards(compiled.model.outcomes[0], *state(compiled, {"shape(event)": 0.3}))[:, 0]
    np.testing.assert_allclose(found, PEOPLE["stop"] ** 0.3, rtol=1e-12)


CURVED = {"y~Intercept": 0.3, "y~t": 0.1, "y~I(t^2)": -0.04}
FORMS = {
    "": lambda t, a, b, arm: 0.3 + a + (0.1 + b) * t - 0.04 * t**2,
    ", what='slope'": lambda t, a, b, arm: 0.1 + b - 0.08 * t,
    ", what='area'": lambda t, a, b, arm: (0.3 + a) * t + (0.1 + b) * t**2 / 2 - 0.04 * t**3 / 3,
    ", what='random'": lambda t, a, b, arm: a + b * t,
    ", lag=1.5": lambda t, a, b, arm: FORMS[""](t - 1.5, a, b, arm),
    ", what='slope', lag=1": lambda t, a, b, arm: 0.1 + b - 0.08 * (t - 1),
    ", by=arm": lambda t, a, b, arm: FORMS[""](t, a, b, arm) * (-1 if arm else 1),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", ["smooth", "piecewise"])
def test_each_association_under_a_baseline(form, family):
    formula = f"{MARKER} + I(t^2); event: Surv(stop, status) ~ f(copy='y', scaled=True{form})"
    compiled = ji.build(formula, DATA, family=family, time="t")
    scales = [own.parameter.label for own in compiled.model.scalars if own.parameter.kind == "scale"]
    heights = 0.5 * np.sin(compiled.layout.baseline_nodes("event") * 1.0)
    at = state(compiled, CURVED | dict(zip(scales, [0.25, -0.25], strict=False)), heights)
    cuts = compiled.observed["event"].family.breaks
    baseline = interpolate.BSpline(np.pad(cuts, degree := 3 * (family == "smooth"), mode="edge"), heights, degree)
    found = log_likelihoods(compiled.finer().model.outcomes[1], *at)[:, 0]
    for own, row in zip(found, PEOPLE.itertuples(), strict=True):

        def log_hazard(t, row=row):
            return baseline(t) + 0.25 * FORMS[form](t, row.level, row.slope, row.arm)

        total = integrate.quad(lambda t: np.exp(log_hazard(t)), 0, row.stop, points=cuts[cuts < row.stop])[0]
        assert own == pytest.approx(row.status * log_hazard(row.stop) - total, rel=1e-4, abs=1e-5)


def test_a_marker_may_copy_a_slope_or_an_area():
    data = DATA.assign(z=DATA["y"] ** 2)
    for what, column in {"slope": 2 * data["t"], "area": data["t"] ** 3 / 3}.items():
        compiled = ji.build(f"y ~ I(t^2) + f(id); z ~ f(copy='y', what='{what}', scaled=False)", data, time="t")
        np.testing.assert_allclose(compiled.matrices["1"][len(data) :, [1]].toarray()[:, 0], column, atol=1e-8)


def spells(data):
    """Start-stop rows, from visit to visit."""
    rows = data.assign(start=data["t"], end=data.groupby("id")["t"].shift(-1).fillna(data["stop"]))
    return rows.assign(status=rows["status"] * (rows["end"] == rows["stop"])).drop(columns="stop")


@pytest.mark.parametrize("marker", [False, True])
def test_a_carried_value_is_the_same_as_start_stop_rows(marker):
    data = DATA.assign(dose=np.round(DATA["y"]))
    hazard = "f(copy='y', scaled=True)" if marker else "{0}"
    formula = f"{MARKER} + {{0}}; event: Surv({{1}}, status) ~ {hazard}"
    options = {"family": "weibull", "time": "t"}
    carried = ji.build(formula.format("locf(dose)", "stop"), data, **options).finer()
    rows = ji.build(formula.format("dose", "start, end"), spells(data), **options).finer()
    values = {f"{name}~{term}": 0.4 for name in ("y", "event") for term in ("dose", "locf(dose)")}
    found, expected = (
        log_likelihoods(own.model.outcomes[1], *state(own, values | {"shape(event)": 0.7, "scale(event~y)": 0.2}))[:, 0]
        for own in (carried, rows)
    )
    np.testing.assert_allclose(found, pd.Series(expected).groupby(data["id"]).sum(), rtol=1e-4, atol=1e-5)


def test_a_value_taken_at_the_event_does_not_explain_it():
    at_event = PEOPLE[PEOPLE["status"] == 1].assign(t=lambda own: own["stop"], y=9.0)
    found = []
    for data in (DATA, pd.concat([DATA, at_event])):
        compiled = ji.build("event: Surv(stop, status) ~ locf(y)", data, family="weibull", time="t", subject="id")
        found.append(log_likelihoods(compiled.model.outcomes[0], *state(compiled, {"event~locf(y)": 1})))
    np.testing.assert_allclose(*found)


def test_a_rule_that_is_too_coarse_is_refined():
    data = trial(300, 1, [lambda t, arm, level, slope: -2 + np.sin(3 * t) + 0 * arm])
    formula, options = "event: Surv(stop, status) ~ sin(3 * t)", {"time": "t", "subject": "id", "family": "exponential"}
    fit = ji.fit(formula, data, **options)
    assert fit.diagnostics.ok
    assert fit.model.observed["event"].follow_up.hazard.points > 6
    stop, event = data.drop_duplicates("id")[["stop", "status"]].to_numpy().T
    slopes, grid = np.linspace(0, 2, 401), np.linspace(0, 6, 2001)
    totals = [
        np.interp(stop, grid, integrate.cumulative_trapezoid(np.exp(b * np.sin(3 * grid)), grid, initial=0)).sum()
        for b in slopes
    ]
    weights = special.softmax(slopes * (event @ np.sin(3 * stop)) - event.sum() * np.log(totals))
    assert fit.fixed["mean"].iloc[1] == pytest.approx(weights @ slopes, abs=0.05 * fit.fixed["sd"].iloc[1])


def test_simulated_events_follow_the_hazard():
    compiled = ji.build(JOINT.replace("status == 1", "status"), trial(1500, 2), time="t", family="weibull")
    values = dict.fromkeys((own.label for own in compiled.model.parameters), 0.0)
    values |= {"y~t": 0.5, "sigma(y)": 1, "scale(event~y)": 0.6, "shape(event)": 0.7, "event~Intercept": -2}
    new = compiled.simulate(values, seed=0)
    ends = new.dropna(subset="stop").set_index("id")
    for t in (0.2, 1, 3, 5.9):
        expected = np.exp(-np.exp(-2) * t**0.7 * special.hyp1f1(0.7, 1.7, 0.3 * t))
        assert np.mean(ends["stop"] > t) == pytest.approx(expected, abs=0.035)
    assert (ends["status"] == (ends["stop"] < 6)).all()
    assert (new["y"].isna() == (new["t"] > new["id"].map(ends["stop"]))).all()
