"""Leaving out rows and subjects, against real refits whose predictions are integrated on a plain grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji
from jointinla.engines import leave_out

GRID = np.linspace(-6, 6, 161)
PRIORS = {"y~*": "normal(0, 3)", "sd(*": "halfnormal(2)"}
DENSITIES = {
    "gaussian": lambda y, eta, draws: stats.norm.logpdf(y, eta, draws["sigma(y)"].to_numpy()[:, None]),
    "binomial": lambda y, eta, draws: special.log_expit((2 * y - 1) * eta),
    "poisson": lambda y, eta, draws: stats.poisson.logpmf(y, np.exp(eta)),
}


def cohort(family, subjects=24):
    rng = np.random.default_rng(3)
    ids = np.repeat(np.arange(subjects), rng.integers(1, 6, subjects))
    t = rng.normal(size=len(ids))
    eta = 0.5 * t + rng.normal(0, 2.5 if family == "binomial" else 0.8, subjects)[ids]
    y = {
        "gaussian": eta + rng.normal(0, 0.5, len(t)) + 5 * (np.arange(len(t)) == 7),  # with an outlier
        "binomial": (eta + rng.logistic(size=len(t)) > 0) * 1.0,
        "poisson": rng.poisson(np.exp(2 + eta)) * 1.0,
    }
    return pd.DataFrame({"id": ids, "t": t, "y": y[family]})


def fit(data, family, **options):
    priors = PRIORS | ({"sigma(y)": "halfnormal(2)"} if family == "gaussian" else {})
    return ji.fit("y ~ t + f(id)", data, family=family, priors=priors, **options)


def log_likelihood(rows, draws, family):
    """Of one subject's rows, by draw."""
    total = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0]) + np.zeros((len(draws), 1))
    for t, y in zip(rows["t"], rows["y"], strict=True):
        eta = (draws["y~Intercept"] + t * draws["y~t"]).to_numpy()[:, None] + np.outer(
            draws["sd(y~Intercept|id)"], GRID
        )
        total += DENSITIES[family](y, eta, draws)
    return special.logsumexp(total, axis=1)


def refitted(data, left_out, family):
    """The log density of some rows of one subject, given all other rows."""
    draws, subject = fit(data[~left_out], family).sample(3000, seed=0), data["id"] == data["id"][left_out].iloc[0]
    logs = log_likelihood(data[subject], draws, family) - log_likelihood(data[subject & ~left_out], draws, family)
    return special.logsumexp(logs) - np.log(len(logs))


@pytest.fixture(scope="module", params=list(DENSITIES))
def case(request):
    data = cohort(request.param)
    return data, request.param, fit(data, request.param)


def test_rows_match_refits(case):
    data, family, fitted = case
    table = fitted.loo().set_index("row")
    rows = data.index[data.index % 3 == 1].union(data.index[data.groupby("id")["t"].transform("size") == 1])
    off = np.array([table["log_cpo"][row] - refitted(data, data.index == row, family) for row in rows if row != 7])
    assert np.abs(off).max() < 0.1
    assert abs(off.sum()) < 0.5


def test_subjects_match_refits(case):
    data, family, fitted = case
    table = fitted.loo(by="id")
    ordinary = table.index.drop(data["id"][7])
    off = np.array([table["log_density"][own] - refitted(data, data["id"] == own, family) for own in ordinary])
    assert np.abs(off).max() < 0.1
    assert abs(off.sum()) < 1
    assert table["rows"].tolist() == data.groupby("id").size().tolist()


def test_an_outlier_matches_the_ratio_of_marginal_likelihoods():
    data = cohort("gaussian")
    whole = fit(data, "gaussian")
    for left_out, found in [
        (data.index == 7, whole.loo()["log_cpo"][7]),
        (data["id"] == data["id"][7], whole.loo(by="id")["log_density"][data["id"][7]]),
    ]:
        expected = whole.criteria()["mlik"]["total"] - fit(data[~left_out], "gaussian").criteria()["mlik"]["total"]
        assert expected < -15
        assert found == pytest.approx(expected, abs=0.1)


