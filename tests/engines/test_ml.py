import numpy as np
import pandas as pd
import pytest
from dense import differences
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import jointinla as ji
from jointinla.engines.ml.factored import Factored
from jointinla.engines.ml.pinned import PinnedField, Profile

SLEEP, TOENAIL = ji.datasets.sleepstudy(), ji.datasets.toenail()
SLOPES = "Reaction ~ Days + f(Subject, ~ 1 + Days)"

# From lme4, and for the last from GLMMadaptive with 41 x 41 nodes: the log likelihood, the coefficients, their errors
# and the hyperparameters.
PUBLISHED = {
    "sleepstudy by REML": (
        (SLOPES, SLEEP, "gaussian", ji.ML(reml=True)),
        (-871.814136, [251.4051, 10.46729], [6.824597, 1.545790], [25.59180, 24.74066, 5.922138, 0.065551]),
    ),
    "sleepstudy": (
        (SLOPES, SLEEP, "gaussian", "ml"),
        (-875.969672, [251.4051, 10.46729], [6.632123, 1.502230], [25.59191, 23.77976, 5.716799, 0.081321]),
    ),
    "toenail": (
        ("y ~ trt * t + f(id)", TOENAIL, "binomial", "ml"),
        (-622.026988, [-3.48882, -0.75470, -0.38986, -0.13879], [0.45387, 0.57855, 0.044362, 0.068053], [4.00642]),
    ),
    "toenail with slopes": (
        ("y ~ trt * t + f(id, ~ 1 + t)", TOENAIL, "binomial", "ml"),
        (
            -545.8012,
            [-6.6079, -1.5869, -0.82012, -0.34922],
            [1.1684, 1.0687, 0.20037, 0.20812],
            [6.9098, 1.0144, -0.0529],
        ),
    ),
}


def ml(formula, data, engine="ml", **options):
    return ji.fit(formula, data, engine=engine, progress=False, **options)


def cohort(seed=1, subjects=50, visits=8):
    rng, rows = np.random.default_rng(seed), np.arange(subjects * visits)
    data = pd.DataFrame(
        {"id": rows // visits, "t": 1.0 * (rows % visits), "x": rng.normal(size=len(rows)), "row": rows}
    )
    data = data[rng.random(len(rows)) < 0.8].assign(site=lambda own: rng.integers(12, size=len(own)))
    level, noise = rng.normal(size=subjects)[data["id"]], rng.normal(size=len(data))
    eta = level + 0.7 * rng.normal(size=12)[data["site"]] + 0.3 * data["x"]
    own_lines = np.hstack([np.eye(subjects)[data["id"]], np.eye(subjects)[data["id"]] * data[["t"]].to_numpy()])
    return data.assign(
        flat=noise - 0.7 * own_lines @ np.linalg.lstsq(own_lines, noise)[0],
        y=level + 0.3 * rng.normal(size=subjects)[data["id"]] * data["t"] + noise,
        count=rng.poisson(np.exp(eta + 1.5)),
        sick=rng.binomial(1, special.expit(eta)),
        steady=rng.binomial(6, 0.5, len(data)),
    )


def independent_fit(loglik, start):
    """The maximum, its place and the standard errors, by a general optimiser and differences."""
    found = optimize.minimize(lambda point: -loglik(point), start, method="BFGS", jac="3-point")
    steps = 1e-2 * np.eye(len(start))
    hessian = [
        [sum(a * b * loglik(found.x + a * u + b * v) for a in (1, -1) for b in (1, -1)) for u in steps] for v in steps
    ]
    return -found.fun, found.x, np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4e-4)))


def assert_same(fit, loglik):
    table = fit.summary()
    start, unit = table["mean"].to_numpy(), table["sd"].to_numpy()
    height, off, errors = independent_fit(lambda z: loglik(start + unit * z), np.full(len(table), 0.3))
    assert fit.loglik == pytest.approx(height, abs=0.01)
    np.testing.assert_allclose(off, 0, atol=0.01)
    np.testing.assert_allclose(errors, 1, rtol=0.01)


