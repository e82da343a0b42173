"""Accuracy, calibration, residuals and criteria, against other libraries and direct sums."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight
from trials import JOINT, trial

import jointinla as ji
from jointinla.results.events import censoring

DATA = trial(200, 0)
PEOPLE = DATA.drop_duplicates("id")


@pytest.fixture(scope="module")
def fit():
    return ji.fit(JOINT, DATA, time="t", family="weibull")


def tied(seed, size=400):
    """Tied times and tied risks. No censoring is tied with an event, where libraries differ."""
    rng = np.random.default_rng(seed)
    risk = rng.integers(1, 10, size) / 10
    event, end = np.ceil(rng.exponential(5 / risk)), rng.integers(1, 25, size) + 0.5
    return np.minimum(event, end), event < end, risk


def by_libraries(time, event, case, risk, horizon):
    curve = SurvfuncRight(time, ~event)
    followed = np.append(1, curve.surv_prob)[np.searchsorted(curve.surv_times, np.minimum(time, horizon))]
    weights, case = (event | (time >= horizon)) / followed, case & (time <= horizon)
    return [own(case, risk, sample_weight=weights) for own in (metrics.roc_auc_score, metrics.brier_score_loss)]


@pytest.mark.parametrize(
    ("horizon", "expected"),
    [(3, (0.719383802, 0.257884848)), (8, (0.719001732, 0.218899474)), (15.2, (0.804800184, 0.196769538))],
)
def test_scores_are_those_of_scikit_survival(horizon, expected):
    """Recorded from cumulative_dynamic_auc and brier_score of its release 0.28.0."""
    time, event, risk = tied(0)
    weights, case = censoring.censoring_weights(time, event, horizon), event & (time <= horizon)
    assert (censoring.auc(risk, case, weights), np.mean(weights * (case - risk) ** 2)) == pytest.approx(expected)


def test_ties_between_events_censoring_and_the_horizon():
    time, event = np.array([1, 1, 2, 3, 3, 3.0]), np.array([1, 0, 0, 1, 0, 0], bool)
    # One of five is lost at time 1, after its event, and one of four at 2. Those seen at 3 are known.
    np.testing.assert_allclose(censoring.censoring_weights(time, event, 3), [1, 0, 0, 5 / 3, 5 / 3, 5 / 3])


def test_accuracy_scores_the_predictions(fit):
    risks = 1 - fit.survival(landmark=1, at=[3, 6])["mean"].to_numpy().reshape(-1, 2)
    time, event = PEOPLE.query("stop > 1")[["stop", "status"]].to_numpy().T
    table = fit.accuracy(landmark=1, at=[3, 6])
    for (horizon, row), risk in zip(table.iterrows(), risks.T, strict=True):
        assert row[["auc", "brier"]].tolist() == pytest.approx(by_libraries(time, event > 0, event > 0, risk, horizon))
        assert row.iloc[:3].tolist() == [len(time), event[time <= horizon].sum(), np.sum(1 - event[time < horizon])]
    pd.testing.assert_frame_equal(*(fit.accuracy(own, landmark=1, at=3) for own in (DATA, DATA[::-1])))
    assert fit.accuracy(landmark=1, at=[1, 7])[["auc", "brier"]].isna().to_numpy().tolist() == [[1, 0], [1, 1]]


def test_observed_incidence_is_aalen_and_johansens():
    time, event, risk = tied(1)
    status = event * (1 + (risk > 0.6))
    curves = CumIncidenceRight(time, status)
    at = np.searchsorted(curves.times, 9)
    found, low, high = censoring.observed_incidence(time, event, (status == 1) & (time <= 9))
    assert found == pytest.approx(curves.cinc[0][at])
    assert (high - low) / 2 / 1.96 == pytest.approx(curves.cinc_se[0][at], rel=0.02)


def test_folds_hold_whole_subjects_out(fit):
    fold, risks = np.random.default_rng(3).permutation(200) % 2, []
    at_risk = DATA[DATA["stop"] > 2]
    for j in range(2):
        rest = ji.fit(JOINT, DATA[fold[DATA["id"]] != j], time="t", family="weibull")
        risks.append(rest.incidence(at_risk[fold[at_risk["id"]] == j], landmark=2, at=4))
    time, event = at_risk.drop_duplicates("id")[["stop", "status"]].to_numpy().T
    expected = by_libraries(time, event > 0, event > 0, pd.concat(risks).sort_values("id")["mean"], 4)
    assert fit.accuracy(landmark=2, at=4, folds=2, seed=3).iloc[0, -2:].tolist() == pytest.approx(expected)


def terms(fit, count):
    """For each subject and draw, the cumulative hazard and the log hazard at the end, on a fine grid."""
    draw = fit.to_arviz(count // 4, seed=1).posterior.dataset.stack(sample=["chain", "draw"])
    (b0, b1, g0, g1), (_, shape, scale) = draw["fixed"].to_numpy(), draw["hyper"].to_numpy()[:3]
    effects, stop = draw["random_id"].to_numpy(), PEOPLE[["stop"]].to_numpy()

    def eta(t):
        return g0 + g1 * PEOPLE[["arm"]].to_numpy() + scale * (b0 + effects[:, 0] + (b1 + effects[:, 1]) * t)

    edges = np.linspace(0, 1, 61)
    shares = zip((edges[1:] + edges[:-1]) / 2, np.diff(edges[:, None] ** shape, axis=0), strict=True)
    return sum(np.exp(eta(u * stop)) * share for u, share in shares) * stop**shape, eta(stop) + np.log(
        shape * stop ** (shape - 1)
    )


def test_residuals_and_criteria_cover_the_event(fit):
    total, log_hazard = terms(fit, 2000)
    event = PEOPLE[["status"]].to_numpy()
    found = {kind: fit.residuals(kind)["event"].dropna() for kind in ("cox_snell", "martingale")}
    assert found["cox_snell"].index.equals(PEOPLE.index)
    np.testing.assert_allclose(found["cox_snell"], total.mean(axis=1), rtol=0.06)
    np.testing.assert_allclose(found["martingale"] + found["cox_snell"], event[:, 0], atol=1e-12)
    logs = event * log_hazard - total
    stored = fit.to_arviz(500, seed=1)
    np.testing.assert_allclose(stored.log_likelihood["y"][..., -200:].to_numpy().reshape(-1, 200).T, logs, 2e-3, 2e-3)
    assert stored.constant_data["status"][-200:].to_numpy().tolist() == event[:, 0].tolist()
    waic = -2 * np.sum(special.logsumexp(logs, 1, 1 / 2000) - logs.var(axis=1))
    assert fit.criteria().loc["event", "waic"] == pytest.approx(waic, abs=1)
    assert fit.criteria().loc["event", "cpo"] == pytest.approx(np.sum(special.logsumexp(-logs, 1, 1 / 2000)), abs=0.7)
    assert list(fit.fitted()) == list(fit.residuals()) == ["y"]
    assert fit.residuals("quantile")["event"].std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("family", ["weibull", ji.SmoothHazard(cutpoints=[0, 2, 4, 6])])
def test_a_subject_left_out_is_the_ratio_of_two_marginal_likelihoods(family):
    priors = {"y~*": "normal(0, 5)", "event~*": "normal(0, 5)", "scale(*)": "normal(0, 5)"}
    priors |= {"sd(*)": "exponential(1)", "sigma(y)": "exponential(1)"}
    person = PEOPLE.query("status == 1")["id"].iloc[3]
    whole, rest = (
        ji.fit(JOINT, own, time="t", family=family, priors=priors) for own in (DATA, DATA[DATA["id"] != person])
    )
    expected = whole.posterior.log_evidence - rest.posterior.log_evidence
    assert whole.loo(by="id").loc[person, "log_density"] == pytest.approx(expected, abs=0.1)


def test_residuals_of_a_closed_law():
    fit = ji.fit("event: Surv(stop, status) ~ 1", PEOPLE, family="exponential")
    expected = PEOPLE["stop"] * PEOPLE["status"].sum() / PEOPLE["stop"].sum()
    np.testing.assert_allclose(fit.residuals("cox_snell")["event"], expected, rtol=0.01)


def test_hazard_ratios_are_exponentials(fit):
    table, draws = fit.hazard_ratios(), np.exp(fit.sample(20_000, seed=1))
    assert table.index.tolist() == ["event~arm", "scale(event~y)"]
    np.testing.assert_allclose(table["q975"], np.exp(fit.summary().loc[table.index, "q975"]))
    np.testing.assert_allclose(table[["mean", "sd"]], draws[table.index].agg(["mean", "std"]).T, rtol=0.02)


def test_plots_draw_the_tables(fit):
    from matplotlib.figure import Figure

    one, two, three = Figure().subplots(3)
    person = PEOPLE.query("stop > 2")["id"].iloc[0]
    expected = fit.survival(DATA[DATA["id"] == person], landmark=2, at=[2, 4])["mean"]
    np.testing.assert_allclose(
        ji.plot.survival(fit, person, landmark=2, at=[2, 4], ax=one).lines[0].get_ydata(), expected
    )
    curve = SurvfuncRight(fit.residuals("cox_snell")["event"].dropna().to_numpy(), PEOPLE["status"].to_numpy())
    np.testing.assert_allclose(np.unique(ji.plot.cox_snell(fit, ax=two).lines[0].get_ydata())[-2::-1], curve.surv_prob)
    table = fit.calibration(landmark=1, at=4, groups=3)
    drawn = ji.plot.calibration(fit, landmark=1, at=4, groups=3, ax=three).lines[-1].get_xydata()
    np.testing.assert_allclose(drawn, table[["predicted", "observed"]])
