import numpy as np
import pandas as pd
import pytest
from marginal_cohorts import cohort

import jointinla as ji
from jointinla.marginal import equations

DATA = cohort(kept=1).sort_index()
BINARY = {"formula": "binary ~ x", "family": "binomial"}


def gee(formula="normal ~ x", data=DATA, **options):
    return ji.gee(formula, data, **{"subject": "id", "time": "t"} | options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("normal ~ x + f(id)", "no random effects"),
        ("normal ~ x + (1 + t | id)", "no random effects"),
        ("normal ~ f(t, model='rw1')", "no random effects"),
        ("normal ~ f(x, model='linear')", "no priors"),
        ("c(normal, count) ~ x", "one response"),
        ("normal ~ x; count ~ x", "one response"),
        ("Surv(positive, binary) ~ x", "no time to an event"),
        ("normal ~ 0 + offset(x)", "no coefficient"),
        ("normal ~ z", "Unknown column 'z'"),
    ],
)
def test_formulas_that_are_no_marginal_model(formula, message):
    with pytest.raises(ji.FormulaError, match=message):
        gee(formula)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": None}, "Name their column with subject="),
        ({"subject": "ID"}, "Did you mean 'id'"),
        ({"corr": "exchangable"}, "Did you mean 'exchangeable'"),
        ({"corr": "ar1", "time": None}, "Name that column with time="),
        ({"errors": "robust"}, "Unknown errors"),
        ({"method": "gee2"}, "Unknown method"),
        ({"missing": "skip"}, "Unknown missing"),
        ({"env": 3}, "env= must be a dict"),
        ({"method": "alr", **BINARY}, "Name its form"),
        ({"method": "alr", "corr": "ar1", **BINARY}, "corr='toeplitz'"),
        ({"method": "prentice", "corr": "ar1"}, "response of 0 or 1"),
        ({**BINARY, "formula": "cbind(successes, n - successes) ~ x", "method": "alr", "corr": "toeplitz"}, "0 or 1"),
        ({"formula": "count ~ x", "family": "negative_binomial"}, "Use 'poisson'"),
        ({"formula": "positive ~ x", "family": "lognormal"}, r"Write log\(y\)"),
        ({"formula": "positive ~ x", "family": "weibull"}, "no such form of the family 'weibull'"),
        ({"formula": "share ~ x", "family": ji.Beta(censor=0.01)}, "Censoring needs a likelihood"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ji.ArgumentError, match=message):
        gee(**options)


def test_an_unknown_argument_is_refused():
    with pytest.raises(TypeError, match="corstr"):
        gee(corstr="ar1")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.eval("z = 2 * x"), {"formula": "normal ~ arm + x + z"}, "'x', 'z' are zero or collinear"),
        (DATA.eval("binary = binary * arm"), {**BINARY, "formula": "binary ~ arm + x"}, "separation by 'arm'"),
        (DATA.eval("normal = 1 + 2 * x"), {}, "give the response exactly"),
        (DATA.eval("count = 2 + arm"), {"formula": "count ~ arm", "family": "poisson"}, "give the response exactly"),
        (DATA.query("id < 2"), {}, r"2 subject\(s\) in 'id' for 2 coefficient"),
        (DATA.query("t == 0"), {"corr": "exchangeable"}, "No subject in 'id' has two rows"),
        (pd.concat([DATA, DATA.query("id == 7 and t == 3")]), {"corr": "ar1"}, "'t' repeats 3 .* for id 7"),
        (DATA.eval("t = t + (id == 4) / 2"), {"corr": "toeplitz"}, "whole visit numbers, but 't' is 0.5.* for id 4"),
        (DATA.astype({"t": str}), {"corr": "ar1"}, "'t' as a numeric column"),
        (DATA.query("t != 1 + 2 * arm"), {"corr": "unstructured"}, "both of the visits 1 and 3 in 't'"),
        (DATA.eval("t = t + 5 * id"), {"corr": "unstructured"}, "0 and 5 in 't', nor 44,249 other"),
        (DATA.eval("normal = id"), {"formula": "normal ~ 1", "corr": "exchangeable"}, "not positive definite for id 0"),
        (DATA.eval("normal = id"), {"formula": "normal ~ 1", "corr": "ar1"}, "not positive definite for id 0"),
        (DATA.query("id < 4"), {"corr": "unstructured"}, "not positive definite for id 0, 1, 2, 3"),
        (
            DATA.eval("binary = arm"),
            {**BINARY, "formula": "binary ~ 1", "corr": "exchangeable", "method": "alr"},
            r"odds_ratio\(binary\|id\)' would be zero or infinite",
        ),
        (DATA.assign(id=DATA["id"].mask(DATA.index == 9)), {}, r"'id' is missing in 1 row of data \(index 9\).*'drop'"),
        (DATA.assign(t=DATA["t"].mask(DATA.index == 9)), {"corr": "ar1"}, r"'t' is missing in 1 row"),
        (DATA.assign(x=DATA["x"].mask(DATA.index == 9)), {}, r"'x' is missing in 1 row"),
    ],
)
def test_data_that_cannot_bear_the_model(data, options, message):
    with pytest.raises(ji.DataError, match=message):
        gee(data=data, **options)


