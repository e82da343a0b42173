"""Each density against SciPy, on arrays and on symbols, and its symbolic derivatives against numerical ones."""

import numpy as np
import pytest
from scipy import special, stats

import jointinla as ji
from jointinla.algebra import symbols
from jointinla.model.links import LINKS, PROBABILITY_LINKS

LAWS = {  # of which each link is the quantile function
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
OPERATIONS = {"choose": lambda test, yes, no: np.where(test > 0, yes, no)}
ETA = np.linspace(-2.9, 2.6, 12)
REAL, POSITIVE = np.resize([-7, -0.3, 0, 1.2, 40], 12), np.resize([1e-3, 0.4, 1, 7, 90], 12)
COUNTS, PAIRS = np.resize([0.0, 1, 2, 17, 400], 12), np.resize([[0.0, 1], [1, 0], [3, 9], [0, 40], [250, 2]], (12, 2))
SCORES = np.resize([2, 2.3, 2.6, 11, 30, 43.7, 44], 12)


def beta(link, censor):
    def truth(y, eta, phi):
        a, b = phi * LAWS[link].cdf(eta), phi * LAWS[link].sf(eta)
        tails = [np.log(special.betainc(*shapes, censor / 42)) for shapes in ((a, b), (b, a))]
        return np.select([y <= 2 + censor, y >= 44 - censor], tails, stats.beta.logpdf(y, a, b, 2, 42))

    return ji.Beta(link=link, bounds=(2, 44), censor=censor), SCORES, [12.0], truth


def binomial(link):
    def truth(y, eta):
        flip = eta > 0  # count the rarer event, whose probability has all its digits
        rarer = np.where(flip, LAWS[link].sf(eta), LAWS[link].cdf(eta))
        return stats.binom.logpmf(np.where(flip, y[:, 1], y[:, 0]), y.sum(axis=1), rarer)

    return ji.Binomial(link=link), PAIRS, [], truth


CASES = [
    (ji.Gaussian(), REAL, [1.7], stats.norm.logpdf),
    (ji.Lognormal(), POSITIVE, [0.6], lambda y, eta, sigma: stats.lognorm.logpdf(y, sigma, scale=np.exp(eta))),
    (ji.StudentT(), REAL, [0.8, 3.5], lambda y, eta, sigma, df: stats.t.logpdf(y, df, eta, sigma)),
    (ji.Gamma(), POSITIVE, [2.5], lambda y, eta, shape: stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape)),
    (ji.Poisson(), COUNTS, [], lambda y, eta: stats.poisson.logpmf(y, np.exp(eta))),
    (ji.NegativeBinomial(), COUNTS, [0.7], lambda y, eta, n: stats.nbinom.logpmf(y, n, n / (n + np.exp(eta)))),
    *(binomial(link) for link in LAWS),
    *(beta(link, 0.5) for link in LAWS),
]
every_case = pytest.mark.parametrize(
    ("family", "y", "parameters", "truth"), CASES, ids=[f"{case[0].name}-{case[0].link}" for case in CASES]
)


def evaluate(result, inputs):
    values = {}
    for node in symbols.in_order([result]):
        if node.operation in symbols.OPERATIONS:
            function = OPERATIONS.get(node.operation) or getattr(np, node.operation)
            with np.errstate(all="ignore"):  # in a branch that is not chosen
                values[node.serial] = function(*(values[argument.serial] for argument in node.arguments))
        else:
            values[node.serial] = inputs[node.value] if node.operation == "variable" else node.value
    return values[result.serial]


def on_arrays(family, y, eta, parameters):
    found = np.full(len(y), np.nan)
    for rows, density in family.cases(y):
        found[rows] = density(y[rows].T, eta[rows], *parameters)
    return found


def on_symbols(family, y, point, by=()):
    """At `point`, which is eta and then the parameters, differentiated by the positions in `by`."""
    found = np.full(len(y), np.nan)
    inputs = dict(enumerate(point)) | dict(zip("yz", np.atleast_2d(y.T), strict=False))
    response = symbols.variable("y") if y.ndim == 1 else (symbols.variable("y"), symbols.variable("z"))
    for rows, density in family.cases(y):
        if rows.any():
            result = density(response, *map(symbols.variable, range(len(point))))
            for position in by:
                result = symbols.derivative(result, position)
            found = np.where(rows, evaluate(result, inputs), found)
    return found


