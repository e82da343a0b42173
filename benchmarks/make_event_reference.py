"""Sample three markers and a smooth hazard with NumPyro's NUTS, and store the summaries as test data.

    pip install numpyro pandas
    python benchmarks/make_event_reference.py

Nothing here imports jointinla: the model is written again from docs/survival.md.
"""

from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from make_references import summarise
from references import ROOT, save
from scipy.interpolate import BSpline

MARKERS = {"bili": "log(bili)", "albumin": "albumin", "protime": "log(protime)"}
FORMULA = (
    f"c({', '.join(MARKERS.values())}) ~ year + f(id, ~ 1 + year); event: Surv(years, death) ~ trt + "
    + " + ".join(f'f(copy="{name}", scaled=True)' for name in MARKERS)
)
PRIORS = {f"{name}~*": "normal(0, 10)" for name in [*MARKERS, "event"]}
PRIORS |= {"scale(*)": "normal(0, 10)", "sigma(*)": "exponential(1)", "sd(*)": "exponential(1)"}
POINTS = 32


def prepared():
    data = pd.read_csv(ROOT / "jointinla" / "datasets" / "pbcseq.csv")
    y = np.column_stack([np.log(data["bili"]), data["albumin"], np.log(data["protime"])])
    first, subject = data.drop_duplicates("id"), pd.factorize(data["id"])[0]
    end, died = first["years"].to_numpy(), first["death"].to_numpy()
    knots = np.pad([0, *np.quantile(end[died == 1], np.arange(1, 7) / 7), end.max()], 3, mode="edge")
    nodes, weights = np.polynomial.legendre.leggauss(POINTS)
    times = np.outer(end, np.append((nodes + 1) / 2, 1))
    basis = BSpline.design_matrix(times.ravel(), knots, 3).toarray().reshape(*times.shape, -1)
    return y, subject, data["year"].to_numpy(), first["trt"].to_numpy(), died, times, np.outer(end, weights / 2), basis


def model(y, subject, year, trt, died, times, weights, basis):
    size = basis.shape[-1]
    second = np.diff(np.eye(size), 2, axis=0)
    root = np.linalg.pinv(second)
    root /= np.exp(np.log(np.sum(root**2, axis=1)).mean() / 2)
    curve = numpyro.sample("walk", dist.Exponential(1)) * root @ numpyro.sample("z", dist.Normal().expand([size - 2]))
    rise = numpyro.sample("rise", dist.Normal(0, 10 * np.sqrt(2)))  # from the first coefficient to the last
    baseline = curve + (rise - curve[-1] + curve[0]) * np.linspace(-0.5, 0.5, size)

    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([6]))
    sd, sigma = (numpyro.sample(name, dist.Exponential(1).expand([n])) for name, n in (("sd", 6), ("sigma", 3)))
    lower = numpyro.sample("lower", dist.LKJCholesky(6, 1))
    b = numpyro.sample("b", dist.MultivariateNormal(beta, scale_tril=sd[:, None] * lower).expand([len(trt)]))
    numpyro.sample("y", dist.Normal(b[subject, ::2] + b[subject, 1::2] * year[:, None], sigma), obs=y)

    alpha, gamma = (numpyro.sample(name, dist.Normal(0, 10).expand([n])) for name, n in (("alpha", 3), ("gamma", 2)))
    eta = (gamma[0] + gamma[1] * trt + b[:, ::2] @ alpha)[:, None] + (b[:, 1::2] @ alpha)[:, None] * times
    eta += basis @ baseline
    numpyro.factor("event", died @ eta[:, -1] - jnp.sum(weights * jnp.exp(eta[:, :-1])))


def labelled(draws):
    effects = [f"{name}~{term}" for name in MARKERS for term in ("Intercept", "year")]
    correlation = draws["lower"] @ np.swapaxes(draws["lower"], -1, -2)
    names = {
        "beta": effects,
        "gamma": ["event~Intercept", "event~trt"],
        "sigma": [f"sigma({name})" for name in MARKERS],
        "alpha": [f"scale(event~{name})" for name in MARKERS],
        "sd": [f"sd({effect}|id)" for effect in effects],
    }
    found = {label: draws[key][..., j] for key, labels in names.items() for j, label in enumerate(labels)}
    found |= {f"cor({effects[i]},{effects[j]}|id)": correlation[..., i, j] for i, j in combinations(range(6), 2)}
    return found | {"sd(event~rw2|baseline)": draws["walk"]}


if __name__ == "__main__":
    numpyro.set_host_device_count(2)
    numpyro.enable_x64()
    start = numpyro.infer.init_to_uniform(radius=0.1)
    kernel = numpyro.infer.NUTS(
        model, dense_mass=[("alpha", "gamma", "rise")], target_accept_prob=0.97, init_strategy=start
    )
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=1500, num_samples=16_000, num_chains=2, progress_bar=False)
    mcmc.run(jax.random.key(0), *prepared())
    posterior = {label: summarise(own) for label, own in labelled(mcmc.get_samples(group_by_chain=True)).items()}
    divergences = int(mcmc.get_extra_fields()["diverging"].sum())
    options = {"time": "year", "priors": PRIORS}
    save("pbc_three_markers", posterior, data="pbcseq", formula=FORMULA, options=options, divergences=divergences)
    print("divergences:", divergences, "least ESS:", min(row["ess"] for row in posterior.values()))
