"""Against other programs: figures from R's geepack, and statsmodels run here."""

import numpy as np
import pytest
import statsmodels.api as sm
from marginal_cohorts import cohort

import jointinla as ji

# From geeglm: the estimates, their sandwich errors, and the correlations.
OHIO = {
    "independence": ([-1.8837347, -0.1134128, 0.2721386], [0.1142402, 0.0438777, 0.1779818], []),
    "exchangeable": ([-1.8804253, -0.113385, 0.2650758], [0.1138927, 0.0438553, 0.1777465], [0.3543049]),
    "ar1": ([-1.9021845, -0.114893, 0.2344772], [0.1152502, 0.0453892, 0.1811944], [0.4910024]),
    "unstructured": (
        [-1.8885638, -0.1148972, 0.253488],
        [0.11396, 0.0442384, 0.1781843],
        [0.3504378, 0.3083144, 0.3029799, 0.4695527, 0.3185429, 0.376382],
    ),
}
EPIL = [1.7359734, 1.2273882, 0.5972735, -0.1597696], [0.097704, 0.1476373, 0.3107287, 0.0651408], [0.4018344]


def wheeze(**options):
    return ji.gee("resp ~ age + smoke", ji.datasets.ohio(), subject="id", time="age", family="binomial", **options)


def assert_meets(fit, estimates, errors, correlations):
    np.testing.assert_allclose((fit.fixed["mean"] - estimates) / errors, 0, atol=1e-3)
    np.testing.assert_allclose(fit.fixed["sd"], errors, rtol=1e-4)
    np.testing.assert_allclose(fit.hyper.query("kind == 'cor'")["mean"], correlations, atol=1e-4)


@pytest.mark.parametrize("corr", OHIO)
def test_ohio_meets_geepack(corr):
    assert_meets(wheeze(corr=corr), *OHIO[corr])


def test_epil_meets_geepack():
    fit = ji.gee("y ~ lbase + lage + V4", ji.datasets.epil(), subject="subject", family="poisson", corr="exchangeable")
    assert_meets(fit, *EPIL)


def test_the_criteria_meet_geepack():
    criteria = wheeze(corr="exchangeable").criteria().loc["total", ["qic", "qicu", "cic"]]
    np.testing.assert_allclose(criteria, [1829.482937, 1825.892655, 4.795141], atol=0.01)


def test_an_exchangeable_odds_ratio_meets_geepacks_ordgee():
    fit = wheeze(corr="exchangeable", method="alr")
    assert_meets(fit, [-1.8801063, -0.1110187, 0.2661551], [0.1138961, 0.0438426, 0.1777689], [])
    ratio, error = fit.hyper.loc["odds_ratio(resp|id)", ["mean", "sd"]]
    np.testing.assert_allclose([np.log(ratio), error / ratio], [2.038675, 0.173699], atol=1e-3)


class Held(sm.cov_struct.Exchangeable):
    """At our correlation: statsmodels corrects its own for degrees of freedom."""

    def update(self, params):
        pass


@pytest.mark.parametrize(
    ("response", "ours", "theirs"),
    [
        ("normal", "gaussian", sm.families.Gaussian()),
        ("binary", "bernoulli", sm.families.Binomial()),
        ("binary", ji.Binomial(link="probit"), sm.families.Binomial(sm.families.links.Probit())),
        ("binary", ji.Binomial(link="cloglog"), sm.families.Binomial(sm.families.links.CLogLog())),
        ("binary", ji.Binomial(link="cauchit"), sm.families.Binomial(sm.families.links.Cauchy())),
        ("count", "poisson", sm.families.Poisson()),
        ("positive", "gamma", sm.families.Gamma(sm.families.links.Log())),
        ("share", "beta", sm.families.Binomial()),
    ],
)
def test_each_family_meets_statsmodels(response, ours, theirs):
    data = cohort()
    formula = f"{response} ~ arm + x + offset(log(exposure))"
    fit = ji.gee(formula, data, subject="id", family=ours, corr="exchangeable")
    held, design = Held(), sm.add_constant(data[["arm", "x"]].to_numpy())
    held.dep_params = fit.hyper["mean"].iloc[0]
    y, ids, offset = data[response].to_numpy(), data["id"].to_numpy(), np.log(data["exposure"].to_numpy())
    model = sm.GEE(y, design, ids, family=theirs, cov_struct=held, offset=offset)
    other = model.fit(ctol=1e-9, cov_type="bias_reduced", scale=1.0 if response == "binary" else "X2")
    np.testing.assert_allclose(fit.fixed["mean"], other.params, atol=1e-6)
    for errors, own in {"sandwich": "robust", "model": "naive", "mancl-derouen": "bias_reduced"}.items():
        np.testing.assert_allclose(fit.summary(errors)["sd"][:3], other.standard_errors(own), rtol=1e-5)
    assert fit.criteria()["deviance"].item() == pytest.approx(theirs.deviance(y, np.asarray(other.fittedvalues)))


def test_counts_out_of_trials_meet_a_binomial_regression():
    data = cohort()
    fit = ji.gee("cbind(successes, n - successes) ~ arm + x", data, subject="id", family="binomial")
    y, design = np.column_stack([data["successes"], data["n"] - data["successes"]]), sm.add_constant(data[["arm", "x"]])
    groups = {"groups": data["id"].to_numpy(), "use_correction": False}
    other = sm.GLM(y, design, sm.families.Binomial()).fit(cov_type="cluster", cov_kwds=groups)
    np.testing.assert_allclose(fit.fixed[["mean", "sd"]].T, [other.params, other.bse], rtol=1e-5)
    assert fit.hyper.loc["dispersion(successes)", "mean"] == pytest.approx(other.pearson_chi2 / other.df_resid)
    assert fit.criteria()["deviance"].item() == pytest.approx(other.deviance)
