"""What a call's arguments and idioms mean, against closed forms and the one-line form of the same model."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, special, stats

import jointinla as ji
from jointinla import rinla

DATA = ji.datasets.simulated("jsm_large").dropna(subset=["x", "y"], how="all").reset_index(drop=True)
ROWS, SUBJECTS = len(DATA), DATA["id"].max()
PBC = ji.datasets.pbcseq().drop_duplicates("id").reset_index(drop=True)
HELD = "list(prec=list(initial={}, fixed=TRUE))".format


def stacked(count, **columns):
    """Each column is given by the blocks of rows that it fills, counted from 0."""
    return {
        name.replace("_", "."): np.concatenate([np.broadcast_to(own.get(j, np.nan), ROWS) for j in range(count)])
        for name, own in columns.items()
    }


def assert_agree(found, wanted, tolerance=0.06):
    found, wanted = (np.asarray(own[["mean", "sd"]]) for own in (found, wanted))
    assert (abs(found - wanted) / wanted[:, 1:]).max() < tolerance


@pytest.fixture(scope="module")
def one_line():
    formula = 'x ~ t + f(id); y ~ t + f(id) + f(copy="x", scaled=True)'
    return ji.fit(formula, DATA, default_priors="rinla", priors={"*~Intercept": "normal(0, 31.6227766)"})


def assert_is_the_scaled_model(result, one_line):
    assert "block arrow" in result.fit.diagnostics.method
    assert_agree(result.summary_fixed.loc[["a.y", "t.y"]], one_line.summary().loc[["y~Intercept", "y~t"]])
    assert_agree(result.summary_hyperpar[-1:], one_line.summary().loc[["scale(y~x)"]])
    assert_agree(result.summary_random["u"], one_line.random.query("outcome == 'x'"))


@pytest.mark.parametrize("precision", [12, 20, 40])
@pytest.mark.parametrize("sign", [1, -1])
def test_pseudo_observations_share_a_predictor(one_line, precision, sign):
    node, t, id_ = np.arange(1, ROWS + 1), DATA["t"], DATA["id"]
    data = stacked(
        3, a_x={0: 1, 1: sign}, t_x={0: t, 1: sign * t}, u={0: id_, 1: id_}, w={0: 1, 1: sign}, eta={1: node},
        minus={1: -sign}, shared={2: node}, a_y={2: 1}, t_y={2: t}, v={2: id_},
        x={0: DATA["x"]}, zero={1: 0}, y={2: DATA["y"]},
    )  # fmt: skip
    result = rinla.run(
        f"""inla(cbind(x, zero, y) ~ -1 + a.x + t.x + a.y + t.y + f(u, w) + f(v) + f(eta, minus, hyper={HELD(-12)}) +
                 f(shared, copy="eta", fixed=FALSE), family=rep("gaussian", 3), data=d,
                 control.family=list(list(), list(hyper={HELD(precision)}), list()))""",
        {"d": data},
    )
    assert_is_the_scaled_model(result, one_line)
    seen = DATA["x"].notna().to_numpy()
    assert_agree(result.summary_random["eta"][seen], one_line.predict(outcome="x"), 0.1)
    assert np.isfinite([result.mlik[0], result.dic.dic, result.waic.waic, np.nansum(np.log(result.cpo.cpo))]).all()


def test_copies_of_single_nodes_share_a_predictor(one_line):
    t, id_ = DATA["t"], DATA["id"]
    data = stacked(
        2, a={0: 1}, b={0: 1}, u={0: id_}, ac={1: 1}, bc={1: 1}, uc={1: id_}, a_y={1: 1}, t_y={1: t}, v={1: id_},
        t={0: t, 1: t}, x={0: DATA["x"]}, y={1: DATA["y"]},
    )  # fmt: skip
    formula = """list(x, y) ~ -1 + a.y + t.y + f(uc, copy="u", same.as="ac") + f(a, hyper=wide) + f(b, t, hyper=wide) +
        f(ac, copy="a", fixed=FALSE) + f(bc, t, copy="b", same.as="ac", fixed=FALSE) + f(u) + f(v)"""
    wide = {"prec": {"initial": np.log(0.001), "fixed": True}}
    result = rinla.inla(formula, ["gaussian"] * 2, data=data, env={"wide": wide})
    assert_is_the_scaled_model(result, one_line)
    assert list(result.summary_random) == ["a", "b", "u", "v", "ac", "uc", "bc"]
    assert list(result.summary_hyperpar.index[[1, -1]]) == ["Precision for the Gaussian observations[2]", "Beta for ac"]
    assert result.mlik.integration == pytest.approx(one_line.posterior.log_evidence, abs=0.05)
    assert not result.fit.model.notes


@pytest.mark.parametrize(
    ("given", "beta"),
    [("", lambda theta: theta), ("range=c(0, 1)", special.expit), ("range=c(-1, Inf)", lambda at: np.exp(at) - 1)],
)
def test_a_factor_has_its_prior_on_the_scale_of_its_range(given, beta):
    u = np.random.default_rng(0).normal(size=12)
    y, blank = np.append(u, 0.6 * u + np.sin(np.arange(12))), [None] * 12
    data = {"y": y, "u": [*range(1, 13), *blank], "v": [*blank, *range(1, 13)]}
    term = f"f(v, copy='u', hyper=list(beta=list(fixed=FALSE, param=c(0.5, 2))), {given})"
    result = rinla.run(
        f"inla(y ~ 0 + f(u, hyper={HELD(0)}) + {term}, data=d, control.family=list(hyper={HELD(1)}))", {"d": data}
    )
    grid = np.linspace(-5, 5, 1001)
    laws = (stats.multivariate_normal(cov=np.outer([1, b], [1, b]) + np.eye(2) / np.e) for b in beta(grid))
    logs = [law.logpdf(y.reshape(2, -1).T).sum() for law in laws] + stats.norm.logpdf(grid, 0.5, 0.5**0.5)
    mean, square = (special.softmax(logs) @ beta(grid) ** power for power in (1, 2))
    assert_agree(result.summary_hyperpar, pd.DataFrame({"mean": [mean], "sd": np.sqrt(square - mean**2)}), 0.03)
    assert result.mlik.integration == pytest.approx(special.logsumexp(logs) + np.log(0.01), abs=0.01)


def test_a_matrix_mixes_the_predictor_and_scale_weighs_the_rows():
    rng = np.random.default_rng(1)
    a, x, y, scale, offset = rng.uniform(size=(9, 5)), rng.normal(size=5), *rng.uniform(0.5, 2, (3, 9))
    result = rinla.run(
        f"""inla(y ~ f(x, model="linear", mean.linear=1, prec.linear=4) + f(i, hyper={HELD(0)}) + offset(x / 2) - 1,
                 data=list(y=y, x=x, i=1:5), scale=s, offset=o, control.family=list(hyper={HELD(0)}),
                 control.predictor=list(A=A), lincomb=inla.make.lincomb(APredictor=c(1, -1), x=2))""",
        {"y": y, "x": x, "s": scale, "o": offset, "A": a},
    )
    inner, prior, known = np.column_stack([x, np.eye(5)]), np.diag([0.25, 1, 1, 1, 1, 1]), a @ x / 2 + offset
    design = a @ inner
    of_y = design @ prior @ design.T + np.diag(1 / scale)
    gain = prior @ design.T @ linalg.inv(of_y)
    mean, covariance = np.eye(6)[0] + gain @ (y - known - design[:, 0]), prior - gain @ design @ prior
    contrast = design[:1] - design[1] + 2 * np.eye(6)[0]
    for table, rows, shift in [
        (result.summary_linear_predictor, np.vstack([design, inner]), np.append(known, x / 2)),
        (result.summary_lincomb_derived, contrast, known[0] - known[1]),
    ]:
        assert_agree(
            table, pd.DataFrame({"mean": rows @ mean + shift, "sd": np.sqrt(np.diag(rows @ covariance @ rows.T))})
        )
    assert list(result.summary_linear_predictor.index[[0, 9]]) == ["APredictor.1", "Predictor.1"]
    assert result.mlik[0] == pytest.approx(stats.multivariate_normal.logpdf(y, known + design[:, 0], of_y))


def _zeros(law, kind, y):
    counts = law.pmf(y) * (y > 0) / law.sf(0) if kind == 0 else law.pmf(y)
    return np.log(special.expit(-1) * (y == 0) + special.expit(1) * counts)


def _censored(law, y):
    """The rows are right censored, observed, left censored and between two times, and all enter at 0.1."""
    below = law.cdf(y) - law.cdf(0.1)
    chances = np.choose(np.arange(len(y)) % 4, [law.sf(y), law.pdf(y), below, law.cdf(y + 1) - law.cdf(y)])
    return np.log(chances / law.sf(0.1))


COUNTS, TIMES = np.array([0, 3, 1, 0, 5, 2, 0, 4.0]), np.array([0.3, 0.9, 0.5, 0.2, 0.7, 0.8, 0.4, 0.6])
EXTRA, SURV = np.array([5, 6, 7, 5, 8, 9, 5, 6.0]), "inla.surv(y, rep(0:3, 2), y + 1, 0.1)"


def _counts(eta):
    return stats.nbinom(np.e, np.e / (np.e + EXTRA * np.exp(eta)))


FAMILIES = [
    ("gaussian", TIMES, "scale", [1], "", lambda y, eta: stats.norm.logpdf(y, eta, (np.e * EXTRA) ** -0.5)),
    ("T", TIMES, "scale", [0, 0], "", lambda y, eta: stats.t.logpdf(y, 3, eta, (3 * EXTRA) ** -0.5)),
    ("lognormal", TIMES, "", [0], "", lambda y, eta: stats.lognorm.logpdf(y, 1, scale=np.exp(eta))),
    ("gamma", TIMES, "scale", [0], "", lambda y, eta: stats.gamma.logpdf(y, EXTRA, scale=np.exp(eta) / EXTRA)),
    ("beta", TIMES, "scale", [0], "", lambda y, eta: stats.beta.logpdf(y, *EXTRA * special.expit([[eta], [-eta]]))),
    ("binomial", COUNTS, "Ntrials", [], "", lambda y, eta: stats.binom.logpmf(y, EXTRA, special.expit(eta))),
    ("binomial", COUNTS, "Ntrials", [], "link='probit'",
     lambda y, eta: stats.binom.logpmf(y, EXTRA, special.ndtr(eta))),
    ("binomial", COUNTS, "Ntrials", [], "control.link=list(model='cloglog')",
     lambda y, eta: stats.binom.logpmf(y, EXTRA, -np.expm1(-np.exp(eta)))),
    ("Poisson", COUNTS, "E", [], "", lambda y, eta: stats.poisson.logpmf(y, EXTRA * np.exp(eta))),
    ("nbinomial", COUNTS, "E", [1], "", lambda y, eta: _counts(eta).logpmf(y)),
    ("zeroinflatedpoisson0", COUNTS, "E", [-1], "", lambda y, eta: _zeros(stats.poisson(EXTRA * np.exp(eta)), 0, y)),
    ("zeroinflatedpoisson1", COUNTS, "E", [-1], "", lambda y, eta: _zeros(stats.poisson(EXTRA * np.exp(eta)), 1, y)),
    ("zeroinflatednbinomial0", COUNTS, "E", [1, -1], "", lambda y, eta: _zeros(_counts(eta), 0, y)),
    ("zeroinflatednbinomial1", COUNTS, "E", [1, -1], "", lambda y, eta: _zeros(_counts(eta), 1, y)),
    ("exponential", TIMES, "", [], "", lambda y, eta: stats.expon.logpdf(y, scale=np.exp(-eta))),
    ("weibull", TIMES, "", [10], "", lambda y, eta: stats.weibull_min.logpdf(y, np.e, scale=np.exp(-eta / np.e))),
    ("weibull", TIMES, "", [10], "variant=1", lambda y, eta: stats.weibull_min.logpdf(y, np.e, scale=np.exp(-eta))),
    ("loglogistic", TIMES, "", [1], "", lambda y, eta: stats.fisk.logpdf(y, np.e, scale=np.exp(eta / np.e))),
    ("exponential.surv", TIMES, "", [], "", lambda y, eta: _censored(stats.expon(scale=np.exp(-eta)), y)),
    ("weibullsurv", TIMES, "", [10], "",
     lambda y, eta: _censored(stats.weibull_min(np.e, scale=np.exp(-eta / np.e)), y)),
    ("lognormalsurv", TIMES, "", [0], "", lambda y, eta: _censored(stats.lognorm(1, scale=np.exp(eta)), y)),
    ("loglogisticsurv", TIMES, "", [1], "variant=1", lambda y, eta: _censored(stats.fisk(np.e, scale=np.exp(-eta)), y)),
]  # fmt: skip


@pytest.mark.parametrize(
    ("family", "y", "takes", "theta", "options", "log_density"), FAMILIES, ids=[own[0] for own in FAMILIES]
)
def test_a_family_has_its_likelihood(family, y, takes, theta, options, log_density):
    hyper = {f"theta{j}": {"initial": value, "fixed": True} for j, value in enumerate(theta, 1)}
    result = rinla.run(
        f"""inla({SURV if "surv" in family else "y"} ~ 1, family, data=d, control.family=list(hyper=h, {options}),
                 control.fixed=list(prec.intercept=1), {f"{takes}=extra" * bool(takes)})""",
        {"d": {"y": y, "extra": EXTRA}, "family": family, "h": hyper},
    )
    grid = np.linspace(-3.5, 3, 261)
    with np.errstate(divide="ignore"):
        density = np.exp([log_density(y, eta).sum() for eta in grid]) * stats.norm.pdf(grid)
    total, first, second = (integrate.trapezoid(density * grid**power, grid) for power in range(3))
    wanted = pd.DataFrame({"mean": [first / total], "sd": np.sqrt(second / total - (first / total) ** 2)})
    assert_agree(result.summary_fixed, wanted, 0.02)
    assert result.mlik[0] == pytest.approx(np.log(total), abs=0.01)


def test_coxph_is_the_poisson_model_of_its_pieces():
    data, cuts = PBC[:120].assign(years=PBC["years"].where(PBC.index != 3)), np.array([0, 3, 6, 9, 15.0])
    control = {"cutpoints": cuts, "strata.name": "sex", "hyper": {"prec": {"param": [2, 1]}}}
    cox = rinla.inla("inla.surv(years, death) ~ age", "coxph", data=data, control_hazard=control)
    exposure = np.clip(data[["years"]].to_numpy() - cuts[:-1], 0, np.diff(cuts))
    row, piece = np.nonzero(exposure > 0)
    pieces = data.iloc[row].assign(start=cuts[piece], at_risk=exposure[row, piece])
    pieces["y"] = pieces["death"] * (pieces["years"] <= cuts[piece + 1])
    formula = "y ~ age + f(start, model='rw1', values=cuts, param=c(2, 1), replicate=as.integer(factor(sex)))"
    counts = rinla.inla(formula, "poisson", data=pieces, E="at_risk", env={"cuts": cuts})
    assert_agree(cox.summary_fixed, counts.summary_fixed, 0.01)
    assert_agree(cox.summary_random["baseline.hazard"], counts.summary_random["start"], 0.01)
    assert cox.summary_random["baseline.hazard"]["ID"].tolist() == [*cuts, *cuts]
    assert cox.dic.dic == pytest.approx(counts.dic.dic, abs=0.05)
    assert len(cox.summary_fitted_values) == len(pieces) + 1


def test_the_mode_can_be_held():
    arguments = {"formula": "albumin ~ age + f(stage, model='rw1')", "data": PBC}
    first = rinla.inla(**arguments)
    assert_agree(
        rinla.inla(**arguments, control_mode={"theta": [9, -9], "restart": True}).summary_fixed,
        first.summary_fixed,
        1e-6,
    )
    held = rinla.inla(**arguments, control_mode={"result": first, "fixed": True})
    assert_agree(
        held.summary_random[0], rinla.inla(**arguments, control_inla={"int.strategy": "eb"}).summary_random[0], 1e-4
    )
    assert held.summary_hyperpar.empty


def test_missing_values_mean_what_they_mean_in_r_inla():
    data = pd.DataFrame({"y": [1, 0, 4, None, 2, 3], "x": [1, None, 2, 3, 0, 1], "g": ["b", "a", None, "c", "a", "b"]})
    before = data.copy()
    control = {"expand.factor.strategy": "inla", "prec": {"x": 2, "default": 1}}
    result = rinla.inla("y ~ 0 + x + g", "poisson", data=data, control_fixed=control, verbose=True, num_threads="2:1")
    filled = data.fillna({"x": 0}).assign(**{level: 1.0 * (data["g"] == level) for level in "abc"})
    linked = rinla.inla(
        "y ~ 0 + x + a + b + c", "poisson", data=filled, control_fixed=control, control_predictor={"link": 1}
    )
    assert result.names_fixed == ["x", "ga", "gb", "gc"]
    assert_agree(result.summary_fixed, linked.summary_fixed, 1e-6)
    median = result.summary_linear_predictor["0.5quant"].iloc[3]
    assert [own.summary_fitted_values["0.5quant"].iloc[3] for own in (result, linked)] == pytest.approx(
        [median, np.exp(median)], 0.01
    )
    pd.testing.assert_frame_equal(data, before)


def test_a_family_that_observes_nothing_keeps_its_prior():
    data = {"Y": [PBC["albumin"], np.full(len(PBC), np.nan)]}
    result = rinla.inla("Y ~ 1", ["gaussian", "gamma"], data=data, control_family=[{}, {"param": [3, 2]}])
    assert result.summary_hyperpar.iloc[1][["mean", "sd"]].tolist() == pytest.approx([1.5, 0.75**0.5], 0.03)


def test_the_order_of_the_rows_changes_nothing():
    formula, shuffled = (
        "log(bili) ~ sex + f(inla.group(age, n=8), model='rw2', scale.model=TRUE)",
        PBC.sample(frac=1, random_state=0),
    )
    first, second = (rinla.inla(formula, data=own) for own in (PBC, shuffled))
    assert_agree(first.summary_random[0], second.summary_random[0], 0.01)
    assert_agree(first.summary_fitted_values.iloc[shuffled.index], second.summary_fitted_values, 0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("age ~ 1, weights=age", "'weights' of inla is not supported. Those that are: "),
        ("age ~ 1, famly='t'", "Did you mean 'family'?"),
        ("age ~ 1, family='gev'", "Those that are: 'gaussian'"),
        ("age ~ 1, E=age", "E= has no effect on the family 'gaussian'"),
        ("age ~ 1, control.compute=list(dics=TRUE)", "Did you mean 'dic'?"),
        ("age ~ 1, control.family=list(hyper=list(theta=list(initial=1)))", "theta"),
        ("age ~ 1, control.family=list(hyper=list(prec=list(params=1)))", "Did you mean 'param'?"),
        ("age ~ 1, control.family=list(link='quantile')", "link"),
        ("age ~ 1, control.hazard=list(n.intervals=5)", 'no effect without family="coxph"'),
        ("age ~ 1, control.inla=list(int.strategy='user')", "int.strategy"),
        ("age ~ 1, control.mode=list(theta=1:2)", "must be 1 numbers"),
        ("age ~ 1, lincomb=inla.make.lincomb(sex=1)", "which the model lacks"),
        ("age ~ f(id, model='rw2d')", "'rw2d' is not supported"),
        ("age ~ f(id, hyper=list(rho=list(initial=1)))", "rho"),
        ("age ~ f(id, model='ar1', hyper=list(theta=list(initial=1)))", "theta"),
        ("age ~ f(id, prior='expression: x')", "expression"),
        ("age ~ f(id, cyclic=TRUE)", "cyclic"),
        ("age ~ f(id, n=5)", "nodes are 1 to 5"),
        ("age ~ f(id, model='iid2d')", "needs n="),
        ("age ~ f(id) + f(id, years)", "Two f() terms are called 'id'"),
        ("age ~ f(id, copy='u')", "no term 'u'"),
        ("age ~ f(id, replicate=age)", "must be a whole number"),
        ("age ~ f(stage) + (1 | id)", "use ji.fit"),
        ("age ~ yeers", "Did you mean 'years'?"),
        ("age ~ system('ls')", "Unknown function 'system'"),
        ("age ~ rep(1, 3)", "has 3 values, but there are 312 rows"),
        ("age ~ 1, family='poisson'", "counted from 1"),
        ("cbind(age, years) ~ 1", "2 column(s), but family= names 1"),
        ("cbind(age, years) ~ 1, family=c('t', 't')", "Two families observe rows"),
        ("years ~ 1, family='weibullsurv'", "must be inla.surv"),
    ],
)
def test_nothing_is_ignored(call, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        rinla.run(f"inla({call}, data=d)", {"d": PBC})
