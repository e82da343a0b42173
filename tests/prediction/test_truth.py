"""Predictions against closed forms, refits, brute force and the data that a model generates."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji
from jointinla.results.prediction import scales
from jointinla.results.prediction.cumulants import Law

STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
JOINT = "c(x, y) ~ t + f(id, ~ 1 + t)"


def assert_close(found, expected, sds):
    expected = np.asarray(expected[STATISTICS] if isinstance(expected, pd.DataFrame) else expected)
    np.testing.assert_array_less(abs(found[STATISTICS].to_numpy() - expected) / expected[:, [1]], sds)


def cohort(subjects, seed):
    """With each row's true means, mx and my."""
    rng = np.random.default_rng(seed)
    correlation = np.array([[1, 0.3, 0.7, 0.2], [0.3, 1, 0.2, 0.6], [0.7, 0.2, 1, 0.3], [0.2, 0.6, 0.3, 1]])
    effects = rng.multivariate_normal(np.zeros(4), correlation, subjects) * [1, 0.3, 0.8, 0.2] + [2, 0.5, -1, 0.2]
    data = pd.DataFrame({"id": np.repeat(np.arange(subjects), 6), "t": np.tile(np.arange(6.0), subjects)})
    own = effects[data["id"]]
    data["mx"], data["my"] = own[:, 0] + own[:, 1] * data["t"], own[:, 2] + own[:, 3] * data["t"]
    return data.assign(
        x=rng.normal(data["mx"], 0.5), y=rng.normal(data["my"], 0.4), k=rng.poisson(np.exp(data["my"] + 1))
    )


@pytest.fixture(scope="module")
def toenail():
    return ji.fit("y ~ trt * t + f(id)", ji.datasets.toenail(), family="binomial")


def test_a_gaussian_model_matches_its_closed_form():
    data = cohort(12, 0)
    formula = "x ~ t + f(id, hyper=list(prec=list(initial=0, fixed=TRUE)))"
    fit = ji.fit(formula, data, priors={"x~*": "normal(0, 3)", "sigma(x)": "lognormal(0, 0.001)"})
    new = pd.DataFrame({"id": [3, 99, 3, 11], "t": [7.0, 2, -1, 0]})

    def kernel(a, b, effects=1):
        return 9 + 9 * np.outer(a["t"], b["t"]) + effects * np.equal.outer(a["id"].to_numpy(), b["id"].to_numpy())

    def truth(rows, effects, noise):
        cross = kernel(new, rows, effects)
        gain = cross @ np.linalg.inv(kernel(rows, rows) + np.eye(len(rows)))
        mean, sd = gain @ rows["x"], np.sqrt(np.diag(kernel(new, new, effects) - gain @ cross.T) + noise)
        return np.column_stack([mean, sd, *stats.norm.ppf([[0.025], [0.5], [0.975]], mean, sd)])

    assert_close(fit.predict(new), truth(data, 1, 0), 0.08)
    assert_close(fit.predict(new, kind="observation"), truth(data, 1, 1), 0.05)
    assert_close(fit.predict(new, effects="population"), truth(data, 0, 0), 0.08)
    history = pd.DataFrame({"id": 99, "t": [0.0, 1], "x": [4.0, 5]})
    assert_close(fit.predict(new, history).iloc[[1]], truth(pd.concat([data, history]), 1, 0)[[1]], 0.08)

    design = np.column_stack([np.ones(len(data)), data["t"]]) @ [9, 9 * 4]
    gain = np.linalg.solve(kernel(data, data) + np.eye(len(data)), design)
    law = stats.norm(gain @ data["x"], np.sqrt(9 + 9 * 16 - gain @ design))
    expected = [[law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])]]
    assert_close(fit.derive({"x~Intercept": 1, "x~t": 4}), expected, 0.08)
    assert_close(fit.derive(lambda d: d["x~Intercept"] + 4 * d["x~t"]), expected, 0.08)


