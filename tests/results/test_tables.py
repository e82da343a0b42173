import pickle

import numpy as np
import pandas as pd
import pytest
from result_checks import MIXED, SCALED, STATISTICS, X, Y, assert_describes, covariance, fit_at_mode, variance
from scipy import integrate, linalg, stats

import jointinla as ji

NAMES = ["mixed", "pairwise", "scaled"]


def dense_posterior(data, truth, gamma):
    """The mean and covariance of the coefficients, then each subject's four effects, under N(0, 10^2) priors."""
    line, subjects = np.column_stack([np.ones(len(data)), data["t"]]), pd.get_dummies(data["id"]).to_numpy(float)
    designs = [np.hstack([line, 0 * line]), np.hstack([gamma * line, line])]
    precision = linalg.block_diag(np.eye(4) / 100, *[np.linalg.inv(covariance(truth, X + Y)[0])] * subjects.shape[1])
    score = 0
    for name, fixed in zip("xy", designs, strict=True):
        seen = data[name].notna().to_numpy()
        design = np.hstack([fixed, np.einsum("rs,rk->rsk", subjects, fixed).reshape(len(data), -1)])[seen]
        precision += design.T @ design / variance(truth, name)
        score += design.T @ data[name][seen] / variance(truth, name)
    return np.linalg.solve(precision, score), np.linalg.inv(precision)


@pytest.mark.parametrize("formula", [MIXED, SCALED])
def test_fixed_and_random_effects_match_dense_algebra(cohort, formula):
    data = cohort[cohort["id"] < 30].sample(frac=1, random_state=0)
    data = data.assign(y=data["y"].mask(data["id"] == 4), id=[f"p{(7 * j) % 30:02}" for j in data["id"]])
    fit, truth = fit_at_mode(formula, data, priors={"x~*": "normal(0, 10)", "y~*": "normal(0, 10)"})
    mean, joint = dense_posterior(data, truth, truth.iloc[0].get("scale(y~x)", 0))
    sd = np.sqrt(np.diag(joint))
    expected = np.column_stack([mean, sd, *(stats.norm.ppf(level, mean, sd) for level in (0.025, 0.5, 0.975))])

    np.testing.assert_allclose(fit.fixed.loc[X + Y, STATISTICS], expected[:4], atol=1e-6)
    order = pd.MultiIndex.from_product([sorted(set(data["id"])), ["x", "y"], ["Intercept", "t"]])
    random = fit.random.set_index(["level", "outcome", "term"])
    assert len(random) == len(order)
    np.testing.assert_allclose(random.loc[order, STATISTICS], expected[4:], atol=1e-6)
    sampled = fit.sample(50_000, seed=0)[X + Y].cov()
    np.testing.assert_allclose(sampled / np.outer(sd[:4], sd[:4]), joint[:4, :4] / np.outer(sd[:4], sd[:4]), atol=0.02)


def test_a_regression_has_the_textbook_posterior(cohort):
    """With flat priors, coefficients are Student t and the residual variance is inverse gamma."""
    data = cohort.iloc[:14]
    fit = ji.fit("y ~ t", data, priors={"y~*": "flat()", "sigma(y)": "precision_gamma(2, 3)"})
    design = np.column_stack([np.ones(14), data["t"]])
    estimate, (squares,) = np.linalg.lstsq(design, data["y"])[:2]
    shape, rate = 2 + (14 - 2) / 2, 3 + squares / 2
    slope = stats.t(2 * shape, estimate[1], np.sqrt(rate / shape * np.linalg.inv(design.T @ design)[1, 1]))
    sigma = stats.gengamma(shape, -2, scale=np.sqrt(rate))
    for label, law in {"y~t": slope, "sigma(y)": sigma}.items():
        expected = [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])]
        np.testing.assert_allclose(fit.summary().loc[label, STATISTICS].astype(float), expected, atol=0.04 * law.std())
        x, density = fit.marginal(label).T.to_numpy()
        assert integrate.trapezoid(np.abs(density - law.pdf(x)), x) < 0.05


def test_random_effects_mix_over_the_hyperparameters(cohort):
    """Against quadrature over both sds, with so few subjects that plugging in one value would not do."""
    data = cohort[cohort["id"] < 6]
    fit = ji.fit("y ~ 0 + f(id)", data, priors={"sigma(y)": "exponential(1)", "sd(*": "exponential(1)"})
    tau, sigma = (axis.reshape(-1, 1) for axis in np.meshgrid(np.linspace(0.01, 12, 300), np.linspace(0.5, 6, 300)))
    means = data.groupby("id")["y"].mean().to_numpy()
    within = np.sum((data["y"] - means[data["id"]]) ** 2)
    between = stats.norm.logpdf(means, 0, np.sqrt(tau**2 + sigma**2 / 6)).sum(axis=1, keepdims=True)
    weights = np.exp(between - 30 * np.log(sigma) - within / (2 * sigma**2) - tau - sigma).ravel()
    shrink = tau**2 / (tau**2 + sigma**2 / 6)
    mean = np.average(shrink * means, 0, weights)
    sd = np.sqrt(np.average((shrink * means - mean) ** 2 + shrink * sigma**2 / 6, 0, weights))
    np.testing.assert_allclose(fit.random["mean"], mean, atol=0.03 * sd.min())
    np.testing.assert_allclose(fit.random["sd"], sd, rtol=0.02)


