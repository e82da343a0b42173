"""Simulated cohorts whose marginal means and dependence are known."""

import numpy as np
import pandas as pd
from scipy import special, stats


def cohort(seed=0, subjects=60, visits=5, kept=0.75):
    """Responses of every family on one Gaussian copula, with gaps, and with the rows in no order."""
    rng = np.random.default_rng(seed)
    table = _schedule(rng, subjects, visits)
    z = (0.6 * rng.normal(size=(subjects, 1)) + 0.8 * rng.normal(size=(subjects, visits))).ravel()
    eta, u = (0.2 + 0.4 * table["arm"] + 0.3 * table["x"]).to_numpy(), special.ndtr(z)
    n, exposure = rng.integers(1, 9, len(z)), rng.uniform(1, 3, len(z))
    table = table.assign(
        normal=eta + z,
        binary=1 * (1 - u < special.expit(eta)),
        n=n,
        successes=stats.binom.ppf(u, n, special.expit(eta)),
        exposure=exposure,
        count=stats.poisson.ppf(u, exposure * np.exp(eta)),
        positive=stats.gamma.ppf(u, 3) * np.exp(eta) / 3,
        share=special.expit(eta + z),
    )
    return table.sample(frac=kept, random_state=seed)


def chain(rng, subjects, visits, joint):
    """A binary Markov chain whose log odds are -0.5 + 0.6 arm + 0.2 t. `joint` is the chance of two ones in a row."""
    table = _schedule(rng, subjects, visits)
    means = special.expit(-0.5 + 0.6 * table["arm"] + 0.2 * table["t"]).to_numpy().reshape(subjects, visits).T
    y = rng.random((visits, subjects))
    y[0] = y[0] < means[0]
    for j in range(1, visits):
        both = joint(means[j - 1], means[j])
        y[j] = y[j] < np.where(y[j - 1], both / means[j - 1], (means[j] - both) / (1 - means[j - 1]))
    return table.assign(y=y.T.ravel())


def with_correlation(rho):
    return lambda a, b: a * b + rho * np.sqrt(a * (1 - a) * b * (1 - b))


def with_odds_ratio(ratio):
    def joint(a, b):
        middle = 1 + (a + b) * (ratio - 1)
        return (middle - np.sqrt(middle**2 - 4 * ratio * (ratio - 1) * a * b)) / (2 * (ratio - 1))

    return joint


def _schedule(rng, subjects, visits):
    ids = np.repeat(np.arange(subjects), visits)
    columns = {"id": ids, "t": np.tile(np.arange(visits), subjects), "arm": ids % 2, "x": rng.normal(size=len(ids))}
    return pd.DataFrame(columns)
