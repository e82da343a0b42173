"""Joint models of markers and events: python benchmarks/events.py [speed] [coverage] [stages]"""

import resource
import sys
from functools import partial

import pandas as pd
import references
from run import seconds
from trials import ASSOCIATION, JOINT, share_covered, trial

import jointinla as ji

SCALE = "scale(event~y)"


def speed():
    """Seconds from formula to summary, and the most memory that the process has held by then."""
    one, three, rows = references.load("pbc_survival"), references.load("pbc_three_markers"), {}
    cases = {
        "PBC, Weibull": lambda: (one.formula, one.data, one.options),
        "PBC, smooth": lambda: (one.formula, one.data, {"time": "year"}),
        "PBC, three markers, smooth": lambda: (three.formula, three.data, {"time": "year"}),
    }
    for size in (3_000, 30_000):
        for family in ("weibull", "smooth"):
            cases[f"{size:,} subjects, {family}"] = lambda n=size, own=family: (
                JOINT,
                trial(n, 0),
                {"time": "t", "family": own},
            )
    for name, case in cases.items():
        formula, data, options = case()
        work = partial(ji.fit, formula, data, progress=False, **options)
        fit, size = work(), data["id"].nunique()
        rows[name] = {"fit": seconds(lambda work=work: work().summary(), 3 if size < 10_000 else 1)}
        copies = pd.concat(data.assign(id=data["id"] + k * (size + 1)) for k in range(-(-1000 // size)))
        new = copies[copies["id"].isin(copies["id"].unique()[:1000])]
        rows[name]["predict 1,000"] = seconds(partial(fit.survival, new, landmark=2, at=[3, 4, 6]))
        rows[name]["MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return pd.DataFrame(rows).T


def coverage(count=200):
    """Of the association by its 95% interval, and of new subjects' chances to survive by theirs."""
    rows = []
    for seed in range(count):
        fit = ji.fit(JOINT, trial(300, seed), time="t", progress=False)
        own = fit.summary().loc[SCALE]
        covered = own["q025"] < ASSOCIATION < own["q975"]
        rows.append((own["mean"], covered, share_covered(fit, trial(200, count + seed)), fit.diagnostics.ok))
    return pd.DataFrame(rows, columns=["estimate", "association covered", "survival covered", "checks passed"]).mean()


def stages(count=40):
    """Both methods on the same trials, scored on new subjects, as the marker's noise grows."""
    rows = []
    for sigma, seed in ((sigma, seed) for sigma in (0.25, 1.0, 2.0) for seed in range(count)):
        data, new = trial(300, seed, sigma=sigma), trial(1000, count + seed, sigma=sigma)
        for name, method in {"joint": partial(ji.fit, progress=False), "two stages": ji.two_stage}.items():
            own = (fit := method(JOINT, data, time="t")).summary().loc[SCALE]
            scores = fit.accuracy(new, landmark=2, at=5).iloc[0]
            rows.append((sigma, name, own["mean"], own["q025"] < ASSOCIATION < own["q975"], *scores[["auc", "brier"]]))
    table = pd.DataFrame(rows, columns=["sigma", "method", "estimate", "covered", "auc", "brier"])
    return table.groupby(["sigma", "method"]).mean().assign(error=table.groupby(["sigma", "method"])["estimate"].sem())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "coverage", "stages"]:
        print({"speed": speed, "coverage": coverage, "stages": stages}[part]().round(3).to_string(), flush=True)