def test_the_summary_is_tidy_and_splits_into_two_halves(fits):
    fit = fits["scaled"]
    summary = fit.summary()
    assert (summary.index.name, list(summary)) == ("label", ["kind", "outcome", "term", *STATISTICS])
    assert fit.fixed.index.tolist() == X + Y
    assert fit.hyper["kind"].value_counts().to_dict() == {"sd": 4, "family": 2, "cor": 2, "scale": 1}
    assert summary.loc["sd(y~t|id)", ["outcome", "term"]].tolist() == ["y", "t"]
    pd.testing.assert_frame_equal(pd.concat([fit.fixed, fit.hyper]), summary)


@pytest.mark.parametrize("name", NAMES)
def test_the_summary_describes_the_samples(fits, draws, name):
    assert list(draws[name]) == fits[name].summary().index.tolist()
    assert_describes(fits[name].summary(), draws[name].T.to_numpy())


@pytest.mark.parametrize("integration", ["grid", "ccd"])
def test_classical_rules_give_every_table(cohort, integration):
    formula = 'x ~ t + f(id); y ~ t + f(copy="x", scaled=True)'
    fit, best = (ji.fit(formula, cohort, engine=ji.INLA(integration=rule)) for rule in (integration, "auto"))
    for table in (lambda f: f.random, lambda f: f.combined("y"), lambda f: f.association("y", "x"), ji.Fit.covariance):
        found, expected = table(fit)[STATISTICS], table(best)[STATISTICS]
        assert (found - expected).div(expected["sd"], axis=0).abs().max(axis=None) < 0.6


def test_a_seed_repeats_a_sample(fits):
    sample = fits["mixed"].sample
    pd.testing.assert_frame_equal(sample(5, seed=3), sample(5.0, seed=np.random.default_rng(3)))
    assert not sample(5, seed=3).equals(sample(5, seed=4))
    assert len(sample()) == 1000


@pytest.mark.parametrize(
    "arguments", [*({"n": bad} for bad in (0, -1, 2.5, True, "3", None)), *({"seed": bad} for bad in (-1, 0.5, "a"))]
)
def test_bad_sample_arguments_are_errors(fits, arguments):
    with pytest.raises(ji.ArgumentError, match="must be a whole number"):
        fits["mixed"].sample(**arguments)


def test_every_marginal_is_a_density_with_the_summary_s_moments(fits):
    fit = fits["scaled"]
    for label, row in fit.summary().iterrows():
        x, density = fit.marginal(label)[["x", "density"]].T.to_numpy()
        mass, mean, square = (integrate.trapezoid(density * (x - row["mean"]) ** power, x) for power in range(3))
        assert (np.diff(x) > 0).all()
        assert [mass, mean / row["sd"], np.sqrt(square) / row["sd"]] == pytest.approx([1, 0, 1], abs=0.015), label


def test_a_marginal_needs_a_label_and_some_spread(cohort, fits):
    with pytest.raises(ji.ArgumentError, match=r"Did you mean 'sigma\(x\)'"):
        fits["mixed"].marginal("sigma_x")
    with pytest.raises(ji.ArgumentError, match="has no density"):
        fit_at_mode("y ~ t", cohort)[0].marginal("sigma(y)")


def test_the_covariance_matrix_describes_the_samples(fits, draws):
    table, matrices = fits["mixed"].covariance(), covariance(draws["mixed"], X + Y)
    assert table.index.tolist() == [(row, column) for row in X + Y for column in X + Y]
    assert_describes(table, matrices.reshape(-1, 16).T)


def test_the_covariance_of_separate_blocks_is_zero(fits, draws):
    square = fits["pairwise"].covariance("id")["mean"].unstack(sort=False)
    assert square.index.tolist() == square.columns.tolist() == [X[0], Y[0], X[1], Y[1]]
    np.testing.assert_allclose(square, covariance(draws["pairwise"], list(square)).mean(axis=0), rtol=0.01)


