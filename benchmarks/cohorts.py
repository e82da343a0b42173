"""Simulated cohorts for the benchmarks, made with NumPy alone."""

import numpy as np
import pandas as pd


def cohort(subjects, visits, sds, *, correlation=0.4, noise=0.5, missing=0.2, seed=0):
    """Outcomes `y1`, `y2`, ... with a random intercept and slope each; `sds` lists their sds in that order."""
    rng = np.random.default_rng(seed)
    sds = np.asarray(sds, float)
    effects = rng.normal(size=(subjects, len(sds))) * np.sqrt(1 - correlation)
    effects = (effects + rng.normal(size=(subjects, 1)) * np.sqrt(correlation)) * sds
    subject = np.repeat(np.arange(subjects), visits)
    t = np.sort(rng.uniform(0, 5, (subjects, visits))).ravel().round(3)
    data = {"id": subject + 1, "t": t}
    for k in range(len(sds) // 2):
        y = k + 1 + effects[subject, 2 * k] + (0.3 * (-1) ** k + effects[subject, 2 * k + 1]) * t
        y = (y + noise * rng.normal(size=len(t))).round(4)
        data[f"y{k + 1}"] = np.where(rng.random(len(t)) < missing, np.nan, y)
    return pd.DataFrame(data)


def with_family(data, family, seed=0):
    """The `cohort`, with its `y2` as the predictor of a "beta" or a "binomial" response that takes its place."""
    rng, mean = np.random.default_rng(seed), 1 / (1 + np.exp(1.5 - data["y2"].fillna(0)))
    y = rng.beta(20 * mean, 20 * (1 - mean)).clip(1e-6, 1 - 1e-6) if family == "beta" else rng.binomial(1, mean)
    return data.assign(y2=np.where(data["y2"].isna(), np.nan, y))


def joint_formula(outcomes):
    """The joint mixed model with one unstructured block over all outcomes of a `cohort`."""
    return f"c({', '.join(f'y{k + 1}' for k in range(outcomes))}) ~ t + f(id, ~ 1 + t)"
