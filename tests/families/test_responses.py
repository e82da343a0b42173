import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, special, stats

import jointinla as ji
from jointinla.model.complexity_priors import PCSize

BITS = np.array([0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 1])
D = pd.DataFrame({"id": np.repeat([1, 2, 3, 4], 3), "t": np.tile([0.0, 1, 3], 4), "n": np.arange(12) + 2}).set_axis(
    range(100, 112)
)
WORDS = np.array(["no", "yes"])[BITS]


def build(y, family, response="y", **options):
    return ji.build(f"{response} ~ t + f(id)", D.assign(y=y), family=family, **options)


def response_of(model):
    return model.model.outcomes[0].response


@pytest.mark.parametrize(
    ("y", "response", "success"),
    [
        (BITS, "y", None),
        (BITS == 1, "y", "'True'"),
        (pd.array(BITS == 1, "boolean"), "y", "'True'"),
        (WORDS, "y", "'yes'"),
        (pd.Categorical(np.array(["well", "ill"])[BITS], ["well", "unseen", "ill"]), "y", "'ill'"),
        (BITS + 1, "(y == 2)", "'True'"),
        (BITS + 1, "factor(y)", "'2'"),
        (np.array(["b", "a"])[BITS], 'relevel(y, ref="b")', "'a'"),
        (BITS, "cbind(y, 1 - y)", None),
    ],
)
@pytest.mark.parametrize("family", ["binomial", "bernoulli"])
def test_binary_responses_and_which_level_is_the_success(y, response, success, family):
    model = build(y, family, response)
    np.testing.assert_array_equal(response_of(model), np.column_stack([BITS, 1 - BITS]))
    assert f"a success is {success}," in str(model) if success else "success" not in str(model)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, lambda columns: pl.DataFrame(columns).to_arrow()])
@pytest.mark.parametrize("y", [BITS == 1, WORDS, BITS])
def test_a_missing_binary_response_is_left_out(table, y):
    model = ji.build("y ~ t", table({"t": D["t"].tolist(), "y": [None, *y.tolist()[1:]]}), family="binomial")
    np.testing.assert_array_equal(model.rows["response"], BITS[1:])
    assert model.outcomes.loc["y", "missing"] == 1


def test_rows_with_no_trials_count_as_missing_and_change_no_prior():
    table = D.assign(y=[0, np.nan, 1, *range(9)], n=[0, 4, np.nan, *D["n"][3:]])
    model, without = (ji.build("cbind(y, n - y) ~ t", own, family="binomial") for own in (table, table[3:]))
    assert model.rows[["response", "trials"]].to_numpy().tolist() == table[["y", "n"]][3:].to_numpy().tolist()
    assert model.outcomes.loc["y", "missing"] == 3
    assert "y: 1 row(s) have no trials" in str(model)
    pd.testing.assert_frame_equal(model.priors, without.priors)


