"""Design columns against R's model.matrix, above all where formulaic on its own would differ."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jointinla as ji

R = json.loads(Path(__file__).with_name("r_matrices.json").read_text())
TABLE = pd.DataFrame(R["table"]).assign(y=np.arange(1.0, 13) ** 2, id=[1, 2] * 6)


def design(terms, table=TABLE, **options):
    built = ji.build(f"y ~ {terms}", table, **options)
    return pd.DataFrame(built.matrices["1"].toarray(), columns=list(built.latent["term"]))


def replay(terms, new, table=TABLE):
    """The columns of `terms`, learnt on `table`, on the rows of `new`."""
    tables = {"y": table, "w": pd.DataFrame(new).assign(w=lambda rows: 1.0 + np.arange(len(rows)))}
    return ji.build(f"y ~ {terms}; w ~ 0 + f(copy='y', scaled=False)", tables).matrices["1"].toarray()[len(table) :]


@pytest.mark.parametrize("terms", R["matrices"])
def test_matrix_is_rs(terms):
    assert_allclose(design(terms), R["matrices"][terms], atol=1e-10)


@pytest.mark.parametrize("basis", R["bases"])
def test_basis_is_rs_on_fitted_rows_and_beyond_them(basis):
    expected = np.array(R["bases"][basis])
    assert_allclose(design(f"0 + {basis}"), expected[:12], atol=1e-10)
    assert_allclose(replay(f"0 + {basis}", {"t": R["new_times"]}), expected[12:], atol=1e-10)


def test_labels():
    labels = ["Intercept", "ns(t,df=2)[1]", "ns(t,df=2)[2]", "I(x>0)[True]", "a[B]", "a[C]", "a[B]:x", "a[C]:x", "x"]
    assert sorted(design("ns(t, df = 2) + I(x > 0) + a * x")) == sorted(labels)


@pytest.mark.parametrize("power", ["^", "**"])
@pytest.mark.parametrize("dtype", ["int16", "uint16", "int64", "Int16", object])
def test_powers_of_integers_neither_xor_nor_overflow(power, dtype):
    days = np.arange(360, 372)
    assert_array_equal(design(f"0 + I(d{power}2)", TABLE.assign(d=pd.Series(days, dtype=dtype))).iloc[:, 0], days**2)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("log(z, y + 1)", lambda d: np.log(d.z) / np.log(d.y + 1)),
        ("log(z, base=10)", lambda d: np.log10(d.z)),
        ("I(-x^2)", lambda d: -(d.x**2)),
        ("I(t - mean(t) / sd(t))", lambda d: d.t - d.t.mean() / d.t.std()),
        ("I(t - quantile(t, 0.25) - max(t, na.rm=TRUE))", lambda d: d.t - d.t.quantile(0.25) - 10),
        ("sin(2 * pi * t / 7)", lambda d: np.sin(2 * np.pi * d.t / 7)),
        ("plogis(x)", lambda d: 1 / (1 + np.exp(-d.x))),
        ("ifelse(x > 0, log(x), 0)", lambda d: np.log(d.x.where(d.x > 0, 1))),
        ("as.numeric(a %in% c('A', 'C') & z %in% 1:3)", lambda d: d.a.isin(["A", "C"]) & (d.z <= 3)),
        ("as.numeric(factor(z))", lambda d: d.z),
    ],
)
def test_functions(expression, expected):
    assert_allclose(design(f"0 + {expression}").iloc[:, 0], expected(TABLE).astype(float), atol=1e-12)


@pytest.mark.parametrize("knots", ["[2, 4, 6]", "seq(2, 6, by=2)", "seq(from=2, to=6, length.out=3)", "2 * 1:3", "k"])
def test_ways_to_write_a_vector(knots):
    assert_allclose(design(f"ns(t, knots={knots})", env={"k": [2, 4, 6]}), design("ns(t, knots=c(2, 4, 6))"))


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "I(x > 0)", "poly(x, 2)", "ns(x, df=3)"])
def test_a_missing_value_is_found_before_any_transform(term):
    holed = TABLE.assign(x=TABLE.x.mask(TABLE.index == 4))
    with pytest.raises(ji.DataError, match=r"'x' is missing in 1 row of data \(index 4\)"):
        design(term, holed)
    assert_allclose(design(term, holed, missing="drop"), design(term, TABLE.drop(4)))


@pytest.mark.parametrize("dtype", ["string", "string[pyarrow]", object, "category"])
def test_text_of_any_dtype_is_categorical(dtype):
    assert_array_equal(design("0 + a", TABLE.astype({"a": dtype})), np.tile(np.eye(3), (4, 1)))


def test_a_categorical_keeps_its_order_loses_unused_levels_and_gets_treatment_contrasts():
    columns = design("a", TABLE.assign(a=pd.Categorical(TABLE.a, ["none", "C", "A", "B"], ordered=True)))
    assert list(columns) == ["Intercept", "a[A]", "a[B]"]
    assert_array_equal(columns.iloc[:, 1:], np.tile(np.eye(3)[:, :2], (4, 1)))


def test_levels_are_sorted_and_never_rewritten():
    assert list(design("0 + a", TABLE.assign(a=["er", "ER-", "ER+"] * 4))) == ["a[ER+]", "a[ER-]", "a[er]"]
    assert list(design("0 + factor(a)", TABLE.assign(a=[10, 2] * 6))) == ["factor(a)[2]", "factor(a)[10]"]


def test_an_interaction_with_an_intercept_has_full_rank():
    columns = design("a:b")
    cells = pd.get_dummies(TABLE.a + TABLE.b).astype(float)
    assert columns.shape[1] == np.linalg.matrix_rank(columns) == np.linalg.matrix_rank(np.hstack([columns, cells])) == 6


def test_new_rows_keep_the_fitted_levels_and_summaries():
    assert_allclose(replay("a + I(t - mean(t))", {"a": ["C", "C"], "t": [0, 1]}), [[1, 0, 1, -3], [1, 0, 1, -2]])


@pytest.mark.parametrize(
    ("terms", "new", "message"),
    [
        ("a", {"a": ["A", "D"]}, "level 'D', which is not among its known levels: 'A', 'B', 'C'"),
        ("a", {"a": [1, 2]}, "categorical in the fitted rows, but numeric"),
        ("t", {"t": ["A", "B"]}, "must be numeric"),
        ("t", {"t": [1, np.nan]}, "'t' is missing"),
    ],
)
def test_new_rows_are_never_recoded_or_dropped(terms, new, message):
    with pytest.raises(ji.DataError, match=message):
        replay(terms, new)


@pytest.mark.parametrize("name", ["t.size", "lambda", "C", "scale", "log", "T", "pi", "`a b`", "`{0}`"])
def test_awkward_column_names(name):
    table = TABLE.assign(**{name.strip("`"): TABLE.z})
    columns = design(f"0 + {name} + I(x * {name}) + scale(log({name}))", table)
    assert_allclose(columns.iloc[:, :2], np.column_stack([TABLE.z, TABLE.x * TABLE.z]))


@pytest.mark.parametrize(("response", "expected"), [("y / z", TABLE.y / TABLE.z), ("y + z", TABLE.y + TABLE.z)])
def test_a_response_is_arithmetic(response, expected):
    assert_allclose(ji.build(f"{response} ~ t", TABLE).rows["response"], expected)


def test_names_come_from_the_data_then_env_and_nowhere_else():
    local = np.arange(12.0)
    columns = design("0 + t + I(k * other)", env={"t": local, "k": 2, "other": local})
    assert_array_equal(columns, np.column_stack([TABLE.t, 2 * local]))
    with pytest.raises(ji.FormulaError, match="Unknown column 'local'"):
        design("local")


def test_own_functions():
    env = {"hinge": lambda x, at: np.maximum(x - at, 0), "stage": lambda x: np.where(x > 2, "late", "early")}
    columns = design("hinge(t, at=2) + stage(t)", env=env)
    assert_array_equal(columns.iloc[:, 1:], np.column_stack([(TABLE.t - 2).clip(0), TABLE.t > 2]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.mean(), "depends on the other rows"),
        (lambda x: np.roll(x, 1), "depends on the other rows"),
        (np.mean, "one value per row"),
        (lambda x: x * 1j, "must be numeric"),
        (lambda x: np.where(x > 0, "up", None), "no missing values"),
    ],
)
def test_own_functions_that_cannot_be_replayed_are_refused(function, message):
    with pytest.raises(ji.FormulaError, match=message):
        design("g(x)", env={"g": function})


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("tt", "Unknown column 'tt'. Did you mean 't'?"),
        ("lgo(z)", "Unknown function 'lgo'. Did you mean 'log'?"),
        ("ns(t, dff=3)", "no argument 'dff'. Did you mean 'df'?"),
        ("exp10(x)", "Unknown function"),
        ("lag(x)", "Unknown function"),
        ("I(x - x.mean())", "Unknown function 'x.mean'"),
        ("eval('x')", "Unknown function 'eval'"),
        ("__import__('math')", "Unknown function '__import__'"),
        ("x[1]", "cannot be used here"),
        ("I(x <- 1)", "cannot be used here"),
        ("exp(x, z)", "Cannot evaluate exp(x,z)"),
        ("I(t - max(t, 5))", "Cannot evaluate max(t,5)"),
        ("I(t / sd(2))", "two or more values"),
        ("mean(x)", "one value for each row"),
        ("I(a == 1)", "compares text with a number"),
        ("I(a > 'A')", "text has no order"),
        ("ifelse(x > 0, 'up', 0)", "both numbers or both text"),
        ("ifelse(log(x), 1, 0)", "true or false in every row"),
        ("relevel(a, 'Z')", "not one of the levels"),
        ("C(a, 'contr.other')", "contrast must be"),
        ("scale(poly(t, 2))", "must be one column"),
        ("scale(t, center=x)", "one number"),
        ("poly(z, 8)", "distinct values, which is 8"),
        ("ns(t, df=2.5)", "whole number"),
        ("ns(t, df=501)", "to 500"),
        ("ns(t, knots=20)", "strictly between"),
        ("ns(t, knots=2, df=4)", "give only one"),
        ("bs(t, Boundary.knots=c(20, 30))", "no value lies between"),
        ("ns(t, knots=1:1e9)", "at most 1,000,000"),
        ("ns(t, knots=rep(1, 1e9))", "at most 1,000,000"),
        ("ns(t, knots=seq(1, 5, by=-1))", "wrong sign"),
        ("ns(t, knots=seq(1, 5, by=1, length.out=2))", "only one of"),
    ],
)
def test_bad_expressions(terms, message):
    with pytest.raises(ji.FormulaError, match=re.escape(message)):
        design(terms)


@pytest.mark.parametrize(
    "term", ["log(x)", "I(log(x) > 0)", "I(!log(x))", "I(log(x) & t)", "factor(log(x))", "C(log(x))", "ns(log(x), 2)"]
)
def test_no_function_hides_an_undefined_value(term):
    with pytest.raises(ji.DataError, match=r"log\(x\) is not finite in 4 rows of data \(index 1, 4, 7, 9\)"):
        design(term)


def _larger(inner):
    functions = ["I", "log", "factor", "C", "scale", "poly", "ns", "bs", "ifelse", "c", "list", "rep", "seq", "pmax"]
    functions += ["relevel", "quantile", "round", "as.numeric", "offset", "locf", "f", "f"]
    keys = st.sampled_from(["", "", "", "df=", "hyper=", "param=", "copy=", "by=", "~ "])
    arguments = st.lists(st.builds("{}{}".format, keys, inner), max_size=3).map(", ".join)
    operators = st.sampled_from(["+", "-", "*", "/", ":", "^", "%in%", "|", "==", ">"])
    return st.builds("{}({})".format, st.sampled_from(functions), arguments) | st.builds(
        "({} {} {})".format, inner, operators, inner
    )


@given(st.recursive(st.sampled_from(["t", "x", "a", "id", "0", "2", "NA", "NULL", "T", "'A'"]), _larger, max_leaves=5))
def test_any_expression_builds_or_raises_one_of_our_errors(terms):
    try:
        columns = design(terms, time="t")
    except ji.Error as error:
        assert str(error)
    else:
        assert np.isfinite(columns.to_numpy()).all()
