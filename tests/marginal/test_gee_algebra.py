"""Against the textbook's equations, written with a dense matrix for each subject."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from marginal_cohorts import cohort, with_odds_ratio
from scipy import linalg, optimize, special, stats

import jointinla as ji

DATA = cohort(1)
FORMS = ["exchangeable", "ar1", "toeplitz", "unstructured"]
CASES = [
    (corr, method) for corr in FORMS for method in ("moments", "prentice", "alr") if (corr, method) != ("ar1", "alr")
]


def fitted(corr, method, data=DATA):
    return ji.gee("binary ~ arm + x", data, subject="id", time="t", family="binomial", corr=corr, method=method)


def value_of(corr, alpha, early, late):
    if corr == "ar1":
        return alpha[0] ** (late - early)
    pair = list(combinations(range(5), 2)).index((early, late))
    return alpha[{"exchangeable": 0, "toeplitz": late - early - 1, "unstructured": pair}[corr]]


def subjects(beta):
    for name, own in DATA.sort_values("t").groupby("id"):
        design = np.column_stack([np.ones(len(own)), own["arm"], own["x"]])
        yield name, own["t"].to_numpy(), design, own["binary"].to_numpy(), special.expit(design @ beta)


@pytest.mark.parametrize(("corr", "method"), CASES)
def test_the_coefficients_and_every_covariance(corr, method):
    fit, parts = fitted(corr, method), []
    alpha = fit.hyper["mean"].to_numpy()
    for name, t, design, y, mean in subjects(fit.fixed["mean"].to_numpy()):
        sd, matrix = np.sqrt(mean * (1 - mean)), np.eye(len(t))
        for j, k in combinations(range(len(t)), 2):
            value = value_of(corr, alpha, t[j], t[k])
            if method == "alr":
                value = (with_odds_ratio(value)(mean[j], mean[k]) - mean[j] * mean[k]) / (sd[j] * sd[k])
            matrix[j, k] = matrix[k, j] = value
        if name < 8 and corr != "exchangeable":
            np.testing.assert_allclose(fit.working_correlation(name).loc[t, t], matrix)
        slopes = design * sd[:, None] ** 2
        parts.append((slopes, slopes.T @ np.linalg.inv(matrix * np.outer(sd, sd)), y - mean))
    bread = np.linalg.inv(sum(weighted @ slopes for slopes, weighted, _ in parts))
    np.testing.assert_allclose(bread @ sum(weighted @ residual for _, weighted, residual in parts), 0, atol=1e-6)
    np.testing.assert_allclose(fit.covariance("model"), bread)
    for errors, root in {
        "sandwich": lambda own: np.eye(len(own)),
        "kauermann-carroll": linalg.sqrtm,
        "mancl-derouen": np.array,
    }.items():
        moves = [bread @ w @ np.linalg.solve(root(np.eye(len(r)) - d @ bread @ w), r) for d, w, r in parts]
        np.testing.assert_allclose(fit.covariance(errors), np.transpose(moves) @ moves, rtol=1e-6)


@pytest.mark.parametrize(("corr", "method"), CASES)
def test_the_dependence_solves_its_own_equations(corr, method):
    fit = fitted(corr, method)
    alpha, rows = fit.hyper["mean"].to_numpy(), list(subjects(fit.fixed["mean"].to_numpy()))
    visits = [np.column_stack([t, y, mean, (y - mean) / np.sqrt(mean * (1 - mean))]) for _, t, _, y, mean in rows]
    (s, x, a, e), (t, y, b, f) = np.transpose([pair for own in visits for pair in combinations(own, 2)], (1, 2, 0))

    def values(alpha):
        return np.array([value_of(corr, alpha, int(early), int(late)) for early, late in zip(s, t, strict=True)])

    def loss(trial):
        if method == "alr":  # the logistic regression of the later visit on the earlier, with its offset
            both = with_odds_ratio(values(trial))(a, b)
            chance = special.expit(np.log(values(trial)) * x + np.log((b - both) / (1 - a - b + both)))
            return -stats.bernoulli.logpmf(y, chance).mean()
        if method == "moments":
            return np.mean((e * f / np.mean(np.vstack(visits)[:, 3] ** 2) - values(trial)) ** 2)
        rho = values(alpha)
        variance = 1 + (1 - 2 * a) * (1 - 2 * b) * rho / np.sqrt(a * (1 - a) * b * (1 - b)) - rho**2
        return np.mean((e * f - values(trial)) ** 2 / variance)

    np.testing.assert_allclose(optimize.approx_fprime(alpha, loss), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("response", "family", "corr", "method"),
    [
        ("count", "poisson", "exchangeable", "moments"),
        ("positive", "gamma", "ar1", "moments"),
        ("normal", "gaussian", "unstructured", "moments"),
        ("rare", "binomial", "ar1", "prentice"),
        ("rare", "binomial", "toeplitz", "alr"),
    ],
)
def test_every_sandwich_error_is_the_spread_of_the_subjects_influence(response, family, corr, method):
    """Among many copies of the cohort, leaving one subject out shows its influence alone.

    A mean for each visit and no gaps make the terms that a sandwich leaves out, as zero on average, exactly zero.
    """
    data, copies = cohort(4, subjects=20, visits=3, kept=1).eval("rare = normal > 0.8"), 100
    many = pd.concat([data.assign(id=data["id"] + 20 * k) for k in range(copies)])
    formula = f"{response} ~ factor(t)"

    def summary(table):
        return ji.gee(formula, table, subject="id", time="t", family=family, corr=corr, method=method).summary()

    whole = summary(many)
    moves = [summary(many[many["id"] != name])["mean"] - whole["mean"] for name in range(20)]
    np.testing.assert_allclose(np.sqrt(copies) * np.linalg.norm(moves, axis=0), whole["sd"], rtol=0.01)


@pytest.mark.parametrize("corr", ["exchangeable", "ar1"])
def test_subjects_with_thousands_of_rows(corr):
    rng, size = np.random.default_rng(0), 10_000
    noise = rng.normal(size=(6, size + 1))
    y = (noise[:, 1:] + noise[:, :-1] + rng.normal(size=(6, 1)) / 4).ravel()
    data = {"id": np.repeat(np.arange(6), size), "t": np.tile(np.arange(size), 6), "x": rng.normal(size=len(y)), "y": y}
    fit = ji.gee("y ~ x", data, subject="id", time="t", corr=corr, errors="mancl-derouen")
    design, alpha = np.column_stack([np.ones(len(y)), data["x"]]).reshape(6, size, 2), fit.hyper["mean"].iloc[0]
    if corr == "exchangeable":  # by the inverse of the correlation, up to a factor
        weighted = design - design.sum(axis=1, keepdims=True) * alpha / (1 + (size - 1) * alpha)
    else:
        weighted = design.copy()
        weighted[:, 1:-1] *= 1 + alpha**2
        weighted[:, 1:] -= alpha * design[:, :-1]
        weighted[:, :-1] -= alpha * design[:, 1:]
    weighted = weighted.reshape(-1, 2).T
    np.testing.assert_allclose(
        fit.fixed["mean"], np.linalg.solve(weighted @ design.reshape(-1, 2), weighted @ y), atol=1e-7
    )
