import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jointinla as ji
from jointinla.model.covariance_priors import Separation, Wishart
from jointinla.model.priors import LKJ, HalfNormal, SampleCorrelation
from jointinla.results import priors

SLEEP = ji.datasets.sleepstudy()
SLOPES = "Reaction ~ Days + f(Subject, ~ 1 + Days)"
PRIOR_MEAN, PRIOR_SD = 0.5, 0.25


@pytest.fixture(scope="module")
def sleep():
    return ji.fit(SLOPES, SLEEP)


@pytest.fixture(scope="module")
def conjugate():
    """A normal mean, whose sigma the prior holds at 1; and the posterior with that mean's prior raised to a power."""
    y = np.random.default_rng(1).normal(size=16)
    given = {"y~Intercept": f"normal({PRIOR_MEAN}, {PRIOR_SD})", "sigma(y)": "lognormal(0, 0.001)"}

    def exact(power):
        precision = len(y) + power / PRIOR_SD**2
        return (y.sum() + power * PRIOR_MEAN / PRIOR_SD**2) / precision, precision**-0.5

    return ji.fit("y ~ 1", {"y": y}, priors=given), exact


def test_sensitivity_matches_the_conjugate_normal(conjugate):
    fit, exact = conjugate
    (mean, sd), found = exact(1), fit.sensitivity().loc["y~Intercept"]
    assert found["share"] == pytest.approx(0.5, abs=0.05)  # 16 of prior precision, and 16 rows
    assert found["shift"] == pytest.approx(0.5 * (PRIOR_MEAN - mean) / sd, abs=0.05)
    ends = stats.norm(PRIOR_MEAN, PRIOR_SD).cdf(stats.norm(mean, sd).interval(0.95))
    assert found["overlap"] == pytest.approx(np.ptp(ends), abs=0.02)
    assert found["driven"]
    assert found["by"] == "y~Intercept"
    each = fit.sensitivity(each=True).loc["y~Intercept"]
    assert each["shift"].sum() == pytest.approx(found["shift"])
    assert (each.loc["sigma(y)"].abs() < 0.05).all()


@pytest.mark.parametrize("power", [0.7, 1, 2])
def test_a_power_matches_the_conjugate_normal(conjugate, power):
    fit, exact = conjugate
    (mean, sd), found = exact(power), fit.reweight(power=power).loc["y~Intercept"]
    assert found[["mean", "sd"]].tolist() == pytest.approx([mean, sd], abs=0.03 * sd)


def gap(found, refit):
    exact = refit.summary()
    return (found[["mean", "sd", "q50"]] - exact[["mean", "sd", "q50"]]).div(exact["sd"], axis=0).abs().max(axis=None)


@pytest.mark.parametrize(
    "given",
    [
        {"Reaction~Days": "normal(5, 3)"},
        {"Reaction~Intercept": "normal(240, 8)", "sigma(*)": "gamma(100, 4.5)"},
        {"sd(*)": "exponential(0.2)", "cor(*)": "lkj(3)"},
    ],
)
def test_other_priors_match_a_refit(sleep, given):
    found = sleep.reweight(given)
    assert found["shift"].abs().max() > 0.5
    assert gap(found, ji.fit(SLOPES, SLEEP, priors=given)) < 0.08


def test_a_wishart_is_replaced_whole():
    fit = ji.fit("Reaction ~ Days + f(Subject, ~ 1 + Days, param=c(3, 500, 30, 0))", SLEEP, default_priors="rinla")
    given = {"sd(*)": "lognormal(2.5, 0.4)", "cor(*)": "lkj(4)"}
    assert gap(fit.reweight(given), ji.fit(SLOPES, SLEEP, default_priors="rinla", priors=given)) < 0.1
    with pytest.raises(ji.ArgumentError, match="part of a Wishart"):
        fit.reweight({"cor(*)": "lkj(2)"})


def test_a_binary_model_matches_a_refit():
    data, given = ji.datasets.toenail().query("id < 120"), {"y~t": "normal(-0.3, 0.08)", "sd(*)": "half_normal(2)"}
    fit, refit = (ji.fit("y ~ t + f(id)", data, family="binomial", priors=own) for own in (None, given))
    assert gap(fit.reweight(given), refit) < 0.1


