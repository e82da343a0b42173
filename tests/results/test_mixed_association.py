"""The association for other families than the Gaussian, against simulated populations."""

import numpy as np
import pytest
from result_checks import MIXED, SCALED, X, Y, assert_describes, covariance, fit_at, form
from scipy import special, stats

import jointinla as ji

SCORE = ji.Beta(bounds=(0, 42), censor=0.05)
VALUES = {
    "x~Intercept": -0.3,
    "x~t": 0.2,
    "y~Intercept": 0.8,
    "y~t": -0.3,
    "sd(x~t|id)": 0.2,
    "sd(y~t|id)": 0.3,
    "cor(x~Intercept,y~Intercept|id)": 0.7,
    "cor(x~t,y~t|id)": 0.4,
    "cor(x~Intercept,x~t|id)": -0.2,
}
MEANS = {  # a family, and its mean when its parameters are 1
    "gaussian": ("gaussian", lambda eta: eta),
    "t": ("t", lambda eta: eta),
    "lognormal": ("lognormal", lambda eta: np.exp(eta + 0.5)),
    "gamma": ("gamma", np.exp),
    "score": (SCORE, lambda eta: 42 * special.expit(eta)),
    "cloglog": (ji.Beta(link="cloglog"), stats.gumbel_l.cdf),
    "cauchit": (ji.Beta(link="cauchit"), stats.cauchy.cdf),
}
COVARIATES = {  # a family, its parameters, its law given the predictor, and a value
    "lognormal": ("lognormal", {"sigma(x)": 0.5}, lambda eta: stats.lognorm(0.5, 0, np.exp(eta)), 2),
    "t": ("t", {"sigma(x)": 0.3, "df(x)": 3}, lambda eta: stats.t(3, eta, 0.3), 1.5),
    "gamma": ("gamma", {"shape(x)": 200}, lambda eta: stats.gamma(200, 0, np.exp(eta) / 200), 6),
    "score": (SCORE, {"phi(x)": 30}, lambda e: stats.beta(30 * special.expit(e), 30 * special.expit(-e), 0, 42), 33),
    "poisson": ("poisson", {}, lambda eta: stats.poisson(np.exp(eta)), 0),
    "large count": ("poisson", {}, lambda eta: stats.poisson(np.exp(eta)), 15),
    "nbinomial": ("nbinomial", {"size(x)": 2}, lambda eta: stats.nbinom(2, 2 / (2 + np.exp(eta))), 3),
    "binary": ("binomial", {}, lambda eta: stats.bernoulli(special.expit(eta)), 0),
}


def population(truth, times, size=2**17):
    """The predictors of evenly spread subjects, at a time for each outcome."""
    effects = [f"{name}~{term}" for name in times for term in ("Intercept", "t")]
    effects = [effect for effect in effects if f"sd({effect}|id)" in truth]
    own = stats.qmc.MultivariateNormalQMC(np.zeros(len(effects)), covariance(truth, effects)[0], seed=0).random(size)
    own, value = dict(zip(effects, own.T, strict=True)), truth.iloc[0]
    return [
        sum((value[f"{name}~{term}"] + own.get(f"{name}~{term}", 0)) * x for term, x in (("Intercept", 1), ("t", t)))
        for name, t in times.items()
    ]


def slope(mean, law, value, weights=1):
    """Subjects count by how likely they are to show the value."""
    discrete = hasattr(law.dist, "pmf")
    ends = (value, value + 1) if discrete else (value - 1e-4, value + 1e-4)
    first, second = (np.average(mean, weights=weights * (law.pmf if discrete else law.pdf)(x)) for x in ends)
    return (second - first) / (ends[1] - ends[0])


def estimate(fit, *names, **arguments):
    return fit.association(*(names or "yx"), **arguments)["mean"].item()


@pytest.mark.parametrize("lag", [0, 2])
def test_a_score_on_a_marker_matches_a_local_regression_on_simulated_responses(shares, lag):
    values = {"x~t": 0.2, "y~Intercept": 1.5, "y~t": -0.2, "sd(x~t|id)": 0.2, "sd(y~t|id)": 0.1, "scale(y~x)": -0.9}
    fit, _ = fit_at(SCALED, shares, values | {"sigma(x)": 0.6, "phi(y)": 20}, family={"y": SCORE})
    rng, size = np.random.default_rng(1), 1_000_000
    a, b, c, d = rng.normal([[0], [0.2], [1.5], [-0.2]], [[1], [0.2], [1], [0.1]], (4, size))
    x, mean = rng.normal(a + b * (3 - lag), 0.6), special.expit(c + 3 * d - 0.9 * (a + 3 * b))
    y = 42 * rng.beta(20 * mean, 20 * (1 - mean))
    for value, centre in ((None, x.mean()), (-1.2, -1.2)):
        near = abs(x - centre) < 1.2
        expected = np.polyfit(x[near] - centre, y[near], 3)[-2]
        assert estimate(fit, at=3, lag=lag, value=value) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("sd", [1, 10])
