"""How does albumin relate to bilirubin over time? Two joint models of the Mayo Clinic's PBC trial answer."""

import jointinla as ji

MODELS = {
    "Joint mixed model": "c(log(bili), albumin) ~ year + f(id, ~ 1 + year)",
    "Joint scaled model": """
        log(bili) ~ year + f(id, ~ 1 + year)
        albumin ~ year + f(id, ~ 1 + year) + f(copy="bili", scaled=True)
    """,
}

pbc = ji.datasets.pbcseq()
print(f"{len(pbc):,} visits of {pbc['id'].nunique()} patients.")
print("Each table is the change in albumin (g/dl) per unit of log(bilirubin), with its 95% credible interval.")

for title, formula in MODELS.items():
    fit = ji.fit(formula, pbc, time="year")
    print(f"\n{title}")
    print(fit.association("albumin", "bili", at=[0, 2, 5, 10]).round(3))