@pytest.mark.parametrize("name", PUBLISHED)
def test_other_programs_agree(name):
    (formula, data, family, engine), (loglik, fixed, errors, hyper) = PUBLISHED[name]
    fit, (sds, share, height) = (
        ml(formula, data, engine, family=family),
        (0.1, 0.1, 0.3) if "slopes" in name else (0.02, 0.03, 0.02),
    )
    assert fit.loglik == pytest.approx(loglik, abs=height)
    np.testing.assert_allclose((fit.summary()["mean"] - [*fixed, *hyper]) / fit.summary()["sd"], 0, atol=sds)
    np.testing.assert_allclose(fit.fixed["sd"], errors, rtol=share)
    assert fit.aic == pytest.approx(2 * len(fit.summary()) - 2 * loglik, abs=2 * height)
    assert fit.bic - fit.aic == pytest.approx(len(fit.summary()) * (np.log(len(data)) - 2))


def test_unbalanced_gaussian_data_against_a_dense_likelihood():
    data = cohort(subjects=20)
    z, same = np.column_stack([np.ones(len(data)), data["t"]]), np.equal.outer(*[data["id"].to_numpy()] * 2)

    def loglik(point):
        intercept, slope, sigma, a, b, correlation = point
        covariance = z @ [[a * a, a * b * correlation], [a * b * correlation, b * b]] @ z.T * same
        root = np.linalg.cholesky(covariance + sigma**2 * np.eye(len(data)))
        white = np.linalg.solve(root, data["y"] - intercept - slope * data["x"])
        return stats.norm.logpdf(white).sum() - np.log(np.diag(root)).sum()

    assert_same(ml("y ~ x + f(id, ~ 1 + t)", data), loglik)


def test_a_joint_model_with_a_hazard_against_a_fine_grid():
    rng, grid = np.random.default_rng(2), np.linspace(-6, 6, 241)
    level = rng.normal(size=80)
    event, x = rng.weibull(1.5, 80) * np.exp((1 - 0.7 * level) / 1.5), level[:, None] + rng.normal(0, 0.6, (80, 3))
    stop, died = np.minimum(event, 3), event < 3

    def loglik(point):
        mean, intercept, sigma, shape, scale, sd = point
        eta = intercept + scale * (marker := mean + sd * grid)
        logs = stats.norm.logpdf(x[..., None], marker, sigma).sum(axis=1) + special.log_softmax(-(grid**2) / 2)
        logs += died[:, None] * (np.log(shape * stop ** (shape - 1))[:, None] + eta) - np.outer(
            stop**shape, np.exp(eta)
        )
        return special.logsumexp(logs, axis=1).sum()

    data = {"id": np.repeat(np.arange(80), 3), "x": x.ravel(), "t": np.zeros(240)}
    formula = 'x ~ 1 + f(id); event: Surv(stop, died) ~ 1 + f(copy="x", scaled=True)'
    people = {"id": np.arange(80), "stop": stop, "died": died}
    assert_same(ml(formula, data, per_subject=people, family="weibull", time="t"), loglik)


@pytest.mark.parametrize("engine", ["ml", ji.ML(laplace=True)])
def test_crossed_effects_against_a_dense_laplace_approximation(engine):
    """Counts this large leave quadrature nothing to add."""
    data = cohort(subjects=30)
    data["count"] = np.random.default_rng(0).poisson(np.exp(5 + np.sin(data["id"]) + np.sin(data["site"]) / 4))
    z, y = np.hstack([np.eye(30)[data["id"]], np.eye(12)[data["site"]]]), data["count"].to_numpy()

    def loglik(point):
        fixed, precision = point[0] + point[1] * data["x"].to_numpy(), np.repeat(point[2:], [30, 12]) ** -2.0
        u = np.linalg.lstsq(z, np.log(y + 1) - fixed)[0]
        for _ in range(7):
            mean = np.exp(fixed + z @ u)
            u = u + np.linalg.solve(hessian := z.T * mean @ z + np.diag(precision), z.T @ (y - mean) - precision * u)
        determinants = np.log(precision).sum() - np.linalg.slogdet(hessian)[1]
        return stats.poisson.logpmf(y, mean).sum() + (determinants - precision @ u**2) / 2

    fit = ml("count ~ x + f(id) + f(site)", data, engine, family="poisson")
    if engine == "ml":
        assert "Gauss-Hermite" in fit.diagnostics.method and "subjects share" in fit.diagnostics.method
    assert_same(fit, loglik)


