"""Print the figures of docs/benchmarks.md: python benchmarks/run.py [fits] [growth] [methods] [pbc] [start]"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import references
from cohorts import cohort, joint_formula, with_family

import jointinla as ji

# Recorded, not run here: R-INLA 26.06.08 on 2 cores, the better of 1 and 2 threads, with about 0.5 s of start-up.
RINLA_SECONDS = {
    "pbc_jmm": 1.774,
    "pbc_jsm": 1.756,
    "pbc_pairwise": 0.910,
    "sim_jmm_large": 0.724,
    "sim_jmm_small": 0.903,
    "sim_jsm_large": 0.792,
    "sim_jsm_small": 0.824,
    "toenail_ri": 0.529,
    "toenail_rirs": 0.779,
    "epil_poisson": 0.445,
    "sim_beta_jmm": 1.328,
    "sim_beta_jsm": 1.595,
}
SDS = [1, 0.3, 0.8, 0.2]
NEW_ROWS = pd.DataFrame({"id": 1 + np.arange(100_000) % 300, "t": np.linspace(0, 5, 100_000)})
IMPORTS = "import formulaic, lark, narwhals, numba, numpy, pandas, qdldl, scipy.sparse, scipy.special"
FIRST_FIT = (
    "import jointinla as ji; ji.fit('c(log(bili), albumin) ~ year + f(id, ~ year)', ji.datasets.pbcseq()).summary()"
)
FIRST_BINARY_FIT = "import jointinla as ji; ji.fit('y ~ trt * t + f(id)', ji.datasets.toenail(), family='binomial')"


def seconds(work, repeats=3):
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def job(formula, data, **options):
    return lambda: ji.fit(formula, data, progress=False, **options).summary()


def fits():
    """Warm seconds from formula to table, and the largest errors in posterior sds."""
    rows = {}
    for name in references.NAMES:
        formula, data, options, truth = references.load(name)
        work = job(formula, data, **options)
        errors, ours, theirs = references.errors(work(), truth), seconds(work), RINLA_SECONDS.get(name, np.nan)
        rows[name] = {"seconds": ours, "R-INLA (recorded)": theirs, "ratio": theirs / ours, **errors}
    return pd.DataFrame(rows).T


def growth():
    """A joint mixed model of a Gaussian outcome and another, as subjects and visits grow."""
    rows = {}
    for family, (subjects, visits) in product(["gaussian", "beta", "binomial"], [(650, 12), (6500, 12), (650, 120)]):
        data = cohort(subjects, visits, SDS)
        work = job(joint_formula(2), data if family == "gaussian" else with_family(data, family), family={"y2": family})
        work()
        rows[family, subjects, visits] = {"seconds": seconds(work), "peak MB": peak_megabytes(work)}
    return pd.DataFrame(rows).T.rename_axis(["family", "subjects", "visits"])


def methods():
    """Seconds for the first call of each method of a result."""
    calls = {
        "summary": lambda fit: fit.summary(),
        "random": lambda fit: fit.random,
        "covariance": lambda fit: fit.covariance(),
        "association": lambda fit: fit.association("y2", "y1", at=[0, 2, 4]),
        "sample": lambda fit: fit.sample(1000, seed=0),
        "marginal": lambda fit: fit.marginal("sigma(y1)"),
        "criteria": lambda fit: fit.criteria(),
        "loo by subject": lambda fit: fit.loo(by="id"),
        "predict 100,000 rows": lambda fit: fit.predict(NEW_ROWS),
        "residuals": lambda fit: fit.residuals("quantile"),
        "sensitivity": lambda fit: fit.sensitivity(),
    }
    columns = {}
    for subjects in (65, 650, 6500):  # the first only loads the kernels
        fit = ji.fit(joint_formula(2), cohort(subjects, 12, SDS))
        columns[subjects] = {name: seconds(lambda: call(fit), repeats=1) for name, call in calls.items()}  # noqa: B023
    return pd.DataFrame(columns).drop(columns=65).rename_axis(columns="subjects")


def pbc():
    """On the joint mixed model of the PBC trial: seconds for a fit, and for a fit and then each method."""
    formula, data, options, _ = references.load("pbc_jmm")
    calls = {
        "fit": lambda fit: fit.summary(),
        "criteria": lambda fit: fit.criteria(),
        "predict 100,000 rows": lambda fit: fit.predict(NEW_ROWS.rename(columns={"t": "year"})),
    }
    jobs = {name: lambda call=call: call(ji.fit(formula, data, **options)) for name, call in calls.items()}
    return pd.DataFrame(
        {name: {"seconds": seconds(work, 7), "peak MB": peak_megabytes(work)} for name, work in jobs.items()}
    ).T


def start():
    """Seconds for a fresh process."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def process(code):
            return lambda: subprocess.run(
                [sys.executable, "-c", code], env=environment, check=True, capture_output=True
            )

        return pd.Series(
            {
                "first fit ever, which compiles": seconds(process(FIRST_FIT), repeats=1),
                "then the first binary fit, which compiles more": seconds(process(FIRST_BINARY_FIT), repeats=1),
                "importing the dependencies": seconds(process(IMPORTS), repeats=5),
                "importing and the first fit": seconds(process(FIRST_FIT), repeats=5),
            }
        )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (fits, growth, methods, pbc, start)}
    for name in sys.argv[1:] or sections:
        print(sections[name].__doc__, sections[name]().round(3).to_string(na_rep=""), sep="\n", end="\n\n", flush=True)
