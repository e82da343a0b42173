import numpy as np
import pytest

import jointinla as ji

SCENARIOS = ["jmm_large", "jmm_small", "jsm_large", "jsm_small", "beta"]


def test_pbcseq_is_the_whole_trial():
    pbc = ji.datasets.pbcseq()
    assert (len(pbc), pbc["id"].nunique()) == (1945, 312)
    assert pbc.groupby("id")["death"].first().sum() == 140
    assert pbc[["bili", "albumin", "year"]].notna().all().all()


def test_pbcseq_derived_columns_follow_from_the_recorded_ones():
    pbc = ji.datasets.pbcseq()
    np.testing.assert_allclose(pbc["year"], pbc["day"] / 365.25, atol=1e-5)
    np.testing.assert_allclose(pbc["years"], pbc["futime"] / 365.25, atol=1e-5)
    assert (pbc["death"] == (pbc["status"] == 2)).all()


def test_sleepstudy_is_balanced():
    sleep = ji.datasets.sleepstudy()
    assert sleep.groupby("Subject")["Days"].agg(list).tolist() == [list(range(10))] * 18
    assert sleep["Reaction"].mean() == pytest.approx(298.508, abs=1e-3)


def test_toenail_is_binary_with_centred_time():
    toenail = ji.datasets.toenail()
    assert (len(toenail), toenail["id"].nunique()) == (1903, 289)
    assert set(toenail["y"]) == set(toenail["trt"]) == {0, 1}
    np.testing.assert_allclose(toenail["t"], toenail["month"] - toenail["month"].mean(), atol=1e-5)


def test_epil_has_four_counts_each():
    epil = ji.datasets.epil()
    assert epil.groupby("subject")["period"].agg(list).tolist() == [[1, 2, 3, 4]] * 59
    assert epil["y"].max() == 102
    np.testing.assert_allclose(epil["lbase"], np.log(epil["base"]) - np.log(epil["base"]).mean(), atol=1e-9)


def test_ohio_has_four_ages_each():
    ohio = ji.datasets.ohio()
    assert ohio.groupby("id")["age"].agg(list).tolist() == [[-2, -1, 0, 1]] * 537
    assert (ohio["resp"].sum(), ohio.groupby("id")["smoke"].first().sum()) == (326, 187)


def test_respiratory_tells_the_patients_of_both_centres_apart():
    trial = ji.datasets.respiratory()
    assert trial.groupby("patient")["visit"].agg(list).tolist() == [[1, 2, 3, 4]] * 111
    assert trial.groupby("center")["id"].nunique().tolist() == [56, 55]
    assert trial["outcome"].sum() == 248


def test_the_simulated_beta_outcome_is_inside_its_bounds():
    assert ji.datasets.simulated("beta")["y"].dropna().between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_simulated_cohorts_have_gaps_in_both_outcomes(scenario):
    cohort = ji.datasets.simulated(scenario)
    assert list(cohort) == ["id", "t", "x", "y"]
    assert cohort.groupby("id").size().tolist() == [12] * 65
    assert cohort.isna().any().tolist() == [False, False, True, True]


def test_a_misspelt_scenario_suggests_the_nearest():
    with pytest.raises(ji.ArgumentError, match="Did you mean 'jmm_large'"):
        ji.datasets.simulated("jmm_larg")


def test_each_call_returns_a_fresh_table():
    changed = ji.datasets.sleepstudy()
    changed["Reaction"] = 0.0
    assert ji.datasets.sleepstudy()["Reaction"].min() > 0
