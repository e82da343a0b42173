"""The simulation study in chapter 4 of Degan's thesis: python benchmarks/thesis.py [data sets] [checkpoint folder]

It prints the tables of docs/benchmarks.md, and draws docs/thesis.png.
"""

import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

import jointinla as ji

SUBJECTS, VISITS, SEEN = 65, 12, (0.72, 0.55)
TIMES = [3, 5, 10, 15, 20, 25]
SCORED = 100  # data sets that also get their criteria, which take as long as a fit
MODELS = {
    "mixed": "y ~ x + t + f(id, ~ 1 + t)",
    "jmm": "c(x, y) ~ t + f(id, ~ 1 + t)",
    "jsm": 'x ~ t + f(id, ~ 1 + t); y ~ t + f(id, ~ 1 + t) + f(copy="x", scaled=True)',
}


class Scenario(NamedTuple):
    """With any copy folded in: the intercepts and slopes of x and then y."""

    means: np.ndarray
    covariance: np.ndarray
    sigmas: tuple

    def association(self, t):
        line = np.array([1, t])
        return line @ self.covariance[:2, 2:] @ line / (line @ self.covariance[:2, :2] @ line + self.sigmas[0] ** 2)

    def simulate(self, rng):
        t = np.sort(rng.uniform(3, 27, (SUBJECTS, VISITS)))
        lines = rng.multivariate_normal(self.means, self.covariance, SUBJECTS, method="cholesky").T[..., None]
        data = {"id": np.repeat(np.arange(SUBJECTS), VISITS), "t": t.ravel()}
        for name, level, slope, sigma, seen in zip("xy", lines[::2], lines[1::2], self.sigmas, SEEN, strict=True):
            values = level + slope * t + rng.normal(0, sigma, t.shape)
            data[name] = np.where(rng.random(t.shape) < seen, values, np.nan).ravel()
        return pd.DataFrame(data)


def both_kinds(size, means, of_x, of_y, across, factor, sigmas):
    apart, copy = block_diag(of_x, of_y), np.kron([[1, 0], [factor, 1]], np.eye(2))
    mixed = apart + np.kron([[0, 1], [0, 0]], across) + np.kron([[0, 0], [1, 0]], np.transpose(across))
    return {
        f"jmm_{size}": Scenario(np.array(means), mixed, sigmas),
        f"jsm_{size}": Scenario(np.array(means), copy @ apart @ copy.T, sigmas),
    }


SCENARIOS = both_kinds(
    "large", [5, 1, 6, 2.2], [[2, 1.5], [1.5, 3]], [[3, 2.5], [2.5, 4]], [[1.75, 1.6], [2, 2.5]], 1.2, (0.5, 0.5)
) | both_kinds(
    "small",
    [10.086, -0.128, 53.24, -1.974],
    [[0.14, -0.013], [-0.013, 0.017]],
    [[0.12, -0.006], [-0.006, 0.34]],
    [[0.012, -0.108], [-0.0005, 0.021]],
    1.3,
    (0.32, 3.58),
)


def data_sets(scenario, count):
    return [
        SCENARIOS[scenario].simulate(np.random.default_rng([list(SCENARIOS).index(scenario), j])) for j in range(count)
    ]


def estimates(scenario, model, priors, count, folder=None):
    """The association at each time, and the criteria."""
    options = {"missing": "drop"} if model == "mixed" else {"association": ("y", "x"), "at": TIMES}
    options |= {"time": "t", "default_priors": priors, "progress": False}
    tables, parts = data_sets(scenario, count), []
    for first, own in ((0, tables[:SCORED]), (SCORED, tables[SCORED:])):
        if own:
            kept = folder and Path(folder, f"{scenario}-{model}-{priors}-{first}")
            table = ji.fit_many(MODELS[model], own, criteria=not first, checkpoint=kept, **options)
            parts.append(table.assign(data=table["data"] + first))
    table = pd.concat(parts, ignore_index=True)
    if model == "mixed":  # its one coefficient stands for every time
        slopes = table[table["parameter"] == "y~x"]
        table = pd.concat([table, *(slopes.assign(kind="association", time=t) for t in TIMES)], ignore_index=True)
    return table.assign(scenario=scenario, model=model, priors=priors)


def accuracy(table):
    rows = table[table["kind"] == "association"]
    truth = {(name, t): own.association(t) for name, own in SCENARIOS.items() for t in TIMES}
    rows = rows.assign(truth=[truth[key] for key in zip(rows["scenario"], rows["time"], strict=True)])
    rows = rows.assign(bias=rows["mean"] - rows["truth"], covered=rows["truth"].between(rows["q025"], rows["q975"]))
    return rows.groupby(["scenario", "model", "priors", "time"], sort=False)[["truth", "bias", "covered"]].mean()


def draw(found, path):
    from matplotlib import pyplot

    from jointinla.plot import canvas

    figure, axes = pyplot.subplots(2, 4, figsize=(11, 5), sharex=True, layout="constrained")
    for scenario, (above, below) in zip(SCENARIOS, axes.T, strict=True):
        for (j, model), priors in product(enumerate(MODELS), ("auto", "rinla")):
            own = found.sort_index().xs((scenario, model, priors))
            style = {"color": canvas.COLOURS[j], "linestyle": "-" if priors == "auto" else "--"}
            above.plot(own.index, own["truth"] + own["bias"], label=f"{model}, {priors}", **style)
            below.plot(own.index, 100 * own["covered"], **style)
        above.plot(own.index, own["truth"], "k.", label="truth")
        above.set_title(scenario)
        below.axhspan(92, 98, color="0.92", zorder=0)
        below.set(xlabel="time", ylim=(-3, 103))
    axes[0, 0].set_ylabel("mean estimate")
    axes[1, 0].set_ylabel("intervals that cover, %")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    count, folder = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2] if sys.argv[2:] else None
    cells = product(("auto", "rinla"), SCENARIOS, MODELS)
    table = pd.concat(estimates(scenario, model, priors, count, folder) for priors, scenario, model in cells)
    fits = table.drop_duplicates(["scenario", "model", "priors", "data"])
    print(f"{(fits['status'] != 'ok').sum()} of {len(fits):,} fits failed.")
    found = accuracy(table.reset_index(drop=True))
    print(found.unstack().loc[:, (slice(None), [5, 15, 25])].round(3).to_string())
    criteria = table[table["parameter"].isin(["mlik(total)", "dic(y)", "waic(y)", "cpo(y)"])]
    print(criteria.pivot_table("mean", ["scenario", "priors", "model"], "parameter").round(1).to_string())
    draw(found, Path(__file__).parents[1] / "docs" / "thesis.png")