def test_intervals_cover_for_each_kind_of_subject():
    data, others = cohort(1500, 1), cohort(1500, 2).assign(id=lambda d: d["id"] + 5000)
    fit = ji.fit(JOINT, data[data["t"] < 5])
    history, later = others.loc[others["t"] < 3, ["id", "t", "x"]], others[others["t"] == 5]
    for rows, given, label in (data[data["t"] == 5], None, "fitted"), (later, None, "new"), (later, history, "given"):
        for kind, columns in ("mean", ["mx", "my"]), ("observation", ["x", "y"]):
            found, truth = fit.predict(rows, given, kind=kind), rows[columns].to_numpy().T.ravel()
            assert set(found["effects"]) == {label}
            assert 0.93 < np.mean((found["q025"] < truth) & (truth < found["q975"])) < 0.97


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (JOINT, "gaussian"),
        ('x ~ t + f(id, ~ 1 + t); y ~ t + f(id) + f(copy="x", scaled=True, lag=1)', "gaussian"),
        ("c(x, k) ~ t + f(id)", {"k": "poisson"}),
        ("x ~ t + f(id) + f(centre)", "gaussian"),
    ],
)
def test_a_history_matches_a_refit(formula, family):
    data = cohort(61, 3).assign(centre=lambda d: d["id"] % 12)
    data["x"] += np.sin(data["centre"])
    data, own = data[data["id"] < 60], data[data["id"] == 60]
    history = own[own["t"] < 3].assign(y=np.nan)
    options = {"family": family, "time": "t", "subject": "id"}
    fit, refit = ji.fit(formula, data, **options), ji.fit(formula, pd.concat([data, history]), **options)
    found = fit.predict(own, history, kind="link")
    assert_close(found, refit.predict(own, kind="link"), np.tile([0.07, 0.05, 0.1, 0.07, 0.1], (len(found), 1)))
    # The id of a fitted subject changes nothing.
    assert_close(fit.predict(own.assign(id=4), history.assign(id=4), kind="link"), found, 1e-6)


def test_a_binary_history_matches_importance_sampling(toenail):
    history = pd.DataFrame({"id": 1, "trt": 0, "t": [0.0, 1, 2], "y": [1, 1, 0]})
    draws = toenail.sample(20_000, seed=0).sample(400_000, replace=True, random_state=0)
    level = draws["y~Intercept"] + draws["sd(y~Intercept|id)"] * np.random.default_rng(0).normal(size=len(draws))
    share = special.expit(level.to_numpy() + np.outer([0, 1, 2, 4], draws["y~t"]))
    weights = share[0] * share[1] * (1 - share[2])
    values = np.random.default_rng(1).choice(share[3], 400_000, p=weights / weights.sum())
    expected = [[values.mean(), values.std(), *np.quantile(values, [0.025, 0.5, 0.975])]]
    assert_close(toenail.predict({"id": [1], "t": [4]}, history), expected, 0.1)


def test_the_population_is_the_mean_over_subjects(toenail):
    draws, (scores, weights) = toenail.sample(20_000, seed=0), special.roots_hermitenorm(120)
    fixed = (draws["y~Intercept"] + 3 * draws["y~t"]).to_numpy()
    averaged = special.expit(fixed[:, None] + np.outer(draws["sd(y~Intercept|id)"], scores)) @ weights / weights.sum()
    row = {"trt": [0], "t": [3]}
    for effects, values in ("population", averaged), ("typical", special.expit(fixed)):
        expected = [[values.mean(), values.std(), *np.quantile(values, [0.025, 0.5, 0.975])]]
        assert_close(toenail.predict(row, effects=effects), expected, 0.12)
    for kind in "mean", "observation":
        assert toenail.predict(row, kind=kind)["mean"].item() == pytest.approx(averaged.mean(), abs=0.005)


def test_a_lognormal_mean_carries_the_uncertainty_of_sigma():
    data = cohort(10, 4).assign(x=lambda d: np.exp(3 * (d["x"] - d["mx"])))
    fit = ji.fit("x ~ 1", data, family="lognormal")
    expected = fit.derive(lambda d: np.exp(d["x~Intercept"] + d["sigma(x)"] ** 2 / 2))
    assert_close(fit.predict().iloc[:1], expected, 0.15)