def test_each_group_has_its_own_covariance_and_levels(cohort):
    fit, truth = fit_at_mode("y ~ t + (1 | centre/id)", cohort.assign(centre=[f"c{j}" for j in cohort["centre"]]))
    assert fit.covariance("centre")["mean"].item() == pytest.approx(truth["sd(y~Intercept|centre)"].item() ** 2)
    assert fit.random.groupby("group")["level"].first().to_dict() == {"centre": "c0", "centre:id": ("c0", 0)}
    with pytest.raises(ji.ArgumentError, match="Name the group"):
        fit.covariance()
    with pytest.raises(ji.ArgumentError, match="Did you mean 'centre'"):
        fit.covariance("center")


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: 2**60 - ids,
        lambda ids: ids / 4,
        lambda ids: ids.map("é{}".format),
        lambda ids: ids.map("p{}".format).astype("category"),
        lambda ids: pd.Timestamp("2020-01-01") + pd.to_timedelta(ids, "D"),
    ],
)
def test_random_effects_come_under_the_user_s_ids(cohort, convert):
    plain, _ = fit_at_mode("y ~ t + f(id)", cohort)
    fit, _ = fit_at_mode("y ~ t + f(id)", cohort.assign(id=convert(cohort["id"])))
    found = dict(zip(fit.random["level"], fit.random["mean"], strict=True))
    expected = dict(zip(convert(plain.random["level"]), plain.random["mean"], strict=True))
    assert found == pytest.approx(expected, abs=1e-4)


def test_long_ids_survive_beside_a_group_of_floats(cohort):
    data = cohort.assign(id=2**60 + cohort["id"], centre=cohort["centre"] + 0.5)
    random = fit_at_mode("y ~ t + f(id) + f(centre)", data)[0].random
    assert random.loc[random["group"] == "id", "level"].tolist() == sorted(set(data["id"]))


def test_a_model_without_random_effects(cohort):
    fit, _ = fit_at_mode("y ~ t", cohort)
    assert fit.random.empty
    assert list(fit.random) == ["group", "level", "outcome", "term", *STATISTICS]
    with pytest.raises(ji.ArgumentError, match="no random effects"):
        fit.covariance("id")


def test_a_model_without_fixed_effects(cohort):
    fit, _ = fit_at_mode("y ~ 0 + f(id)", cohort)
    assert fit.fixed.empty
    assert fit.sample(3).shape == (3, 2)
    assert "Fixed effects" not in repr(fit)


@pytest.mark.parametrize("read", [ji.Fit.summary, lambda f: f.fixed, lambda f: f.hyper, lambda f: f.random])
def test_changing_a_table_leaves_the_fit_alone(fits, read):
    table = read(fits["mixed"])
    table.loc[:, "sd"] = -1.0
    assert (read(fits["mixed"])["sd"] > 0).all()


def test_changing_the_data_leaves_the_fit_alone(cohort):
    data = cohort.copy()
    fit, _ = fit_at_mode("c(x, y) ~ t + f(id, ~ 1 + age)", data, time="t")
    reference, _ = fit_at_mode("c(x, y) ~ t + f(id, ~ 1 + age)", cohort, time="t")
    data.loc[:, ["age", "t"]] = 0.0
    pd.testing.assert_frame_equal(fit.association("y", "x"), reference.association("y", "x"))


@pytest.mark.parametrize("solver", ["arrow", "sparse"])
def test_a_pickled_fit_computes_the_same_results(cohort, solver):
    formula = 'x ~ ns(t, df=2) + f(id, ~ log(t + 1)); y ~ t + f(copy="x", scaled=True, by=arm)'
    fit = ji.fit(formula, cohort, time="t", engine=ji.INLA(integration="eb", solver=solver))
    copy = pickle.loads(pickle.dumps(fit))
    for read in (
        lambda f: f.random,
        lambda f: f.sample(5, seed=0),
        lambda f: f.association("y", "x", lag=1),
        lambda f: f.combined("y"),
    ):
        pd.testing.assert_frame_equal(read(copy), read(fit))
    assert repr(copy) == repr(fit)


@pytest.mark.parametrize("show", [str, ji.Fit._repr_html_])
def test_a_report_shows_every_parameter_and_the_diagnosis(fits, show):
    fit = fits["mixed"]
    report = show(fit)
    assert fit.diagnostics.ok
    assert fit.diagnostics.checks
    assert all(part in report for part in [MIXED, *fit.summary().index, "All checks passed"])
    assert f"{fit.summary().loc['sigma(x)', 'mean']:.4f}" in report


def test_reports_keep_the_user_s_text_whole_and_escape_it(cohort):
    level = "<b>" + "long " * 30 + "& bold</b>"
    data = cohort.assign(arm=cohort["arm"].replace({"A": "0 none", "B": level}))
    fit, _ = fit_at_mode("y ~ arm + I(t < 2) + f(id)  # <i>note</i>", data)
    with pd.option_context("display.max_rows", 2, "display.max_columns", 2, "display.max_colwidth", 10):
        text, page = str(fit), fit._repr_html_()
    assert all(label in text for label in fit.summary().index)
    assert level in text
    assert "<b>" not in page
    assert "<i>" not in page
    assert "long " * 30 + "&amp; bold&lt;/b&gt;" in page
