"""Maximum likelihood and GEE beside other programs, in one run: python benchmarks/peers.py [ml] [gee] [mcmc]

A peer that is not installed is skipped. Each time runs from the formula to a table with standard errors.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import references
from run import seconds
from scipy.special import expit

import jointinla as ji

IN_R = """
suppressMessages(library({package})); d <- read.csv(commandArgs(TRUE)[1])
once <- function() {{ began <- Sys.time(); suppressWarnings(summary({call})); as.numeric(Sys.time() - began, "secs") }}
first <- once(); cat(median(replicate(if (first < 2) {repeats} else 1, once())))
"""
REPEATS = 15


def visits(subjects, count=8, seed=0):
    rng, rows = np.random.default_rng(seed), np.arange(subjects * count)
    data = pd.DataFrame({"id": rows // count, "t": rows % count, "x": rng.normal(size=len(rows))})
    level, slope = rng.normal(size=(2, subjects))[:, data["id"]]
    eta = 0.3 * data["x"] - 0.1 * data["t"] + 1.5 * level
    return data.assign(y=eta + 0.2 * slope * data["t"] + rng.normal(size=len(rows)), sick=rng.binomial(1, expit(eta)))


def warm(work):
    return seconds(work, REPEATS if seconds(work, 1) < 2 else 1)


def in_r(package, call, data):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode
    ):
        print(f"R's {package} is not installed, and is skipped.")
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(table := Path(folder, "data.csv"), index=False)
        (script := Path(folder, "time.R")).write_text(IN_R.format(package=package, call=call, repeats=REPEATS))
        return float(subprocess.run(["Rscript", script, table], capture_output=True, check=True).stdout)


def in_statsmodels(fixed, data):
    if not find_spec("statsmodels"):
        print("statsmodels is not installed, and is skipped.")
        return np.nan
    from statsmodels.formula.api import mixedlm

    with warnings.catch_warnings(action="ignore"):
        return warm(lambda: mixedlm(fixed, data, groups="id", re_formula="~t").fit(reml=False).bse)


def ml():
    """Seconds, and each peer's over ours."""
    sleep = ji.datasets.sleepstudy().rename(columns={"Reaction": "y", "Days": "t", "Subject": "id"})
    toenail, rows = ji.datasets.toenail().rename(columns={"y": "sick"}), {}
    for fixed, data in [("y ~ t", sleep), *(("y ~ t + x", visits(count)) for count in (200, 2000, 10_000))]:
        formula = f"{fixed} + (1 + t | id)"
        rows["Gaussian", len(data)] = {
            "ours": warm(lambda formula=formula, data=data: ji.fit(formula, data, engine="ml").summary()),
            "lme4": in_r("lme4", f"lmer({formula}, d, REML=FALSE)", data),
            "MixedLM": in_statsmodels(fixed, data),
        }
    for fixed, data in [("sick ~ trt * t", toenail), *(("sick ~ t + x", visits(count)) for count in (30, 5000))]:
        options = {"formula": f"{fixed} + (1 | id)", "data": data, "family": "binomial", "engine": "ml"}
        nodes = re.search(r"with (\d+) nodes", ji.fit(**options).diagnostics.method)[1]
        rows[f"binary, {nodes} nodes", len(data)] = {
            "ours": warm(lambda options=options: ji.fit(**options).summary()),
            "lme4": in_r("lme4", f"glmer({options['formula']}, d, binomial, nAGQ={nodes})", data),
        }
    return with_ratios(rows)


def gee():
    """Seconds, and geepack's over ours."""
    ohio, epil = ji.datasets.ohio().rename(columns={"age": "t"}), ji.datasets.epil()
    cases = [
        ("y ~ lbase + lage + V4", epil.rename(columns={"subject": "id", "period": "t"}), "poisson"),
        ("resp ~ t + smoke", ohio, "binomial"),
        ("sick ~ t + x", visits(20_000, 5), "binomial"),
    ]
    rows = {}
    for formula, data, family in cases:
        for corr in ("independence", "exchangeable", "ar1", "unstructured"):
            options = {"formula": formula, "data": data, "subject": "id", "time": "t", "family": family, "corr": corr}
            rows[corr, len(data)] = {
                "ours": warm(lambda options=options: ji.gee(**options).summary()),
                "geepack": in_r("geepack", f"geeglm({formula}, {family}, d, id=id, corstr='{corr}')", data),
            }
    return with_ratios(rows)


def mcmc():
    """The default chains' errors in posterior sds, and those of their means in Monte Carlo errors."""
    rows = {}
    for name in ("pbc_jmm", "sim_beta_jsm", "pbc_survival", "toenail_rirs"):
        formula, data, options, truth = references.load(name)
        began = time.perf_counter()
        fit = ji.fit(formula, data, engine="mcmc", progress=False, **options)
        rows[name] = {
            "seconds": time.perf_counter() - began,
            "least size": min(fit.diagnostics.effective_size.values()),
        }
        noise = np.hypot(pd.Series(fit.diagnostics.mc_error), 3000**-0.5) * truth["sd"]
        off = ((fit.summary()["mean"] - truth["mean"]) / noise).abs().max()
        rows[name] |= {**references.errors(fit.summary(), truth), "in Monte Carlo errors": off}
    return pd.DataFrame(rows).T


def with_ratios(rows):
    table = pd.DataFrame(rows).T.rename_axis(["case", "rows"])
    return table.join(table.drop(columns="ours").div(table["ours"], axis=0).add_suffix(" ratio"))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["ml", "gee", "mcmc"]:
        print({"ml": ml, "gee": gee, "mcmc": mcmc}[name]().to_string(float_format="{:.3g}".format), end="\n\n")
