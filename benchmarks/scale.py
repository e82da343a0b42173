"""Many fits, many subjects and many markers: python benchmarks/scale.py [proteins] [cohorts] [markers]"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import references
from cohorts import cohort, joint_formula, with_family
from run import RINLA_SECONDS, job, seconds
from scipy.special import expit
from thesis import MODELS, SEEN, SUBJECTS, VISITS

import jointinla as ji

RINLA_COHORT_SECONDS = 51.3  # recorded, for 6,500 subjects


def panel(count, linked=0.1, family="gaussian", seed=0):
    """A score `y` and proteins of all sizes, of which the first share go with it. With their names and which do."""
    rng = np.random.default_rng(seed)
    t, subject = np.sort(rng.uniform(3, 27, (SUBJECTS, VISITS))).ravel(), np.repeat(np.arange(SUBJECTS), VISITS)
    own, measured = rng.normal(size=(2, SUBJECTS)), rng.random(len(t)) < SEEN[0]
    eta = 0.8 * own[0, subject] + (0.08 * own[1, subject] - 0.05) * (t - 15)
    score = eta + rng.normal(0, 0.4, len(t)) if family == "gaussian" else rng.beta(30 * expit(eta), 30 * expit(-eta))
    columns = {"id": subject, "t": t, "y": np.where(rng.random(len(t)) < SEEN[1], score, np.nan)}
    if family == "beta":
        columns["y"] = columns["y"].clip(1e-4, 1 - 1e-4)
    real = np.arange(count) < linked * count
    for j in range(count):
        share = real[j] * rng.choice([-1, 1]) * rng.uniform(0.2, 0.8)
        level, slope = (share * own + np.sqrt(1 - share**2) * rng.normal(size=own.shape))[:, subject]
        values = level + (rng.uniform(0.04, 0.15) * slope + rng.normal(0, 0.05)) * (t - 15)
        values = rng.lognormal(0, 1) * (rng.normal(10, 2) + values + rng.normal(0, rng.uniform(0.3, 1), len(t)))
        columns[f"p{j}"] = np.where(measured, values, np.nan)
    return pd.DataFrame(columns), pd.Series(real, [f"p{j}" for j in range(count)])


def peak_megabytes():
    """Of this process, and of two workers if it had any."""
    own, worker = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (own + 2 * worker) / 1024


def apart(work, *arguments):
    """In a process of its own, for its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _proteins(family, count):
    (data, real), options = panel(count, family=family), {"family": {"y": family}, "time": "t", "progress": False}
    began = time.perf_counter()
    table = ji.fit_many(MODELS["jsm"], data, over={"x": real.index}, at=[5, 15, 25], **options)
    spent, factors = time.perf_counter() - began, table[table["parameter"] == "scale(y~x)"].set_index("x")
    found, off = factors.index[factors["fdr"] <= 0.05], []
    for name in real.index[:: count // 20]:
        alone = ji.fit(MODELS["jsm"], data[["id", "t", "y"]].assign(x=data[name]), **options).summary()
        off.append(references.errors(table[table["x"] == name].set_index("parameter"), alone).max())
    return {
        "proteins": count,
        "seconds": spent,
        "R-INLA (recorded)": count * RINLA_SECONDS["sim_jsm_large" if family == "gaussian" else "sim_beta_jsm"],
        "MB": peak_megabytes(),
        "failed": table["x"][table["status"] != "ok"].nunique(),
        "discoveries": len(found),
        "false": 1 - real[found].mean(),
        "from ji.fit": max(off),
    }


def proteins(counts=(7000, 350)):
    cases = zip(("gaussian", "beta"), counts, strict=True)
    return pd.DataFrame({family: apart(_proteins, family, count) for family, count in cases}).T


def _cohort(family, subjects):
    works = []
    for size in (100, subjects):
        data = cohort(size, 12, [1, 0.3, 0.8, 0.2])
        works.append(
            job(joint_formula(2), data if family == "gaussian" else with_family(data, family), family={"y2": family})
        )
    works[0]()
    spent = seconds(works[1], 5 if family == "gaussian" and subjects < 10_000 else 1)
    return {"seconds": spent, "ms for a subject": 1000 * spent / subjects, "MB": peak_megabytes()}


def cohorts(families=("gaussian", "beta", "binomial")):
    cases = [(family, subjects) for family in families for subjects in (6500, 100_000)]
    return pd.DataFrame({case: apart(_cohort, *case) for case in cases}).T


def mixed_markers(subjects, seed=0):
    """Five markers: two Gaussian, a count, a binary one and a score."""
    data, rng = (
        cohort(subjects, 8, [1, 0.3, 0.8, 0.2, 0.7, 0.15, 1.2, 0.3, 0.6, 0.2], noise=0),
        np.random.default_rng(seed),
    )
    eta = {name: data[name].fillna(0) - k for k, name in enumerate(["y1", "y2", "y3", "y4", "y5"], 1)}
    drawn = {name: eta[name] + rng.normal(0, 0.5, len(data)) for name in ("y1", "y2")}
    drawn |= {"y3": rng.poisson(np.exp(eta["y3"] + 1)), "y4": rng.binomial(1, expit(eta["y4"]))}
    drawn["y5"] = rng.beta(20 * expit(eta["y5"]), 20 * expit(-eta["y5"])).clip(1e-6, 1 - 1e-6)
    data = data.assign(**{name: np.where(data[name].isna(), np.nan, own) for name, own in drawn.items()})
    return data, {"y3": "poisson", "y4": "binomial", "y5": "beta"}


def markers():
    """Errors are the largest over all parameters against MCMC, in posterior sds."""
    cases = {
        "5 Gaussian, 300 subjects": (5, cohort(300, 8, [1, 0.3] * 5), "gaussian"),
        "5 mixed, 300 subjects": (5, *mixed_markers(300)),
        "10 Gaussian, 1,000 subjects": (10, cohort(1000, 8, [1, 0.3] * 10), "gaussian"),
    }
    rows = {}
    for name, (count, data, family) in cases.items():
        ji.fit(joint_formula(2), data[:400], family={"y2": "gaussian"}, progress=False)
        began = time.perf_counter()
        fit = ji.fit(joint_formula(count), data, family=family, progress=False)
        fit.summary()
        middle = time.perf_counter()
        table = fit.validate(progress=False)
        rows[name] = {
            "seconds": middle - began,
            "checks passed": fit.diagnostics.ok,
            "MCMC, for 1,000 draws": (time.perf_counter() - middle) * 1000 / table["effective_size"].min(),
            "mean": table["d_mean"].abs().max(),
            "sd": table["d_sd"].abs().max(),
            "limits": table[["d_q025", "d_q975"]].abs().max(axis=None),
            "MCMC's error": table["mc_error"].max(),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    for name in sys.argv[1:] or ["proteins", "cohorts", "markers"]:
        table = {"proteins": proteins, "cohorts": cohorts, "markers": markers}[name]()
        print(table.to_string(float_format="{:.4g}".format), end="\n\n")
