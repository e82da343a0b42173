import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jointinla as ji
from jointinla.rinla import helpers


def test_surv_fills_in_defaults_and_leaves_its_input_alone():
    time, event = pd.Series([2, None, 3], dtype="Int64"), np.array([0, np.nan, np.nan])
    with pytest.warns(UserWarning, match="rows 3"):
        found = helpers.surv(time, event, truncation=[1, None, None])
    np.testing.assert_array_equal(
        [found.time, found.event, found.time2, found.truncation], [[2, np.nan, 3], [0, np.nan, 1], [0, 0, 0], [1, 0, 0]]
    )
    assert np.isnan(event[2])
    assert list(helpers.surv([1, 2]).event) == [1, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (([1, 2], [1, 7]), "event must be.*rows 2"),
        (([-1, 2], [1, 1]), "not negative"),
        (([1, 2], [3, 1], [0.5, 0]), "time2 must be above"),
        (([1, 2], [1, 1], None, [0, 3]), "truncation"),
        (([1, 2, 3], [1, 1]), "2 values, but time has 3"),
        ((["a", "b"], [1, 1]), "must hold numbers"),
    ],
)
def test_surv_refuses(given, message):
    with pytest.raises(ji.Error, match=message):
        helpers.surv(*given)


def test_linear_combinations():
    many = helpers.make_lincombs({"(Intercept)": range(12)}, u=sparse.eye_array(12, 10**6), v=np.eye(12))
    assert list(many)[8:10] == ["lc09", "lc10"]
    assert list(many["lc03"]["(Intercept)"]) == [2]
    assert list(many["lc03"]["u"].indices) == list(np.flatnonzero(many["lc03"]["v"])) == [2]
    np.testing.assert_array_equal(helpers.make_lincomb(u=[None, 2])["lc"]["u"], [np.nan, 2])
    with pytest.raises(ji.ArgumentError, match="a row for each"):
        helpers.make_lincombs(x=[1, 2], u=np.eye(3))
    with pytest.raises(ji.ArgumentError, match="two sets"):
        helpers.make_lincomb({"x": 1}, x=2)


def test_bins_links_and_options():
    np.testing.assert_array_equal(helpers.group([0, 1, None, 8, 10], n=2), [0.5, 0.5, np.nan, 9, 9])
    assert helpers.link_logit(0.75) == helpers.link_invlogit(0.75, inverse=True) == pytest.approx(np.log(3))
    assert helpers.link_invcloglog([0]) == pytest.approx([1 - np.exp(-1)])
    helpers.setOption("num.threads", 2, inla_mode="classic")
    for call, message in [
        (lambda: helpers.setOption(scale_model_default=True), "scale.model=TRUE"),
        (lambda: helpers.setOption(num_thread=1), "num.threads"),
        (lambda: helpers.group([1, 2], method="kmeans"), "quantile"),
    ]:
        with pytest.raises(ji.ArgumentError, match=message):
            call()