def test_refits_agree_with_reweighting(case, monkeypatch):
    data, family, _ = case
    data = data[data["id"] < 8].assign(y=lambda own: own["y"].clip(upper=None if family != "gaussian" else 3))
    quick = fit(data, family)
    expected = quick.loo(), quick.loo(by="id")
    monkeypatch.setattr(leave_out, "MOST_ERROR", 0)
    slow = fit(data, family)
    np.testing.assert_allclose(slow.loo()[["log_cpo", "pit"]], expected[0][["log_cpo", "pit"]], atol=0.1)
    np.testing.assert_allclose(slow.loo(by="id"), expected[1], atol=0.1)


def test_expectation_propagation_is_close_to_quadrature():
    data = cohort("poisson")
    found, expected = fit(data, "poisson", engine=ji.INLA(solver="sparse")), fit(data, "poisson")
    np.testing.assert_allclose(found.criteria(), expected.criteria(), atol=0.5)
    # It takes a predictor without its row to be normal, which shows in the tails.
    np.testing.assert_allclose(found.loo()["log_cpo"], expected.loo()["log_cpo"], atol=0.02, rtol=0.03)
    np.testing.assert_allclose(found.loo()["pit"], expected.loo()["pit"], atol=0.04)
    np.testing.assert_allclose(found.loo(by="id"), expected.loo(by="id"), atol=0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_row_that_alone_sets_a_coefficient(family):
    data = cohort(family).drop(7).reset_index(drop=True).assign(odd=lambda own: own.index == 4)
    options = {"family": family, "priors": PRIORS | {"sigma(y)": "halfnormal(2)"} if family == "gaussian" else PRIORS}
    found = ji.fit("y ~ t + odd + f(id)", data, **options)
    expected = found.criteria()["mlik"]["total"] - fit(data.drop(4), family).criteria()["mlik"]["total"]
    assert found.loo()["log_cpo"][4] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("family", ["gaussian", "beta"])
@pytest.mark.parametrize(
    "formula",
    [
        "x ~ t + f(id); y ~ t + f(id) + f(copy='x', scaled=True)",
        "x ~ t + f(id) + f(site); y ~ t + f(copy='x', scaled=True)",
    ],
)
def test_one_outcome_given_the_others(formula, family):
    data = ji.datasets.simulated("beta").query("id <= 20").assign(site=lambda own: own.index % 4)
    noise = {"sigma(*": "halfnormal(2)"} | ({"phi(y)": "lognormal(3, 1)"} if family == "beta" else {})
    options = {"family": {"y": family}, "priors": PRIORS | noise | {"x~*": "normal(0, 3)", "scale(*": "normal(0, 1)"}}
    whole = ji.fit(formula, data, **options)
    table = whole.loo(by="id", outcome="y")
    for own in table["log_density"].nsmallest(2).index:
        rest = ji.fit(formula, data.assign(y=data["y"].where(data["id"] != own)), **options)
        expected = whole.posterior.log_evidence - rest.posterior.log_evidence
        assert table["log_density"][own] == pytest.approx(expected, abs=0.1)


def test_bad_arguments_are_named(case):
    _, _, fitted = case
    with pytest.raises(ji.ArgumentError, match="Did you mean 'id'"):
        fitted.loo(by="idd")
    with pytest.raises(ji.ArgumentError, match="sub-model"):
        fitted.loo(outcome="z")


def test_a_refit_is_not_set_against_the_evidence_of_another_engine(monkeypatch):
    data = cohort("binomial", subjects=10)
    expected = fit(data, "binomial").loo(by="id")
    monkeypatch.setattr(leave_out, "MOST_ERROR", 0)
    np.testing.assert_allclose(fit(data, "binomial", engine=ji.INLA(correct=False)).loo(by="id"), expected, atol=0.1)