@pytest.mark.parametrize(
    ("y", "family", "response", "parts"),
    [
        (
            [1, 0.2, 1, 0, *[0.5] * 8],
            "beta",
            "y",
            ["3 rows of data (index 100, 102, 103)", "1 (2 rows), 0 (1 row)", "censor="],
        ),
        (np.arange(12) + 0.5, "beta", "y", ["11 rows", "bounds=(0, 42)"]),
        ([42.01, *range(11)], ji.Beta(bounds=(0, 42), censor=0.5), "y", ["1 row of data (index 100)", "42.01 (1 row)"]),
        (BITS + 1, "binomial", "y", ["7 rows", "2 (7 rows)", "(y == 2)"]),
        (BITS / 2, "bernoulli", "y", ["must be 0 or 1", "0.5 (7 rows)"]),
        (BITS * 4, "binomial", "cbind(y, n - y)", ["(index 101)", "4 and -1 (1 row)"]),
        (BITS, "bernoulli", "cbind(y, n - y)", ["12 rows", "use 'binomial'"]),
        (BITS - 1, "poisson", "y", ["5 rows", "-1 (5 rows)"]),
        (BITS * 1.5, "nbinomial", "y", ["whole number", "offset(log(exposure))"]),
        (BITS, "gamma", "y", ["above 0", "0 (5 rows)"]),
        (BITS, "lognormal", "y", ["above 0", "0 (5 rows)"]),
        ([*WORDS[1:], "Yes"], "binomial", "y", ["3 levels", "'Yes'", "(y == 'yes')"]),
        (np.array(["no", "Yes"])[BITS], "binomial", "y", ["depends on capitals"]),
        (np.array(["yes", "yes "])[BITS], "binomial", "y", ["capitals or blanks"]),
        (WORDS, "gaussian", "y", ["family='binomial'"]),
        *((0.5, family, "y", ["is constant"]) for family in ("beta", "gamma", "lognormal", "t")),
        *((y, family, "y", ["is constant"]) for family in ("binomial", "poisson", "negbin") for y in (0, 1)),
        ("yes", "binomial", "y", ["is constant"]),
        (0, "binomial", "cbind(y, n)", ["is constant"]),
        (0, "binomial", "cbind(y, y)", ["no trials"]),
        (BITS / 100, ji.Beta(censor=0.02), "y", ["is constant"]),
    ],
)
def test_a_bad_response_is_refused_with_counts_rows_and_a_remedy(y, family, response, parts):
    with pytest.raises(ji.DataError, match=r"^Outcome 'y': ") as raised:
        build(y, family, response)
    assert [part for part in parts if part not in str(raised.value)] == []


def test_exposures_make_equal_counts_vary_but_not_zeros():
    assert len(ji.build("y ~ offset(log(n))", D.assign(y=1), family="poisson").rows) == 12
    with pytest.raises(ji.DataError, match="is constant"):
        ji.build("y ~ offset(log(n))", D.assign(y=0), family="poisson")


@pytest.mark.parametrize(
    ("formula", "family"),
    [("cbind(y, n) ~ t", "poisson"), ("cbind(y) ~ t", "binomial"), ("y ~ cbind(t, n)", "binomial")],
)
def test_cbind_is_only_a_binomial_response(formula, family):
    with pytest.raises(ji.FormulaError, match=r"cbind\(successes, failures\)"):
        ji.build(formula, D.assign(y=BITS), family=family)


@pytest.mark.parametrize("name", ["Negative Binomial", "negative.binomial", "NegativeBinomial", "nbinomial"])
def test_spellings(name):
    assert build(BITS, name).model.outcomes[0].family == ji.NegativeBinomial()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: build(BITS, "poison"), "Did you mean 'poisson'?"),
        (lambda: build(BITS, ji.Poisson), "Write Poisson()"),
        (lambda: build(BITS, ["poisson"]), "by sub-model name"),
        (lambda: build(BITS, None), "Unknown family None"),
        (lambda: ji.Binomial(link="probt"), "Did you mean 'probit'?"),
        (lambda: ji.Poisson(link="identity"), "The choices are 'log'"),
        (lambda: ji.Beta(bounds=(1, 0)), "the lower first"),
        (lambda: ji.Beta(bounds=42), "two finite numbers"),
        (lambda: ji.Beta(censor=0.5), "under half the range"),
        (lambda: ji.Beta(censor=True), "must be a distance"),
    ],
)
def test_a_bad_family(make, message):
    with pytest.raises(ji.ArgumentError, match=re.escape(message)):
        make()


def test_censoring_takes_in_its_limit_and_is_shown():
    model = build([0, 0.01, 0.011, 41.99, *range(1, 9)], ji.Beta(bounds=(0, 42), censor=0.01))
    assert "2 low and 1 high row(s) are censored" in str(model)
    np.testing.assert_array_equal(response_of(model)[:4], [0, 0.01, 0.011, 41.99])


