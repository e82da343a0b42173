"""Copies against dense matrices built by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from visits import by_level, columns, dense, seen, visits

import jointinla as ji

D = visits()
X, Y, Z = (seen(D, name) for name in "xyz")
SOURCE = "x ~ t + age + offset(3 * t) + f(id, ~ 1 + t, name='u')"


def predictor(rows, lag=0, fixed=1):
    """The design of SOURCE."""
    t = rows.t - lag
    return np.hstack([fixed * columns(rows, 1, t, rows.age), by_level(rows.id, columns(rows, 1, t))])


def copied(terms, source=SOURCE, table=D, **options):
    """The matrices and offsets in the rows of y, which has only these terms."""
    built = ji.build(f"{source}; y ~ 0 + {terms}", table, **{"time": "t", **options})
    own = (built.rows["outcome"] == "y").to_numpy()
    return {key: matrix[own] for key, matrix in dense(built).items()}, built.offsets[own]


def test_a_scaled_copy_is_the_sources_predictor_at_the_copying_rows():
    built = ji.build(f"y ~ 0 + f(copy='x', scaled=True); {SOURCE}", D)
    assert list(built.matrices) == ["1", "scale(y~x)"]
    assert_array_equal(dense(built)["1"], np.vstack([0 * predictor(Y), predictor(X)]))
    assert_array_equal(dense(built)["scale(y~x)"], np.vstack([predictor(Y), 0 * predictor(X)]))
    assert_array_equal(built.offsets, np.column_stack([np.r_[0 * Y.t, 3 * X.t], np.r_[3 * Y.t, 0 * X.t]]))


@pytest.mark.parametrize(
    ("arguments", "key", "lag", "fixed"),
    [
        ("scaled=False", "1", 0, 1),
        ("scaled='gamma'", "scale(gamma)", 0, 1),
        ("scaled=True, what='random'", "scale(y~x,random)", 0, 0),
        ("scaled=True, lag=1", "scale(y~x,lag=1)", 1, 1),
        ("scaled=True, lag=-2", "scale(y~x,lag=-2)", -2, 1),
        ("scaled=True, lag=0.5, what='random'", "scale(y~x,random,lag=0.5)", 0.5, 0),
    ],
)
def test_kinds_of_copy(arguments, key, lag, fixed):
    matrices, offsets = copied(f"f(copy='x', {arguments})")
    assert set(matrices) == {"1", key}
    assert_array_equal(matrices[key], predictor(Y, lag, fixed))
    assert_allclose(offsets[key], fixed * 3 * (Y.t - lag))


@pytest.mark.parametrize("by", ["arm", "'arm'"])
def test_by_gives_a_factor_to_each_level(by):
    matrices, offsets = copied(f"f(copy='x', scaled=True, by={by})")
    for level in "AB":
        assert_array_equal(matrices[f"scale(y~x)[{level}]"], predictor(Y) * columns(Y, Y.arm == level))
        assert_array_equal(offsets[f"scale(y~x)[{level}]"], 3 * Y.t * (Y.arm == level))


def test_copies_that_name_one_factor_share_it():
    matrices, _ = copied("f(copy='x', scaled='g') + f(copy='x', scaled='g', lag=1)")
    assert_array_equal(matrices["scale(g)"], predictor(Y) + predictor(Y, 1))


def test_in_a_chain_factors_multiply_and_lags_add():
    matrices, _ = copied("f(copy='z', scaled=True, lag=1)", f"{SOURCE}; z ~ 0 + f(copy='x', scaled=True, lag=2)")
    assert_array_equal(matrices["scale(z~x,lag=2) * scale(y~z,lag=1)"], predictor(Y, 3))


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ("", "1"),
        (", scaled=True", "scale(y~u)"),
        (", fixed=FALSE", "scale(y~u)"),
        (", hyper=list(beta=list(fixed=FALSE))", "scale(y~u)"),
    ],
)
def test_a_copy_of_a_term_takes_its_own_columns(arguments, key):
    matrices, _ = copied(f"f(id, ~ 1 + dose, copy='u'{arguments})")
    assert_array_equal(matrices[key][:, 3:], by_level(Y.id, columns(Y, 1, Y.dose)))


def test_a_copy_of_a_term_may_use_another_index():
    table = D.assign(partner=D.id.map({3: 10, 10: 3, 11: 57, 40: 3, 57: 40}))
    matrices, _ = copied("f(partner, copy='u')", "x ~ 0 + f(id, name='u')", table)
    assert_array_equal(matrices["1"], by_level(seen(table, "y").partner, columns(Y, 1)))
    with pytest.raises(ji.DataError, match="partner is not one of the levels of id"):
        copied("f(partner, copy='u')", "x ~ 0 + f(id, name='u')", table.assign(partner=table.partner + 1))


def test_same_as_and_a_copy_of_a_copy():
    source = "x ~ 0 + f(id, name='u'); z ~ 0 + f(id, copy='u', scaled=True, name='v')"
    matrices, _ = copied("f(id, t, copy='u', same.as='v') + f(id, dose, copy='v', scaled=True)", source)
    assert_array_equal(matrices["scale(z~u)"], by_level(Y.id, columns(Y, Y.t)))
    assert_array_equal(matrices["scale(z~u) * scale(y~v)"], by_level(Y.id, columns(Y, Y.dose)))


def test_a_copy_reads_a_varying_column_from_its_own_rows():
    matrices, _ = copied("f(copy='x', scaled=False)", "x ~ 0 + dose + f(id)")
    assert_array_equal(matrices["1"][:, 0], Y.dose)


def test_a_table_that_lacks_a_constant_column_takes_it_from_the_source():
    later = Y[["id", "t", "y"]].assign(t=Y.t + 0.25)
    matrices, _ = copied("f(copy='x', scaled=False)", table={"x": X, "y": later})
    assert_array_equal(matrices["1"], predictor(Y, -0.25))


def last_dose(table, rows, lag=0.0):
    return [
        table[(table.id == row.id) & (table.t <= row.t - lag)].sort_values("t").dose.iloc[-1]
        for row in rows.itertuples()
    ]


@pytest.mark.parametrize("lag", [0.5, 1])
def test_locf_at_lagged_times(lag):
    table = D.assign(y=D.y.where(D.t >= 1))
    matrices, _ = copied(f"f(copy='x', scaled=False, lag={lag})", "x ~ 0 + locf(dose) + f(id)", table)
    assert_array_equal(matrices["1"][:, 0], last_dose(D, seen(table, "y"), lag))


def test_locf_from_another_table():
    later = Y[["id", "t", "y"]].assign(t=Y.t + 1.5)
    matrices, _ = copied("f(copy='x', scaled=False)", "x ~ 0 + locf(dose) + f(id)", {"x": X, "y": later})
    assert_array_equal(matrices["1"][:, 0], last_dose(X, later))


def test_locf_fills_gaps_in_a_submodels_own_rows():
    table = D.assign(dose=D.dose.mask(D.t == 2))
    matrix = dense(ji.build("y ~ 0 + locf(dose)", table, time="t", subject="id"))["1"]
    assert_array_equal(matrix[:, 0], last_dose(D[D.t != 2], Y))


def test_locf_finds_a_visit_that_rounding_would_miss():
    table = pd.DataFrame({"id": 1, "t": [0, 0.2, 0.3], "dose": [1, 2, 3], "x": [1, 3, 2], "y": [None, 4, 6]})
    assert 0.3 - 0.1 < 0.2
    matrices, _ = copied("f(copy='x', scaled=False, lag=0.1)", "x ~ 0 + locf(dose)", table, subject="id")
    assert_array_equal(matrices["1"][:, 0], [1, 2])


@pytest.mark.parametrize(
    ("term", "table", "message"),
    [
        ("dose", D, r"'dose' .* varies within a subject \(id 3, 10, .*locf\(dose\)"),
        ("locf(dose)", D, r"locf\(dose\) has no earlier value in 4 rows"),
        ("locf(dose)", pd.concat([D, D.loc[[0]].assign(dose=9)]), "two different values at one time, for id 3"),
    ],
)
def test_a_value_that_no_row_holds_is_never_guessed(term, table, message):
    with pytest.raises(ji.DataError, match=message):
        copied("f(copy='x', scaled=True, lag=1)", f"x ~ {term} + f(id)", table)


def test_a_lag_needs_the_time():
    with pytest.raises(ji.ArgumentError, match="time="):
        copied("f(copy='x', scaled=True, lag=1)", time=None)


def chain(length, arguments):
    return "s0: x ~ t; " + "; ".join(f"s{j + 1}: y ~ f(copy='s{j}', {arguments})" for j in range(length))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x ~ t; y ~ f(copy='xx', scaled=T)", "No sub-model or term is named 'xx'. Did you mean 'x'?"),
        ("y ~ f(copy='y', scaled=T)", "cycle: y copies y"),
        ("x ~ f(copy='y', scaled=T); y ~ f(copy='x', scaled=F)", "cycle: x copies y copies x"),
        ("y ~ f(id, copy='u', name='v') + f(id, copy='v', name='u')", "cycle"),
        ("x ~ t; y ~ f(copy='x')", "Say whether this copy is scaled"),
        ("x ~ t; y ~ f(copy='x', scaled=T, fixed=T)", "contradict"),
        ("x ~ t; y ~ f(copy='x', scaled=F, by=arm)", "needs scaled=True"),
        ("x ~ t; y ~ f(copy='x', scaled=T, by=poly(t, 2))", "one column"),
        ("x ~ t; y ~ f(copy='x', scaled=T, what='random')", "no random part"),
        ("x ~ t; y ~ f(copy='x', scaled=T) + f(copy='x', scaled=T)", "repeats an earlier one"),
        ("x ~ t; y ~ f(id, copy='x', scaled=T)", "takes no index"),
        ("x ~ f(id, name='u'); y ~ f(copy='u', scaled=T)", "needs an index"),
        ("x ~ f(id, name='y'); y ~ t", "already taken"),
        ("x ~ f(id, ~ t, name='u'); y ~ f(id, copy='u')", "has 2 effect(s), and this copy gives 1"),
        ("c(x, z) ~ f(id, name='u'); y ~ f(id, copy='u')", "several terms"),
        ("x ~ f(id, name='u'); y ~ f(id, copy='u', scaled=T) + f(id, t, copy='u', scaled=T)", "Name their factors"),
        ("x ~ f(id, name='u'); y ~ f(id, copy='u', same.as='u')", "must name another copy"),
        (
            "x ~ f(id, name='u'); y ~ f(id, copy='u', scaled=T, name='v') + f(id, t, copy='u', same.as='v', scaled=F)",
            "set on 'v' alone",
        ),
        pytest.param(chain(21, "scaled=F"), "at most 20 long", id="long chain"),
        pytest.param(chain(9, "scaled=T, by=id"), "over 1,000 parts", id="wide chain"),
    ],
)
def test_bad_copies(formula, message):
    with pytest.raises(ji.FormulaError, match=re.escape(message)):
        ji.build(formula, D)