@pytest.mark.parametrize("sd", [0.05, 1.0])
@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        (ji.StudentT(), [0.3, 6]),
        (ji.Gamma(), [40]),
        (ji.Gamma(), [0.7]),
        (ji.Beta(bounds=(2, 44)), [30]),
        (ji.Poisson(), []),
        (ji.NegativeBinomial(), [2]),
        (ji.Binomial(), []),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_observations_match_brute_force(family, parameters, sd):
    rng, size, trials = np.random.default_rng(0), 400_000, 20.0 if family.name == "binomial" else 1.0
    y = family.sample(np.full((size, 2), 10), rng.normal(1.5, sd, size), parameters, rng).reshape(size, -1)[:, 0]
    law = Law(np.array([1.5]), np.array([sd**2]), np.zeros(1))
    mean, spread, *quantiles = scales.of_observation(law, family, np.outer(parameters, [1, 1]), np.array([trials]))[0]
    assert [mean, spread] == pytest.approx([y.mean(), y.std()], abs=0.02 * y.std())
    for level, quantile in zip([0.025, 0.5, 0.975], quantiles, strict=True):
        assert np.mean(y < quantile) - 0.002 < level < np.mean(y <= quantile) + 0.002


def test_residuals_and_fitted_values():
    data = cohort(150, 5).sample(frac=1, random_state=0).rename(index=str)
    data["s"] = np.random.default_rng(0).binomial(9, special.expit(data["my"]))
    data.loc[data.index[::7], "k"] = np.nan
    fit = ji.fit("x ~ t + f(id); k ~ t + f(id); cbind(s, 9 - s) ~ my", data, family={"k": "poisson", "s": "binomial"})
    fitted, table = fit.fitted(), fit.summary()
    assert fitted.index.equals(data.index) and fitted["k"].isna().equals(data["k"].isna())
    pd.testing.assert_frame_equal(fit.residuals(), data[["x", "k", "s"]] / [1, 1, 9] - fitted)
    effects = fit.random.query("outcome == 'x'").set_index("level")["mean"]
    expected = table.loc["x~Intercept", "mean"] + table.loc["x~t", "mean"] * data["t"] + data["id"].map(effects)
    np.testing.assert_allclose(fitted["x"], expected, atol=0.03)
    pearson, quantile, share = fit.residuals("pearson"), fit.residuals("quantile"), fitted["s"]
    np.testing.assert_allclose(pearson["s"], (data["s"] - 9 * share) / np.sqrt(9 * share * (1 - share)), atol=0.02)
    np.testing.assert_allclose(quantile["x"], (data["x"] - fitted["x"]) / table.loc["sigma(x)", "q50"], atol=0.02)
    assert stats.kstest(quantile["s"], "norm").pvalue > 0.01
    assert quantile.equals(fit.residuals("quantile")) and not quantile.equals(fit.residuals("quantile", seed=1))


def test_posterior_draws_agree_with_the_intervals():
    data = cohort(40, 6).iloc[::-1]
    fit = ji.fit('x ~ t + f(id, ~ 1 + t); k ~ t + f(copy="x", scaled=True)', data, family={"k": "poisson"})
    for subjects, rows in ("same", data), ("new", data[["t"]]):
        draws, expected = fit.simulate(6000, 0, subjects=subjects), fit.predict(rows, kind="observation")
        assert draws.index.tolist() == list(zip(expected["outcome"], expected.index, strict=True))
        values, low, high = draws.to_numpy(), *expected[["q025", "q975"]].to_numpy().T[..., None]
        for level, limit in (0.025, low), (0.975, high):
            assert np.all((values < limit).mean(axis=1) - 0.012 < level)
            assert np.all((values <= limit).mean(axis=1) + 0.012 > level)
    assert fit.simulate(1, 3).equals(fit.simulate(1, 3))


