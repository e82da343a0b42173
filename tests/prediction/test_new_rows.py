"""New rows get the fitted design, and bad ones a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jointinla as ji

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
FORMULAS = [
    "y ~ ns(t, df=3) + arm + f(id, ~ poly(t, 2))",
    "y ~ ns(t, df=4) + scale(w) + f(id, ~ 0 + bs(t, df=2, degree=1))",
    "c(x, y) ~ t * arm + offset(w) + (1 + t || id)",
    'x ~ t + arm + f(id, ~ 1 + t); y ~ f(id) + f(copy="x", scaled=True, lag=1, by=arm)',
    'x ~ t + f(id, name="u"); y ~ f(twin, t, copy="u", scaled=True) + f(id, copy="u")',
    "y ~ t + f(id) + f(rater) + f(id:eye)",
    "y ~ arm",
]


@pytest.fixture(scope="module")
def data():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    t, level, slope = rng.uniform(0, 4, 240), *rng.normal(size=(2, 30))[:, ids]
    table = pd.DataFrame({"id": 10 + 7 * ids, "t": t, "arm": np.array(["A", "B", "C"])[ids % 3]})
    table = table.assign(twin=table["id"], w=rng.normal(size=240), rater=rng.integers(9, size=240), eye=[0, 1] * 120)
    table["x"] = level + 0.4 * slope * t + rng.normal(0, 0.4, 240)
    table["y"] = level + 0.2 * slope * t + np.sin(table["rater"]) + rng.normal(0, 0.4, 240)
    return table.set_axis([f"r{j}" for j in range(240)])


@pytest.fixture(scope="module")
def fit(data):
    return ji.fit("c(x, y) ~ t + arm + w + f(id)", data, time="t")


@pytest.mark.parametrize("formula", FORMULAS)
def test_some_rows_in_any_order_predict_as_in_the_fit(data, formula):
    fit = ji.fit(formula, data, time="t", subject="id")
    fitted, unseen = fit.predict(outcome="y"), data.assign(id=-data["id"], twin=-data["id"], rater=-1)
    new = fit.predict(unseen, outcome="y")
    for rows in ([200, 3, 77, 3, 41], [9]):
        before = data.iloc[rows].copy()
        pd.testing.assert_frame_equal(fit.predict(before, outcome="y"), fitted.iloc[rows], rtol=1e-5)
        pd.testing.assert_frame_equal(fit.predict(unseen.iloc[rows], outcome="y"), new.iloc[rows], rtol=1e-5)
        pd.testing.assert_frame_equal(before, data.iloc[rows])
    assert fitted[["id", "t"]].equals(data[["id", "t"]])
    # The closed form for unseen effects against draws of them.
    spread = fit.simulate(2000, 0, subjects="new").loc["y"].std(axis=1)
    np.testing.assert_allclose(fit.predict(unseen, outcome="y", kind="observation")["sd"], spread, rtol=0.1)
    assert set(fit.predict(given=data.iloc[:12])["effects"]) == {"given"}


def test_ids_decide_whose_effects_are_used(data, fit):
    rows = pd.DataFrame({"id": [10.0, "Ann", 17], "t": 1.0, "arm": "A", "w": 0.0})
    found = fit.predict(rows, data[data["id"] == 17].assign(y=np.nan), outcome="y")
    assert list(found) == ["outcome", "id", "t", "effects", *STATISTICS]
    assert found["effects"].tolist() == ["fitted", "new", "given"]
    alone = fit.predict(pl.DataFrame(rows.drop(columns="id").to_dict("list")), outcome="y")
    np.testing.assert_allclose(alone[STATISTICS].iloc[1], found[STATISTICS].iloc[1], rtol=1e-4)
    assert found["sd"].is_unique and found["sd"].idxmax() == 1 and found["sd"].idxmin() == 0


def test_separate_tables_and_baseline_columns(data):
    tables = {"x": data[["id", "t", "x"]], "y": data[["id", "t", "y"]].iloc[::2]}
    formula = 'x ~ t + arm + f(id); y ~ t + f(copy="x", scaled=True)'
    fit = ji.fit(formula, tables, per_subject=data[["id", "arm"]].drop_duplicates())
    assert fit.fitted()["y"].index.equals(tables["y"].index)
    pd.testing.assert_frame_equal(fit.predict(tables), fit.predict())
    rows, history = pd.DataFrame({"id": [10], "t": 2.0}), pd.DataFrame({"id": [10], "t": 0.0, "x": 1.0})
    expected = fit.predict(rows.assign(arm="C"), history.assign(arm="C"), outcome="y")
    found = fit.predict({"y": rows}, {"x": history}, per_subject={"id": [10], "arm": ["C"]})
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(ji.DataError, match="'arm' is missing"):  # and is not taken from the fitted subject 10
        fit.predict(rows, history)


def test_a_carried_value_comes_from_the_subjects_rows(data):
    fit = ji.fit("y ~ locf(w) + f(id)", data, time="t")
    last = data[data["id"] == 17].sort_values("t")["w"].iloc[-1]
    pd.testing.assert_frame_equal(fit.predict({"id": [17], "t": 9}), fit.predict({"id": [17], "t": 9, "w": last}))


def test_a_history_is_read_as_the_fit_read_its_responses(data):
    table = data.assign(ill=np.where(data["x"] > 0, "yes", "no"), n=6, s=(3 + data["x"]).round().clip(0, 6))
    formula = "scale(y) ~ f(id); ill ~ f(id); cbind(s, n - s) ~ f(id)"
    fit = ji.fit(formula, table, family={"ill": "binomial", "s": "binomial"})
    history = pd.DataFrame({"id": 0, "y": [4.0, 4], "ill": "yes", "s": [6, 0], "n": [6, 0]})
    rows = {"id": [0, 1], "n": 50}
    mean = fit.predict(rows, history).pivot(index="outcome", columns="id", values="mean")
    assert (mean[0] > mean[1] + 0.2).all()
    counts = fit.predict(rows, history, outcome="s", kind="observation")
    np.testing.assert_allclose(counts["mean"], 50 * mean.loc["s"])
    with pytest.raises(ji.DataError, match="needs the column 'n'"):
        fit.predict(rows, history.drop(columns="n"))


@pytest.mark.parametrize("response", ["cbind(s, 6 - s)", "cbind(2 * half - s, s)"])
def test_constant_trials_need_no_column(data, response):
    table = data.assign(s=(3 + data["x"]).round().clip(0, 6))
    fit, rows = ji.fit(f"s: {response} ~ t", table, family="binomial", env={"half": 3}), {"t": [0, 1]}
    np.testing.assert_allclose(fit.predict(rows, kind="observation")["mean"], 6 * fit.predict(rows)["mean"])


ROW = {"id": [10], "t": [1.0], "arm": ["A"], "w": [0.0]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"newdata": ROW | {"arm": ["D"]}}, "Outcome 'x'.*level 'D'.*known levels: 'A', 'B', 'C'"),
        ({"newdata": ROW | {"t": [np.nan]}}, r"'t' is missing in 1 row of newdata \(index 0\). Fill"),
        ({"newdata": ROW | {"id": [np.nan]}}, "id 'id' is missing"),
        ({"newdata": ROW | {"id": ["10"]}}, "both as a number and as text"),
        ({"newdata": {"id": [10], "t": [1]}}, "column 'w' is not in newdata"),
        ({"newdata": {"id": [10], "w": [1]}}, "column 't' is not in newdata"),
        ({"newdata": {"id": [0], "t": [1], "w": [1]}}, "'arm' is missing"),
        ({"newdata": pd.DataFrame(ROW).iloc[:0]}, "no rows"),
        ({"newdata": [1, 2]}, "must be a pandas"),
        ({"newdata": {"z": ROW}}, "no sub-model"),
        ({"newdata": {"x": ROW}, "outcome": "y"}, "no table for the outcome 'y'"),
        ({"newdata": ROW, "given": ROW}, "no value of any response"),
        ({"newdata": {"t": [1]}, "given": ROW | {"x": [1]}}, "subject column 'id' in newdata"),
        ({"newdata": ROW, "given": ROW | {"x": [1], "w": [np.nan]}}, "'w' is missing in 1 row of given"),
        ({"given": ROW, "effects": "population"}, "would not use"),
        ({"per_subject": ROW}, "Give newdata"),
        ({"kind": "means"}, "Did you mean 'mean'"),
        ({"effects": "fixed"}, "Unknown effects"),
        ({"outcome": "z"}, "Unknown outcome"),
        ({"outcome": []}, "one or more"),
    ],
)
def test_bad_input(fit, arguments, message):
    with pytest.raises(ji.Error, match=message):
        fit.predict(**arguments)


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ({"x~tt": 1}, "Did you mean 'x~t'"),
        (lambda d: d["x~tt"], "Did you mean 'x~t'"),
        ({"x~t": "1"}, "finite number"),
        (lambda d: d["x~t"].mean(), "one number for each row"),
        (lambda d: d["x~t"] * np.nan, "not finite"),
        ({}, "no weights"),
        ("x~t", "Give weights"),
    ],
)
def test_bad_quantities(fit, quantities, message):
    with pytest.raises(ji.ArgumentError, match=message):
        fit.derive(quantities)