def test_two_binary_outcomes_give_the_simulated_risk_difference(shares, sd):
    values = {"u~t": -0.5, "v~Intercept": 1, "cor(u~Intercept,v~Intercept|id)": 0.8}
    values |= {"sd(u~Intercept|id)": sd, "sd(v~Intercept|id)": sd}
    fit, truth = fit_at("c(u, v) ~ t + f(id)", shares, values, family="binomial")
    u, v = np.random.default_rng(2).logistic(size=(2, 2**19)) < population(truth, {"u": 3, "v": 3}, 2**19)
    assert estimate(fit, "v", "u", at=3) == pytest.approx(v[u].mean() - v[~u].mean(), abs=0.004)


@pytest.mark.parametrize("name", MEANS)
def test_every_outcome_on_a_gaussian_covariate(shares, name):
    family, mean = MEANS[name]
    fit, truth = fit_at(MIXED, shares, VALUES, family={"y": family})
    x, y = population(truth, {"x": 1, "y": 2})
    for kind, own in {"mean": mean(y), "link": y}.items():
        expected = slope(own, stats.norm(x), 0.7)
        assert estimate(fit, at=2, lag=1, value=0.7, kind=kind) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("name", COVARIATES)
def test_a_score_on_every_covariate(shares, name):
    family, parameters, law, value = COVARIATES[name]
    data = shares.assign(x=shares["u"]) if hasattr(law(0).dist, "pmf") else shares
    fit, truth = fit_at(MIXED, data, VALUES | parameters, family={"x": family, "y": SCORE})
    x, y = population(truth, {"x": 1, "y": 2}, 2**20 if name == "gamma" else 2**17)  # few are near so sharp a value
    for kind, own in {"mean": 42 * special.expit(y), "link": y}.items():
        expected = slope(own, law(x), value)
        assert estimate(fit, at=2, lag=1, value=value, kind=kind) == pytest.approx(expected, rel=0.02)


def test_a_binomial_covariate_gains_one_success(shares):
    formula = 'x: cbind(u, 5 - u) ~ t + f(id, ~ 1 + t, block="b"); y ~ t + f(id, ~ 1 + t, block="b")'
    fit, truth = fit_at(formula, shares, VALUES, family={"x": "binomial"})
    x, y = population(truth, {"x": 2, "y": 2})
    law = stats.binom(5, special.expit(x))
    assert estimate(fit, at=2, value=4) == pytest.approx(slope(y, law, 4), rel=0.005)
    assert estimate(fit, at=2) == pytest.approx(slope(y, law, int(law.mean().mean())), rel=0.005)


def test_covariates_of_several_families_are_held_at_their_values(shares):
    names = "xuvwy"
    values = {f"cor({a}~Intercept,{b}~Intercept|id)": 0.5 for j, a in enumerate(names) for b in names[j + 1 :]}
    family = {"u": "binomial", "v": "poisson", "w": "poisson", "y": "beta"}
    fit, truth = fit_at("c(x, u, v, w, y) ~ t + f(id)", shares, values | {"x~t": 0.3, "u~t": 0.2}, family=family)
    x, u, v, w, y = population(truth, dict.fromkeys(names, 2))
    laws = stats.norm(x), stats.bernoulli(special.expit(u)), stats.poisson(np.exp(v)), stats.poisson(np.exp(w))
    held, mean = laws[2].pmf(4), special.expit(y)
    expected = [slope(mean, laws[0], 0.6, held * laws[1].pmf(1)), slope(mean, laws[1], 0, held * laws[0].pdf(0.6))]
    found = fit.association("y", ["x", "u"], at=2, adjust="v", value={"v": 4})
    np.testing.assert_allclose(found["mean"], expected, rtol=0.01)
    expected = slope(mean, laws[3], 1, held * laws[1].pmf(1))
    assert estimate(fit, "y", "w", at=2, adjust=["u", "v"], value={"v": 4}) == pytest.approx(expected, rel=0.01)