def assert_derivatives(family, y, point, size=1e-3):
    """Each against a difference of the one before it."""
    orders = [(0,) * before + (last,) for before in range(3) for last in range(len(point))]
    for *before, last in orders:
        step = size * (point[last] if last else 1)
        values = [
            on_symbols(family, y, [*point[:last], point[last] + k * step, *point[last + 1 :]], before)
            for k in (-2, -1, 1, 2)
        ]
        numerical = np.dot([1, -8, 8, -1], values) / (12 * step)
        found = on_symbols(family, y, point, (*before, last))
        slack = 1e-5 * np.abs(numerical) + 1e-6 + 1e-13 * np.abs(values[0]) / step
        assert np.all(np.abs(found - numerical) <= slack), (before, last, found, numerical)


@every_case
def test_a_density_is_scipy_s(family, y, parameters, truth):
    expected = truth(y, ETA, *parameters)
    np.testing.assert_allclose(on_arrays(family, y, ETA, parameters), expected, rtol=1e-9, atol=1e-10)
    np.testing.assert_allclose(on_symbols(family, y, [ETA, *parameters]), expected, rtol=1e-8, atol=1e-8)


@every_case
def test_derivatives(family, y, parameters, truth):
    assert_derivatives(family, y, [ETA, *parameters])


@every_case
@pytest.mark.parametrize("eta", [-60.0, -25.0, -8.0, 8.0, 25.0, 60.0])
def test_values_and_derivatives_far_in_the_tails(family, y, parameters, truth, eta):
    point = [np.full(len(y), eta), *parameters]
    expected = on_arrays(family, y, point[0], parameters)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(on_symbols(family, y, point), expected, rtol=1e-8, atol=1e-8)
    assert_derivatives(family, y, point)


@every_case
def test_derivatives_where_branches_meet(family, y, parameters, truth):
    assert_derivatives(family, y, [np.zeros(len(y)), *parameters], size=0.01)


@pytest.mark.parametrize("link", PROBABILITY_LINKS)
def test_a_link_is_a_quantile_function_with_exact_tails(link):
    law, own, eta = LAWS[link], LINKS[link], np.linspace(-36, 36, 145)
    np.testing.assert_allclose(own.logs(eta), [law.logcdf(eta), law.logsf(eta)], rtol=1e-10, atol=1e-13)
    np.testing.assert_allclose(own.inverse(eta), law.cdf(eta), rtol=1e-10)
    np.testing.assert_allclose(own.link(law.cdf(ETA)), ETA, atol=1e-9)
    traced = own.inverse(symbols.variable("eta"))
    np.testing.assert_allclose(evaluate(traced, {"eta": eta}), law.cdf(eta), rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("censor", [1e-6, 1e-4, 1e-3, 0.012, 0.03, 0.1, 0.3])
@pytest.mark.parametrize("phi", [0.3, 5.0, 80.0, 1000.0, 5000.0])
def test_the_censored_beta_probability(censor, phi):
    near = censor + np.sqrt(censor / phi) * np.linspace(-4, 4, 200)  # where the continued fraction is slowest
    mean = np.concatenate([np.geomspace(1e-8, 0.999, 200), near[(near > 0) & (near < 1)]])
    expected = special.betainc(mean * phi, (1 - mean) * phi, censor)
    eta, expected = special.logit(mean[expected > 1e-280]), np.log(expected[expected > 1e-280])
    for y, sign in ((np.zeros(len(eta)), 1), (np.ones(len(eta)), -1)):
        found = on_symbols(ji.Beta(censor=censor), y, [sign * eta, phi])
        np.testing.assert_allclose(found, expected, atol=1e-6 if censor <= 0.1 else 2e-5)


@every_case
def test_draws_have_the_density_and_the_mean(family, y, parameters, truth):
    """The score has mean zero only if draws and density agree."""
    count = 40_000
    y, eta = np.repeat(y[2:3], count, axis=0), np.full(count, 0.4)
    draws = family.sample(y, eta, parameters, np.random.default_rng(0)).astype(float)
    assert family.inside(draws).all()
    seen = draws if draws.ndim == 1 else draws[:, 0] / draws.sum(axis=1)
    scores = [on_symbols(family, draws, [eta, *parameters], [j]) for j in range(1 + len(parameters))]
    for values in (seen - family.mean(0.4, *parameters), *scores):
        assert abs(values.mean()) < 4 * values.std() / np.sqrt(count)


def test_what_cannot_be_traced_says_what_can():
    eta = symbols.variable("eta")
    with pytest.raises(ji.ArgumentError, match=r"cannot use sin.*gammaln"):
        np.sin(eta)
    with pytest.raises(ji.ArgumentError, match=r"numpy\.where"):
        max(eta, 0)
