"""The door's tables against dense Gaussian algebra and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import jointinla as ji
from jointinla import rinla

GROUPS, ROWS, NOISE, SPREAD = 6, 30, 0.5, 0.8
LEVELS = [0.1, 0.5, 0.999]
MISSING = [3, 17]


def held(sd):
    return {"prec": {"initial": -2 * np.log(sd), "fixed": True}}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    group, x = np.arange(ROWS) % GROUPS, rng.normal(2, 1, ROWS)
    y = 1 + 0.5 * x + SPREAD * rng.standard_normal(GROUPS)[group] + NOISE * rng.standard_normal(ROWS)
    y[MISSING] = np.nan
    return pd.DataFrame({"y": y, "x": x, "id": group + 1})


class Dense:
    """With both precisions held, all is normal. The nodes are the groups, the intercept and the slope."""

    def __init__(self, data):
        self.design = np.column_stack([np.eye(GROUPS)[data.id - 1], np.ones(ROWS), data.x])
        self.seen, prior = data.y.notna().to_numpy(), np.diag([SPREAD**2] * GROUPS + [1000, 1000])
        rows, self.y = self.design[self.seen], data.y.dropna().to_numpy()
        self.covariance = linalg.inv(linalg.inv(prior) + rows.T @ rows / NOISE**2)
        self.mean = self.covariance @ rows.T @ self.y / NOISE**2
        self.of_y = rows @ prior @ rows.T + NOISE**2 * np.eye(len(rows))

    def assert_table(self, table, rows, tolerance):
        mean, sd = rows @ self.mean, np.sqrt(np.diag(rows @ self.covariance @ rows.T))
        wanted = np.column_stack([mean, sd, *(mean + sd * special.ndtri(level) for level in LEVELS), mean])
        found = table[["mean", "sd", "0.1quant", "0.5quant", "0.999quant", "mode"]].to_numpy()
        assert (abs(found - wanted) / sd[:, None] / [1, 1, 2, 1, 8, 2]).max() < tolerance


@pytest.fixture(scope="module")
def dense(data):
    return Dense(data)


WEIGHTS = np.array([[0] * 6 + [1, 3], [0] * 6 + [1, -1], [1, -1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, -2.0]])


@pytest.fixture(scope="module")
def normal(data):
    return rinla.inla(
        "y ~ x + f(id, hyper=spread)",
        data=data,
        env={"spread": held(SPREAD)},
        control_family={"hyper": held(NOISE)},
        control_fixed={"prec.intercept": 0.001},
        lincomb=rinla.make_lincombs({"(Intercept)": WEIGHTS[:, 6]}, x=WEIGHTS[:, 7], id=WEIGHTS[:, :6]),
        quantiles=LEVELS,
    )


@pytest.fixture(scope="module")
def mixed():
    pbc = ji.datasets.pbcseq().query("id <= 40")
    data = {"y": np.log(pbc.bili), "t": pbc.year, "id": pbc.id, "slope": pbc.id + 40}
    formula = 'y ~ t + f(id, model="iid2d", n=80) + f(slope, t, copy="id")'
    return rinla.inla(formula, data=data, control_compute={"waic": True})


def test_tables_match_dense_algebra(normal, dense):
    nodes = np.eye(GROUPS + 2)
    dense.assert_table(normal.summary_fixed, nodes[GROUPS:], 1e-6)
    dense.assert_table(normal.summary_random["id"], nodes[:GROUPS], 1e-6)
    dense.assert_table(normal.summary_linear_predictor, dense.design, 0.04)
    dense.assert_table(normal.summary_fitted_values, dense.design, 0.04)
    dense.assert_table(normal.summary_lincomb_derived, WEIGHTS, 0.04)
    assert normal.mode.x == pytest.approx(np.vstack([dense.design, nodes]) @ dense.mean)
    assert normal.summary_hyperpar.empty
    assert list(normal.summary_random["id"].ID) == [1, 2, 3, 4, 5, 6]
    assert normal.summary_fitted_values.index[0] == "fitted.Predictor.01"


def test_combinations_of_fixed_effects_have_their_exact_covariance(normal, dense):
    wanted, found = WEIGHTS @ dense.covariance @ WEIGHTS.T, normal.misc["lincomb.derived.covariance.matrix"]
    fixed, sd = np.ix_([0, 1, 3], [0, 1, 3]), np.sqrt(np.diag(wanted))
    assert found.to_numpy()[fixed] == pytest.approx(wanted[fixed])
    correlation = normal.misc.lincomb_derived_correlation_matrix.to_numpy()
    assert correlation == pytest.approx(wanted / np.outer(sd, sd), abs=0.06)


def test_criteria_match_dense_algebra(normal, dense):
    y, seen, precision = dense.y, dense.seen, linalg.inv(dense.of_y)
    rows = dense.design[seen]
    mean, variance = rows @ dense.mean, np.diag(rows @ dense.covariance @ rows.T)
    left_out = stats.norm(y - precision @ y / np.diag(precision), np.diag(precision) ** -0.5)
    po = stats.norm.pdf(y, mean, np.sqrt(NOISE**2 + variance))
    p_waic = (variance * (y - mean) ** 2 + variance**2 / 2) / NOISE**4
    assert list(normal.mlik) == pytest.approx([stats.multivariate_normal(cov=dense.of_y).logpdf(y)] * 2)
    assert normal.cpo.cpo[seen] == pytest.approx(left_out.pdf(y))
    assert normal.cpo.pit[seen] == pytest.approx(left_out.cdf(y))
    assert normal.po.po[seen] == pytest.approx(po)
    assert normal.dic.p_eff == pytest.approx(variance.sum() / NOISE**2)
    assert normal.dic["deviance.mean"] == pytest.approx(-2 * stats.norm.logpdf(y, mean, NOISE).sum())
    assert normal.waic.waic == pytest.approx(-2 * (np.log(po) - p_waic).sum())
    for by_row in (normal.cpo.cpo, normal.cpo.failure, normal.dic.local_dic, normal.dic.family, normal.waic.local_waic):
        assert list(np.flatnonzero(np.isnan(by_row))) == MISSING


def test_samples_are_joint_draws(normal, dense):
    samples = rinla.posterior_sample(20_000, normal, seed=1)
    latent, sd = samples.latent, np.sqrt(np.diag(dense.covariance))
    assert list(latent.index[[0, ROWS, -2, -1]]) == ["Predictor:1", "id:1", "(Intercept):1", "x:1"]
    assert list(normal.misc.configs.contents.start) == [1, 31, 37, 38]
    assert latent[:ROWS].to_numpy() == pytest.approx(dense.design @ latent[ROWS:].to_numpy())
    assert (abs(np.cov(latent[ROWS:]) - dense.covariance) / np.outer(sd, sd)).max() < 0.04
    assert samples[-1].latent.to_numpy() == pytest.approx(latent[19_999].to_numpy())

    wanted = (latent.loc["(Intercept):1"] + 2 * latent.loc["x:1"] + latent.loc["id:2"]).to_numpy()
    for fun in (lambda Intercept, x, id, at: Intercept + at * x + id[1], lambda at: Intercept + at * x + id[1]):  # noqa: F821
        assert rinla.posterior_sample_eval(fun, samples, at=2)[0] == pytest.approx(wanted)
    assert rinla.posterior_sample_eval(["x", "id"], samples).shape == (7, 20_000)

    chosen = rinla.posterior_sample(20_000, normal, {"x": 0, "id": [-1, -2, -3, -4], "Predictor": 4}, seed=1).latent
    pd.testing.assert_frame_equal(chosen, latent.loc[["Predictor:4", "id:5", "id:6", "x:1"]])


def test_a_precision_matches_its_gamma_posterior():
    y = np.random.default_rng(0).normal(3, 2, 7)
    r = rinla.inla("y ~ 1", data={"y": y})
    law = stats.gamma(1 + 3, scale=1 / (5e-5 + 7 * y.var() / 2))
    wanted = [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975]), law.mean() * 3 / 4]
    assert r.summary_hyperpar.iloc[0].to_numpy() == pytest.approx(wanted, abs=0.03 * law.std())
    assert r.mode.theta.iloc[0] == pytest.approx(np.log(law.mean()), abs=0.01)
    marginal = r.marginals_hyperpar["Precision for the Gaussian observations"]
    assert marginal.y.to_numpy() == pytest.approx(law.pdf(marginal.x), abs=0.02 * marginal.y.max())
    assert r.internal_summary_hyperpar.iloc[0]["sd"] == pytest.approx(special.polygamma(1, 4) ** 0.5, rel=0.02)
    assert stats.kstest(rinla.hyperpar_sample(500, r, seed=0).iloc[:, 0], law.cdf).pvalue > 0.01
    intercept = stats.t(8, y.mean(), (7 * law.mean()) ** -0.5)
    assert rinla.pmarginal([2, 5], r.marginals_fixed[0]) == pytest.approx(intercept.cdf([2, 5]), abs=0.003)


def test_fitted_rates_match_their_gamma_posterior():
    data = {"y": [3, 5, 4, None], "exposure": [1, 2, 3, 1]}
    plain, linked = (
        rinla.inla("y ~ 1", family="poisson", E=data["exposure"], data=data, **own)
        for own in ({}, {"control_predictor": {"link": 1}})
    )
    law = stats.gamma(12, scale=1 / 6)
    wanted = [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975]), 11 / 6]
    for row in (0, 3):
        assert linked.summary_fitted_values.iloc[row].to_numpy() == pytest.approx(wanted, abs=0.06 * law.std())
    assert rinla.qmarginal(0.9, linked.marginals_fitted_values[3]) == pytest.approx(law.ppf(0.9), abs=0.03)
    assert plain.summary_fitted_values["mean"].iloc[3] == pytest.approx(special.digamma(12) - np.log(6), abs=0.01)


@pytest.mark.parametrize("field", ["fixed", "hyperpar", "linear.predictor", "random"])
def test_marginals_agree_with_their_tables(mixed, field):
    table, marginals = mixed[f"summary.{field}"], mixed[f"marginals.{field}"]
    if field == "random":
        table, marginals = table["slope"], marginals["slope"]
    for position, (_, row) in enumerate(table.head(4).iterrows()):
        own = rinla.zmarginal(marginals[position], silent=True)
        found = [own.mean, own.sd, own["quant0.025"], own["quant0.975"], rinla.mmarginal(marginals[position])]
        wanted = row[["mean", "sd", "0.025quant", "0.975quant", "mode"]].to_numpy()
        assert found == pytest.approx(wanted, abs=0.08 * row["sd"])


def test_the_native_fit_tells_the_same(mixed):
    fit, limits = mixed.fit, ["q025", "q50", "q975"]
    for position, (_, row) in enumerate(fit.hyper.head(3).iterrows()):
        sd = rinla.tmarginal(lambda x: x**-0.5, mixed.marginals_hyperpar[position])
        assert rinla.qmarginal([0.025, 0.5, 0.975], sd) == pytest.approx(list(row[limits]), abs=0.08 * row["sd"])
    matrices = np.median(rinla.iidkd_sample(4000, mixed, "id", seed=0), axis=0)
    assert matrices[[0, 1, 0], [0, 1, 1]] == pytest.approx(fit.hyper["q50"].to_numpy()[1:], abs=0.015)
    covariances = np.mean(rinla.iidkd_sample(4000, mixed, "id", return_cov=True, seed=0), axis=0)
    assert covariances.ravel() == pytest.approx(fit.covariance()["mean"].to_numpy(), abs=0.015)
    assert np.sort(fit.random["mean"]) == pytest.approx(np.sort(mixed.summary_random["id"]["mean"]))
    assert fit.criteria().loc["total", "dic"] == pytest.approx(mixed.dic.dic)
    assert fit.loo()["cpo"].to_numpy() == pytest.approx(mixed.cpo.cpo)
    slope = fit.fixed.index[1]
    assert fit.derive({slope: 2})["mean"].item() == pytest.approx(2 * mixed.summary_fixed["mean"]["t"], abs=0.003)
    assert fit.simulate(3, seed=0).shape == (len(mixed.cpo.cpo), 3)
    assert slope in repr(fit)
    assert slope in fit.sample(2)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.predict(),
        lambda fit: fit.association("y", "x"),
        lambda fit: fit.combined("y"),
        lambda fit: fit.residuals(),
        lambda fit: fit.loo(by="id"),
        lambda fit: fit.sensitivity(),
    ],
)
def test_what_needs_a_formula_says_so(mixed, call):
    with pytest.raises(ji.ArgumentError, match="stacked by hand"):
        call(mixed.fit)


def test_fits_are_compared_row_by_row(data):
    fits = {name: rinla.inla(f"y ~ {name}", data=data) for name in ("1", "x")}
    table = ji.compare({name: own.fit for name, own in fits.items()})
    assert table.loc["1", "d_waic"] == pytest.approx(fits["1"].waic.waic - fits["x"].waic.waic)
    assert table.loc["1", "log_bf"] - table.loc["x", "log_bf"] == pytest.approx(fits["1"].mlik[0] - fits["x"].mlik[0])
    with pytest.raises(ji.DataError, match="different responses"):
        ji.compare({"a": fits["x"].fit, "b": rinla.inla("y ~ x", data=data[::-1]).fit})


def test_the_summary_and_its_fields(mixed):
    shown = repr(mixed)
    for part in ("Time used:", "Fixed effects:", "Random effects:", "Rho1:2 for id", f"{mixed.waic.waic:.2f}"):
        assert part in shown
        assert part in mixed._repr_html_()
    assert "DIC" not in shown
    fixed, random = mixed.summary_fixed, mixed.summary_random["id"]
    fixed.iloc[0, 0] = random.iloc[0, 1] = mixed.cpo.cpo[0] = 99
    assert 99 not in (mixed["summary.fixed"].iloc[0, 0], mixed.summary_random[0].iloc[0, 1], mixed.cpo["cpo"][0])
    assert not hasattr(mixed, "summary_fix")
    for call, message in [
        (lambda: mixed.sumary_fixed, "summary.fixed"),
        (lambda: mixed.marginals_fixed["Intercept"], r"\(Intercept\)"),
        (lambda: mixed.marginals_hyperpar[4], "counted from 0"),
        (lambda: mixed.misc.configs.config, "posterior_sample"),
        (lambda: rinla.posterior_sample(mixed, 10), "number of draws"),
        (lambda: rinla.posterior_sample(1, mixed, {"id": 81}), "from 1 to 80"),
        (lambda: rinla.posterior_sample_eval(lambda time: time, rinla.posterior_sample(1, mixed)), "no term 'time'"),
    ]:
        with pytest.raises(ji.ArgumentError, match=message):
            call()
