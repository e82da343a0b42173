import pickle
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointinla as ji

SLEEP = ji.datasets.sleepstudy()
CODES = SLEEP["Subject"].astype(int)


@pytest.fixture(scope="module")
def joint():
    rng = np.random.default_rng(3)
    data = SLEEP.assign(y=SLEEP["Reaction"] / 50 + rng.normal(size=len(SLEEP)), id=CODES).sample(frac=1, random_state=1)
    data.loc[[3, 50], "y"] = np.nan
    formula = 'log(Reaction) ~ Days + f(id, ~ 1 + Days); y ~ 1 + f(id) + f(copy="Reaction", scaled=True)'
    return ji.fit(formula, data, time="Days"), data


def test_the_draws_have_the_fits_means_and_sds(joint):
    fit, stored = joint[0], joint[0].to_arviz()
    found, expected = az.summary(stored, round_to="none"), fit.summary()
    names = [f"{'fixed' if kind == 'fixed' else 'hyper'}[{label}]" for label, kind in expected["kind"].items()]
    names += [f"random_id[{row.level}, {row.outcome}~{row.term}]" for row in fit.random.itertuples()]
    expected = pd.concat([expected, fit.random])[["mean", "sd"]].to_numpy()
    assert sorted(found.index) == sorted(names)
    assert (abs(found.loc[names, ["mean", "sd"]] - expected) < 0.12 * expected[:, 1:]).all(axis=None)


def test_the_log_likelihood_follows_from_the_stored_draws(joint):
    (fit, data), stored = joint, joint[0].to_arviz(5)
    draw, rows = stored.posterior.isel(chain=2, draw=3), stored.log_likelihood["y"][2, 3].to_dataframe()
    fixed, hyper, random = draw["fixed"].to_series(), draw["hyper"].to_series(), draw["random_id"].to_pandas()
    own = data.loc[rows["row"]]
    effects = random.loc[own["id"]].set_axis(own.index)
    x = fixed["Reaction~Intercept"] + effects["Reaction~Intercept"]
    x += (fixed["Reaction~Days"] + effects["Reaction~Days"]) * own["Days"]
    y = fixed["y~Intercept"] + effects["y~Intercept"] + hyper["scale(y~Reaction)"] * x
    logs = stats.norm(y, hyper["sigma(y)"]).logpdf(own["y"])
    others = stats.norm(x, hyper["sigma(Reaction)"]).logpdf(np.log(own["Reaction"]))
    assert len(rows) == fit.model.outcomes["rows"].sum() == 358
    assert rows["y"].to_numpy() == pytest.approx(np.where(rows["outcome"] == "y", logs, others))
    assert rows["subject"].tolist() == own["id"].tolist()
    observed = np.where(rows["outcome"] == "y", own["y"], np.log(own["Reaction"]))
    assert stored.observed_data["y"].to_numpy() == pytest.approx(observed)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_agrees_on_leaving_out_rows(joint):
    assert -az.loo(joint[0].to_arviz()).elpd == pytest.approx(joint[0].criteria().loc["total", "cpo"], abs=2)


def test_counts_out_of_trials():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"n": rng.integers(1, 9, 40)}).assign(y=lambda own: rng.binomial(own["n"], 0.3))
    stored = ji.fit("cbind(y, n - y) ~ 1", data, family="binomial").to_arviz(3)
    assert list(stored.posterior.data_vars) == ["fixed"]
    assert stored.constant_data["trials"].to_numpy().tolist() == data["n"].tolist()
    chance = stats.logistic.cdf(stored.posterior["fixed"].to_numpy())
    assert stored.log_likelihood["y"].to_numpy() == pytest.approx(stats.binom(data["n"], chance).logpmf(data["y"]))


