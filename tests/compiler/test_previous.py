"""Transition terms, against columns that pandas lags."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jointinla as ji
from jointinla import rinla

WHO = {"time": "t", "subject": "id"}
STATISTICS = ["mean", "sd", "q025", "q50", "q975"]


def trial(subjects=30, gaps=0.15):
    """Six uneven visits each, shuffled. x and y are missing at different ones."""
    rng, size = np.random.default_rng(3), 6 * subjects
    table = pd.DataFrame({"id": np.repeat(5 + 3 * np.arange(subjects), 6)})
    table["t"] = np.tile(np.arange(6.0), subjects) + rng.uniform(0, 0.5, size)
    table["arm"], table["dose"] = np.where(table["id"] % 2, "A", "B"), rng.uniform(1, 2, size)
    table["state"], table["ill"] = rng.choice(["no", "yes"], size), rng.random(size) < 0.5
    for name in "xy":
        values = np.exp(rng.normal(0, 0.3, size) + rng.normal(0, 0.3, subjects).repeat(6))
        table[name] = np.where(rng.random(size) < gaps, np.nan, values)
    return table.iloc[rng.permutation(size)]


def lagged(table, column, lag=1, among=None, back=0):
    """The value at the lag-th latest of the earlier rows that have `among`."""
    past = table.dropna(subset=among or column).sort_values("t")
    past = past[["id", "t"]].assign(value=past.groupby("id")[column].shift(lag - 1))
    now = table[["id"]].assign(t=table["t"] - back).sort_values("t")
    return pd.merge_asof(now, past, on="t", by="id", allow_exact_matches=False)["value"].set_axis(now.index)


def by_hand(table):
    columns = {f"{name}1": lagged(table, name) for name in ("x", "y", "dose", "state", "ill")}
    return table.assign(**columns, y2=lagged(table, "y", 2), t1=lagged(table, "t", among="y"))


def assert_same_design(model, expected):
    assert_frame_equal(model.rows, expected.rows)
    for own, other in zip(model.matrices.values(), expected.matrices.values(), strict=True):
        assert_allclose(own.toarray(), other.toarray(), atol=1e-12)
    assert_allclose(model.offsets, expected.offsets)


@cache
def fits():
    return (
        ji.fit("y ~ t + previous(y) + f(id)", trial(), time="t"),
        ji.fit("y ~ t + y1 + f(id)", by_hand(trial()), time="t", missing="drop"),
    )


@pytest.mark.parametrize(
    ("terms", "written_out"),
    [
        ("previous(y) + previous(y, 2)", "y1 + y2"),
        ("previous(y, lag=k)", "y2"),
        ("previous(log(y)) + log(previous(x))", "log(y1) + log(x1)"),
        ("previous(y) * arm + previous(state) + previous(ill)", "y1 * arm + state1 + ill1"),
        ("previous(y > 1) + previous(dose)", "I(y1 > 1) + dose1"),
        ("ns(t, df=2) + previous(scale(y)) + poly(previous(x), 2)", "ns(t, df=2) + scale(y1) + poly(x1, 2)"),
        ("previous(y):exp(previous(t) - t)", "y1:exp(t1 - t)"),
        ("offset(previous(y)) + f(id, ~ previous(x))", "offset(y1) + f(id, ~ x1)"),
        ("previous(y) + previous(y, 2) - previous(y, 2)", "y1 + offset(0 * y2)"),
    ],
)
def test_terms_are_the_lagged_columns(terms, written_out):
    table = trial()
    model = ji.build(f"y ~ {terms}", table, env={"k": 2}, **WHO)
    assert_same_design(model, ji.build(f"y ~ {written_out}", by_hand(table), missing="drop", **WHO))
    assert_frame_equal(table, trial())


def test_first_visits_are_counted_and_may_lack_covariates():
    table = trial(gaps=0)
    table.loc[table["t"] < 1, "dose"], table.loc[8, "y"] = np.nan, np.nan
    model = ji.build("y ~ dose + log(floor(t)) + previous(y); x ~ t + f(id)", table, time="t")
    counts = model.outcomes[["rows", "missing", "dropped", "no_history"]]
    assert counts.to_numpy().tolist() == [[149, 1, 0, 30], [180, 0, 0, 0]]
    assert model.notes() == ["y: 30 row(s) left out, with no history for previous(y)."]
    assert "no_history" not in ji.build("x ~ t", table).outcomes


@settings(max_examples=12)
@given(st.integers(0, 2**16), st.sampled_from([str, float, lambda n: 2**62 - n, pd.Timestamp]), st.booleans())
def test_row_order_ids_and_empty_rows_change_nothing(seed, rename, clean):
    formula, table = "y ~ previous(y) + previous(y, 2) + I(t - previous(t))", trial(8)
    other = table.sample(frac=1, random_state=seed).assign(id=lambda own: own["id"].map(rename))
    designs = [
        pd.DataFrame(model.matrices["1"].toarray(), model.rows["row"]).sort_index()
        for model in (ji.build(formula, own, **WHO) for own in (table, other.dropna(subset="y") if clean else other))
    ]
    assert_frame_equal(*designs)


def test_a_response_is_read_from_its_own_table():
    table, formula = trial(), "x ~ previous(x) + previous(y); y ~ previous(x) + f(copy='x', scaled=True)"
    apart = {"x": table.dropna(subset="x").drop(columns="y"), "y": table.dropna(subset="y")}
    expected = ji.build("x ~ x1 + y1; y ~ x1 + f(copy='x', scaled=True)", by_hand(table), missing="drop", **WHO)
    assert_same_design(ji.build(formula, table, **WHO), expected)
    assert_same_design(ji.build(formula, apart, **WHO), expected)


def test_copies_read_the_history_at_their_own_time():
    table = trial()
    formula = "x ~ 0 + previous(x):t; y ~ 0 + f(copy='x', scaled=False, {})"
    for how, back, factor in (("lag=1.5", 1.5, table["t"] - 1.5), ("what='slope'", 0, 1)):
        model = ji.build(formula.format(how), table, **WHO)
        expected = (lagged(table, "x", back=back) * factor).loc[table.dropna(subset="y").index].dropna()
        own = model.rows["outcome"] == "y"
        assert model.rows["row"][own].tolist() == expected.index.tolist()
        assert_allclose(model.matrices["1"].toarray()[own, 0], expected, rtol=1e-6)


def test_results_are_those_of_the_lagged_column():
    fit, expected = fits()
    assert_allclose(fit.summary()[STATISTICS], expected.summary()[STATISTICS])
    assert_allclose(fit.combined("y")[STATISTICS], expected.combined("y")[STATISTICS])
    assert_frame_equal(fit.residuals(), expected.residuals())
    assert_frame_equal(fit.simulate(3, seed=1), expected.simulate(3, seed=1))
    assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(), expected.predict())


def test_new_rows_take_their_history_from_the_fit_and_from_each_other():
    (fit, expected), table = fits(), trial()
    last = table[table["id"] == 5].dropna(subset="y").sort_values("t").iloc[-1]
    new = pd.DataFrame({"id": [5, 5, 5, 1], "t": [8.0, 7, 0, 7], "y": [np.nan, 2.5, np.nan, 1]})
    found = fit.predict(new)
    assert_frame_equal(found[:2], expected.predict(new[:2].assign(y1=[2.5, last["y"]])))
    assert found["effects"][2:].eq("no history").all() and found[STATISTICS][2:].isna().all(axis=None)
    revised = pd.DataFrame({"id": 5, "t": [7, last["t"]], "y": [np.nan, 9]})
    stated = fit.predict(revised[:1].assign(**{"previous(y)": 9}))
    assert_frame_equal(fit.predict(revised)[:1], stated)
    assert_frame_equal(stated, expected.predict(revised[:1].assign(y1=9)))
    assert_frame_equal(fit.predict(table.dropna(subset="y")).dropna(), fit.predict())
    with pytest.warns(ji.AccuracyWarning, match=r"previous\(y\) is not known for 1 row .*index 0"):
        fit.predict(new[:2].drop(columns="y"))
    with pytest.raises(ji.DataError, match="No row of newdata has the earlier visits"):
        fit.predict(new[3:])
    with pytest.raises(ji.DataError, match=r"needs the column 'id', or a column 'previous\(y\)'"):
        fit.predict(new.drop(columns="id"))


def test_tables_may_give_different_responses_one_name():
    tables = {name: trial().dropna(subset=name).rename(columns={name: "v"}) for name in "xy"}
    fit = ji.fit("x: v ~ previous(v) + f(id); y: v ~ previous(v) + f(copy='x', scaled=False)", tables, **WHO)
    shared = ji.build("x ~ previous(x) + f(id); y ~ previous(y) + f(copy='x', scaled=False)", trial(), **WHO)
    assert_same_design(fit.model, shared)
    assert_frame_equal(fit.predict(tables).dropna(), fit.predict())


def test_a_path_predicts_one_visit_ahead():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = ji.plot.path(fits()[0], 5, at=[7, 8], ax=figure.subplots())
    alone = fits()[0].predict({"id": [5], "t": [8]})
    assert_allclose(ax.lines[0].get_ydata()[1], alone["mean"].item())


def test_a_given_subject_has_no_other_history():
    fit, expected = fits()
    history, new = (
        pd.DataFrame({"id": 5, "t": [0.0, 1, 2], "y": [1.2, 0.8, 1.5]}),
        pd.DataFrame({"id": [5], "t": [7.0]}),
    )
    lags = history.assign(y1=history["y"].shift())
    assert_frame_equal(fit.predict(new, history), expected.predict(new.assign(y1=1.5), lags[1:]))
    assert_frame_equal(fit.predict(new, history, landmark=1), expected.predict(new.assign(y1=0.8), lags[1:2]))
    assert_frame_equal(
        fit.predict(new, history[:1]).drop(columns="id"), expected.predict(new.assign(id=1, y1=1.2)).drop(columns="id")
    )


def test_simulation_feeds_each_visit_to_the_next():
    table = trial(8).assign(w=lambda own: own["y"])
    model = ji.build("log(x) ~ 0 + previous(log(x)); y ~ 0 + previous(y) + previous(log(x))", table, **WHO)
    truth = {"x~previous(log(x))": 0.5, "y~previous(y)": 0.8, "y~previous(log(x))": -1, "sigma(x)": 1, "sigma(y)": 1e-9}
    new = model.simulate(truth, seed=1)
    expected = 0.8 * lagged(new, "y") - lagged(new, "log(x)")
    assert_allclose(new["y"], expected.reindex(new.index).fillna(new["w"]).where(new["w"].notna()), atol=1e-7)
    assert new["log(x)"].isna().equals(table["x"].isna())


@pytest.mark.parametrize(
    ("formula", "family", "truth"),
    [
        (
            "y ~ previous(y) + f(id)",
            "gaussian",
            {"y~Intercept": 1, "y~previous(y)": 0.6, "sd(y~Intercept|id)": 0.5, "sigma(y)": 0.4},
        ),
        ("state ~ previous(state)", "binomial", {"state~Intercept": -1, "state~previous(state)[yes]": 2}),
        ("ill ~ previous(ill)", "binomial", {"ill~Intercept": -1, "ill~previous(ill)[True]": 2}),
    ],
)
def test_simulated_parameters_are_recovered(formula, family, truth):
    new = ji.build(formula, trial(400), family=family, **WHO).simulate(truth, seed=2)
    found = ji.fit(formula, new, family=family, **WHO).summary().loc[list(truth)]
    assert (abs(found["mean"] - pd.Series(truth)) < 3 * found["sd"]).all()
    assert (found["sd"] < 0.15).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *((f"y ~ previous(y, {lag})", "whole number from 1") for lag in ("0", "-1", "1.5", "TRUE", "'a'", "c(1, 2)")),
        ("y ~ previous()", r"Write previous\(y\)"),
        ("y ~ previous(yy)", "Unknown column 'yy'"),
        ("y ~ previous(previous(y))", "cannot be inside"),
        ("y ~ previous(y, 1e30)", "too few earlier visits"),
        ("I(y - previous(y)) ~ t", "offset"),
        ("x ~ previous(x); y ~ f(copy='x', scaled=True, what='area')", "area cannot follow"),
        ("Surv(stop, died) ~ previous(y)", "locf"),
        ("y ~ previous(y) + f(id); Surv(stop, died) ~ f(copy='y', scaled=True)", 'what="random"'),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ji.Error, match=message):
        ji.build(formula, trial(8).assign(stop=lambda own: 6 + own["id"], died=1), **WHO)


def test_bad_data():
    table, formula = trial(8, gaps=0), "y ~ previous(y)"
    for absent in WHO:
        with pytest.raises(ji.ArgumentError, match=f"previous.* {absent}="):
            ji.build(formula, table, **WHO | {absent: None})
    with pytest.raises(ji.DataError, match=r"Outcome 'y'.*two different values of 'y' at one time, for id 8"):
        ji.build(formula, pd.concat([table, table.loc[[7]].assign(y=9)]), **WHO)
    for column in WHO.values():
        holed = table.assign(**{column: table[column].mask(table.index == 8)})
        with pytest.raises(ji.DataError, match=f"'{column}' is missing in 1 row .*index 8.*missing='drop'"):
            ji.build(formula, holed, **WHO)
        with pytest.raises(ji.DataError, match=r"previous\(x\) cannot place 1 row .*index 8"):
            ji.build("y ~ previous(x)", holed.assign(y=table["y"].drop(8)), **WHO)
        model = ji.build(formula, holed, missing="drop", **WHO)
        assert_same_design(model, ji.build(formula, table.drop(8), **WHO))
        assert model.outcomes.loc["y", "dropped"] == 1


def test_questions_without_an_answer_are_refused():
    fit, table = fits()[0], trial()
    for ask in (lambda: fit.association("y", "y", lag=1), lambda: fit.population_averaged("y")):
        with pytest.raises(ji.ArgumentError, match=r"given each one's previous\(y\)"):
            ask()
    with pytest.raises(ji.DataError, match="different rows"):
        ji.compare({"transition": fit, "mixed": ji.fit("y ~ t + f(id)", table, time="t")})
    with pytest.raises(ji.FormulaError, match=r"draws log\(y\)"):
        ji.build("log(y) ~ 0 + previous(y)", table, **WHO).simulate({"y~previous(y)": 1, "sigma(y)": 1})
    with pytest.raises(ji.Error, match="previous"):
        rinla.inla("y ~ previous(y)", data=table)
