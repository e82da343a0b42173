import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji
from jointinla.rinla import marginals as m

LEVELS = np.array([0.001, 0.025, 0.25, 0.5, 0.9, 0.999])
LAWS = {
    "normal": (stats.norm(1e6, 1e-3), 1e6),
    "gamma": (stats.gamma(1.5, scale=2e4), 1e4),
    "lognormal": (stats.lognorm(1.5), math.exp(-2.25)),
    "beta": (stats.beta(30, 1.5), 29 / 29.5),
}


def tabled(law, points=75):
    x = law.ppf(special.ndtr(np.linspace(-7, 7, points)))
    return pd.DataFrame({"x": x, "y": 3 * law.pdf(x)})


@pytest.mark.parametrize(("law", "mode"), LAWS.values(), ids=LAWS)
def test_they_match_closed_forms(law, mode):
    marginal, x = tabled(law), law.ppf(LEVELS)
    assert law.cdf(m.qmarginal(LEVELS, marginal)) == pytest.approx(LEVELS, abs=3e-4)
    assert m.pmarginal(x, marginal) == pytest.approx(LEVELS, abs=3e-4)
    assert m.dmarginal(x, marginal) == pytest.approx(law.pdf(x), rel=5e-3)
    assert m.dmarginal(x, marginal, log=True) == pytest.approx(law.logpdf(x), abs=5e-3)
    assert law.cdf(m.mmarginal(marginal)) == pytest.approx(law.cdf(mode), abs=3e-3)
    summary = m.zmarginal(marginal, silent=True)
    assert summary.mean == pytest.approx(law.mean(), abs=2e-3 * law.std())
    assert summary["sd"] == pytest.approx(law.std(), rel=5e-3)
    assert law.cdf(summary["quant0.75"]) == pytest.approx(0.75, abs=3e-4)
    assert stats.kstest(m.rmarginal(4000, marginal, seed=1), law.cdf).pvalue > 0.01
    low, high = m.hpdmarginal([0.5, 0.9], marginal).loc["level:0.5"]
    assert law.cdf(high) - law.cdf(low) == pytest.approx(0.5, abs=1e-3)
    assert law.pdf(low) == pytest.approx(law.pdf(high), rel=0.02)
    smooth = m.smarginal(marginal)
    assert len(smooth) == 15 * 75
    assert smooth.y.to_numpy() == pytest.approx(law.pdf(smooth.x), abs=5e-3 * law.pdf(mode))


@pytest.mark.parametrize("method", ["quantile", "linear"])
@pytest.mark.parametrize("fun", [lambda x: x**-0.5, lambda x: 1 / math.sqrt(x), lambda x: max(x, 0) ** -0.5])
def test_a_precision_becomes_an_sd(fun, method):
    law = stats.gamma(4, scale=50)
    sd = m.tmarginal(fun, tabled(law), method=method)
    assert sd.x.is_monotonic_increasing
    assert m.qmarginal(LEVELS[1:-1], sd) == pytest.approx(law.isf(LEVELS[1:-1]) ** -0.5, rel=2e-3)
    assert m.emarginal(lambda x: x**2, sd) == pytest.approx(1 / 150, rel=2e-3)


def test_transformations_that_saturate_or_stretch():
    marginal = tabled(stats.norm(0, 6))
    shares = m.tmarginal(special.expit, marginal)
    assert m.pmarginal(0.9, shares) == pytest.approx(stats.norm(0, 6).cdf(special.logit(0.9)), abs=2e-3)
    assert np.log(m.qmarginal(0.975, m.tmarginal(np.exp, marginal))) == pytest.approx(6 * 1.96, abs=0.01)


def test_a_density_that_reaches_zero():
    x = np.linspace(0, 1, 41)
    for marginal in ({"x": x, "y": x * (1 - x)}, np.column_stack([x, x * (1 - x)])[::-1]):
        assert m.qmarginal([0, 0.3, 1], marginal) == pytest.approx(stats.beta(2, 2).ppf([0, 0.3, 1]), abs=1e-3)
        assert m.emarginal(np.log, marginal) == pytest.approx(special.digamma(2) - special.digamma(4), abs=2e-3)
        assert list(m.dmarginal([-1, 2], marginal)) == [0, 0]
        assert m.mmarginal(m.tmarginal(np.log, marginal)) == pytest.approx(math.log(2 / 3), abs=5e-3)


@pytest.mark.parametrize(
    "fun", [lambda x, k: (x, x**k), lambda x, k: np.r_[x, x**k], lambda x, k: [math.pow(x, 1), math.pow(x, k)]]
)
def test_several_means_at_once(fun):
    assert m.emarginal(fun, tabled(stats.norm(2, 3)), k=2) == pytest.approx([2, 13], rel=1e-4)


def test_zmarginal_prints(capsys):
    m.zmarginal(tabled(stats.norm(2, 3)))
    assert capsys.readouterr().out.splitlines()[0].split() == ["Mean", "2"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda own: m.tmarginal(np.square, own), "only rises or only falls"),
        (lambda own: m.tmarginal(lambda x: np.maximum(x, 0), own), "only rises or only falls"),
        (lambda own: m.tmarginal(np.log, own), "must be finite"),
        (lambda own: m.emarginal(np.sqrt, own), "must be finite"),
        (lambda own: m.emarginal(own, np.exp), "two columns|must hold numbers"),
        (lambda own: m.qmarginal(95, own), "probabilities"),
        (lambda own: m.qmarginal(0.5, {"a": own}), "two columns"),
        (lambda own: m.qmarginal(0.5, own.assign(y=-own.y)), "finite densities"),
        (lambda own: m.smarginal(own, extrapolate=1), "must be 0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ji.ArgumentError, match=message):
        call(tabled(stats.norm(1, 1)))
