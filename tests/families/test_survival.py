"""Survival families against SciPy's laws, and `Surv()` in formulas."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji
from jointinla.algebra import symbols
from jointinla.algebra.simd import tape
from jointinla.compiler.intervals import cut
from jointinla.model.families import LognormalSurvival
from jointinla.model.families.survival import records

LAWS = [
    (ji.Exponential(), [], lambda eta: stats.expon(scale=np.exp(-eta))),
    (ji.Weibull(), [2.5], lambda eta, shape: stats.weibull_min(shape, scale=np.exp(-eta / shape))),
    (ji.Weibull(variant=1), [0.4], lambda eta, shape: stats.weibull_min(shape, scale=np.exp(-eta))),
    (ji.Loglogistic(), [3.0], lambda eta, shape: stats.fisk(shape, scale=np.exp(eta / shape))),
    (ji.Loglogistic(variant=1), [2.2], lambda eta, shape: stats.fisk(shape, scale=np.exp(-eta))),
    (LognormalSurvival(), [0.7], lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta))),
]
RECORDS = np.vstack(
    [records(np.full(4, time), np.arange(4), 1.4 * time, entry) for time in (0.3, 2) for entry in (0, 0.2)]
    + [records(np.zeros(2), np.array([0, 3]), 0.8)]
)
PBC = ji.datasets.pbcseq()
FIRST = PBC.drop_duplicates("id")


def limits(y, law):
    """The chances, given entry, of an event before the earliest and the latest time that a record allows."""
    time, status, until, entry = y.T
    ends = np.where(status == 2, entry, time), np.select([status == 0, status == 3], [np.inf, until], time)
    return [1 - law.sf(end) / law.sf(entry) for end in ends]


def log_likelihood(y, law):
    (low, high), seen = limits(y, law), y[:, 1] == 1
    return np.log(np.where(seen, law.pdf(np.where(seen, y[:, 0], 1)) / law.sf(y[:, 3]), high - low))


@pytest.mark.parametrize(("family", "parameters", "law"), LAWS)
def test_every_kind_of_record(family, parameters, law):
    family, law = family.adapted(RECORDS), law(0.4, *parameters)
    eta = 0.4 + family.pivot * sum(parameters)
    found, compiled = np.full((2, len(RECORDS)), np.nan)
    for rows, density in family.cases(RECORDS):
        found[rows] = density(RECORDS[rows].T, eta, *parameters)
        y = [symbols.variable(j) for j in range(4)]
        result = symbols.symbol(density(y, *map(symbols.symbol, [eta, *parameters])))
        compiled[rows] = tape.Function(y, [result])(RECORDS[rows].T)[0]
    assert found == pytest.approx(log_likelihood(RECORDS, law))
    assert compiled == pytest.approx(found, abs=1e-7)
    np.testing.assert_allclose(family.cdf(RECORDS.T, eta, *parameters), limits(RECORDS, law))
    assert (family.mean(eta, *parameters), family.variance(0, eta, *parameters)) == pytest.approx(law.stats())
    y = records(np.ones(2000), entry=0.8)
    draws = family.sample(y, np.full(2000, eta), parameters, np.random.default_rng(0))[:, 0]
    assert stats.kstest(law.sf(draws) / law.sf(0.8), "uniform").pvalue > 0.001


@pytest.mark.parametrize("engine", [ji.INLA(), ji.INLA(solver="sparse")])
def test_a_posterior_from_censored_times_against_a_grid(engine):
    rng = np.random.default_rng(1)
    time, status = stats.weibull_min(1.5, scale=4).rvs(60, rng), rng.integers(0, 4, 60)
    time, until = np.select([status == 1, status == 2], [time, 1.3 * time], 0.7 * time), 1.2 * time
    data, y = {"t": time, "u": until, "e": status}, records(time, status, until)
    eta, shape = np.meshgrid(np.linspace(-5.5, -0.5, 120), np.linspace(0.6, 3.5, 120))
    with np.errstate(all="ignore"):
        logs = log_likelihood(y, LAWS[1][2](eta[..., None], shape[..., None])).sum(axis=2)
    logs = np.nan_to_num(logs, nan=-np.inf) + stats.norm.logpdf(eta, 0, 5) + stats.lognorm(1.5).logpdf(shape)
    formula, priors = "Surv(t, u, e, type='interval') ~ 1", {"t~Intercept": "normal(0, 5)"}
    fit = ji.fit(formula, data, family="weibull", priors=priors, engine=engine)
    for (_, row), values in zip(fit.summary().iterrows(), [eta, shape], strict=True):
        mean = np.sum(special.softmax(logs) * values)
        sd = np.sqrt(np.sum(special.softmax(logs) * (values - mean) ** 2))
        assert [row["mean"], row["sd"]] == pytest.approx([mean, sd], abs=0.05 * sd)
    assert fit.posterior.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(5 * 2.9 / 119**2), abs=0.05)


@pytest.mark.parametrize("family", ["weibull", "loglogistic", "lognormal", "exponential"])
def test_the_unit_of_time_changes_nothing(family):
    tables = [FIRST.assign(t=FIRST["years"] * unit) for unit in (1, 3e7)]
    years, seconds = (ji.fit("Surv(t, death) ~ age + log(bili)", own, family=family) for own in tables)
    np.testing.assert_allclose(*(own.summary()[["mean", "sd"]][1:] for own in (years, seconds)), rtol=1e-3)
    shift = np.log(3e7) * FIRST["death"].sum()
    assert years.posterior.log_evidence == pytest.approx(seconds.posterior.log_evidence + shift, abs=0.01)
    np.testing.assert_allclose(*(own.predict(FIRST[:3])["q50"] / k for own, k in [(years, 1), (seconds, 3e7)]), 1e-3)


def test_predictions_against_posterior_draws():
    fit = ji.fit("Surv(futime, death) ~ log(bili)", FIRST, family="weibull")
    draws, new = fit.sample(20_000, seed=0).to_numpy(), pd.DataFrame({"bili": [8.0]})
    eta = draws[:, 0] + draws[:, 1] * np.log(8)
    law = LAWS[1][2](eta, draws[:, 2])
    means = np.exp(-eta / draws[:, 2]) * special.gamma(1 + 1 / draws[:, 2])
    for kind, values in {"link": eta, "mean": means, "observation": law.rvs(random_state=0)}.items():
        expected = [values.mean(), values.std(), *np.quantile(values, [0.025, 0.5, 0.975])]
        assert fit.predict(new, kind=kind).iloc[0, -5:].tolist() == pytest.approx(expected, abs=0.1 * values.std())
    assert fit.residuals("quantile").std().item() == pytest.approx(1, abs=0.1)
    with pytest.raises(ji.ArgumentError, match="censoring"):
        fit.residuals("response")
    assert len(ji.compare({"a": fit, "b": ji.fit("Surv(futime, death) ~ 1", FIRST, family="lognormal")})) == 2


def test_frailty_is_recovered_after_late_entry():
    rng, group = np.random.default_rng(2), np.arange(1200) // 6
    x, entry = rng.normal(size=1200), rng.uniform(0, 50, 1200)
    eta = -8 + 0.5 * x + rng.normal(0, 0.6, 200)[group]
    time = (entry**1.7 + rng.exponential(size=1200) * np.exp(-eta)) ** (1 / 1.7)
    data = {"a": entry, "b": np.minimum(time, 200), "e": time < 200, "x": x, "g": group}
    summary = ji.fit("event: Surv(a, b, e) ~ x + f(g)", data, family="weibullsurv").summary()
    assert (abs(summary["mean"] - [-8, 0.5, 1.7, 0.6]) < 3 * summary["sd"]).all()


def test_the_forms_of_surv_agree():
    data = {"lo": [1, 2, np.nan, 3], "hi": [1, np.nan, 4, 5], "t": [1, 2, 4, 3], "e": [1, 0, 2, 3]}
    expected = records(np.array([1, 2, 4, 3]), np.array([1, 0, 2, 3]), np.array([0, 0, 0, 5]))
    for call in ("lo, hi, type='interval2'", "t, hi, e, type='interval'", "event=e, time=t, time2=hi, type='interval'"):
        model = ji.build(f"y: Surv({call}) ~ 1", data, family="weibull")
        np.testing.assert_array_equal(model.model.outcomes[0].response, expected)
    left = ji.build("Surv(t, e < 2, type='left') ~ 1", data, family="weibull")
    assert left.rows["status"].tolist() == [1, 1, 2, 2]
    again = left.simulate({"t~Intercept": 0, "shape(t)": 1}, seed=0)
    assert (again["t"] != data["t"]).all()


def test_a_record_that_a_long_table_repeats_counts_once():
    options = {"formula": "Surv(years, death) ~ age + trt", "family": "weibull"}
    long = ji.fit(data=PBC.sample(frac=1, random_state=0), time="year", subject="id", **options)
    assert long.model.outcomes["rows"].item() == 312
    np.testing.assert_allclose(*(own.summary()["mean"] for own in (long, ji.fit(data=FIRST, **options))), atol=2e-3)


def test_splitting_follow_up_changes_no_likelihood():
    pieces = cut(np.zeros(312), FIRST["years"].to_numpy(), FIRST["death"].to_numpy(), np.array([0, 2, 5, 20]))
    split = FIRST.iloc[pieces.row].assign(start=pieces.start, stop=pieces.stop, died=pieces.event)
    options = {"family": "loglogistic", "default_priors": "rinla", "time": "year", "subject": "id"}
    whole, parts = (
        ji.fit("Surv(years, death) ~ age", FIRST, **options),
        ji.fit("Surv(start, stop, died) ~ age", split, **options),
    )
    assert parts.posterior.log_evidence == pytest.approx(whole.posterior.log_evidence, abs=0.02)


def test_cutting_follow_up():
    entry, leave = np.array([0, 0.1 + 0.2, 0.5, 0]), np.array([0.1 + 0.2, 0.9, 0.5, 0.2])
    pieces = cut(entry, leave, np.array([1, 1, 0, 0]), np.array([0, 0.3, 0.6, 0.9]))
    assert [own.tolist() for own in (pieces.row, pieces.interval, pieces.event)] == [
        [0, 1, 1, 3],
        [0, 1, 2, 0],
        [1, 0, 1, 0],
    ]
    assert pieces.exposure == pytest.approx([0.3, 0.3, 0.3, 0.2])
    with pytest.raises(ji.DataError, match="Widen"):
        cut(entry, leave, np.zeros(4), np.array([0, 0.5]))
    with pytest.raises(ji.DataError, match="rows 3"):
        cut(entry, leave, np.ones(4), np.array([0, 1]))


LONG = {"time": "year", "subject": "id"}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(years, death) ~ bili", LONG, "'bili', which changes"),
        ("Surv(years, death) ~ f(stage)", LONG, "'stage', which changes"),
        ("bili ~ f(id); Surv(years, death) ~ trt", {}, "Pass time="),
        ("Surv(years, death) ~ trt", {"time": "year"}, "subject="),
        ("Surv(year + 1, death) ~ trt", LONG, "differ and overlap"),
        ("Surv(years, status) ~ trt", LONG, "Surv(time, status == 2)"),
        ("Surv(years, sex) ~ trt", LONG, "Name the event"),
        ("Surv(years - 1, death) ~ trt", LONG, "a time above 0"),
        ("Surv(years, years, death) ~ trt", LONG, "after any entry"),
        ("Surv(years, 0 * death) ~ trt", LONG, "is censored in its 312"),
        ("Surv(years, death, origin=1) ~ trt", LONG, "no argument 'origin'"),
        ("Surv(years, death, type='interval') ~ trt", LONG, "Write Surv(time, event)"),
        ("Surv(years, death) ~ trt", {"family": "poisson"}, "family of survival times"),
        ("bili ~ Surv(years, death)", {}, "a whole response"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, options, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        ji.build(formula, PBC, **{"family": "weibull"} | options)
