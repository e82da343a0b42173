"""What `ji.build` shows, and what it simulates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from visits import visits

import jointinla as ji

D = visits()
SCALED = "x ~ t + offset(dose) + f(id); y ~ arm + f(copy='x', scaled=True)"
VALUES = {"x~Intercept": 1, "x~t": 2, "y~Intercept": 3, "y~arm[B]": 4, "scale(y~x)": -0.5}
VALUES |= {"sigma(x)": 0, "sigma(y)": 0, "sd(x~Intercept|id)": 0}


def test_the_printed_model():
    built = ji.build(SCALED, D)
    for part in (SCALED, "Random effects by id (5 levels): x~Intercept", "33 stacked rows, 9 latent nodes, 4 hyper"):
        assert part in repr(built)
    assert set(built.priors.index) == set(VALUES)
    assert all(label in repr(built) for label in VALUES)
    assert built.matrices["1"].shape == (len(built.rows), len(built.latent)) == (33, 9)


def test_an_indented_formula_is_shown_flush_left():
    assert repr(ji.build("\n    x ~ t\n    y ~ t\n    ", D)).startswith("x ~ t\ny ~ t\n\n")


def test_the_notebook_view_escapes_the_formula():
    page = ji.build("y ~ I(t<age/30)", D)._repr_html_()
    assert "t&lt;age" in page
    assert "t<age" not in page


def test_without_noise_a_simulation_is_the_predictor():
    simulated, x = ji.build(SCALED, D).simulate(VALUES), 1 + 2 * D.t + D.dose
    assert_allclose(simulated.x, x.where(D.x.notna()))
    assert_allclose(simulated.y, (3 + 4 * (D.arm == "B") - 0.5 * x).where(D.y.notna()))
    assert_frame_equal(simulated.drop(columns=["x", "y"]), D.drop(columns=["x", "y"]))


def test_a_copy_shares_the_simulated_effects():
    simulated = ji.build(SCALED, D).simulate(VALUES | {"sd(x~Intercept|id)": 5}, seed=1).dropna()
    assert_allclose(simulated.y, 3 + 4 * (simulated.arm == "B") - 0.5 * simulated.x)


@pytest.mark.parametrize("fixing", ["", ", fixed=c(T, F, T), initial=c(-log(4), 0, log(1/4))"])
def test_simulated_responses_have_the_models_covariance(fixing):
    subjects, times = 20_000, np.array([0.0, 1, 3])
    table = {"id": np.repeat(np.arange(subjects), 3), "t": np.tile(times, subjects), "y": np.arange(3 * subjects)}
    values = {"y~Intercept": 7, "sigma(y)": 1.5, "sd(y~t|id)": 0.5}
    if not fixing:
        values |= {"sd(y~Intercept|id)": 2, "cor(y~Intercept,y~t|id)": -0.6}
    y = ji.build(f"y ~ f(id, ~ t{fixing})", table).simulate(values, seed=0).y.to_numpy().reshape(-1, 3)
    design = np.column_stack([np.ones(3), times])
    assert_allclose(y.mean(axis=0), 7, atol=0.07)
    assert_allclose(np.cov(y.T), design @ [[4, -0.6], [-0.6, 0.25]] @ design.T + 2.25 * np.eye(3), atol=0.2)


def test_a_seed_fixes_the_simulation():
    built, values = ji.build(SCALED, D), pd.Series(VALUES | {"sigma(y)": 1})
    assert_frame_equal(built.simulate(values, seed=3), built.simulate(values, seed=3))
    assert not built.simulate(values, seed=3).equals(built.simulate(values, seed=4))


def test_tables_by_name_come_back_by_name_and_a_transformed_response_gets_its_own_column():
    built = ji.build("x ~ 1; log(age) ~ 1", {"x": D, "age": D.iloc[:6]})
    simulated = built.simulate({"x~Intercept": 1, "age~Intercept": 2, "sigma(x)": 0, "sigma(age)": 0})
    assert list(simulated) == ["x", "age"]
    assert_frame_equal(simulated["age"], D.iloc[:6].assign(**{"log(age)": 2.0}))


@pytest.mark.parametrize(
    ("values", "seed", "message"),
    [
        (VALUES | {"sigma(yy)": 1}, 0, "Did you mean"),
        ({"x~t": 1}, 0, "These have none: 'x~Intercept'"),
        (VALUES | {"sigma(y)": -1}, 0, "from 0 to inf"),
        (VALUES | {"x~t": np.nan}, 0, "finite number"),
        ([1, 2], 0, "dict or Series"),
        (VALUES, -1, "seed must be"),
    ],
)
def test_bad_values_for_a_simulation(values, seed, message):
    with pytest.raises(ji.ArgumentError, match=message):
        ji.build(SCALED, D).simulate(values, seed)


@pytest.mark.parametrize(
    ("formula", "message"), [("c(x, y, z) ~ f(id)", "not form a correlation matrix"), ("a: y ~ 1; b: y ~ t", "its own")]
)
def test_a_simulation_that_cannot_be_made(formula, message):
    built = ji.build(formula, D)
    with pytest.raises(ji.ArgumentError, match=message):
        built.simulate({label: -0.9 if label.startswith("cor") else 1 for label in built.priors.index})