@pytest.mark.parametrize(
    ("ids", "first"),
    [
        (CODES + 2**60, 2**60 + 308),
        (CODES / 8, 38.5),
        (CODES.astype("uint64") + 2**63, str(2**63 + 308)),
        (CODES.map("{}/é\0$".format), r"308/é\x00$"),
        (CODES.astype("category"), 308),
        (pd.to_datetime(CODES, unit="D", utc=True), "1970-11-05 00:00:00+00:00"),
        (CODES.astype(object).where(CODES > 308, "x"), "309"),
    ],
    ids=["long", "float", "unsigned", "text", "category", "date", "mixed"],
)
def test_a_file_keeps_any_ids_and_labels(ids, first, tmp_path):
    data = SLEEP.assign(**{"a/b": ids, "a b": SLEEP["Days"] % 3, "arm": np.where(CODES % 2, "mg/dL", "%é")})
    data.index = pd.MultiIndex.from_arrays([CODES, SLEEP["Days"].astype(str)])
    formula = "I(Reaction/10) ~ I(Days/7) + arm + f(`a/b`) + f(`a b`)"
    stored = ji.fit(formula, data, subject="a/b", engine=ji.INLA(integration="eb")).to_arviz(2)
    stored.to_netcdf(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as opened:
        read = opened.load()
    for group in ("posterior", "log_likelihood", "observed_data"):
        assert read[group].identical(stored[group])
    assert (read.attrs["jointinla_format"], read.attrs["formula"]) == (1, formula)
    assert read.posterior["coefficient"].to_numpy().tolist()[1:] == ["Reaction~I(Days/7)", "Reaction~arm[mg/dL]"]
    assert [read.posterior[name].attrs["group"] for name in ("random_a_b", "random_a_b_")] == ["a/b", "a b"]
    assert read.posterior["level_a_b"].to_numpy().tolist()[0] == first


def test_a_file_that_arviz_0_wrote_opens_whole():
    data = pd.DataFrame({"id": ["a", "a", "b", "b", "c", "c"], "n": 5, "y": [1, 2, 4, 3, 0, 2]})
    fresh = ji.fit("cbind(y, n - y) ~ 1 + f(id)", data, family="binomial").to_arviz(2)
    with az.from_netcdf(Path(__file__).with_name("format_1.nc")) as read:
        assert set(read.children) == set(fresh.children)
        assert read.observed_data.equals(fresh.observed_data)
        assert read.posterior.coords.equals(fresh.posterior.coords)
        effects = read.posterior["random_id"].sel(level_id=data["id"].to_numpy()).to_numpy()[..., 0]
        chance = stats.logistic.cdf(read.posterior["fixed"].to_numpy() + effects)
        assert read.log_likelihood["y"].to_numpy() == pytest.approx(stats.binom(5, chance).logpmf(data["y"]))


def test_a_seed_fixes_the_draws(joint):
    first, again, other = (joint[0].to_arviz(3, seed=seed, log_likelihood=False) for seed in (1, 1, 2))
    assert first.posterior.identical(again.posterior)
    assert not first.posterior.equals(other.posterior)
    assert "log_likelihood" not in first.children


def test_a_missing_arviz_names_the_extra(joint, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match=r"jointinla\[arviz\]"):
        joint[0].to_arviz()


def weeks(days):
    return days / 7


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("Reaction", {}),
        ("Reaction", {"engine": ji.INLA(solver="sparse")}),
        ("(Reaction > 300)", {"family": "binomial"}),
        ("(Reaction > 300)", {"family": "binomial", "engine": ji.INLA(correct=False)}),
    ],
)
def test_a_used_fit_pickles(response, options):
    def tables(fit):
        own = fit.summary(), fit.random, fit.criteria(), fit.loo(by="Subject"), fit.predict(SLEEP[:3]), fit.residuals()
        return *own, fit.sensitivity()

    fit = ji.fit(f"{response} ~ weeks(Days) + f(Subject)", SLEEP, env={"weeks": weeks}, **options)
    expected = tables(fit)
    for found, own in zip(tables(pickle.loads(pickle.dumps(fit))), expected, strict=True):
        pd.testing.assert_frame_equal(found, own)
