"""The stacked design against dense matrices built by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from visits import IDS, by_level, columns, dense, seen, stack, visits

import jointinla as ji

D = visits()
X, Y, Z = (seen(D, name) for name in "xyz")


def covariances(built):
    return [label for label in built.priors.index if label.startswith(("sd(", "cor("))]


def test_unstructured_block_with_each_outcome_on_its_own_rows():
    built = ji.build('c(x, y) ~ t + f(id, ~ 1 + t, model="iid4d")', D)
    expected = stack(
        [columns(X, 1, X.t), None, by_level(X.id, columns(X, 1, X.t, 0, 0))],
        [None, columns(Y, 1, Y.t), by_level(Y.id, columns(Y, 0, 0, 1, Y.t))],
    )
    assert list(built.matrices) == ["1"]
    assert_array_equal(dense(built)["1"], expected)
    assert_array_equal(built.rows["response"], np.r_[X.x, Y.y])
    assert list(built.rows["row"]) == [*X.index, *Y.index]
    effects = [("x", "Intercept"), ("x", "t"), ("y", "Intercept"), ("y", "t")]
    nodes = [(*effect, "id", level) for level in IDS for effect in effects]
    assert list(built.latent.iloc[4:].itertuples(index=False, name=None)) == nodes
    assert covariances(built)[3:6] == ["sd(y~t|id)", "cor(x~Intercept,x~t|id)", "cor(x~Intercept,y~Intercept|id)"]
    assert len(covariances(built)) == 10


def test_pairwise_blocks():
    built = ji.build('c(x, y) ~ 1 + f(id, model="iid2d") + f(id, t, model="iid2d")', D)
    expected = stack(
        [columns(X, 1), None, by_level(X.id, columns(X, 1, 0)), by_level(X.id, columns(X, X.t, 0))],
        [None, columns(Y, 1), by_level(Y.id, columns(Y, 0, 1)), by_level(Y.id, columns(Y, 0, Y.t))],
    )
    assert_array_equal(dense(built)["1"], expected)
    assert [label for label in covariances(built) if "cor" in label] == [
        "cor(x~Intercept,y~Intercept|id)",
        "cor(x~t,y~t|id)",
    ]


@pytest.mark.parametrize("terms", ["(1 + t || id)", 'f(id, ~ t, model="iid")', "f(id) + f(id, t)"])
def test_independent_effects(terms):
    built = ji.build(f"y ~ 0 + {terms}", D)
    assert_array_equal(dense(built)["1"], np.hstack([by_level(Y.id, columns(Y, 1)), by_level(Y.id, columns(Y, Y.t))]))
    assert covariances(built) == ["sd(y~Intercept|id)", "sd(y~t|id)"]


def test_a_named_block_joins_terms_in_the_order_written():
    formula = 'y ~ 1 + f(id, pmax(t - 1, 0), block="b"); z ~ arm + f(id); x ~ 0 + f(id, ~ t, block="b", model="iid3d")'
    expected = stack(
        [columns(Y, 1), None, by_level(Y.id, columns(Y, (Y.t - 1).clip(0), 0, 0)), None],
        [None, columns(Z, 1, Z.arm == "B"), None, by_level(Z.id, columns(Z, 1))],
        [None, None, by_level(X.id, columns(X, 0, 1, X.t)), None],
    )
    assert_array_equal(dense(ji.build(formula, D))["1"], expected)


def test_a_block_may_be_larger_than_five():
    assert len(covariances(ji.build('c(x, y, z) ~ f(id, ~ t + I(t^2), model="iid9d")', D))) == 45


def test_crossed_groups():
    expected = np.hstack([by_level(Y.id, columns(Y, 1)), by_level(Y.rater, columns(Y, 1, Y.t), "pqr")])
    assert_array_equal(dense(ji.build("y ~ 0 + (1 | id) + (t | rater)", D))["1"], expected)


def test_nested_groups_keep_equal_inner_names_apart():
    built = ji.build("y ~ 0 + f(site/arm)", D)
    inner = by_level(Y.site + Y.arm, columns(Y, 1), ["nA", "nB", "sA", "sB"])
    assert_array_equal(dense(built)["1"], np.hstack([by_level(Y.site, columns(Y, 1), "ns"), inner]))
    assert list(built.latent["level"]) == ["n", "s", ("n", "A"), ("n", "B"), ("s", "A"), ("s", "B")]


def test_offsets_add_up_and_one_written_twice_counts_once():
    built = ji.build("x ~ t; y ~ offset(log(age)) + offset(2 * t) + offset(2 * t)", D)
    assert_allclose(built.offsets["1"], np.r_[np.zeros(len(X)), np.log(Y.age) + 2 * Y.t])


def test_levels_are_each_outcomes_own():
    table = D.assign(y=D.y.mask(D.rater == "p"))
    built, rows = ji.build("c(x, y) ~ rater", table), seen(table, "y")
    assert list(built.priors.index[:5]) == ["x~Intercept", "x~rater[q]", "x~rater[r]", "y~Intercept", "y~rater[r]"]
    assert_array_equal(dense(built)["1"][len(X) :, 3:], columns(rows, 1, rows.rater == "r"))


def test_bases_are_learnt_on_each_outcomes_own_rows():
    matrix = dense(ji.build("c(x, y) ~ 0 + scale(dose)", D))["1"]
    assert_allclose(matrix.sum(axis=1), np.concatenate([(v - v.mean()) / v.std() for v in (X.dose, Y.dose)]))


def test_fixed_and_random_splines_each_keep_their_own_basis_on_other_rows():
    # z is seen at some of y's visits only, so a basis rebuilt on z's rows would differ.
    table = D.assign(t=D.t + D.age / 100, z=D.z.where(D.y.notna() & (D.t < 3)))
    built = ji.build('y ~ ns(t, df=3) + f(id, ~ ns(t, df=2)); z ~ 0 + f(copy="y", scaled=False)', table)
    matrix, rows = dense(built)["1"], seen(table, "y")
    assert matrix.shape[1] == 4 + 3 * len(IDS)
    assert_allclose(matrix[len(rows) :], matrix[: len(rows)][rows.z.notna()])
    alone = dense(ji.build("y ~ ns(t, df=2)", table))["1"]
    assert_allclose(matrix[: len(rows), 4:], by_level(rows.id, alone))


def test_a_table_for_each_outcome():
    formula = "c(x, y) ~ t + arm + f(id, ~ t)"
    tables = {"y": Y[["y", "arm", "id", "t"]], "x": X[["id", "t", "arm", "x"]]}
    assert_array_equal(dense(ji.build(formula, tables))["1"], dense(ji.build(formula, D))["1"])


@pytest.mark.parametrize("also_in_data", [True, False])
def test_per_subject_columns_reach_every_submodel(also_in_data):
    baseline = D[["age", "arm", "id"]].drop_duplicates()
    table = D if also_in_data else D.drop(columns=["age", "arm"])
    formula = "x ~ age + f(id); y ~ t * arm + f(id, age)"
    assert_array_equal(dense(ji.build(formula, table, per_subject=baseline))["1"], dense(ji.build(formula, D))["1"])


def test_a_subject_only_in_per_subject_keeps_a_level():
    built = ji.build("y ~ 0 + f(id)", D, per_subject=pd.DataFrame({"id": [*IDS, 20]}))
    assert list(built.latent["level"]) == [3, 10, 11, 20, 40, 57]
    assert_array_equal(dense(built)["1"], by_level(Y.id, columns(Y, 1), [3, 10, 11, 20, 40, 57]))
