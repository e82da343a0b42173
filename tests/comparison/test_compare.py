import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointinla as ji
from jointinla.compiler.jacobians import unwound

RNG = np.random.default_rng(4)
DATA = pd.DataFrame({"id": np.repeat(np.arange(30), 5), "t": np.tile(np.arange(5.0), 30)})
LEVEL = RNG.normal(size=30)[DATA["id"]]
DATA["y"] = np.exp(2 + 0.1 * DATA["t"] + 0.4 * LEVEL + 0.2 * RNG.normal(size=150))
DATA["x"] = LEVEL + 0.3 * RNG.normal(size=150)
DATA["ill"] = RNG.binomial(1, special.expit(DATA["t"] - 2))
DATA["score"] = DATA["y"].round().clip(4, 20)
CRITERIA = ["cpo", "waic", "dic"]


def fit(formula, data=DATA, **options):
    return ji.fit(formula, data, **{"subject": "id"} | options)


@pytest.fixture(scope="module")
def logged():
    return fit("log(y) ~ t + f(id)")


@pytest.fixture(scope="module")
def plain():
    return fit("y ~ t + f(id)")


def test_differences_and_their_errors_are_paired_by_subject(logged):
    fits = {"flat": fit("log(y) ~ 1 + f(id)"), "trend": logged}
    table = ji.compare(fits)
    assert table.index.tolist() == ["trend", "flat"]
    for name, own in fits.items():
        expected = own.criteria().loc["total", [*CRITERIA, "mlik"]]
        assert table.loc[name, expected.index].tolist() == pytest.approx(expected.tolist())
    excess = (fits["flat"].loo()["waic"] - logged.loo()["waic"]).groupby(DATA["id"]).sum()
    assert table.loc["flat", ["d_waic", "se_waic"]].tolist() == pytest.approx([excess.sum(), 30 * stats.sem(excess)])
    assert table.loc["trend", ["d_cpo", "se_cpo", "log_bf", "note"]].tolist() == [0, 0, 0, ""]


def test_a_bayes_factor_matches_its_closed_form():
    known = {"y~*": "normal(0, 2)", "sigma(y)": "lognormal(-0.7, 0.0001)"}
    fits = {
        "y": fit("y ~ t", priors=known | {"sigma(y)": "lognormal(1.6, 0.0001)"}),
        "log": fit("log(y) ~ t", priors=known),
    }
    signal, y = 4 * (1 + np.outer(DATA["t"], DATA["t"])), DATA["y"].to_numpy()
    of_y = stats.multivariate_normal(cov=signal + np.exp(3.2) * np.eye(150)).logpdf(y)
    of_log = stats.multivariate_normal(cov=signal + np.exp(-1.4) * np.eye(150)).logpdf(np.log(y)) - np.log(y).sum()
    assert ji.compare(fits).loc[["log", "y"], "log_bf"].tolist() == pytest.approx([0, of_y - of_log], abs=0.02)


@pytest.mark.parametrize("by", [None, "id"])
def test_one_model_on_several_scales_and_orders_ties(logged, by):
    shuffled = DATA.sample(frac=1, random_state=1).reset_index(drop=True).astype({"id": str})
    fits = {
        "log": logged,
        "lognormal": fit("y ~ t + f(id)", shuffled, family="lognormal"),
        "falling": fit("I(3 - log10(y / 42)) ~ t + f(id)", shuffled.assign(t=shuffled["t"] * 365), time="t"),
        "scaled": fit("scale(ln(y)) ~ t + f(id)", env={"ln": np.log}),
    }
    table = ji.compare(fits, by=by)
    assert (table.filter(regex="^(d_|se_|log_bf)").abs() < 0.3).all(axis=None)
    assert table["mlik"].tolist() == pytest.approx([fits["lognormal"].criteria().loc["total", "mlik"]] * 4, abs=0.05)


def test_the_true_scale_wins(plain, logged):
    table = ji.compare({"plain": plain, "root": fit("sqrt(y) ~ t + f(id)"), "log": logged})
    assert table.index.tolist() == ["log", "root", "plain"]
    assert table.loc["plain", "cpo"] == pytest.approx(plain.criteria().loc["total", "cpo"])


@pytest.mark.parametrize(
    ("response", "slope"),
    [
        ("sqrt(y)", lambda y: 0.5 / np.sqrt(y)),
        ("qlogis(y / top)", lambda y: 1 / y + 1 / (DATA["y"].max() + 1e-4 - y)),
        ("I(1 / y)", lambda y: -1 / y**2),
        ("log(y + 1e6)", lambda y: 1 / (y + 1e6)),
        ("I(y / sd(y))", lambda y: 0 * y + 1 / y.std(ddof=1)),
    ],
)
def test_slopes_match_their_formulas(response, slope):
    seen = ji.build(f"{response} ~ t", DATA, env={"top": DATA["y"].max() + 1e-4}).observed["y"]
    assert unwound(seen).slopes == pytest.approx(slope(DATA["y"].to_numpy()), rel=1e-4)


@pytest.mark.parametrize("response", ["pmin(y, 10)", "I((y - 9)^2)", "round(y)", "I(y / (1 + t))", "I(y %% 7)"])
def test_other_transforms_compare_only_with_themselves(plain, response):
    own = fit(f"{response} ~ t")
    assert ji.compare({"a": own, "b": fit(f"{response} ~ 1")})["log_bf"].notna().all()
    with pytest.raises(ji.DataError, match="strictly monotone"):
        ji.compare({"a": own, "b": plain})


