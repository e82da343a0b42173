"""Equation numbers are those of Degan's thesis (2023)."""

import numpy as np
import pandas as pd
import pytest
from result_checks import (
    MIXED,
    SCALED,
    STATISTICS,
    X,
    Y,
    assert_describes,
    covariance,
    fit_at_mode,
    form,
    variance,
)

import jointinla as ji

TIMES = [0, 2.5, 5]


def mixed_slope(draws, effects, of_y, of_x):
    """Equations 3.3 and 3.4, for the effects of x followed by those of y."""
    matrices, size = covariance(draws, effects), len(of_x)
    between = form(of_y, matrices[:, size:, :size], of_x)
    return between / (form(of_x, matrices[:, :size, :size], of_x) + variance(draws, "x"))


def scaled_slope(draws, copied_at, seen_at, factor="scale(y~x)"):
    """Equation 3.11, when the two times are the same."""
    matrices, copied, seen = covariance(draws, X), [1, copied_at], [1, seen_at]
    share = form(copied, matrices, seen) / (form(seen, matrices, seen) + variance(draws, "x"))
    return draws[factor].to_numpy() * share


def assert_equals(table, expected):
    np.testing.assert_allclose(table["mean"], np.ravel(expected), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("lag", [0, 1.5, -1])
@pytest.mark.parametrize("name", ["mixed", "pairwise"])
def test_joint_mixed_models_follow_3_3_and_3_4(fits, draws, name, lag):
    expected = [mixed_slope(draws[name], X + Y, [1, t], [1, t - lag]) for t in TIMES]
    assert_describes(fits[name].association("y", "x", at=TIMES, lag=lag), expected)


@pytest.mark.parametrize("lag", [0, 2])
def test_the_joint_scaled_model_follows_3_11(fits, draws, lag):
    expected = [scaled_slope(draws["scaled"], t, t - lag) for t in TIMES]
    assert_describes(fits["scaled"].association("y", "x", at=TIMES, lag=lag), expected)


def test_the_scaled_model_also_gives_the_reverse_slope(fits, draws):
    sample = draws["scaled"]
    gamma, (of_x, of_y) = sample["scale(y~x)"], (form([1, 3], covariance(sample, own), [1, 3]) for own in (X, Y))
    expected = gamma * of_x / (gamma**2 * of_x + of_y + variance(sample, "y"))
    assert_describes(fits["scaled"].association("x", "y", at=3), [expected])


def test_an_outcome_can_be_its_own_covariate_at_a_lag(fits, draws):
    matrices = covariance(draws["mixed"], X)
    expected = form([1, 4], matrices, [1, 3]) / (form([1, 3], matrices, [1, 3]) + variance(draws["mixed"], "x"))
    assert_describes(fits["mixed"].association("x", "x", at=4, lag=1), [expected])


def test_the_slope_is_that_of_a_regression_in_a_simulated_population(cohort):
    formula = f'{SCALED}; z ~ t + f(id) + f(copy="y", scaled=True)'
    fit, truth = fit_at_mode(formula, cohort, time="t")
    value, rng, size = truth.iloc[0], np.random.default_rng(0), 400_000
    of_x, of_y = (rng.multivariate_normal([0, 0], covariance(truth, own)[0], size) for own in (X, Y))
    of_z = value["sd(z~Intercept|id)"] * rng.normal(size=size)

    def measure(t):
        x = of_x @ [1, t]
        y = of_y @ [1, t] + value["scale(y~x)"] * x
        means = {"x": x, "y": y, "z": of_z + value["scale(z~y)"] * y}
        return {name: mean + value[f"sigma({name})"] * rng.normal(size=size) for name, mean in means.items()}

    now, before = measure(4), measure(2.5)
    expected = np.linalg.lstsq(np.column_stack([before["x"], before["z"], before["y"]]), now["y"])[0]
    found = fit.association("y", ["x", "z", "y"], at=4, lag=1.5)
    np.testing.assert_allclose(found["mean"], expected, atol=0.008)


def test_several_covariates_solve_the_normal_equations(cohort):
    fit, truth = fit_at_mode("c(x, z, y) ~ t + f(id, ~ 1 + t)", cohort)
    loadings = np.kron(np.eye(3), [1, 2])
    implied = loadings @ covariance(truth, [*X, "z~Intercept", "z~t", *Y])[0] @ loadings.T
    noise = np.diag([variance(truth, name)[0] for name in "xz"])
    expected = np.linalg.solve(implied[:2, :2] + noise, implied[:2, 2])
    both = fit.association("y", ["x", "z"], at=2)
    assert both.index.tolist() == [(2, "x"), (2, "z")]
    assert both.index.names == ["t", "covariate"]
    assert_equals(both, expected)
    assert_equals(fit.association("y", "x", adjust="z", at=2), expected[0])
    assert_equals(fit.association("y", "z", adjust=["x"], at=2), expected[1])
    assert_equals(fit.association("y", "x", at=2), implied[0, 2] / (implied[0, 0] + noise[0, 0]))


def test_adjusting_for_a_shared_consequence_links_independent_outcomes(cohort):
    formula = 'x ~ t + f(id); y ~ t + f(id); z ~ t + f(copy="x", scaled=True) + f(copy="y", scaled=True)'
    fit, truth = fit_at_mode(formula, cohort)
    of_x, of_y = np.diag(covariance(truth, [X[0], Y[0]])[0])
    a, b = truth[["scale(z~x)", "scale(z~y)"]].iloc[0]
    among = [
        [of_x + variance(truth, "x")[0], a * of_x],
        [a * of_x, a * a * of_x + b * b * of_y + variance(truth, "z")[0]],
    ]
    assert_equals(fit.association("y", "x", adjust="z"), np.linalg.solve(among, [0, b * of_y])[0])
    with pytest.raises(ji.ArgumentError, match="Nothing in the model links 'y' and 'x'"):
        fit.association("y", "x")


def test_a_spline_keeps_the_knots_of_the_fit(cohort):
    fit, truth = fit_at_mode("c(x, y) ~ t + f(id, ~ bs(t, df=2, degree=1))", cohort)
    effects = list(fit.covariance().index.unique("row"))
    knots = np.quantile(cohort["t"], [0, 0.5, 1])

    def hats(t):
        return [1, np.interp(t, knots, [0, 1, 0]), np.interp(t, knots, [0, 0, 1])]

    expected = [mixed_slope(truth, effects, hats(t), hats(t - 1)) for t in (1.5, 3, 5)]
    assert_equals(fit.association("y", "x", at=[1.5, 3, 5], lag=1), expected)


@pytest.mark.parametrize(("terms", "inner"), [("f(centre) + f(id)", "id"), ("(1 | centre/id)", "centre:id")])
@pytest.mark.parametrize("lag", [0, 1])
def test_nested_groups_add_their_covariances(cohort, terms, inner, lag):
    fit, truth = fit_at_mode(f"c(x, y) ~ t + {terms}", cohort, time="t")
    total = sum(covariance(truth, [X[0], Y[0]], group)[0] for group in ("centre", inner))
    assert_equals(fit.association("y", "x", at=2, lag=lag), total[0, 1] / (total[0, 0] + variance(truth, "x")))


@pytest.mark.parametrize(
    ("visit", "subject"), [("id:visit", "id"), ("id:visit", None), ("visit", "id"), ("visit", None)]
)
def test_a_visit_effect_is_shared_only_without_a_lag(cohort, visit, subject):
    fit, truth = fit_at_mode(f"c(x, y) ~ t + f(id) + (1 | {visit})", cohort, time="t", subject=subject)
    lasting, passing = (covariance(truth, [X[0], Y[0]], group)[0] for group in ("id", visit))
    of_x = lasting[0, 0] + passing[0, 0] + variance(truth, "x")
    assert_equals(fit.association("y", "x", at=3), (lasting[0, 1] + passing[0, 1]) / of_x)
    assert_equals(fit.association("y", "x", at=3, lag=1), lasting[0, 1] / of_x)


def test_a_lag_among_several_groupings_needs_the_time(cohort):
    fit, _ = fit_at_mode("c(x, y) ~ t + f(id) + f(visit)", cohort)
    with pytest.raises(ji.ArgumentError, match="Fit with time="):
        fit.association("y", "x", lag=1)


def test_a_lagged_copy_is_read_at_its_own_time(cohort):
    fit, truth = fit_at_mode(SCALED.replace("scaled=True", "scaled=True, lag=1"), cohort, time="t")
    for lag in (0, 1):
        assert_equals(fit.association("y", "x", at=4, lag=lag), scaled_slope(truth, 3, 4 - lag, "scale(y~x,lag=1)"))


def test_a_copy_of_a_term_links_the_rows_whose_levels_agree(cohort):
    data = cohort.assign(other=np.where(cohort["id"] < 60, cohort["id"], cohort["id"] - 60))
    fit, truth = fit_at_mode('x ~ t + f(id, name="u"); y ~ t + f(other, copy="u", scaled=True)', data)
    of_x = truth["sd(x~Intercept|id)"] ** 2
    assert_equals(fit.association("y", "x"), 0.75 * truth["scale(y~u)"] * of_x / (of_x + variance(truth, "x")))


def test_a_factor_by_level_is_averaged_over_subjects_or_set_by_profile(cohort):
    data = cohort[(cohort["arm"] == "A") | (cohort["visit"] < 3)]  # subjects count once, whatever their visits
    fit, truth = fit_at_mode(SCALED.replace("scaled=True", "scaled=True, by=arm"), data, time="t")
    a, b = (scaled_slope(truth, 2, 2, f"scale(y~x)[{level}]") for level in "AB")
    assert_equals(fit.association("y", "x", at=2, profile={"arm": "B"}), b)
    assert_equals(fit.association("y", "x", at=2), (53 * a + 27 * b) / 80)
    with pytest.raises(ji.DataError, match="level 'C'"):
        fit.association("y", "x", profile={"arm": "C"})


def test_a_slope_on_a_baseline_column_is_averaged_over_subjects_or_set_by_profile(cohort):
    fit = ji.fit("c(x, y) ~ t + f(id, ~ 1 + age)", cohort, time="t", engine=ji.INLA(integration="eb"))
    sample, effects = fit.sample(20_000, seed=0), [X[0], "x~age", Y[0], "y~age"]
    slopes = [mixed_slope(sample, effects, [1, age], [1, age]) for age in [1.5, *cohort["age"].unique()]]
    assert_describes(fit.association("y", "x", at=1, profile={"age": 1.5}), slopes[:1])
    assert_describes(fit.association("y", "x", at=1), [np.mean(slopes[1:], axis=0)])


def test_a_column_that_changes_over_time_needs_a_profile(cohort):
    formula = "c(x, y) ~ t + f(id, ~ 0 + t + dose)"
    fit, truth = fit_at_mode(formula, cohort, time="t")
    with pytest.raises(ji.DataError, match="one value of 'dose', pass profile="):
        fit.association("y", "x")
    expected = mixed_slope(truth, ["x~t", "x~dose", "y~t", "y~dose"], [3, 2], [3, 2])
    assert_equals(fit.association("y", "x", at=3, profile={"dose": 2}), expected)

    untimed, _ = fit_at_mode(formula, cohort)
    assert_equals(untimed.association("y", "x", at=3, profile={"dose": 2}), expected)
    for profile in (None, {"dose": 2, "t": 1}):
        with pytest.raises(ji.ArgumentError, match="Fit with time="):
            untimed.association("y", "x", at=3, profile=profile)


def test_a_categorical_column_is_not_taken_for_the_time(cohort):
    fit, truth = fit_at_mode("c(x, y) ~ t + f(id, ~ 0 + t) + f(id, ~ 1 + arm)", cohort)
    effects = [X[0], "x~arm[B]", "x~t", Y[0], "y~arm[B]", "y~t"]
    found = fit.association("y", "x", at=2, profile={"arm": "B"})
    assert found.index.name == "t"
    assert_equals(found, mixed_slope(truth, effects, [1, 1, 2], [1, 1, 2]))


def test_slopes_alone_give_no_association_at_time_zero(cohort):
    fit, _ = fit_at_mode("c(x, y) ~ t + f(id, t)", cohort)
    assert (fit.association("y", "x", at=0) == 0).all(axis=None)


def test_outcomes_may_come_in_tables_of_their_own(cohort):
    tables = {
        "x": cohort.loc[cohort["visit"] != 2, ["id", "t", "x"]],
        "y": cohort.loc[cohort["id"] > 9, ["id", "t", "y"]],
    }
    fit, truth = fit_at_mode(MIXED, tables)
    assert_equals(fit.association("y", "x", at=2), mixed_slope(truth, X + Y, [1, 2], [1, 2]))


def test_default_times_stay_within_the_observed_ones(cohort, fits):
    first, last = cohort["t"].min(), cohort["t"].max()
    for lag, ends in {0: (first, last), 2: (first + 2, last), -2: (first, last - 2)}.items():
        table = fits["mixed"].association("y", "x", lag=lag)
        np.testing.assert_allclose(table.index, np.linspace(*ends, 5))
    assert (table.index.name, list(table)) == ("t", STATISTICS)


@pytest.mark.parametrize("at", [(2, 0, 2), np.array([2.0, 0, 2]), pd.Series([2, 0, 2], [7, 8, 9], dtype="Int64")])
def test_times_keep_their_order(fits, at):
    table = fits["mixed"].association("y", "x", at=at)
    assert table.index.tolist() == [2, 0, 2]
    np.testing.assert_allclose(table.iloc[1], fits["mixed"].association("y", "x", at=0).iloc[0])


@pytest.mark.parametrize("arguments", [{"value": 10}, {"kind": "link"}, {"profile": {"age": 2}}])
def test_a_gaussian_slope_is_the_same_at_any_value_and_on_both_scales(fits, arguments):
    expected = fits["mixed"].association("y", "x", at=1)
    pd.testing.assert_frame_equal(fits["mixed"].association("y", "x", at=1, **arguments), expected)


@pytest.mark.parametrize(
    ("formula", "adjust", "apart"),
    [
        ("c(x, y) ~ t", None, "x"),
        ("x ~ t + f(id); y ~ t + f(id)", None, "x"),
        ('c(x, y) ~ t + f(id, model="iid")', None, "x"),
        ('x ~ t; y ~ 1 + f(id) + f(copy="x", scaled=True)', None, "x"),
        ("c(x, y) ~ t + f(id); z ~ t + f(id)", "z", "z"),
    ],
)
def test_sub_models_that_nothing_links_are_an_error(cohort, formula, adjust, apart):
    fit, _ = fit_at_mode(formula, cohort)
    with pytest.raises(ji.ArgumentError, match=f"Nothing in the model links 'y' and '{apart}'"):
        fit.association("y", "x", adjust=adjust)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": "Y"}, "Did you mean 'y'"),
        ({"outcome": ["y"]}, "Unknown sub-model"),
        ({"covariate": "t"}, "Unknown sub-model 't'"),
        ({"covariate": "y"}, "Give a lag="),
        ({"covariate": [], "adjust": "x"}, "one or more covariates"),
        ({"adjust": "x"}, "only once"),
        ({"kind": "response"}, "Unknown kind"),
        *(({"lag": bad}, "lag= must be") for bad in (True, "1", [1], np.nan, None)),
        ({"lag": 50}, "beyond the observed times"),
        *(({"value": bad}, "value= must be") for bad in (np.inf, "1", [1, 2])),
        *(({"at": bad}, "at= must be") for bad in ([], "1", [1, np.nan], [[1], [1, 2]], [True], np.ones((2, 2)))),
        ({"profile": ["age"]}, "must be a dict"),
        ({"profile": {"agee": 1}}, "Did you mean 'age'"),
        ({"profile": {"t": 1}}, "Times go in at="),
        ({"profile": {"id": 1}}, "integrated out"),
        ({"profile": {"x": 1}}, "use adjust="),
        *(({"profile": {"age": bad}}, "one finite number") for bad in ([1, 2], None, np.inf)),
    ],
)
def test_bad_arguments_name_their_cause(fits, arguments, message):
    with pytest.raises(ji.ArgumentError, match=message):
        fits["mixed"].association(**{"outcome": "y", "covariate": "x"} | arguments)


def test_a_time_outside_a_function_s_domain_is_named(cohort):
    fit, _ = fit_at_mode("c(x, y) ~ t + f(id, ~ log(t + 1))", cohort)
    with pytest.raises(ji.DataError, match="association at t = -1 cannot be computed"):
        fit.association("y", "x", at=[1, -1])
