"""Term expansion against R's terms(), and the reading of sub-models and f()."""

import re

import pytest

import jointinla as ji
from jointinla.formula.parser import parse
from jointinla.formula.submodels import read_submodels
from jointinla.formula.terms import expand


def read(formula, **env):
    return read_submodels(formula, env, lambda name: name not in env)


# R's attr(terms(~ ...), "term.labels").
EXPANSIONS = {
    "a*b*c": "a b c a:b a:c b:c a:b:c",
    "(a+b+c)^2": "a b c a:b a:c b:c",
    "(a+b+c+d)^3": "a b c d a:b a:c a:d b:c b:d c:d a:b:c a:b:d a:c:d b:c:d",
    "a/b/c": "a a:b a:b:c",
    "(a+b)/c": "a b a:b:c",
    "a/(b+c)": "a a:b a:c",
    "(a+b) %in% c": "a:c b:c",
    "a:b+c": "c a:b",
    "b:a+a:b": "b:a",
    "a*b-a": "b a:b",
    "(a+b)*(c+d)": "a b c d a:c a:d b:c b:d",
    "(a+b):(c+d)": "a:c a:d b:c b:d",
    "(a+b:c)^2": "a b:c a:b:c",
    "a:a": "a",
    "c:d+(a+b)^2": "a b c:d a:b",
}


@pytest.mark.parametrize(("source", "expected"), EXPANSIONS.items())
def test_expansion_is_rs(source, expected):
    assert [":".join(term) for term in expand(parse(source)[0]).terms] == expected.split()


@pytest.mark.parametrize(
    ("source", "intercept"),
    [("a", True), ("0 + a", False), ("-1 + a", False), ("(a - 1)", False), ("0 + a + 1", True), ("a - 0", True)],
)
def test_intercept(source, intercept):
    assert expand(parse(source)[0]).intercept is intercept


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("log(bili) ~ t", ["bili"]),
        ("x ~ t; y ~ t\nz ~ t", ["x", "y", "z"]),
        ("c(ratio=I(ast/alt), log(ast)) ~ t", ["ratio", "ast"]),
        ("ratio: ast / alt + 1 ~ t", ["ratio"]),
        ("low: -log(y) ~ t", ["low"]),
        ("I(k * y) ~ t", ["y"]),
    ],
)
def test_names_of_submodels(formula, names):
    assert list(read(formula, k=2)) == names


@pytest.mark.parametrize(
    ("term", "intercept", "slopes", "model"),
    [
        ("f(id)", True, (), None),
        ("f(id, t)", False, (("t",),), None),
        ("f(id, ~ t)", True, (("t",),), None),
        ("f(id, ~ 0 + t)", False, (("t",),), None),
        ("(1 + t | id)", True, (("t",),), None),
        ("(t - 1 | id)", False, (("t",),), None),
        ("(1 + t || id)", True, (("t",),), "iid"),
        ("f(factor(id), ~ t, model=which)", True, (("t",),), "iid2d"),
    ],
)
def test_random_terms(term, intercept, slopes, model):
    submodel = read(f"y ~ {term}", which="iid2d")["y"]
    (random,) = submodel.random
    assert submodel.fixed.intercept
    assert (str(random.index), random.columns.intercept, random.columns.terms) == ("id", intercept, slopes)
    assert random.model == model


def test_nested_groups_are_several_terms():
    assert [str(term.index) for term in read("y ~ f(a/b/c)")["y"].random] == ["a", "a:b", "a:b:c"]


@pytest.mark.parametrize("true", ["TRUE", "T", "True"])
@pytest.mark.parametrize("key", ["same.as", "same_as"])
def test_arguments_take_both_spellings(true, key):
    (copy,) = read(f"y ~ f(id, copy='u', scaled={true}, {key}='v')")["y"].copies
    assert (copy.scaled, copy.same_as) == (True, "v")


def many(template, count, separator="+"):
    return separator.join(template.format(j) for j in range(count))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "empty"),
        (None, "must be a string"),
        ("~ t", "response ~ terms"),
        ("y ~ t\n + x", "end it with the operator"),
        ("x ~ t y ~ t", "Syntax error"),
        ("x ~ y ~ t", "more than one ~"),
        ("y ~ t; log(y) ~ t", "Two sub-models are named 'y'"),
        ("n: c(x, y) ~ t", "named inside it"),
        ("'n': y ~ t", "without quotes"),
        ("1 ~ t", "must use a column"),
        ("y ~ t + y", "own terms"),
        ("c(x, y) ~ t:x", "own terms"),
        ("y ~ f(id, y)", "own terms"),
        ("y ~ .", "List the columns"),
        ("y ~ t + 2", "must be 0 or 1"),
        ("y ~ t^0.5", "Write I(t^0.5)"),
        ("y ~ t - x", "removes nothing"),
        ("y ~ a*b - a:bb", "removes nothing"),
        ("y ~ Intercept", "names the constant term"),
        ("y ~ `1`", "names the constant term"),
        ("y ~ t + 1 | id", "in brackets"),
        ("y ~ t * f(id)", "terms of their own"),
        ("y ~ t - offset(x)", "terms of their own"),
        ("y ~ offset(x, z)", "one expression"),
        ("y ~ f()", "needs a grouping column"),
        ("y ~ f(log(id))", "A group must be"),
        ("y ~ f(id, 1 + t)", "Write ~ 1+t"),
        ("y ~ f(id, ~ 0)", "no effects"),
        ("y ~ f(id, 'iid')", "a slope's column or a formula"),
        ("y ~ f(id, t, 'iid')", "Name its other arguments"),
        ("y ~ f(id, ~ f(g))", "cannot be inside"),
        ("y ~ f(id, modle='iid')", "Did you mean 'model'?"),
        ("y ~ f(id, model='idd2d')", "Did you mean 'iid2d'?"),
        ("y ~ f(id, model=iid)", "Put text in quotes"),
        ("y ~ f(id, model='iid2d', n=20)", "ji.rinla"),
        ("y ~ f(id, order=2)", "belongs to"),
        ("y ~ f(id, lag=1)", "no meaning without copy="),
        ("y ~ f(copy='x', model='iid')", "no meaning in a copy"),
        ("y ~ f(copy='x', scaled=1)", "scaled= must be"),
        ("y ~ f(copy='x', scaled='')", "scaled= must be"),
        ("y ~ f(copy='x', scaled=T, what='randon')", "Did you mean 'random'?"),
        ("y ~ f(copy='x', scaled=T, lag=c(1, 2))", "one number"),
        ("y ~ f(id, copy='u', same.as='a', same_as='b')", "two spellings"),
        pytest.param("y ~ " + many("v{}", 14, "*"), "more than 5,000 terms", id="product"),
        pytest.param(f"y ~ ({many('v{}', 40)})^9", "more than 5,000 terms", id="power"),
        pytest.param("y ~ " + many("f(g{})", 201), "at most 200", id="latent terms"),
    ],
)
def test_a_formula_that_is_no_model_is_refused(formula, message):
    with pytest.raises(ji.FormulaError, match=re.escape(message)):
        read(formula)