def test_beta_bounds_and_censoring(plain):
    wide = fit("score ~ t", family=ji.Beta(bounds=(4, 20), censor=0.5))
    unit = fit("I((score - 4) / 16) ~ t", family=ji.Beta(censor=0.5 / 16))
    assert (ji.compare({"wide": wide, "unit": unit}).filter(regex="^(d_|se_|log_bf)").abs() < 0.05).all(axis=None)
    with pytest.raises(ji.DataError, match="different limits"):
        ji.compare({"wide": wide, "other": fit("score ~ t", family=ji.Beta(bounds=(4, 20), censor=0.1))})
    with pytest.raises(ji.DataError, match=f"in {DATA['score'].isin([4, 20]).sum()} row.*probability"):
        ji.compare({"wide": wide, "gaussian": fit("score ~ t")})


def test_a_count_has_no_jacobian_and_is_no_density():
    fits = {"a": fit("score ~ t", family="poisson"), "b": fit("I(2 * score) ~ t", family="poisson")}
    assert ji.compare(fits).loc["b", "cpo"] == pytest.approx(fits["b"].criteria().loc["total", "cpo"])
    with pytest.raises(ji.DataError, match=r"in 150 row.*probability"):
        ji.compare(fits | {"gaussian": fit("score ~ t")})


def test_binary_rows_without_ids_are_paired_by_their_other_columns():
    orders = {"a": DATA, "b": DATA.sample(frac=1, random_state=2).assign(junk=[[1]] * 150)}
    table = ji.compare({name: ji.fit("ill ~ t", data, family="binomial") for name, data in orders.items()})
    assert (table["se_cpo"] < 0.01).all()


def test_different_rows_are_refused(plain):
    with pytest.raises(ji.DataError, match="different rows; there are 150 in 'a', 149 in 'b'"):
        ji.compare({"a": plain, "b": fit("y ~ t", DATA[1:])})
    with pytest.raises(ji.DataError, match="different rows; they differ in y"):
        ji.compare({"a": plain, "b": fit("y ~ t", DATA.assign(y=DATA["y"] / 42))})
    with pytest.raises(ji.DataError, match="different rows; they differ in 'id'"):
        ji.compare({"a": plain, "b": fit("y ~ t", DATA.assign(id=DATA["id"] + 1))})
    twins = DATA.index[(DATA["id"] == 0) & (DATA["ill"] == DATA["ill"][:5].median())][:2]
    gaps = [DATA.assign(ill=DATA["ill"].drop(row)) for row in twins]
    with pytest.raises(ji.DataError, match="different rows"):
        ji.compare({str(k): fit("ill ~ t", data, family="binomial") for k, data in enumerate(gaps)})


def test_a_joint_model_against_a_mixed_one(logged, plain):
    fits = {"mixed": plain, "joint": fit("c(x, log(y)) ~ t + f(id)")}
    with pytest.raises(ji.ArgumentError, match="outcome="):
        ji.compare(fits)
    table = ji.compare(fits, by="id", outcome="y")
    joint = fits["joint"].loo(by="id", outcome="y")["log_density"] - np.log(DATA["y"]).groupby(DATA["id"]).sum()
    excess = joint - plain.loo(by="id")["log_density"]
    assert table.columns.tolist() == ["cpo", "d_cpo", "se_cpo"]
    assert table.loc["mixed", ["d_cpo", "se_cpo"]].tolist() == pytest.approx([excess.sum(), 30 * stats.sem(excess)])
    rows = ji.compare({"mixed": logged, "joint": fits["joint"]}, outcome="y")
    assert rows.loc["joint", "dic"] == pytest.approx(fits["joint"].criteria().loc["y", "dic"])


def test_flat_priors_give_a_bayes_factor_only_where_they_cancel(logged):
    fits = {name: fit(f"log(y) ~ {name} + f(id)", default_priors="rinla") for name in ("1", "t")}
    assert ji.compare(fits)["log_bf"].notna().all()
    table = ji.compare(fits | {"proper": logged})
    assert table["log_bf"].isna().to_dict() == {"1": False, "t": False, "proper": True}
    for other in (logged, fit("y ~ t", default_priors="rinla"), fit("log(y) ~ t", priors={"y~*": "flat"})):
        table = ji.compare({"flat": fits["t"], "other": other})
        assert table["log_bf"].isna().all()
        assert "flat prior on 'y~Intercept'" in table.loc["flat", "note"]
    flat = {name: fit(f"log(y) ~ {name} + f(id)", priors={"sd(*)": "flat"}) for name in ("1", "t")}
    assert ji.compare(flat)["log_bf"].isna().all()


def test_bad_arguments_are_refused(plain, logged):
    for fits in ([plain, logged], {"a": plain}, {"a": plain, "b": plain.model}):
        with pytest.raises(ji.ArgumentError, match="dict of two or more"):
            ji.compare(fits)
    with pytest.raises(ji.ArgumentError, match="outcome of 'a'"):
        ji.compare({"a": plain, "b": logged}, outcome="x")
    with pytest.raises(ji.ArgumentError, match="by= must name"):
        ji.compare({"a": plain, "b": logged}, by=["id"])
