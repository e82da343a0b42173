"""Sample posteriors under the "auto" priors with NumPyro's NUTS, and store their summaries as test data.

    pip install numpyro pandas
    python benchmarks/make_references.py [CASE ...]

Nothing here imports jointinla: the likelihood and the priors are written again from docs/priors.md.
"""

import sys
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from cohorts import cohort, joint_formula
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from references import ROOT, STORE, save

MIXED = "c(x, y) ~ t + f(id, ~ 1 + t)"
SCALED = 'x ~ t + f(id, ~ 1 + t); y ~ t + f(id, ~ 1 + t) + f(copy="x", scaled=True)'
SIMULATED = {
    "zero_slope": lambda: cohort(100, 6, [1, 0.3, 0.8, 0], seed=1),
    "five_outcomes": lambda: cohort(300, 7, [1, 0.3, 0.8, 0.2, 1.2, 0.25, 0.6, 0.15, 1, 0.4], seed=2),
}
CASES = {  # data, formula, draws per chain
    "auto_jmm_small": ("sim_jmm_small", MIXED, 10_000),
    "auto_jsm_small": ("sim_jsm_small", SCALED, 10_000),
    "auto_zero_slope": ("zero_slope", joint_formula(2), 10_000),
    "auto_five_outcomes": ("five_outcomes", joint_formula(5), 2_500),
}


def load(name):
    if name not in SIMULATED:
        return pd.read_csv(ROOT / "jointinla" / "datasets" / f"{name}.csv")
    SIMULATED[name]().to_csv(STORE / f"{name}.csv", index=False)
    return pd.read_csv(STORE / f"{name}.csv")


def statistics(data, outcomes):
    """Per subject and outcome, the cross products of (1, t, y); per outcome, what the priors scale with."""
    subject, _ = pd.factorize(data["id"])
    gram = np.zeros((subject.max() + 1, len(outcomes), 3, 3))
    facts = []
    for k, name in enumerate(outcomes):
        seen = data[name].notna().to_numpy()
        t, y = data["t"].to_numpy()[seen], data[name].to_numpy()[seen]
        rows = np.column_stack([np.ones_like(t), t, y])
        np.add.at(gram[:, k], subject[seen], rows[:, :, None] * rows[:, None, :])
        facts.append([y.mean(), y.std(), t.mean(), t.std() / np.sqrt(np.mean(t**2)), t.std()])
    return gram, np.array(facts).T


def half_t(name, scale):
    value = numpyro.sample(name, dist.ImproperUniform(dist.constraints.positive, (), scale.shape))
    numpyro.factor(f"{name} prior", dist.StudentT(3, 0, scale).log_prob(value).sum())
    return value


def model(gram, facts, scaled):
    mean_y, sd_y, mean_t, *spreads = facts
    m = len(mean_y)
    sigma = half_t("sigma", 2.5 * sd_y)
    sd = half_t("sd", (2.5 * sd_y[:, None] / np.column_stack(spreads)).ravel())
    level = mean_y + sd_y * numpyro.sample("level", dist.Normal(jnp.zeros(m), 10))
    slope = sd_y / spreads[1] * numpyro.sample("slope", dist.Normal(jnp.zeros(m), 10))
    if scaled:
        factor = numpyro.sample("factor", dist.Normal(0, 5 * sd_y[1] / sd_y[0]))
        root = jax.scipy.linalg.block_diag(*numpyro.sample("roots", dist.LKJCholesky(2, 1.0).expand([2])))
        mixing = jnp.eye(2).at[1, 0].set(factor)
    else:
        root, mixing = numpyro.sample("root", dist.LKJCholesky(2 * m, 1.0)), jnp.eye(m)
    numpyro.deterministic("cor", root @ root.T)
    total = jnp.column_stack([level - (mixing @ slope) * mean_t, mixing @ slope])
    numpyro.deterministic("beta", jnp.linalg.solve(mixing, total))
    loadings = (jnp.kron(mixing, jnp.eye(2)) @ (sd[:, None] * root)).reshape(m, 2, -1)
    numpyro.factor("y", log_likelihood(gram, total, loadings, sigma))


def log_likelihood(gram, beta, loadings, sigma):
    """The density of the responses with the random effects integrated out, by Woodbury's identity."""
    weighted = gram / sigma[:, None, None] ** 2
    residual = jnp.column_stack([-beta, jnp.ones(len(beta))])
    inner = jnp.einsum("kai,skab,kbj->sij", loadings, weighted[..., :2, :2], loadings) + jnp.eye(loadings.shape[2])
    score = jnp.einsum("kai,skab,kb->si", loadings, weighted[..., :2, :], residual)
    root = jnp.linalg.cholesky(inner)
    explained = jax.scipy.linalg.solve_triangular(root, score[..., None], lower=True)
    squares = jnp.einsum("ka,skab,kb->", residual, weighted, residual) - jnp.sum(explained**2)
    log_det = jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum() + gram[..., 0, 0].sum(0) @ jnp.log(sigma)
    return -0.5 * squares - log_det


def labelled(draws, outcomes, scaled):
    effects = [f"{outcome}~{term}" for outcome in outcomes for term in ("Intercept", "t")]
    named = {effect: draws["beta"][..., j // 2, j % 2] for j, effect in enumerate(effects)}
    named |= {f"sigma({outcome})": draws["sigma"][..., k] for k, outcome in enumerate(outcomes)}
    named |= {f"sd({effect}|id)": draws["sd"][..., j] for j, effect in enumerate(effects)}
    pairs = [(0, 1), (2, 3)] if scaled else combinations(range(len(effects)), 2)
    named |= {f"cor({effects[i]},{effects[j]}|id)": draws["cor"][..., i, j] for i, j in pairs}
    return named | ({"scale(y~x)": draws["factor"]} if scaled else {})


def summarise(draws):
    draws = np.asarray(draws)
    values = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.5, 0.975])]
    values += [effective_sample_size(draws), split_gelman_rubin(draws)]
    names = ["mean", "sd", "q025", "q50", "q975", "ess", "rhat"]
    return {name: float(f"{value:.6g}") for name, value in zip(names, values, strict=True)}


def run(name):
    source, formula, length = CASES[name]
    data, scaled = load(source), formula == SCALED
    outcomes = list(data.columns[2:])
    start = numpyro.infer.init_to_uniform(radius=0.3)
    kernel = numpyro.infer.NUTS(model, dense_mass=True, target_accept_prob=0.95, init_strategy=start)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=1000, num_samples=length, num_chains=4, progress_bar=False,
                              chain_method="sequential")  # fmt: skip
    mcmc.run(jax.random.key(0), *statistics(data, outcomes), scaled)
    draws = labelled(mcmc.get_samples(group_by_chain=True), outcomes, scaled)
    posterior = {label: summarise(values) for label, values in draws.items()}
    divergences = int(mcmc.get_extra_fields()["diverging"].sum())
    save(name, posterior, data=source, formula=formula, options={}, divergences=divergences)
    print(name, "divergences:", divergences, "least ESS:", min(row["ess"] for row in posterior.values()))


if __name__ == "__main__":
    numpyro.enable_x64()
    for case_name in sys.argv[1:] or CASES:
        run(case_name)
