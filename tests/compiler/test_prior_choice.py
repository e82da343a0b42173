"""Which prior each parameter gets, against the closed forms of docs/priors.md."""

import re

import numpy as np
import pytest
from visits import columns, seen, visits

import jointinla as ji

D = visits()
X, Y = seen(D, "x"), seen(D, "y")
JOINT = "x ~ t + f(id); y ~ t + f(id, ~ t) + f(copy='x', scaled=True)"


def priors(formula, **options):
    return ji.build(formula, D, **options).priors["prior"].to_dict()


def numbers(description):
    """The arguments of a prior, which are shown to four digits."""
    return pytest.approx([float(number) for number in re.search(r"\((.*?)\)", description)[1].split(",")], rel=1e-3)


def spread(column, *others):
    rest = columns(Y, *others)
    return np.sqrt(np.mean((column - rest @ np.linalg.lstsq(rest, column)[0]) ** 2))


def test_auto_priors():
    chosen = priors("x ~ t; y ~ t + age + offset(dose) + f(id, ~ t) + f(copy='x', scaled=True)")
    s = np.std(Y.y - Y.dose)
    expected = {
        "y~Intercept": ("normal", Y.y.mean(), 10 * s),
        "y~t": ("normal", 0, 10 * s / spread(Y.t, 1, Y.age)),
        "y~age": ("normal", 0, 10 * s / spread(Y.age, 1, Y.t)),
        "sigma(y)": ("half_t", 3, 2.5 * s),
        "sd(y~Intercept|id)": ("half_t", 3, 2.5 * s / spread(np.ones(len(Y)), Y.t)),
        "sd(y~t|id)": ("half_t", 3, 2.5 * s / np.std(Y.t)),
        "cor(y~Intercept,y~t|id)": ("lkj", 1),
        "scale(y~x)": ("normal", 0, 5 * s / np.std(X.x)),
    }
    for label, (name, *arguments) in expected.items():
        assert (chosen[label].split("(")[0], arguments) == (name, numbers(chosen[label])), label
    assert "average of the fixed predictor" in chosen["y~Intercept"]


def test_without_an_intercept_coefficients_must_reach_the_responses_level():
    built = ji.build("y ~ 0 + t", D.assign(y=D.y + 100))
    width = 10 * np.sqrt(np.mean((Y.y + 100) ** 2) / np.mean(Y.t**2))
    assert numbers(built.priors.loc["y~t", "prior"]) == [0, width]


def test_rinlas_priors():
    chosen = priors(JOINT, default_priors="rinla")
    assert chosen["y~Intercept"] == "flat()"
    assert chosen["y~t"] == "normal(0, 31.62)"
    assert chosen["sigma(y)"] == chosen["sd(x~Intercept|id)"] == "precision_gamma(1, 5e-05)"
    assert chosen["scale(y~x)"] == "normal(1, 0.3162)"
    assert chosen["sd(y~t|id)"].startswith("wishart(4, I)")


@pytest.mark.parametrize(
    ("formula", "df"),
    [
        ("c(x, y, z) ~ f(id)", 7),
        ("c(x, y) ~ f(id, ~ t)", 11),
        ("y ~ f(id, ~ t + dose + z + age)", 16),
        ("c(x, y, z) ~ f(id, ~ t)", 30),
        ("c(x, y) ~ f(id, model='iidkd', order=2)", 30),
    ],
)
def test_rinlas_wishart_depends_on_the_blocks_size(formula, df):
    assert priors(formula, default_priors="rinla")["sd(y~Intercept|id)"].startswith(f"wishart({df}, I)")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("param=c(2, 0.1)", "precision_gamma(2, 0.1)"),
        ("param=2", "precision_gamma(2, 5e-05)"),
        ("param=c(NA, 0.1)", "precision_gamma(1, 0.1)"),
        ("prior='loggamma'", "precision_gamma(1, 5e-05)"),
        ("hyper=list(prec=list(prior='pc.prec', param=c(2, 0.01)))", "exponential(2.303)"),  # P(sd > 2) = 0.01
        ("hyper={'theta': {'prior': 'pc_prec', 'param': [2, 0.01]}}", "exponential(2.303)"),
        ("prior='normal', param=c(2, 4)", "lognormal(-1, 0.25)"),  # log sd is -1/2 of log precision
        ("prior='logtnormal', param=c(0, 4)", "normal(0, 0.5), above 0"),
        ("model='iid1d', param=c(4, 1)", "precision_gamma(2, 0.5)"),
        ("fixed=TRUE, initial=log(4)", "fixed at 0.5"),
    ],
)
def test_a_terms_own_prior_means_what_it_does_in_rinla(arguments, expected):
    table = ji.build(f"y ~ f(id, {arguments})", D).priors
    assert table.loc["sd(y~Intercept|id)"].tolist() == [expected, "formula"]
    assert table.loc["sigma(y)", "source"] == "auto"


@pytest.mark.parametrize("arguments", ["param=c(5, 1, 2, 0.5)", "hyper=list(theta1=list(param=c(5, 1, 2, 0.5)))"])
def test_a_wishart_on_a_term(arguments):
    assert priors(f"y ~ f(id, ~ t, {arguments})")["sd(y~t|id)"].startswith("wishart(5, 1, 2, 0.5)")


