import numpy as np
import pytest
from marginal_cohorts import chain, cohort, with_correlation, with_odds_ratio

import jointinla as ji

COEFFICIENTS = [-0.5, 0.6, 0.2]


def covers(tables, truth):
    """For each parameter, the share of intervals that hold it."""
    _, _, low, _, high = np.transpose(tables)
    return np.mean((truth > low.T) & (truth < high.T), axis=0)


@pytest.mark.parametrize(
    ("method", "corr", "joint", "truth"),
    [
        ("moments", "ar1", with_correlation(0.5), [0.5]),
        ("prentice", "toeplitz", with_correlation(0.5), [0.5, 0.25, 0.125]),
        ("alr", "toeplitz", with_odds_ratio(5), [5]),
    ],
)
def test_estimates_are_unbiased_and_their_intervals_cover(method, corr, joint, truth):
    rng, truth, tables = np.random.default_rng(1), np.array(COEFFICIENTS + truth), []
    for _ in range(100):
        data = chain(rng, 400, 4, joint).sample(frac=0.8, random_state=rng)
        fit = ji.gee("y ~ arm + t", data, subject="id", time="t", family="binomial", corr=corr, method=method)
        tables.append(fit.summary().iloc[: len(truth), 3:].to_numpy())
    estimates, errors = np.transpose(tables)[:2]
    np.testing.assert_allclose((estimates.mean(axis=1) - truth) / errors.mean(axis=1), 0, atol=0.35)
    np.testing.assert_allclose(estimates.std(axis=1), errors.mean(axis=1), rtol=0.22)
    assert covers(tables, truth).min() >= 0.88


@pytest.mark.parametrize(
    ("method", "corr", "visits", "joint", "truth"),
    [
        ("prentice", "exchangeable", 2, with_correlation(-0.3), {"cor(y|id)": -0.3}),
        ("prentice", "ar1", 4, with_correlation(0.6), {"cor(y,lag=1|id)": 0.6}),
        ("moments", "ar1", 4, with_correlation(-0.4), {"cor(y,lag=1|id)": -0.4}),
        ("prentice", "unstructured", 3, with_correlation(0.6), {"cor(y[1],y[2]|id)": 0.6, "cor(y[0],y[2]|id)": 0.36}),
        ("alr", "exchangeable", 2, with_odds_ratio(0.2), {"odds_ratio(y|id)": 0.2}),
        ("alr", "unstructured", 3, with_odds_ratio(30), {"odds_ratio(y[1],y[2]|id)": 30}),
    ],
)
def test_a_large_cohort_recovers_its_dependence(method, corr, visits, joint, truth):
    data = chain(np.random.default_rng(0), 10_000, visits, joint).sample(frac=0.8, random_state=0)
    fit = ji.gee("y ~ arm + t", data, subject="id", time="t", family="binomial", corr=corr, method=method)
    table, values = fit.summary().loc[[*fit.fixed.index, *truth]], [*COEFFICIENTS, *truth.values()]
    np.testing.assert_allclose((table["mean"] - values) / table["sd"], 0, atol=3)
    assert (table["sd"] < 0.1 * np.abs(values))[3:].all()


def test_corrected_intervals_cover_with_few_subjects():
    rng, data = np.random.default_rng(0), cohort(subjects=10)
    tables = {"sandwich": [], "kauermann-carroll": [], "mancl-derouen": []}
    for _ in range(150):
        y = 0.5 * rng.normal(size=10)[data["id"]] + rng.normal(size=len(data))
        fit = ji.gee("y ~ arm + x", data.assign(y=y), subject="id")
        for errors, own in tables.items():
            own.append(fit.summary(errors).iloc[:3, 3:].to_numpy())
    plain, milder, stronger = (covers(own, np.zeros(3)).mean() for own in tables.values())
    assert plain < 0.9 < milder < stronger < 0.98
