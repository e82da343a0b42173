import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from trials import JOINT, MARKER, trial

import jointinla as ji

DATA = trial(200, 0, sigma=0.2)
PEOPLE = DATA.drop_duplicates("id")


class LastValue(RegressorMixin, BaseEstimator):
    """The features are the intercept, `t`, the time, and then the last value."""

    def fit(self, x, y):
        self.fitted_ = True
        return self

    def predict(self, x):
        return x[:, 3]


@pytest.fixture(scope="module")
def linear():
    return ji.two_stage(JOINT, DATA, time="t", learners={"mean": DummyRegressor(), "line": LinearRegression()})


def test_learners_are_ranked_by_nmse(linear):
    assert linear.ranking.index.tolist() == [("y", "line"), ("y", "mean")]
    assert linear.ranking["nmse"].tolist() == [pytest.approx(0.15, abs=0.1), pytest.approx(1, abs=0.05)]
    usual = ji.two_stage(JOINT, DATA[DATA["id"] < 60], time="t").ranking
    assert set(usual.loc["y"].index) == {"nearest neighbours", "tree", "forest", "support vectors"}
    assert (usual["nmse"] < 0.6).all()


def test_the_second_stage_maximises_the_partial_likelihood():
    """With tied times, late entry, and a marker that is known from the start."""
    people = PEOPLE.assign(stop=np.ceil(PEOPLE["stop"] * 4) / 4 + 1, start=PEOPLE["id"] % 2)
    formula = JOINT.replace("Surv(", "Surv(start, ")
    found = ji.two_stage(formula, pd.concat([people, people.assign(t=-1.0)]), time="t", learners=LastValue())
    x, (start, stop, event) = people[["arm", "y"]].to_numpy(), people[["start", "stop", "status"]].to_numpy().T
    at_risk = ((start < stop[:, None]) & (stop[:, None] <= stop))[event > 0]
    best = optimize.minimize(lambda b: np.sum(np.log(at_risk @ np.exp(x @ b))) - event @ x @ b, [0, 0]).x
    table = found.summary()
    assert table.index.tolist() == ["event~arm", "scale(event~y)"]
    assert table["mean"].iloc[0] == pytest.approx(best[0], abs=1e-4)
    assert table["mean"].iloc[1] == pytest.approx(best[1] / np.sqrt(2), rel=0.02)  # a first visit's is the mean
    expected = np.exp(x @ best) * (at_risk.T @ (1 / (at_risk @ np.exp(x @ best))))
    np.testing.assert_allclose(found.residuals("cox_snell")["event"].dropna(), expected, rtol=1e-3)


def test_it_is_scored_like_the_joint_fit(linear):
    new, joint = trial(1000, 1, sigma=0.2), ji.fit(JOINT, DATA, time="t", family="weibull")
    found, expected = (own.accuracy(new, landmark=2, at=3) for own in (linear, joint))
    pd.testing.assert_frame_equal(found, expected, atol=0.03)
    table = linear.calibration(new, landmark=2, at=3, groups=3)
    np.testing.assert_allclose(table["predicted"], table["observed"], atol=0.08)
    own, crossed = (linear.accuracy(landmark=2, at=3, folds=folds)["auc"].item() for folds in (None, 3))
    assert own != crossed == pytest.approx(own, abs=0.05)
    assert linear.hazard_ratios().loc["scale(event~y)", "q025"] > 1.5
    assert linear.residuals()["event"].dropna() @ PEOPLE["arm"] == pytest.approx(0, abs=1e-6)


def test_neither_later_visits_nor_order_nor_units_matter(linear):
    expected = linear.survival(DATA[DATA["t"] <= 2], landmark=2, at=[2, 4])
    pd.testing.assert_frame_equal(linear.survival(DATA, landmark=2, at=[2, 4]), expected)
    assert (expected["mean"][::2] == 1).all()
    other = DATA.assign(t=DATA["t"] * 64, stop=DATA["stop"] * 64).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        ji.two_stage(JOINT, other, time="t", learners=LinearRegression()).summary(), linear.summary()
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (MARKER, {}, "both a marker and a Surv()"),
        (JOINT.replace("scaled=True", "scaled=True, what='slope'"), {}, "or use ji.fit"),
        (JOINT + " + f(id)", {}, "or use ji.fit"),
        (JOINT, {"learners": LinearRegression}, "scikit-learn regressor"),
        (JOINT + " + I(2 * arm)", {"learners": LinearRegression()}, "collinear"),
        (JOINT + " + I(status == 0 & id < 40)", {"learners": LinearRegression()}, "no finite estimate"),
        (JOINT, {"learners": KNeighborsRegressor(5000)}, "'KNeighborsRegressor' fails on 'y'"),
    ],
)
def test_what_two_stages_cannot_do_is_refused(formula, options, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        ji.two_stage(formula, DATA, time="t", **options)


def test_there_is_no_prediction_beyond_the_follow_up(linear):
    with pytest.raises(ji.ArgumentError, match="end of follow-up, 6"):
        linear.survival(landmark=2, at=7)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "statsmodels", None)
    with pytest.raises(ImportError, match=r"jointinla\[learn\]"):
        ji.two_stage(JOINT, DATA, time="t")
