"""Small models with one outcome that is not Gaussian."""

import numpy as np
import pandas as pd
from scipy.special import expit

import jointinla as ji
from jointinla.algebra.simd import tape

SCORE = ji.Beta(bounds=(0, 10), censor=0.5)

# The formula, the family of its last outcome, and the most dimensions that a subject's integral has.
MODELS = {
    "no effects": ("count ~ t", "poisson", 0),
    "effects elsewhere": ("x ~ t + f(id); count ~ t", "poisson", 0),
    "intercept": ("sick ~ t + f(id)", "bernoulli", 1),
    "offset": ("count ~ t + offset(t / 2) + f(id)", "poisson", 1),
    "rows without effects": ("count ~ t + f(id, ~ 0 + late)", "poisson", 1),
    "slope": ("cbind(hits, 4 - hits) ~ t + f(id, ~ 1 + t)", "binomial", 2),
    "joint": ("c(x, count) ~ t + f(id, ~ 1 + t)", "poisson", 2),
    "copy": ('x ~ t + f(id, ~ 1 + t); sick ~ t + f(id) + f(copy="x", scaled=True)', "bernoulli", 2),
    "censored": ("score ~ t + f(id)", SCORE, 1),
    "outliers": ("wild ~ t + f(id)", "t", 1),
    "quadratic": ("sick ~ t + f(id, ~ 1 + t + I(t^2))", "bernoulli", 3),
    "cubic": ("sick ~ t + f(id, ~ 1 + t + I(t^2) + I(t^3))", "bernoulli", 4),
}


def visits(counts=(1, 2, 5, 7, 2 * tape.ITEMS + 3), seed=0):
    """Subjects with these numbers of rows: by default from one, to more than a tape takes at once."""
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    t = rng.uniform(-1, 1, len(subject))
    eta, outlier = rng.normal(size=len(counts))[subject] + t / 2, np.arange(len(t)) % 9 == 5
    columns = {
        "x": eta + rng.normal(0, 0.5, len(t)),
        "sick": (rng.random(len(t)) < expit(eta)).astype(int),
        "hits": rng.binomial(4, expit(eta)),
        "count": rng.poisson(np.exp(eta)),
        "score": np.round(10 * rng.beta(1.5 * expit(eta), 1.5 * expit(-eta))),
        "wild": eta + rng.normal(0, 0.5, len(t)) + 7 * outlier,
    }
    return pd.DataFrame({"id": subject, "t": t, "late": 1.0 * (t > 0), **columns})


def options(name):
    formula, family, _ = MODELS[name]
    outcome = next(own for own in ("sick", "hits", "count", "score", "wild") if own in formula)
    return {"formula": formula, "family": {outcome: family}, "time": "t", "subject": "id"}


def build(name):
    return ji.build(data=visits(), **options(name)).model


def around(centre):
    return centre[:, None] + np.random.default_rng(0).normal(0, 0.3, (len(centre), 2))