@pytest.mark.parametrize(
    ("y", "family", "response", "parameters"),
    [
        (BITS, "binomial", "y", {}),
        (BITS == 1, "binomial", "y", {}),
        (pd.Categorical(WORDS, ["yes", "no"]), "binomial", "y", {}),
        (WORDS, "bernoulli", "y", {}),
        (BITS, "binomial", "cbind(y, n - y)", {}),
        (BITS, "binomial", "cbind(y, n)", {}),
        (BITS, "poisson", "y", {}),
        (BITS, "negbin", "y", {"size(y)": 2}),
        (BITS + 1, "gamma", "y", {"shape(y)": 0.002}),
        (BITS + 1, "lognormal", "y", {"sigma(y)": 1}),
        (BITS, "t", "y", {"sigma(y)": 1, "df(y)": 3}),
        (BITS + 2, ji.Beta(bounds=(1, 43)), "y", {"phi(y)": 0.01}),
    ],
)
def test_simulated_data_compile_to_the_draws(y, family, response, parameters):
    table = D.assign(y=y)
    table["y"] = table["y"].convert_dtypes().mask(table.index == 105)
    model = ji.build(f"{response} ~ t", table, family=family)
    simulated = model.simulate({"y~Intercept": -0.5, "y~t": 0.5, **parameters}, seed=3)
    again, (outcome,) = ji.build(f"{response} ~ t", simulated, family=family), model.model.outcomes
    eta = 0.5 * D["t"].drop(105).to_numpy() - 0.5
    draws = outcome.family.sample(outcome.response, eta, list(parameters.values()), np.random.default_rng(3))
    np.testing.assert_array_equal(response_of(again), draws)
    assert list(simulated) == list(table)
    assert again.notes() == model.notes()


def test_a_predictor_too_large_to_draw_from():
    with pytest.raises(ji.ArgumentError, match="'y' cannot be drawn"):
        ji.build("y ~ 1", D.assign(y=BITS), family="poisson").simulate({"y~Intercept": 100})


def priors_of(*arguments, **options):
    return build(*arguments, **options).priors["prior"].to_dict()


def test_bounds_units_and_censored_values_change_no_prior():
    share = np.array([0, 1, *np.linspace(0.1, 0.8, 10)])
    score = 5 + 42 * share + np.array([0.3, -0.1, *[0] * 10])
    assert priors_of(share, ji.Beta(censor=0.01)) == priors_of(score, ji.Beta(bounds=(5, 47), censor=0.42))
    for family in ("gamma", "lognormal"):
        small, large = priors_of(score, family), priors_of(score * 1e20, family)
        assert [label for label in small if small[label] != large[label]] == ["y~Intercept"]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("formula", ["{} ~ t", "{} ~ 0 + t"])
def test_a_discrete_response_has_a_scale_of_at_least_one(family, formula):
    table = pd.DataFrame({"y": [5, 4, 5, 6, 4, 5, 6, 6], "t": [2, -2] * 4})
    response = "cbind(y, 10 - y)" if family == "binomial" else "I(y - 4)"
    assert ji.build(formula.format(response), table, family=family).priors.loc["y~t", "prior"] == "normal(0, 5)"


@pytest.mark.parametrize(
    ("family", "y", "label", "expected"),
    [
        ("beta", (BITS + 1) / 3, "phi(y)", ["gamma(1, 0.1)", "rinla"]),
        ("gamma", BITS + 1, "shape(y)", ["gamma(1, 0.01)", "rinla"]),
        ("nbinomial", BITS, "size(y)", ["pc_size(7)", "rinla"]),
        ("lognormal", BITS + 1, "sigma(y)", ["precision_gamma(1, 5e-05)", "rinla"]),
        ("t", BITS, "df(y)", ["gamma(2, 0.1)", "auto"]),
    ],
)
def test_r_inla_s_priors(family, y, label, expected):
    assert build(y, family, default_priors="rinla").priors.loc[label].tolist() == expected


def test_the_distance_of_a_size_from_the_poisson_is_exponential():
    prior, sizes = PCSize(7), np.array([0.5, 30, 1e3])
    for size in sizes:
        mass = integrate.quad(lambda n: np.exp(prior.log_density(n)[0]), 1e-3, size, limit=200)[0]
        assert mass == pytest.approx(stats.expon.sf(7 * np.sqrt(2 * (np.log(size) - special.digamma(size)))))
    up, down = (prior.log_density(sizes * (1 + step))[0] for step in (1e-4, -1e-4))
    np.testing.assert_allclose(prior.log_density(sizes)[1], (up - down) / (2e-4 * sizes), rtol=1e-5)
