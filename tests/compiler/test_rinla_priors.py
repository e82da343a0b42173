"""R-INLA's priors and settings, against the statements that define them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

import jointinla as ji
from jointinla.compiler.hyper import Setting, read_settings
from jointinla.compiler.prior_draws import draw
from jointinla.compiler.priors import Priors
from jointinla.compiler.slots import Slot
from jointinla.model import complexity_priors, priors
from jointinla.model.domains import ABOVE_TWO, CORRELATION, LOG_PRECISION, POSITIVE, SHARE, Domain, Internal
from jointinla.model.parameters import Parameter

PREC = Slot(("prec",), LOG_PRECISION, "loggamma", (1, 5e-5), 4, "", "")
RHO = Slot(("rho",), Internal(CORRELATION), "normal", (0, 0.15), 2, "", "")


class Place:
    error = ji.ArgumentError


def prior_on(scale, name, *param):
    return Setting(Place(), name, param).prior_for(replace(PREC, scale=scale))


def mass(prior, low, high):
    return integrate.quad(lambda x: np.exp(prior.log_density(np.array(x))[0]), low, high)[0]


@pytest.mark.parametrize("scale", [LOG_PRECISION, Internal(POSITIVE, 10), Internal(Domain(-0.25, 1), 1, np.log(4))])
@pytest.mark.parametrize(
    ("name", "param", "cdf"),
    [
        ("loggamma", (2, 3), lambda theta: stats.gamma(2).cdf(3 * np.exp(theta))),
        ("normal", (1, 4), stats.norm(1, 0.5).cdf),
        ("pc.prec", (2, 0.1), lambda theta: 0.1 ** (np.exp(-theta / 2) / 2)),
        ("logtnormal", (1, 4), lambda theta: stats.truncnorm(-2, np.inf, 1, 0.5).sf(np.exp(-theta / 2))),
        ("logitbeta", (2, 3), lambda theta: stats.beta(2, 3).cdf(special.expit(theta))),
        ("betacorrelation", (2, 3), lambda theta: stats.beta(2, 3).cdf(special.expit(theta))),
        ("pc.mgamma", (2,), lambda theta: np.exp(-2 * np.sqrt(2 * (theta - special.digamma(np.exp(theta)))))),
        ("pc.gamma", (2,), lambda theta: -np.exp(-2 * np.sqrt(2 * (-theta - special.digamma(np.exp(-theta)))))),
        ("flat", (), lambda theta: theta),
        ("logflat", (), np.exp),
        ("logiflat", (), lambda theta: -np.exp(-theta)),
    ],
)
def test_a_prior_is_its_law_of_theta_on_any_parameter(scale, name, param, cdf):
    prior, ends = prior_on(scale, name, *param), np.array([-0.7, 1.3])
    values = np.sort(scale.value(ends))
    assert mass(prior, *values) / prior.mass(scale.domain) == pytest.approx(np.diff(cdf(ends))[0])
    numerical = (prior.log_density(values + 1e-6)[0] - prior.log_density(values - 1e-6)[0]) / 2e-6
    assert prior.log_density(values)[1] == pytest.approx(numerical, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "scale", "param", "low", "high", "chance"),
    [
        ("pc.cor0", Internal(CORRELATION), (0.6, 0.2), -0.6, 0.6, 0.8),
        ("pc.cor1", Internal(CORRELATION), (0.3, 0.8), -1, 0.3, 0.2),
        ("pc.dof", Internal(ABOVE_TWO), (15, 0.3), 2, 15, 0.3),
        ("pc.alphaw", Internal(POSITIVE, 10), (5,), 0, 1, 0.5),
    ],
)
def test_penalised_complexity_priors_keep_their_statements(name, scale, param, low, high, chance):
    prior = prior_on(scale, name, *param)
    assert mass(prior, low, high) == pytest.approx(chance, rel=1e-5)
    assert prior.tabulated(scale.domain)[1][-1] == pytest.approx(1, abs=1e-4)
    draws = draw(prior, scale.domain, 20_000, np.random.default_rng(0))
    assert np.mean((low < draws) & (draws < high)) == pytest.approx(chance, abs=0.012)
    values = np.array([-0.5, -5e-4, 0.3, 0.9995, 1.002, 3, 50, 300])
    values = values[scale.domain.holds(values)]
    numerical = (prior.log_density(values * (1 + 1e-6))[0] - prior.log_density(values * (1 - 1e-6))[0]) / 2e-6 / values
    assert prior.log_density(values)[1] == pytest.approx(numerical, rel=1e-3)


def test_distances_are_those_of_the_divergences():
    for df in (3, 20, 150):
        divergence = stats.norm.entropy() - stats.t(df, scale=np.sqrt(1 - 2 / df)).entropy()
        assert complexity_priors.PCDegrees.distance(np.array(df))[0] ** 2 / 2 == pytest.approx(divergence, rel=1e-5)
    for shape in (0.4, 1.0005, 3):
        divergence = stats.weibull_min(shape).mean() - stats.weibull_min(shape).entropy()
        assert complexity_priors.PCShape.distance(np.array(shape))[0] ** 2 / 2 == pytest.approx(divergence, rel=1e-5)


@pytest.mark.parametrize("domain", [POSITIVE, SHARE, ABOVE_TWO])
@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (priors.Normal(-3, 2), stats.norm(-3, 2)),
        (priors.StudentT(3, 1, 2), stats.t(3, 1, 2)),
        (priors.Gamma(2, 0.1), stats.gamma(2, 0, 10)),
        (priors.LogNormal(0.3, 0.2), stats.lognorm(0.2, 0, np.exp(0.3))),
    ],
)
def test_a_prior_is_cut_off_at_any_range(prior, law, domain):
    low, high = law.cdf([domain.low, domain.high])
    assert prior.mass(domain) == pytest.approx(high - low)
    draws = draw(prior, domain, 2000, np.random.default_rng(1))
    assert stats.kstest((law.cdf(draws) - low) / (high - low), "uniform").pvalue > 0.001


def test_a_bounded_parameter_takes_beta_and_uniform():
    rho = Parameter("rho", "field", "y", "t", CORRELATION)
    for written, law in {"beta(2, 3)": stats.beta(2, 3, -1, 2), "uniform": stats.uniform(-1, 2)}.items():
        prior = Priors({"rho": written}, "auto", [rho]).overrides["rho"]
        assert prior.log_density(np.array(0.4))[0] == pytest.approx(law.logpdf(0.4))
    for written, message in {"lkj(2)": "takes beta", "exponential(1)": "only above 0"}.items():
        with pytest.raises(ji.ArgumentError, match=message):
            Priors({"rho": written}, "auto", [rho])


def test_flat_arguments_are_dealt_out_in_order():
    arguments = {
        "prior": ["pc.mgamma", "pc.cor0"],
        "param": [3, 0.5, 0.1],
        "initial": [None, 0],
        "fixed": [False, True],
    }
    first, second = read_settings(Place(), arguments, [PREC, RHO])
    assert (first.param, second.param, first.held(PREC), second.held(RHO)) == ((3,), (0.5, 0.1), None, 0)
    assert first.start(PREC) == pytest.approx(np.exp(-2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hyper": {"theta": {"initial": 1}}}, "Write 'prec' or 'rho'"),
        ({"param": [1, 1, 0, 1, 1]}, "too many numbers"),
        ({"prior": "expression: return(0);"}, "expression: is not supported. Use one of 'loggamma'"),
        ({"prior": "pc.mgamma"}, "needs param= with 1"),
        ({"hyper": {"rho": {"prior": "pc.cor1", "param": [0, 0.5]}}}, "not valid"),
        ({"hyper": {"rho": {"fixed": True, "initial": 100}}}, "an end of its range"),
    ],
)
def test_bad_settings(arguments, message):
    with pytest.raises(ji.ArgumentError, match=re.escape(message)):
        slots = [PREC, RHO]
        for setting, slot in zip(read_settings(Place(), arguments, slots), slots, strict=True):
            setting.prior_for(slot), setting.held(slot)
