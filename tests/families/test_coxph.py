"""Proportional hazards with a stepped baseline, against integrals, a Poisson fit and refits."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import jointinla as ji
from jointinla.model.families.steps import Stepped
from jointinla.model.families.survival import records

PBC = ji.datasets.pbcseq()
FIRST = PBC.drop_duplicates("id").reset_index(drop=True)
FEW = FIRST[:80]
CUTS = np.array([0, 2, 4, 6, 8, 15.0])
FAMILY = ji.Coxph(cutpoints=CUTS)


def exposures(time):
    return np.clip(np.asarray(time)[:, None] - CUTS[:-1], 0, np.diff(CUTS))


def log_densities(data, nodes):
    """And the log survival, for draws of the intercept, the slope on log(bili) and the baseline."""
    eta = nodes[0] + np.outer(np.log(data["bili"]), nodes[1])
    survival = -np.exp(eta) * (exposures(data["years"]) @ np.exp(nodes[2:]))
    return data[["death"]].to_numpy() * (eta + nodes[1 + np.searchsorted(CUTS, data["years"])]) + survival, survival


@pytest.fixture(scope="module")
def fit():
    return ji.fit("Surv(years, death) ~ log(bili)", FEW, family=FAMILY)


@pytest.fixture(scope="module")
def nodes(fit):
    return fit.draw_latent(20_000, np.random.default_rng(1)).nodes


def test_the_law_of_a_time():
    family, heights, eta = Stepped(cutpoints=(0, 1, 3, 4)), [0.5, -1.0, 0.2], -0.8
    grid = np.linspace(0, 60, 120_001)[1:]
    density = np.exp(family.log_density(records(grid).T, eta, *heights))
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    np.testing.assert_allclose(family.cdf(records(grid).T, eta, *heights)[1], below, atol=1e-3)
    np.testing.assert_allclose((density / (1 - below))[[999, 3999, 9999]], np.exp(np.add(eta, heights)), 5e-3)
    mean = np.trapezoid(grid * density, grid)
    moments = family.mean(eta, *heights), family.variance(0, eta, *heights)
    assert moments == pytest.approx((mean, np.trapezoid((grid - mean) ** 2 * density, grid)), 1e-3)
    late = family.sample(records(np.full(3000, 9.0), entry=2), np.full(3000, eta), heights, np.random.default_rng(0))
    assert stats.kstest(np.interp(late[:, 0], grid, 1 - below) / (1 - below[3999]), "uniform").pvalue > 0.01


def test_it_is_the_poisson_model_of_the_pieces():
    row, interval = np.nonzero(exposure := exposures(FEW["years"]))
    pieces = FEW.iloc[row].assign(start=CUTS[interval], exposure=exposure[row, interval])
    pieces["y"] = pieces["death"] * (pieces["years"] <= CUTS[interval + 1])
    options = {"priors": {"y~*": "normal(0, 5)", "sd(*)": "exponential(2)"}, "default_priors": "rinla"}
    walk = "f(start, model='rw1', values=cuts) + offset(log(exposure))"
    counts = ji.fit(f"y ~ log(bili) + {walk}", pieces, family="poisson", env={"cuts": CUTS}, **options)
    times = ji.fit("y: Surv(years, death) ~ log(bili)", FEW, family=FAMILY, **options)
    for found, wanted in [(times.summary(), counts.summary()), (times.random, counts.random)]:
        assert (
            abs((found[["mean", "sd"]].to_numpy() - wanted[["mean", "sd"]]) / wanted[["sd"]].to_numpy()).max().max()
            < 0.05
        )
    constant = pieces["y"] @ np.log(pieces["exposure"])
    assert times.posterior.log_evidence == pytest.approx(counts.posterior.log_evidence - constant, abs=0.05)


def test_criteria_count_records(fit, nodes):
    logs, survival = log_densities(FEW, nodes)
    weights, table, criteria = special.softmax(-logs, axis=1), fit.loo(), fit.criteria().loc["total"]
    assert table["row"].tolist() == list(range(80))
    np.testing.assert_allclose(table["cpo"], np.sum(weights * np.exp(logs), axis=1), 0.08)
    np.testing.assert_allclose(table["pit"], 1 - FEW["death"] * np.sum(weights * np.exp(survival), axis=1), atol=0.02)
    plugged = log_densities(FEW, nodes.mean(axis=1, keepdims=True))[0].sum()
    assert criteria["dic"] == pytest.approx(2 * plugged - 4 * logs.mean(axis=1).sum(), abs=0.3)
    waic = -2 * np.sum(np.log(np.exp(logs).mean(axis=1)) - logs.var(axis=1))
    assert criteria["waic"] == pytest.approx(waic, abs=0.5)
    np.testing.assert_allclose(fit.loo(by="id")["log_density"], table["log_cpo"], atol=0.02)
    both = ji.compare({"steps": fit, "flat": ji.fit("Surv(years, death) ~ log(bili)", FEW, family="exponential")})
    assert both["d_waic"].max() < 10


def test_predictions_against_posterior_draws(fit, nodes):
    eta, rng = nodes[0] + nodes[1] * np.log(6), np.random.default_rng(0)
    waits = rng.exponential(np.exp(-eta - nodes[2:]))
    waits[:-1][waits[:-1] > np.diff(CUTS)[:-1, None]] = np.inf
    for kind, values in {"link": eta, "observation": (CUTS[:-1, None] + waits).min(axis=0)}.items():
        expected = [values.mean(), values.std(), *np.quantile(values, [0.025, 0.5, 0.975])]
        found = fit.predict({"bili": [6.0]}, kind=kind).iloc[0, -5:].tolist()
        assert found == pytest.approx(expected, abs=0.12 * values.std())
    assert fit.predict({"bili": [6.0]})["mean"].item() == pytest.approx(values.mean(), rel=0.03)
    assert fit.residuals("quantile").std().item() == pytest.approx(1, abs=0.2)
    below = 1 - np.exp(log_densities(FEW, nodes)[1]).mean(axis=1)
    assert abs((fit.simulate(500, seed=0).to_numpy() < FEW[["years"]].to_numpy()).mean(axis=1) - below).max() < 0.09


def test_units_and_long_tables_change_nothing():
    years = ji.fit("y: Surv(years, death) ~ age", FIRST, family="coxph")
    long = PBC.sample(frac=1, random_state=0)
    seconds = ji.fit("y: Surv(3e7 * years, death) ~ age", long, family="coxph", time="year", subject="id")
    np.testing.assert_allclose(*(own.summary()[["mean", "sd"]][1:] for own in (years, seconds)), rtol=0.02)
    shift = np.log(3e7) * FIRST["death"].sum()
    assert years.posterior.log_evidence == pytest.approx(seconds.posterior.log_evidence + shift, abs=0.02)


def test_a_shared_effect_and_a_falling_hazard_are_recovered():
    rng = np.random.default_rng(5)
    effect, arm, entry = rng.normal(0, 0.8, 400), rng.integers(0, 2, 400), rng.uniform(0, 0.3, 400)
    time = (entry**0.6 + rng.exponential(size=400) * np.exp(1 - 0.7 * arm - effect)) ** (1 / 0.6)
    ends = pd.DataFrame({"id": range(400), "arm": arm, "a": entry, "b": time.clip(max=8), "e": time < 8})
    ends.loc[399, ["b", "e"]] = entry[399], False
    visits = pd.DataFrame({"id": np.arange(1200) // 3, "x": rng.normal(effect.repeat(3), 0.5)})
    formula = "x ~ f(id, name='u'); event: Surv(a, b, e) ~ arm + f(id, copy='u', scaled=True)"
    fit = ji.fit(formula, {"x": visits, "event": ends}, family={"event": "coxph"})
    own = fit.summary().loc[["event~arm", "scale(event~u)", "sd(x~Intercept|id)"]]
    assert (abs(own["mean"] - [0.7, 1, 0.8]) < 3 * own["sd"]).all()
    baseline = fit.random.query("group == 'baseline'")["mean"].to_numpy()
    assert baseline[0] - baseline[-5:].mean() == pytest.approx(0.4 * np.log(6.7 / 0.35), abs=0.6)
    table = fit.loo(outcome="event")
    np.testing.assert_allclose(table["log_cpo"], fit.loo(by="id", outcome="event")["log_density"], atol=0.05)
    assert table["cpo"].iloc[-1] == pytest.approx(1)
    assert stats.kstest(table["uniform_pit"], "uniform").pvalue > 0.01
    assert fit.criteria().loc["x", "waic"] == pytest.approx(fit.loo(outcome="x")["waic"].sum())


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("years, death", {"intervals": 1}, "from 2 to 1000"),
        ("years, death", {"intervals": 2.5}, "from 2 to 1000"),
        ("years, death", {"cutpoints": [0, 3, 2]}, "times that rise"),
        ("years, death", {"cutpoints": "0, 3"}, "times that rise"),
        ("years, death", {"cutpoints": [0, 1, 20], "intervals": 2}, "not both"),
        ("years, death", {"cutpoints": [0, 1, 2]}, "Outcome 'years': Follow-up runs"),
        ("years, death, type='left'", {}, "For other censoring"),
    ],
)
def test_bad_input_is_refused(response, options, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        ji.build(f"Surv({response}) ~ age", FEW, family=ji.Coxph(**options))