def test_too_many_pairs_are_refused_before_they_are_listed():
    rows = np.arange(30_000)
    with pytest.raises(ji.DataError, match="id 0 has 10,000 rows"):
        gee("y ~ 1", {"id": rows % 3, "t": rows, "y": rows % 2}, family="binomial", corr="exchangeable", method="alr")


def test_equations_that_do_not_converge_raise(monkeypatch):
    monkeypatch.setattr(equations, "_MOST_STEPS", 2)
    with pytest.raises(ji.ConvergenceError, match=r"did not converge.*simpler corr="):
        gee(**BINARY, corr="unstructured")


def test_dropped_rows_are_counted():
    data = DATA.assign(
        **{
            name: DATA[name].mask(DATA.index.isin(rows))
            for name, rows in {"x": [1], "id": [7, 8], "t": [20, 30, 40]}.items()
        }
    )
    fit = gee(data=data, corr="ar1", missing="drop")
    pd.testing.assert_frame_equal(fit.summary(), gee(data=data.dropna(), corr="ar1").summary())
    assert list(fit.predict().index) == list(data.dropna().index)
    for count, name in enumerate(["x", "id", "t"], 1):
        assert f"{count} row(s) dropped for a missing {name}" in repr(fit)


def test_a_coefficient_that_one_subject_sets_fails_a_check():
    with pytest.warns(ji.AccuracyWarning, match="rests on id 5 alone"):
        assert not gee("normal ~ x + I(id == 5)").diagnostics.ok
    with pytest.raises(ji.DataError, match="rest on id 5 alone"):
        gee("normal ~ x + I(id == 5)", errors="kauermann-carroll")


def test_a_correlation_that_few_subjects_inform_is_noted():
    fit = gee(data=DATA.query("t < 2 or (t == 2 and id < 9)"), corr="toeplitz")
    assert "Fewer than 10 subjects inform 'cor(normal,lag=2|id)':" in repr(fit.diagnostics)


def test_a_correlation_that_the_means_do_not_allow_is_noted():
    fit = gee("(normal + 2 * x > 0) ~ x", family="binomial", corr="exchangeable", method="prentice")
    assert "do not allow the fitted correlation" in repr(fit.diagnostics)


def test_a_fit_that_runs_away_is_not_taken_for_a_solution():
    with pytest.raises(ji.ConvergenceError, match="diverged"):
        gee("I(count^5) ~ arm + x", cohort(101, subjects=5, visits=3), family="poisson", corr="exchangeable")


def test_a_poor_start_still_converges():
    rng = np.random.default_rng(0)
    data = DATA.assign(y=rng.gamma(0.05, 20 * np.exp(DATA["arm"])))
    fit = gee("y ~ 0 + factor(arm)", data, family="gamma")
    np.testing.assert_allclose(fit.fixed["mean"], np.log(data.groupby("arm")["y"].mean()), atol=1e-5)
