"""Draw association.png: how albumin goes with bilirubin over time, under two joint models."""

from pathlib import Path

import matplotlib.pyplot as plt

import jointinla as ji

pbc = ji.datasets.pbcseq()
formulas = {
    "Joint mixed": "c(log(bili), albumin) ~ year + f(id, ~ 1 + year)",
    "Joint scaled": """
        log(bili) ~ year + f(id, ~ 1 + year)
        albumin ~ year + f(id, ~ 1 + year) + f(copy="bili", scaled=True)
    """,
}
fits = {name: ji.fit(formula, pbc, time="year") for name, formula in formulas.items()}

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.1), layout="constrained")
ji.plot.path(fits["Joint mixed"], 2, "albumin", ax=left)
ji.plot.association(fits, "albumin", "bili", ax=right)
for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=150)