def test_only_a_prior_or_param_leaves_the_default():
    assert priors("y ~ f(id, initial=2, fixed=FALSE, hyper=NULL)") == priors("y ~ f(id)")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("scaled=True, param=c(0, 4)", "normal(0, 0.5)"),
        ("scaled=True, hyper=list(beta=list(prior='flat'))", "flat()"),
        ("scaled=False, initial=2", "fixed at 2"),
    ],
)
def test_a_prior_on_a_copy(arguments, expected):
    assert priors(f"x ~ t; y ~ f(copy='x', {arguments})")["scale(y~x)"] == expected


def test_an_exact_key_beats_a_wildcard_and_the_rest_keep_their_defaults():
    given = {"y~t": "normal(1, sd=2)", "y~*": "normal(0, 100)", "sd(*|id)": "exponential(1)", "cor(*)": "lkj(2)"}
    assert priors(JOINT, priors=given) == priors(JOINT) | {
        "y~Intercept": "normal(0, 100)",
        "y~t": "normal(1, 2)",
        **dict.fromkeys(["sd(x~Intercept|id)", "sd(y~Intercept|id)", "sd(y~t|id)"], "exponential(1)"),
        "cor(y~Intercept,y~t|id)": "lkj(2)",
    }


def test_only_the_star_is_special_in_a_key():
    chosen = priors("y ~ rater + I(t * dose)", priors={"*[q]": "normal(0, 1)", "y~I(t*dose)": "flat"})
    assert (chosen["y~rater[q]"], chosen["y~I(t*dose)"]) == ("normal(0, 1)", "flat()")
    assert chosen["y~rater[r]"] != "normal(0, 1)"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sigma(yy)": "flat"}, "matches no parameter. Did you mean 'sigma(y)'?"),
        ({"y~": "flat"}, "matches no parameter"),
        ({"y~*": "flat", "*~t": "flat"}, "both match 'y~t'"),
        ({"y~t": "nromal(0, 1)"}, "Did you mean 'normal'?"),
        ({"y~t": "normal(0)"}, "write normal(mean, sd)"),
        ({"y~t": "normal(0, 1, rate=2)"}, "write normal(mean, sd)"),
        ({"y~t": "normal(0, -1)"}, "above zero"),
        ({"y~t": "normal(0, 1e-320)"}, "of a size from"),
        ({"y~t": "normal(0, 1"}, "never closed"),
        ({"y~t": 3}, "write it as text"),
        ({"y~t": "gamma(1, 1)"}, "a coefficient takes"),
        ({"sigma(y)": "lkj(1)"}, "only they"),
        ({"cor(*)": "normal(0, 1)"}, "take lkj"),
        ({"scale(*)": "exponential(1)"}, "a factor takes"),
        ({"sigma(y)": "normal(-100, 1)"}, "no mass above zero"),
        (["normal(0, 1)"], "must be a dict"),
    ],
)
def test_bad_priors(given, message):
    with pytest.raises(ji.ArgumentError, match=re.escape(message)):
        priors(JOINT, priors=given)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ f(id, ~ t, param=c(5, 1))", {}, "its param has 4 numbers"),
        ("y ~ f(id, ~ t, param=c(5, 1, 1, 2))", {}, "positive definite"),
        ("y ~ f(id, ~ t, hyper=list(prec2=list(param=1)))", {}, "set whole"),
        ("y ~ f(id, ~ t, prior='pc.prec')", {}, "takes prior='wishart2d'"),
        ("y ~ f(id, ~ t)", {"default_priors": "rinla", "priors": {"sd(*)": "exponential(1)"}}, "part of a Wishart"),
        ("y ~ f(id, ~ t + dose)", {"priors": {"cor(y~t,*)": "lkj(2)"}}, "Set them alike"),
        ("y ~ f(id, param=1)", {"priors": {"sd(*)": "exponential(1)"}}, "both in the formula and in priors="),
        ("y ~ f(id, ~ t, param=c(5, 1, 1, 0))", {"priors": {"cor(*)": "lkj(1)"}}, "both in the formula"),
        ("y ~ f(id, param=1, hyper=list(prec=list(param=2)))", {}, "two places"),
        ("x ~ f(id, block='b', param=1); y ~ f(id, block='b', param=1)", {}, "two places"),
        ("y ~ f(id, fixed=TRUE)", {"priors": {"sd(*)": "exponential(1)"}}, "is fixed in the formula"),
        ("y ~ f(id, fixed=TRUE, param=1)", {}, "a prior has no effect"),
        ("x ~ t; y ~ f(copy='x', scaled=False, param=1)", {}, "a prior has no effect"),
        ("y ~ f(id, hyper=list(perc=list(param=1)))", {}, "Did you mean 'prec'?"),
        ("y ~ f(id, hyper=list(prec=list(params=1)))", {}, "Did you mean 'param'?"),
        ("y ~ f(id, hyper=list(1))", {}, "a list with names"),
        ("y ~ f(id, prior='pc.perc')", {}, "Did you mean 'pc.prec'?"),
        ("y ~ f(id, prior='pc.prec', param=c(1, 2))", {}, "not valid"),
        ("y ~ f(id, param=c(1, 2, 3))", {}, "too many numbers"),
        ("y ~ f(id, param=ragged)", {"env": {"ragged": [1, [2]]}}, "must be numbers"),
        ("y ~ f(id, initial=1000)", {}, "from -500 to 500"),
    ],
)
def test_bad_priors_on_terms(formula, options, message):
    with pytest.raises(ji.Error, match=re.escape(message)):
        priors(formula, **options)