def test_a_subject_who_is_always_zero_matches_quadrature(toenail):
    data, scores = ji.datasets.toenail(), np.linspace(-6, 6, 401)
    draws, table, errors = toenail.sample(300, seed=0), toenail.predict(), []
    healthy = data[(data.groupby("id")["y"].transform("sum") == 0) & (data["trt"] == 0)]
    for _, own in list(healthy.groupby("id"))[:15]:
        level = draws[["y~Intercept"]].to_numpy() + np.outer(draws["sd(y~Intercept|id)"], scores)
        eta = level + np.outer(own["t"], draws["y~t"])[:, :, None]
        weights = special.softmax(-np.logaddexp(0, eta).sum(axis=0) - scores**2 / 2, axis=1).ravel() / len(draws)
        share, found = special.expit(eta[0]).ravel(), table.loc[own.index[0]]
        order, sd = np.argsort(share), np.sqrt(np.cov(share, aweights=weights))
        errors.append((found["q975"] - np.interp(0.975, np.cumsum(weights[order]), share[order])) / sd)
    assert np.sqrt(np.mean(np.square(errors))) < 0.2


@pytest.mark.parametrize("family", ["poisson", "gamma", "lognormal"])
def test_wide_new_effects_under_a_log_link_match_their_closed_form(family):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(25), 4)
    y = np.exp(2 + rng.normal(0, 1.5, 25)[ids] + rng.normal(0, 0.3, 100))
    fit = ji.fit("y ~ f(id)", {"id": ids, "y": np.ceil(y)}, family=family)
    # These moments rest on the largest sds among the draws, so the truth takes the same draws.
    (theta, nodes), model = fit._draws, fit.model.model
    values = dict(zip(fit.hyper.index, model.values(theta), strict=True))
    variance, error = values["sd(y~Intercept|id)"] ** 2, values.get("sigma(y)", 0) ** 2
    first, second = (np.exp(k * (nodes[0] + error / 2) + k**2 * variance / 2) for k in (1, 2))
    noise = {"poisson": first, "gamma": second / values.get("shape(y)", 1), "lognormal": second * np.expm1(error)}
    for kind, extra in ("mean", 0), ("observation", noise[family]):
        found = fit.predict({"id": [-1]}, kind=kind).iloc[0]
        assert found["mean"] == pytest.approx(first.mean())
        assert found["sd"] == pytest.approx(np.sqrt(np.mean(second + extra) - first.mean() ** 2))
    assert fit.predict({"id": [-1]}, effects="population")["mean"].item() == pytest.approx(first.mean())


def test_limits_hold_when_few_groups_give_heavy_tails():
    data = cohort(3, 0)
    fit = ji.fit("x ~ f(id)", data, priors={"sd(*)": "lognormal(0, 2)", "x~*": "normal(0, 1000)"})
    draws = fit.sample(100_000, seed=0)
    values = np.random.default_rng(0).normal(draws["x~Intercept"], draws["sd(x~Intercept|id)"])
    found = fit.predict({"id": [-1]})[["q025", "q975"]].iloc[0]
    assert [np.mean(values < limit) for limit in found] == pytest.approx([0.025, 0.975], abs=0.006)


def test_a_history_that_needs_a_refit_is_named():
    fit = ji.fit("x ~ t + f(id)", cohort(20, 0))
    history = pd.DataFrame({"id": ["Ann", "Ann", "Bob", "Bob"], "t": [0, 1, 0, 1], "x": [2, 3, -9, 14]})
    with pytest.warns(ji.AccuracyWarning, match="history of 'Bob' in given.*fit again") as caught:
        fit.predict(given=history)
    assert caught[0].filename == __file__


def test_a_binary_row_does_not_depend_on_the_others(toenail):
    rows = pd.DataFrame({"trt": 0, "t": [3, -40, 500, 7]})
    for options in {"effects": "population"}, {}, {"kind": "link"}:
        among, alone = toenail.predict(rows, **options), toenail.predict(rows[:1], **options)
        pd.testing.assert_frame_equal(among[:1], alone, rtol=1e-10, atol=0)