def test_the_identity_wishart_is_found_to_inflate_a_small_sd():
    data, label = ji.datasets.simulated("jmm_small"), "sd(x~t|id)"
    rinla, auto = (ji.fit("x ~ t + f(id, ~ 1 + t)", data, default_priors=own) for own in ("rinla", "auto"))
    assert rinla.hyper.loc[label, "mean"] > auto.hyper.loc[label, "q975"]
    found = rinla.sensitivity()
    assert found.loc[label, "shift"] > 1
    assert found.loc[label, "by"] == "sd(x~Intercept|id) and 2 more"
    assert not found.loc["sigma(x)", "driven"]
    assert not auto.sensitivity()["driven"].any()


def test_a_flat_prior_drives_what_the_data_do_not_inform():
    """No subject has both outcomes, and no power changes a uniform prior."""
    data = SLEEP.assign(half=SLEEP["Subject"].astype(int) % 2)
    data = data.assign(x=data["Reaction"].where(data["half"] == 0), y=data["Reaction"].where(data["half"] == 1))
    found = ji.fit("c(x, y) ~ Days + f(Subject)", data).sensitivity()
    assert found.index[found["driven"]].tolist() == ["cor(x~Intercept,y~Intercept|Subject)"]
    assert found["overlap"].iloc[-1] == pytest.approx(0.95, abs=0.02)


def test_units_do_not_change_the_sensitivity(sleep):
    other = ji.fit(SLOPES, SLEEP.assign(Reaction=SLEEP["Reaction"] / 1000, Days=SLEEP["Days"] * 24))
    pd.testing.assert_frame_equal(other.sensitivity(), sleep.sensitivity(), atol=1e-3)


def test_far_priors_warn_at_the_callers_line(sleep):
    with pytest.warns(ji.AccuracyWarning, match="too far.*Refit") as caught:
        sleep.reweight({"Reaction~Days": "normal(0, 1)"})
    assert caught[0].filename == __file__


def test_a_model_of_flat_priors_or_no_hyperparameters():
    data = ji.datasets.epil()
    found = ji.fit("y ~ lbase", data, family="poisson", priors={"*": "flat"}).sensitivity()
    assert (found[["shift", "share"]] == 0).all(axis=None)
    assert not found["driven"].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"power": 0}, "above zero"), ({"priors": {"nothing": "flat"}}, "matches no"), ({"priors": 2}, "must be a dict")],
)
def test_bad_arguments_are_refused(sleep, arguments, message):
    with pytest.raises(ji.ArgumentError, match=message):
        sleep.reweight(**arguments)


def test_wishart_marginals_match_draws():
    scale = np.array([[2, 0.9, 0], [0.9, 1, -0.3], [0, -0.3, 0.5]])
    draws = stats.invwishart(5, scale).rvs(20_000, random_state=1)
    sds, (i, j) = np.sqrt(np.einsum("dii->id", draws)), np.triu_indices(3, 1)
    values = [*sds, *(draws[:, i, j].T / sds[i] / sds[j])]
    for prior, own in zip(Wishart(5, scale).marginals(), values, strict=True):
        for low, high in np.quantile(own, [[0.05, 0.35], [0.6, 0.9]]):
            x = np.linspace(low, high, 200)
            assert integrate.trapezoid(priors.density(prior, prior.support, x), x) == pytest.approx(0.3, abs=0.012)


def test_an_lkj_marginal_is_a_beta():
    prior, x = Separation((HalfNormal(1),) * 4, LKJ(1.5)).marginals()[-1], np.linspace(-0.9, 0.9, 7)
    assert priors.density(prior, prior.support, x) == pytest.approx(stats.beta(2.5, 2.5, -1, 2).pdf(x))


def test_the_slope_of_a_correlations_density():
    prior, x = SampleCorrelation(5, 0.6), np.linspace(-0.9, 0.9, 7)
    expected = (prior.log_density(x + 1e-6)[0] - prior.log_density(x - 1e-6)[0]) / 2e-6
    assert prior.log_density(x)[1] == pytest.approx(expected, rel=1e-6)


def test_the_intercepts_prior_follows_from_that_on_the_average(sleep):
    found = priors.marginals(sleep.model, sleep.model.model.initial())["Reaction~Intercept"]
    width, days = 10 * SLEEP["Reaction"].std(ddof=0), SLEEP["Days"]
    assert found.mean == pytest.approx(SLEEP["Reaction"].mean())
    assert found.sd == pytest.approx(width * np.hypot(1, days.mean() / days.std(ddof=0)))
