"""Simulated trials with a marker and an event. The times come from a fine grid, and not from jointinla's rules."""

import numpy as np
import pandas as pd

MARKER = "y ~ t + f(id, ~ 1 + t)"
JOINT = MARKER + '; event: Surv(stop, status == 1) ~ arm + f(copy="y", scaled=True)'
ASSOCIATION = 0.8
_STEPS = 600


def usual(t, arm, level, slope):
    return -2.5 - 0.5 * arm + ASSOCIATION * (level + slope * t)


def trial(subjects, seed, causes=(usual,), shape=1.0, late=0.0, end=6.0, sigma=0.5, slope_sd=0.3):
    """A long table, with the true lines as `level` and `slope`, and `status` 0 for censoring or else the cause.

    causes: functions of (t, arm, level, slope) that give each log hazard, over that of a Weibull law of this `shape`.
    late: entry is uniform up to this time, and those whose event comes before it are never seen.
    """
    rng = np.random.default_rng(seed)
    effects = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], subjects) * [1, slope_sd] + [0, 0.2]
    people = pd.DataFrame({"arm": rng.integers(0, 2, subjects), "level": effects[:, 0], "slope": effects[:, 1]})
    edges = np.linspace(0, end, _STEPS + 1)
    middles, own, times = (edges[1:] + edges[:-1]) / 2, people.to_numpy().T[:, :, None], []
    for cause in causes:
        steps = np.exp(cause(middles, *own)) * np.diff(edges**shape)
        totals, draws = np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1), rng.exponential(size=subjects)
        times.append(
            [np.interp(draw, total, edges**shape, right=np.inf) for draw, total in zip(draws, totals, strict=True)]
        )
    times = np.vstack([rng.uniform(end / 3, 2 * end, subjects).clip(max=end), np.array(times) ** (1 / shape)])
    people = people.assign(start=rng.uniform(0, late, subjects), stop=times.min(axis=0), status=times.argmin(axis=0))
    people = people[people["stop"] > people["start"]].rename_axis("id").reset_index()
    visits = people.loc[people.index.repeat(10)].reset_index(drop=True)
    number = visits.groupby("id").cumcount()
    visits["t"] = visits["start"] + (number + (number > 0) * rng.uniform(-0.3, 0.3, len(visits))) * end / 10
    visits["y"] = rng.normal(visits["level"] + visits["slope"] * visits["t"], sigma)
    return visits[visits["t"] <= visits["stop"]].reset_index(drop=True)


def share_covered(fit, data, landmark=2, at=5):
    """Of the true chances to survive in a `usual` trial, by the 95% intervals of a fit's predictions."""
    at_risk, t = data[data["stop"] > landmark], np.linspace(landmark, at, 200)
    people = at_risk.drop_duplicates("id")[["arm", "level", "slope"]].to_numpy().T[:, :, None]
    truth, found = np.exp(-np.trapezoid(np.exp(usual(t, *people)), t)), fit.survival(at_risk, landmark=landmark, at=at)
    return np.mean((found["q025"] < truth) & (truth < found["q975"]))