def probit_slopes(draws, t, ages):
    """Given a normal covariate, the outcome's probability is again a probit curve."""
    matrices, own = covariance(draws, X + Y), {label: column.to_numpy() for label, column in draws.items()}
    of_x, of_y = (
        form([1, t], matrices[:, :2, :2], [1, t]) + own["sigma(x)"] ** 2,
        form([1, t], matrices[:, 2:, 2:], [1, t]),
    )
    gain = form([1, t], matrices[:, :2, 2:], [1, t]) / of_x
    x, y = (own[f"{name}~Intercept"] + own[f"{name}~t"] * t + np.outer(ages, own[f"{name}~age"]) for name in "xy")
    width = np.sqrt(1 + of_y - gain**2 * of_x)
    return np.mean(gain / width * stats.norm.pdf((y + gain * (x.mean() - x)) / width), axis=0)


def test_intervals_for_a_profile_and_averaged_over_subjects(shares):
    formula, values = "c(x, y) ~ t + age + f(id, ~ 1 + t)", VALUES | {"x~age": 0.4, "y~age": -1}
    fit, draws = fit_at(formula, shares, values, 0.1, family={"y": ji.Beta(link="probit")})
    assert_describes(fit.association("y", "x", at=2, profile={"age": 1}), [probit_slopes(draws, 2, [1])])
    assert_describes(fit.association("y", "x", at=2), [probit_slopes(draws, 2, shares["age"].unique())])


def test_a_lognormal_fit_gives_its_closed_form(cohort):
    data = cohort.assign(y=np.exp(cohort["y"] / 5))
    fit = ji.fit("c(x, y) ~ t + f(id)", data, family={"y": "lognormal"})
    draws = fit.sample(40_000, seed=0)
    (of_x, between), (_, of_y) = covariance(draws, [X[0], Y[0]]).transpose(1, 2, 0)
    gain = between / (of_x + draws["sigma(x)"] ** 2)
    centre = draws[Y] @ [1, 3] + gain * (5 - draws[X] @ [1, 3])
    expected = gain * np.exp(centre + (of_y - gain * between + draws["sigma(y)"] ** 2) / 2)
    assert_describes(fit.association("y", "x", at=3, value=5), [expected])


def test_a_pure_copy_and_a_time_without_variance_are_no_obstacle(shares):
    formula = 'u ~ t + f(id, t); v ~ 1 + f(copy="u", scaled=False)'
    fit, _ = fit_at(formula, shares, {}, family="binomial")
    chance = special.expit(2 * stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000))
    np.testing.assert_allclose(fit.association("v", "u", at=[0, 2])["mean"], [0, 4 * chance.var()], atol=1e-4)


def test_fixed_terms_that_change_need_a_time_and_a_profile(shares):
    formula, family = "c(x, y) ~ t + dose + age + f(id)", {"y": "beta"}
    values = {"y~t": 0.4, "y~dose": 1, "cor(x~Intercept,y~Intercept|id)": 0.5}
    timed, untimed = (fit_at(formula, shares, values, family=family, time=time)[0] for time in ("t", None))
    with pytest.raises(ji.DataError, match="'dose', pass profile="):
        timed.association("y", "x")
    with pytest.raises(ji.ArgumentError, match="Fit with time="):
        untimed.association("y", "x", at=1)
    assert estimate(untimed, at=1, profile={"dose": 2}) == pytest.approx(estimate(timed, at=6, profile={"dose": 0}))
    assert estimate(timed, at=1, kind="link") == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("covariate", "arguments", "message"),
    [
        ("u", {"value": 1}, "value=1 for 'u' must be a possible response, and so must one more"),
        ("v", {"value": 0.5}, "a whole number"),
        ("x", {"value": 0}, "not at the end of its range"),
        ("u", {"adjust": "x", "value": {"x": 50}}, "value=50 for 'x'"),
        ("u", {"value": {"x": 5}}, "Unknown covariate in value="),
        ("u", {"adjust": ["v", "w", "x"]}, "Leave some out"),
    ],
)
def test_impossible_conditions_are_errors(shares, covariate, arguments, message):
    family = {"x": SCORE, "u": "binomial", "v": "poisson", "w": "poisson"}
    fit, _ = fit_at("c(x, u, v, w, y) ~ t + f(id)", shares, {}, family=family)
    with pytest.raises(ji.ArgumentError, match=message):
        fit.association("y", covariate, **arguments)