def test_both_ways_to_a_smooth_baseline_agree():
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=400)
    event = rng.lognormal(0.5 - 0.4 * arm, 0.7)
    data = {"stop": np.minimum(event, 5), "died": event < 5, "arm": arm}
    own, other = (ml("Surv(stop, died) ~ arm", data, engine) for engine in ("ml", ji.ML(laplace=True)))
    assert own.loglik == pytest.approx(other.loglik, abs=0.02)
    np.testing.assert_allclose((own.summary()["mean"] - other.summary()["mean"]) / own.summary()["sd"], 0, atol=0.02)
    assert "arbitrary constant" in repr(own)


def test_the_search_s_gradient_against_differences():
    model = ji.build("y ~ x + f(id, ~ 1 + t + x) + f(t, model='rw1')", cohort()).model
    target = Factored(Profile(PinnedField(model)), model, 1e-4)
    points = target.initial()[:, None] + np.random.default_rng(0).normal(0, 0.6, (len(target.initial()), 2))
    np.testing.assert_allclose(
        target.gradient(points)[1], differences(target.log_density, points, 1e-4), atol=2e-3, rtol=1e-4
    )


def test_a_variance_at_zero_is_named_and_changes_nothing_else():
    data = cohort()
    plain = ml("flat ~ t", data)
    for effects in ("f(id)", "f(id, ~ 1 + t)"):
        fit = ml(f"flat ~ t + {effects}", data)
        assert "Estimated at zero, where no standard error exists: 'sd(flat~Intercept|id)'" in repr(fit)
        assert fit.diagnostics.ok and fit.loglik == pytest.approx(plain.loglik, abs=1e-4)
        pd.testing.assert_frame_equal(fit.summary().iloc[:3], plain.summary(), rtol=1e-3)
        assert (fit.hyper["mean"][1:] == 0).all() and fit.hyper["sd"][1:].isna().all()
        np.testing.assert_allclose(fit.predict()["mean"], plain.predict()["mean"], atol=1e-3)


def test_a_correlation_of_one_is_named():
    data = cohort()
    data["y"] = data["flat"] + np.sin(data["id"]) * (1 + 0.3 * data["t"])
    fit = ml("y ~ t + f(id, ~ 1 + t)", data)
    assert "Estimated at 1 or -1, where no standard error exists: 'cor(y~Intercept,y~t|id)'" in repr(fit)
    _, level, slope, correlation = fit.hyper["mean"]
    single = ml("y ~ t + f(id, w)", data.assign(w=level + slope * data["t"]))
    assert correlation == 1 and fit.loglik == pytest.approx(single.loglik, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "labels"),
    [
        ("sick ~ t + sure + f(id)", "binomial", ["sick~sure"]),
        ("steady ~ t", "negative_binomial", ["size(steady)"]),
    ],
)
def test_what_the_data_do_not_bound_is_named(formula, family, labels):
    data = cohort().assign(sure=lambda own: own["sick"] * (own["x"] > 1.5))
    with pytest.warns(ji.AccuracyWarning, match="do not bound") as caught:
        table = ml(formula, data, family=family).summary()
    assert all(repr(label) in str(caught[0].message) for label in labels)
    assert list(table.index[table["sd"].isna()]) == labels


def test_laplace_s_error_is_checked_where_it_cannot_be_avoided():
    data = TOENAIL.assign(visit=TOENAIL.groupby("id").cumcount())
    held = "hyper=list(rho=list(initial=6, fixed=TRUE))"
    with pytest.warns(ji.AccuracyWarning, match="Laplace's error"):
        ml(f"y ~ t + f(visit, model='ar1', replicate=id, {held})", data, family="binomial")


@settings(max_examples=10)
@given(st.floats(-8, 8), st.floats(-6, 6), st.sampled_from([0, 2000]))
def test_units_and_origins_change_nothing(power, time_power, origin):
    unit, time_unit, clean = 10**power, 10**time_power, ml(SLOPES, SLEEP)
    fit = ml(SLOPES, SLEEP.assign(Reaction=SLEEP["Reaction"] * unit, Days=(SLEEP["Days"] + origin) * time_unit))
    assert fit.loglik + len(SLEEP) * np.log(unit) == pytest.approx(clean.loglik, abs=1e-3)
    slope, expected = (own.summary().loc["Reaction~Days", ["mean", "sd"]].astype(float) for own in (fit, clean))
    np.testing.assert_allclose(slope * time_unit / unit, expected, rtol=1e-3)


