"""Experiment 4.1 of Sauter and Held (2016): the error of INLA as more subjects have a constant binary response.

Prints the largest errors in exact posterior sds, and draws docs/sauter_held.png, for which it needs matplotlib.
"""

import exact
import numpy as np
import pandas as pd
import references
from scipy.special import expit

import jointinla as ji

FORMULA = "y ~ trt * t + f(id)"
LABELS = ["y~Intercept", "y~trt", "y~t", "y~trt:t", "sd(y~Intercept|id)"]
PERCENTS = range(5, 80, 5)
ENGINES = {
    "Gaussian": ji.INLA(correct=False, strategy="gaussian"),
    "simplified Laplace": ji.INLA(correct=False, strategy="simplified_laplace"),
    "Laplace": ji.INLA(correct=False, strategy="laplace"),
    "default": ji.INLA(),
}
STYLES = [("#999999", "v:"), ("#E69F00", "s--"), ("#D55E00", "^-."), ("#0072B2", "o-")]


def trial(percent, subjects=300, visits=7, seed=0):
    """Every subject is drawn until their response varies. Then the first `percent` of them are set to zero."""
    rng = np.random.default_rng(seed)
    trt, t = np.arange(subjects) % 2, np.linspace(-4.5, 4.5, visits)
    y = np.zeros((subjects, visits), int)
    while (constant := np.ptp(y, axis=1) == 0).any():
        eta = 0.8 * np.outer(1 - trt, t) + rng.normal(0, 2, (subjects, 1))
        y[constant] = (rng.random(y.shape) < expit(eta))[constant]
    y[: subjects * percent // 100] = 0
    subject = np.repeat(np.arange(subjects), visits)
    return pd.DataFrame({"id": subject, "trt": trt[subject], "t": np.tile(t, subjects), "y": y.ravel()})


def truth(data, **options):
    design = np.column_stack([np.ones(len(data)), data["trt"], data["t"], data["trt"] * data["t"]])
    return exact.posterior(data["y"], design, data["id"], LABELS, **options)


def fit(data, engine="inla"):
    return ji.fit(FORMULA, data, family="bernoulli", priors=exact.TOENAIL_PRIORS, engine=engine, progress=False)


def experiment():
    """By part and engine, the largest error of a mean; and all of the default's largest errors."""
    means, default = {}, {}
    for percent in PERCENTS:
        data = trial(percent)
        known, fits = truth(data), {name: fit(data, engine) for name, engine in ENGINES.items()}
        means[percent] = {
            (part, name): references.errors(own.summary(), known.summary.iloc[rows])["mean"]
            for part, rows in {"Worst fixed effect": slice(-1), "Random intercept's sd": slice(-1, None)}.items()
            for name, own in fits.items()
        }
        errors = {
            "Parameters": references.errors(fits["default"].summary(), known.summary),
            "Random effects": references.errors(fits["default"].random, known.random),
        }
        default[percent] = pd.concat(errors)
    return (pd.DataFrame(table).T.rename_axis("% constant") for table in (means, default))


def draw(means):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3.1), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for panel, part in zip(axes, means.columns.unique(0), strict=True):
        panel.axhspan(0, references.TOLERANCES["mean"], color="0.92", linewidth=0)
        for (name, errors), (colour, style) in zip(means[part].items(), STYLES, strict=True):
            label = "jointinla's default" if name == "default" else f"INLA, {name}"
            panel.plot(errors, style, color=colour, label=label, markersize=3.5, linewidth=1.2, clip_on=False)
        panel.set(title=part, xlabel="Subjects with a constant response (%)", xticks=PERCENTS[::2])
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set(ylabel="Error of the mean (posterior sds)", ylim=(0, None))
    axes[1].legend(frameon=False, fontsize=9)
    figure.savefig(references.ROOT / "docs" / "sauter_held.png", dpi=150)


if __name__ == "__main__":
    means, default = experiment()
    print(f"The largest error of a mean\n{means.round(2).to_string()}\n")
    print(f"The default's largest errors\n{default.round(3).to_string()}")
    draw(means)
