"""R-INLA's calls, and hand-stacked joint models beside their one-line forms: python benchmarks/door.py"""

import numpy as np
import pandas as pd
from cohorts import cohort, joint_formula, with_family
from run import SDS, seconds

import jointinla as ji
from jointinla import rinla

MIXED = "Y ~ -1 + a1 + t1 + a2 + t2 + f(b0, model='iid4d', n=4*N) + f(b1, t, copy='b0')"
SCALED = """Y ~ -1 + a2 + t2 + f(a1, hyper=wide) + f(k1, t, hyper=wide) +
    f(u0, model='iid2d', n=2*N) + f(u1, t, copy='u0') + f(v0, model='iid2d', n=2*N) + f(v1, t, copy='v0') +
    f(ac, copy='a1', fixed=FALSE) + f(kc, t, copy='k1', same.as='ac') +
    f(c0, copy='u0', same.as='ac') + f(c1, t, copy='u0', same.as='ac')"""
MODELS = {
    "mixed": (MIXED, joint_formula(2)),
    "scaled": (SCALED, "y1 ~ t + f(id, ~ 1 + t); y2 ~ t + f(id, ~ 1 + t) + f(copy='y1', scaled=True)"),
}

SLOPES = "f(id, model='iid2d', n=2*max(id)) + f(id + max(id), {}, copy='id')".format
# With R-INLA's seconds, recorded as in run.py. They include DIC, WAIC and CPO, but for coxph.
CALLS = {
    "Linear mixed": (f"log(bili) ~ year * factor(trt) + I(year^2) + {SLOPES('year')}, data=pbc", 0.759),
    "Beta mixed": (f"y ~ t + {SLOPES('t')}, 'beta', data=scores", 0.711),
    "Negative binomial": ("y ~ lbase + trt + f(subject, hyper=pc), 'nbinomial', data=epil", 0.547),
    "Poisson, nested": (
        "y ~ lbase * trt + lage + V4 + f(subject, hyper=pc) + f(seq(y), hyper=pc), 'poisson', data=epil",
        0.554,
    ),
    "Weibull": ("inla.surv(years / 10, death) ~ trt + age + log(bili), 'weibullsurv', data=first", 0.463),
    "coxph": (
        "inla.surv(years, death) ~ trt + age + log(bili), 'coxph', data=first, "
        "control.hazard=list(scale.model=TRUE, hyper=pc)",
        0.508,
    ),
}


def calls():
    """Seconds from the call to the tables of all parameters and nodes, and the criteria."""
    pbc, pc = ji.datasets.pbcseq(), {"prec": {"prior": "pc.prec", "param": [1, 0.01]}}
    variables = {"pbc": pbc, "first": pbc.drop_duplicates("id"), "epil": ji.datasets.epil(), "pc": pc}
    variables["scores"], rows = ji.datasets.simulated("beta"), {}
    for name, (call, recorded) in CALLS.items():

        def work(name=name, call=call):
            result = rinla.run(f"inla({call})", variables, progress=False)
            tables = result.summary_fixed, result.summary_hyperpar, *result.summary_random.values()
            return tables if name == "coxph" else (*tables, result.dic, result.waic, result.cpo.cpo)

        work()
        rows[name] = {"seconds": seconds(work, 5), "R-INLA (recorded)": recorded}
    return pd.DataFrame(rows).T


def stack(data):
    def halves(first=np.nan, second=np.nan):
        return np.concatenate([np.broadcast_to(own, len(data)) for own in (first, second)])

    t, i, n = data["t"], data["id"], data["id"].max()
    columns = {"Y": [halves(data["y1"]), halves(second=data["y2"])], "t": halves(t, t), "t1": halves(t)}
    columns |= dict.fromkeys(["a1", "k1"], halves(1)) | dict.fromkeys(["a2", "ac", "kc"], halves(second=1))
    columns |= {"t2": halves(second=t), "b0": halves(i, i + 2 * n), "b1": halves(i + n, i + 3 * n)}
    for j in (0, 1):
        columns |= {f"u{j}": halves(i + j * n)} | dict.fromkeys([f"v{j}", f"c{j}"], halves(second=i + j * n))
    return columns, {"N": n, "wide": {"prec": {"initial": np.log(0.001), "fixed": True}}}


def compare(model, family, subjects):
    """From the call to the tables of the parameters, with the same priors."""
    data, (stacked, one_line) = cohort(subjects, 12, SDS), MODELS[model]
    data = data if family == "gaussian" else with_family(data, family)
    columns, env = stack(data)
    options = {"family": {"y2": family}, "default_priors": "rinla", "priors": {"*~Intercept": "normal(0, 31.6228)"}}

    def by_hand():
        result = rinla.inla(stacked, ["gaussian", family], data=columns, env=env, progress=False)
        return result.summary_fixed, result.summary_hyperpar

    def in_one_line():
        return ji.fit(one_line, data, progress=False, **options).summary()

    found, wanted = by_hand()[0].loc["t2"], in_one_line().loc["y2~t"]
    times = {"stacked": seconds(by_hand, 5), "one line": seconds(in_one_line, 5)}
    gap = abs(found["mean"] - wanted["mean"]) / wanted["sd"]
    return times | {"ratio": times["stacked"] / times["one line"], "gap in a slope, in sds": gap}


if __name__ == "__main__":
    print(calls().round(3).to_string(), end="\n\n")
    sizes = [("gaussian", 65), ("gaussian", 650), ("gaussian", 6500), ("beta", 65), ("beta", 650)]
    rows = {(model, *size): compare(model, *size) for model in MODELS for size in sizes}
    print(pd.DataFrame(rows).T.rename_axis(["model", "family", "subjects"]).round(3).to_string())