def test_intervals_cover():
    rng, covered = np.random.default_rng(0), []
    rows = np.arange(360)
    model = ji.build(SLOPES, {"Subject": rows // 6, "Days": rows % 6, "Reaction": rng.normal(size=360)})
    truth = pd.Series([1, 0.2, 1, 1, 0.3, 0.3], ml(SLOPES, SLEEP).summary().index)
    for _ in range(150):
        table = ml(SLOPES, model.simulate(truth, rng)).summary()
        covered.append(~(truth < table["q025"]) & ~(truth > table["q975"]))
    assert np.mean(covered, axis=0).min() > 0.89 and 0.93 < np.mean(covered) < 0.975


def test_priors_are_not_used_and_the_fit_says_so():
    fit = ml(SLOPES, SLEEP, priors={"Reaction~Days": "normal(0, 0.1)"}, default_priors="rinla")
    pd.testing.assert_frame_equal(fit.summary(), ml(SLOPES, SLEEP).summary())
    assert "neither are those given for 'Reaction~Days'" in repr(fit)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ji.ArgumentError, match="REML is for Gaussian outcomes, and 'y' is not"):
        ml("y ~ t + f(id)", TOENAIL, ji.ML(reml=True), family="binomial")
    with pytest.raises(ji.DataError, match="'Days', 'I\\(2\\*Days\\)' are zero or collinear"):
        ml("Reaction ~ Days + I(2 * Days)", SLEEP)
    with pytest.raises(ji.ArgumentError, match="reml= must be True or False"):
        ji.ML(reml="yes")
    with pytest.raises(ji.ConvergenceError, match="sigma"):
        ml("y ~ t + f(id)", cohort().assign(y=lambda own: own["t"] + np.sin(own["id"])))


def test_a_smooth_baseline_with_no_bend_fits():
    fit = ml("e: Surv(years, death) ~ age + log(bili)", ji.datasets.pbcseq().drop_duplicates("id"))
    np.testing.assert_allclose(fit.fixed["mean"][1:], [0.0450, 1.091], rtol=0.04)  # Cox's, from R's survival
    assert fit.hyper["mean"].item() == 0


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("effects", ["f(row)", "f(id, ~ 0 + factor(t %% 2)) + f(id)", "f(id, ~ 1 + I(id %% 2))"])
def test_variances_that_only_count_as_a_sum_are_named(effects, reml):
    for seed in range(4):
        with pytest.raises(ji.DataError, match=r"say nothing of .*'sd.* one by one"):
            ml(f"y ~ x + {effects}", cohort(seed), ji.ML(reml=reml))


def test_what_depends_on_an_unbounded_parameter_has_no_error():
    data = cohort().assign(sure=lambda own: own["sick"] * (own["x"] > 1.5))
    with pytest.warns(ji.AccuracyWarning):
        fit = ml("sick ~ t + sure + f(id)", data, family="binomial")
    assert list(fit.population_averaged("sick")["sd"].isna()) == [False, False, True]
    assert list(fit.predict(kind="link")["q025"].isna()) == list(data["sure"] == 1)
    assert ml("flat ~ t + f(id)", data).covariance()["sd"].isna().all()


@pytest.mark.parametrize("spread", [1e2, 1e4, 1e5])
def test_subjects_far_apart_against_the_closed_form(spread):
    rng = np.random.default_rng(0)
    y = spread * rng.normal(size=(30, 1)) + (x := rng.normal(size=(30, 5))) + rng.normal(size=(30, 5))
    fit = ml("y ~ x + f(g)", {"y": y.ravel(), "x": x.ravel(), "g": np.arange(150) // 5})
    left = y - x * np.sum((x - x.mean(1, keepdims=True)) * y) / (5 * x.var(axis=1).sum())
    within, between = left.var(axis=1, ddof=1).mean(), 5 * left.mean(axis=1).var()
    assert fit.loglik == pytest.approx(
        -(120 * np.log(within) + 30 * np.log(between) + 150 * np.log(2 * np.pi * np.e)) / 2, abs=0.01
    )
