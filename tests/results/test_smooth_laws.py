import numpy as np
import pytest
from scipy import special, stats

from jointinla.engines.posterior import Moments
from jointinla.results.summaries import statistics
from jointinla.results.summaries.curves import Smoothed

COUNT = 4000
SHARES = np.random.default_rng(0).permutation((np.arange(COUNT) + 0.5) / COUNT)


def smoothed(values):
    return Smoothed(values, np.full(COUNT, 1 / COUNT), lambda chosen: np.log(values[chosen]))


@pytest.mark.parametrize(("law", "mode"), [(stats.gamma(3, scale=1e4), 2e4), (stats.lognorm(1), np.exp(-1))])
def test_a_precision_is_smoothed_on_the_log_scale(law, mode):
    found = smoothed(law.ppf(SHARES))
    mean, sd, peak, _ = found.density.statistics()
    assert (mean, peak) == pytest.approx((law.mean(), mode), abs=0.01 * law.std())
    assert sd == pytest.approx(law.std(), rel=0.05)
    assert found.density.y == pytest.approx(law.pdf(found.density.x), abs=0.01 * law.pdf(mode))
    assert found.internal_quantiles(np.array([0.1, 0.9])) == pytest.approx(np.log(law.ppf([0.1, 0.9])), abs=1e-3)


def test_a_second_mode_keeps_its_mass():
    scores = special.ndtri(SHARES)
    found = smoothed(np.exp(np.where(np.arange(COUNT) % 10, scores / 2, 10 + scores)))
    x, _, shares = found.internal
    assert shares[x > 5].sum() == pytest.approx(0.1, abs=0.005)
    x, y, _ = found.density
    assert np.trapezoid(x * y, np.log(x)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("skewed", [False, True])
def test_the_quick_quantiles_and_modes_are_close(skewed):
    rng = np.random.default_rng(1)
    shared, own = rng.standard_normal((2, 128))
    mean = rng.uniform(0, 0.8, (300, 1)) * shared
    variance = np.exp(rng.uniform(-0.5, 0.5, (300, 1)) * shared + rng.uniform(0, 0.3, (300, 1)) * own)
    moments = Moments(mean, variance, rng.uniform(-1, 1, (300, 1)) * variance**1.5 if skewed else None)
    quick, exact = (statistics.of_mixture(moments, np.full(128, 1 / 128), rough=own, shape=True) for own in (1, 0))
    assert 0.1 < (quick != exact).any(axis=1).mean() < 0.9
    assert (abs(quick - exact) / exact[:, 1:2]).max() < 0.035
    if not skewed:
        x = np.linspace(-1, 1, 801)[:, None]
        peaks = [x[stats.norm.pdf(x, mean[j], variance[j] ** 0.5).sum(axis=1).argmax(), 0] for j in range(30)]
        assert exact[:30, -2] == pytest.approx(peaks, abs=0.005)
