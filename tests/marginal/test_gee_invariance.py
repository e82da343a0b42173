import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marginal_cohorts import cohort

import jointinla as ji

DATA = cohort(2)
FORMS = ["independence", "exchangeable", "ar1", "toeplitz", "unstructured"]
BINARY = [("ar1", "prentice"), ("exchangeable", "alr"), ("unstructured", "alr"), *((corr, "moments") for corr in FORMS)]
IDS = [
    lambda own: 2**60 - own,
    lambda own: f"patient {own}",
    lambda own: own / 7,
    lambda own: pd.Timestamp(own, unit="D"),
]


def table(formula, data, **options):
    return ji.gee(formula, data, subject="id", time="t", **options).summary()[["mean", "sd"]].to_numpy()


@settings(max_examples=30)
@given(
    st.sampled_from(BINARY), st.integers(0, 1000), st.sampled_from(IDS), st.integers(-3000, 3000), st.integers(1, 400)
)
def test_row_order_ids_and_the_unit_of_time_change_nothing(case, seed, rename, origin, unit):
    options = {"family": "binomial", "corr": case[0], "method": case[1]}
    other = DATA.assign(id=DATA["id"].map(rename), t=origin + unit * DATA["t"]).sample(frac=1, random_state=seed)
    np.testing.assert_allclose(*(table("binary ~ arm + x", own, **options) for own in (DATA, other)), rtol=1e-5)


@settings(max_examples=30)
@given(st.sampled_from(FORMS), st.integers(-12, 12), st.integers(-12, 12), st.sampled_from([0, 2000, 1e6]))
def test_estimates_follow_the_units(corr, of_y, of_x, origin):
    other = DATA.assign(normal=(DATA["normal"] + origin) * 10.0**of_y, x=(DATA["x"] + origin) * 10.0**of_x)
    before, after = (table("normal ~ x", own, corr=corr)[1:] for own in (DATA, other))
    units = 10.0 ** np.array([of_y - of_x, *[0] * (len(before) - 2), 2 * of_y])
    np.testing.assert_allclose(after / units[:, None], before, rtol=1e-3)


@pytest.mark.parametrize(("corr", "method"), BINARY)
def test_swapping_success_and_failure_changes_only_signs(corr, method):
    options = {"family": "binomial", "corr": corr, "method": method}
    before, after = (table(f"(binary == {value}) ~ arm + x", DATA, **options) for value in (1, 0))
    np.testing.assert_allclose(after[:3] * [-1, 1], before[:3], rtol=1e-5)
    np.testing.assert_allclose(after[3:], before[3:], rtol=1e-5)


def test_a_missing_response_leaves_a_gap():
    gone = DATA["t"].eq(2) & DATA["arm"].eq(1)
    blank = table("normal ~ x", DATA.assign(normal=DATA["normal"].mask(gone)), corr="ar1")
    np.testing.assert_allclose(blank, table("normal ~ x", DATA[~gone], corr="ar1"))
    closed = DATA[~gone].assign(t=lambda own: own.groupby("id")["t"].rank())
    assert not np.allclose(blank, table("normal ~ x", closed, corr="ar1"), rtol=1e-3)


def test_ar1_takes_days_that_no_schedule_sets():
    rng = np.random.default_rng(0)
    gaps, y = rng.integers(100, 600, (5, 400)), rng.normal(size=(5, 400))
    for j in range(1, 5):
        y[j] = 0.998 ** gaps[j] * y[j - 1] + np.sqrt(1 - 0.998 ** (2 * gaps[j])) * y[j]
    data = {"id": np.tile(np.arange(400), 5), "t": gaps.cumsum(axis=0).ravel(), "y": y.ravel()}
    estimate, error = table("y ~ 1", data, corr="ar1")[1]
    assert abs(estimate - 0.998) < 3 * error < 5e-4


def test_the_form_of_the_data_changes_nothing_and_is_left_alone():
    own, options = DATA.copy(), {"family": "poisson", "corr": "ar1"}
    expected = table("count ~ arm + x", own, **options)
    pd.testing.assert_frame_equal(own, DATA)
    np.testing.assert_allclose(table("count ~ arm + x", pl.DataFrame(DATA.to_dict("list")), **options), expected)
    arms, visits = DATA[["id", "arm"]].drop_duplicates(), DATA.drop(columns="arm")
    found = table("count ~ arm + same(x)", visits, per_subject=arms, env={"same": lambda x: x}, **options)
    np.testing.assert_allclose(found, expected)
