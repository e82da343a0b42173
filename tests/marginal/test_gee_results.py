import pickle

import numpy as np
import pandas as pd
import pytest
from marginal_cohorts import cohort
from scipy import special, stats

import jointinla as ji

DATA = cohort(3)


@pytest.fixture(scope="module")
def fit():
    return ji.gee("count ~ arm + x + offset(log(exposure))", DATA, subject="id", time="t", family="poisson", corr="ar1")


def test_the_summary_has_the_layout_of_any_fit(fit):
    summary = fit.summary()
    assert isinstance(fit, ji.MarginalFit) and fit.diagnostics.ok
    assert summary.index.name == "label"
    assert list(summary) == ["kind", "outcome", "term", "mean", "sd", "q025", "q50", "q975"]
    assert list(summary.index) == [
        "count~Intercept",
        "count~arm",
        "count~x",
        "cor(count,lag=1|id)",
        "dispersion(count)",
    ]
    assert list(summary["kind"]) == ["fixed"] * 3 + ["cor", "family"]
    assert summary.eval("q025 < mean == q50 < q975").all()
    pd.testing.assert_frame_equal(pd.concat([fit.fixed, fit.hyper]), summary)
    np.testing.assert_allclose(np.diag(fit.covariance()), fit.fixed["sd"] ** 2)


@pytest.mark.parametrize(
    ("errors", "law"),
    [
        ("sandwich", stats.norm),
        ("model", stats.norm),
        ("kauermann-carroll", stats.t(57)),
        ("mancl-derouen", stats.t(57)),
    ],
)
def test_corrected_errors_have_t_intervals(errors, law):
    fit = ji.gee("normal ~ arm + x", DATA, subject="id", errors=errors)
    np.testing.assert_allclose(fit.fixed.eval("(q975 - mean) / sd"), law.ppf(0.975))
    pd.testing.assert_frame_equal(fit.summary(), ji.gee("normal ~ arm + x", DATA, subject="id").summary(errors))


def test_independent_binary_visits_have_no_other_parameter():
    fit = ji.gee("binary ~ x", DATA, subject="id", family="binomial")
    assert fit.hyper.empty and "dispersion" not in repr(fit)
    np.testing.assert_array_equal(fit.working_correlation(), np.eye(5))


def test_an_exchangeable_correlation_is_labelled_by_the_subjects_rows():
    fit = ji.gee("normal ~ x", DATA, subject="id", corr="exchangeable")
    matrix = fit.working_correlation(7)
    assert list(matrix.index) == list(DATA.index[DATA["id"] == 7])
    assert set(matrix.to_numpy().ravel()) == {1, fit.hyper.loc["cor(normal|id)", "mean"]}
    with pytest.raises(ji.ArgumentError, match="no id '7'"):
        fit.working_correlation("7")


def test_predictions_need_no_ids_and_keep_the_offset(fit):
    new = pd.DataFrame({"arm": [0, 1], "x": [0.5, -1], "exposure": [1, 10]}, ["a", "b"])
    design = np.column_stack([np.ones(2), new["arm"], new["x"]])
    eta = design @ fit.fixed["mean"] + np.log(new["exposure"])
    sd = np.sqrt(np.diag(design @ fit.covariance().to_numpy() @ design.T))
    link, mean = fit.predict(new, kind="link"), fit.predict(new)
    assert list(mean.index) == ["a", "b"]
    np.testing.assert_allclose(link[["mean", "sd"]].T, [eta, sd])
    np.testing.assert_allclose(mean[["mean", "sd", "q975"]].T, [np.exp(eta), np.exp(eta) * sd, np.exp(link["q975"])])
    with pytest.raises(ji.DataError, match="'x' is not in newdata"):
        fit.predict(new.drop(columns="x"))


def test_predictions_replay_the_fitted_bases_in_the_responses_units():
    data = DATA.assign(score=10 + 40 * DATA["share"])
    fit = ji.gee("score ~ factor(t) + ns(x, df=3)", data, subject="id", family=ji.Beta(bounds=(10, 50)))
    mean, link = fit.predict(data.head(2)), fit.predict(kind="link").head(2)
    pd.testing.assert_frame_equal(mean, fit.predict().head(2))
    share = special.expit(link["mean"])
    np.testing.assert_allclose(mean[["mean", "sd"]].T, [10 + 40 * share, 40 * share * (1 - share) * link["sd"]])


def test_a_transition_term_is_the_response_at_the_visit_before():
    ohio, options = ji.datasets.ohio(), {"subject": "id", "time": "age", "family": "binomial"}
    fit = ji.gee("resp ~ previous(resp)", ohio.sample(frac=1, random_state=0), **options)
    by_hand = ji.gee("resp ~ last", ohio.assign(last=ohio.groupby("id")["resp"].shift()), missing="drop", **options)
    np.testing.assert_allclose(fit.fixed[["mean", "sd"]], by_hand.fixed[["mean", "sd"]], rtol=1e-5)
    assert "537 row(s) left out" in repr(fit)
    np.testing.assert_allclose(fit.predict(ohio)["mean"], by_hand.predict()["mean"].reindex(ohio.index), rtol=1e-5)


def test_qic_ranks_the_same_in_any_unit():
    def criteria(terms, unit=1):
        return ji.gee(f"I(normal * {unit}) ~ {terms}", DATA, subject="id").criteria().loc["total"]

    assert criteria("arm + x")["qic"] < criteria("arm")["qic"]
    np.testing.assert_allclose(criteria("arm + x", 1000), criteria("arm + x") * [1e6, 1e6, 1e6, 1])


def test_the_report_says_what_was_done_and_escapes_it():
    data = DATA.assign(arm=DATA["arm"].map({0: "<a>", 1: "<b>"})).query("id < 20")
    fit = ji.gee("normal ~ arm + I(x < 0)", data, subject="id", corr="exchangeable")
    for part in ("normal~arm[<b>]", "QIC", "GEE, exchangeable", "20 subjects", "errors='mancl-derouen'"):
        assert part in repr(fit)
    assert "<b>" not in fit._repr_html_() and "x < 0" not in fit._repr_html_()


def test_a_fit_pickles_and_its_tables_are_copies(fit):
    before, changed = pickle.loads(pickle.dumps(fit)).summary(), fit.summary()
    changed.loc[:, "mean"] = 0.0
    pd.testing.assert_frame_equal(fit.summary(), before)
