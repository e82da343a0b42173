"""The forms that data may take, and the errors for data that cannot be used."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from visits import IDS, dense, visits

import jointinla as ji

D = visits()
BASELINE = D[["id", "age"]].drop_duplicates().reset_index(drop=True)
FORMULA = "c(x, y) ~ t * arm + late + f(id, ~ t)"
FORMS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda table: pl.from_pandas(table).cast({"arm": pl.Categorical}),
    "arrow": lambda table: pa.table(table.reset_index(drop=True)),
    "lists": lambda table: table.to_dict("list"),
    "series": dict,
    "nullable": lambda table: table.convert_dtypes(),
    "arrow backed": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda table: table.astype(object),
    "repeated index": lambda table: table.set_axis([0] * len(table)),
    "other column order": lambda table: table[table.columns[::-1]],
}


def changed(column, value, row=5):
    """The table with one cell replaced."""
    values = D[column].astype(object)
    values[row] = value
    return D.assign(**{column: values})


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_same_model(form):
    table = D.assign(late=D.t > 1)
    expected, built = ji.build(FORMULA, table), ji.build(FORMULA, FORMS[form](table))
    assert_array_equal(dense(built)["1"], dense(expected)["1"])
    assert_array_equal(built.rows["response"], expected.rows["response"])
    assert_frame_equal(built.priors, expected.priors)
    assert list(built.latent["level"]) == list(expected.latent["level"])


@pytest.mark.parametrize("form", ["polars", "arrow", "nullable", "arrow backed", "objects"])
def test_nulls_of_every_form_are_missing(form):
    table = D.assign(late=D.t > 1).convert_dtypes()
    table.loc[0, "arm"] = table.loc[3, "late"] = table.loc[4, "id"] = table.loc[5, "t"] = None
    built = ji.build(FORMULA, FORMS[form](table), missing="drop")
    assert_array_equal(dense(built)["1"], dense(ji.build(FORMULA, table.drop([0, 3, 4, 5])))["1"])


@pytest.mark.parametrize("convert", [pa.table, lambda table: pl.from_pandas(table).cast({"arm": pl.Enum(["B", "A"])})])
def test_a_declared_order_of_levels_is_kept(convert):
    table = D.assign(arm=pd.Categorical(D.arm, ["B", "A"], ordered=True))
    assert "y~arm[A]" in ji.build("y ~ arm", convert(table)).priors.index


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_long_ids_beside_a_null_stay_apart(convert):
    ids = [2**60, 2**60 + 1, 2**60 + 2]
    built = ji.build("y ~ 0 + f(id)", convert({"id": [*ids, None], "y": [1.0, 2.0, 4.0, None]}))
    assert list(built.latent["level"]) == ids


@pytest.mark.parametrize("rename", [lambda j: f"S{j:02}", lambda j: j + 0.5, lambda j: (j, "a"), pd.Timestamp])
def test_ids_of_any_type_are_kept(rename):
    built = ji.build("y ~ 0 + f(id)", D.assign(id=[rename(j) for j in D.id]))
    assert list(built.latent["level"]) == [rename(j) for j in IDS]
    assert_array_equal(dense(built)["1"], dense(ji.build("y ~ 0 + f(id)", D))["1"])


def test_whole_floats_match_integer_ids_in_another_table():
    built = ji.build("c(x, y) ~ f(id)", {"x": D, "y": D.astype({"id": float})})
    assert_array_equal(dense(built)["1"], dense(ji.build("c(x, y) ~ f(id)", D))["1"])


def test_the_data_are_not_changed_and_later_changes_do_not_reach_the_model():
    table = D.copy()
    in_place = {"g": lambda values: np.multiply(values, 2, out=values)}
    built = ji.build("y ~ scale(t) + g(dose) + f(id)", table, env=in_place)
    built.simulate(dict.fromkeys(built.priors.index, 1.0))
    assert_frame_equal(table, D)
    table.loc[:, "y"] = 0.0
    assert_array_equal(built.rows["response"], D.y.dropna())


def test_a_missing_response_leaves_only_that_outcome():
    counts = ji.build("c(x, y) ~ t + f(id)", D).outcomes[["rows", "missing", "dropped"]]
    assert counts.to_numpy().tolist() == [[18, 2, 0], [15, 5, 0]]


def test_a_missing_covariate_beside_a_missing_response_is_no_error():
    assert ji.build("y ~ dose + f(id)", D.assign(dose=D.dose.where(D.y.notna()))).outcomes.loc["y", "rows"] == 15


def test_dropped_rows_are_counted_for_each_outcome_and_column():
    table = D.assign(dose=D.dose.mask(D.index.isin([0, 2])), arm=D.arm.mask(D.index == 7, " "))
    built = ji.build("c(x, y) ~ dose + arm", table, missing="drop")
    assert built.outcomes["dropped"].tolist() == [3, 2]
    assert "x: 2 row(s) dropped for a missing dose." in repr(built)
    assert "y: 1 row(s) dropped for a missing arm." in repr(built)
    assert not {0, 2, 7} & set(built.rows["row"])


@pytest.mark.parametrize(
    ("formula", "table", "message"),
    [
        ("y ~ dose", changed("dose", None), "Outcome 'y': Column 'dose' is missing in 1 row of data (index 5). Fill"),
        ("y ~ arm", changed("arm", ""), "Column 'arm' is missing in 1 row"),
        ("y ~ offset(dose)", changed("dose", None), "Column 'dose' is missing"),
        ("y ~ f(id, dose)", changed("dose", None), "Column 'dose' is missing"),
        ("y ~ f(id)", changed("id", None), "Outcome 'y': The id 'id' is missing in 1 row of data (index 5)"),
        ("y ~ t", changed("y", np.inf), "Column 'y' is infinite in 1 row of data (index 5)"),
        ("y ~ pmin(t, 2)", changed("t", np.inf), "Column 't' is infinite in 1 row of data (index 5)"),
        ("log(age) ~ t", changed("age", 0), "Outcome 'age': log(age) is not finite in 1 row of data (index 5)"),
        ("y ~ log(age)", changed("age", -1), "log(age) is not finite in 1 row of data (index 5)"),
        ("y ~ t", changed("y", 1e200), "y is beyond 1e+50 in 1 row of data (index 5)"),
        ("y ~ f(id, t)", changed("t", 1e200), "t is beyond 1e+50"),
        ("y ~ t", changed("t", 10**400), "too large"),
        ("y ~ t", changed("y", "<0.1"), "'y' must be numeric, but it holds text or categories such as '<0.1'"),
        ("y ~ t", changed("y", "1,5"), "such as '1,5'"),
        ("y ~ dose", changed("dose", "<0.1"), "'dose' holds numbers as text, such as '<0.1'"),
        ("y ~ dose", D.assign(dose=[f"{value:.1f}".replace(".", ",") for value in D.dose]), "holds numbers as text"),
        ("y ~ t", D.astype({"t": str}), "write factor(t)"),
        ("y ~ log(dose)", changed("dose", "n.d."), "'dose' must be numeric"),
        ("y ~ f(id, arm)", D, "'arm' must be numeric"),
        ("y ~ t", D.assign(t=pd.to_datetime(D.t, unit="D")), "Make it a number first"),
        ("y ~ dose", D.assign(dose=[[1]] * 20), "neither numbers nor text"),
        ("y ~ f(id)", changed("id", "10"), "'10' both as a number and as text"),
        ("c(x, y) ~ t", D.assign(y=np.nan), "Outcome 'y': There are no rows to fit"),
        ("y ~ t", D.iloc[:0], "no rows to fit"),
        ("c(x, y) ~ t", D.assign(y=0.1), "Outcome 'y': y is constant in its 20 row(s)"),
        ("y ~ arm", D[D.arm == "A"], "'arm' has only the level 'A'"),
        ("y ~ f(id)", D[D.id == 3], "The group id has 1 level"),
        ("y ~ f(id, ~ t + I(2 * t))", D, "'y~t', 'y~I(2*t)' are zero or collinear"),
        ("y ~ t", pd.concat([D, D[["t"]]], axis=1), "more than one column called 't'"),
        ("y ~ t", pa.table([[1, 2], [1, 2], [1, 2]], names=["y", "t", "t"]), "cannot be read"),
        ("y ~ t", {"y": [1, 2, 3], "t": [1, 2]}, "do not form a table"),
        ("y ~ t", {"y": D.y.iloc[1:], "t": D.t}, "'y' and 't' of data have different indexes"),
        ("y ~ t", D.to_numpy(), "not ndarray"),
        ("c(x, y) ~ t", {"x": D}, "no table for the sub-model 'y'"),
        ("y ~ t", {"y": D, "yy": D}, "table 'yy', but no sub-model has that name. Did you mean 'y'?"),
        ("c(x, y) ~ f(id)", {"x": D, "y": D.assign(id=D.id.map("{:03}".format))}, "different types in different"),
        ("c(x, y) ~ f(id)", {"x": D, "y": D.assign(id=pd.to_datetime(D.id))}, "different types in different"),
        ("y ~ g", {"y": np.arange(2001), "g": [f"g{j}" for j in range(2001)]}, "is a grouping, write f(g)"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_data(formula, table, message):
    with pytest.raises(ji.DataError, match=re.escape(message)):
        ji.build(formula, table)


@pytest.mark.parametrize(
    ("formula", "table", "message"),
    [
        ("y ~ dosse", D, "Unknown column 'dosse'. Did you mean 'dose'?"),
        ("Y ~ t", D, "Unknown column 'Y'. Did you mean 'y'?"),
        ("y ~ f(ID)", D, "Unknown column 'ID'. Did you mean 'id'?"),
        ("y ~ f(id)", D.set_index("id"), "reset_index()"),
        ("c(x, y) ~ f(id)", {"x": D, "y": D.drop(columns="id")}, "Unknown column 'id'"),
        ("y ~ f(id, ~ t + dose, model='iid4d')", D, "model='iid4d' is for a block of 4, but this block has 3"),
        ("y ~ f(id, ~ t, model='iidkd', order=3)", D, "for a block of 3"),
        ("x ~ f(id, block='b'); y ~ f(site, block='b')", D, "must have the same group"),
        ("y ~ f(id) + f(id, ~ t)", D, "sd(y~Intercept|id) would be in the model twice"),
        ("y ~ a:b:c:d:e:g:h", D.assign(**dict.fromkeys("abcdegh", D.arm)), "at most 6 categorical"),
        ("y ~ f(" + ":".join(["id"] * 30) + ")", D, "too many combinations"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_formula_that_does_not_suit_the_data(formula, table, message):
    with pytest.raises(ji.FormulaError, match=re.escape(message)):
        ji.build(formula, table)


@pytest.mark.parametrize(
    ("formula", "baseline", "message"),
    [
        ("y ~ w + f(id)", pd.concat([BASELINE, BASELINE[BASELINE.id == 11]]).assign(w=1), "repeats id 11"),
        ("y ~ age + f(id)", BASELINE.assign(age=BASELINE.age.mask(BASELINE.id == 10, 0)), "per_subject for id 10"),
        ("y ~ w + f(id)", BASELINE[BASELINE.id != 3].rename(columns={"age": "w"}), "'w' is missing in 3 rows"),
        ("y ~ f(id)", BASELINE.assign(id=BASELINE.id.mask(BASELINE.index == 2)), "1 row of per_subject (index 2)"),
        ("y ~ f(id)", BASELINE.drop(columns="id"), "needs the subject column 'id'"),
        ("w ~ t + f(id)", BASELINE.rename(columns={"age": "w"}), "would count once for each visit"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_per_subject(formula, baseline, message):
    with pytest.raises(ji.DataError, match=re.escape(message)):
        ji.build(formula, D, per_subject=baseline)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "dorp"}, "Did you mean 'drop'?"),
        ({"family": "gausian"}, "Did you mean 'gaussian'?"),
        ({"family": {"yy": "gaussian"}}, "Did you mean 'y'?"),
        ({"default_priors": "inla"}, "Did you mean 'rinla'?"),
        ({"time": "tt"}, "time='tt' is not a column"),
        ({"subject": ["id"]}, "is not a column"),
        ({"env": [1]}, "env= must be a dict"),
        ({"env": {1: 2}}, "env= must be a dict"),
        ({"per_subject": BASELINE}, "subject="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ji.ArgumentError, match=re.escape(message)):
        ji.build("y ~ t", D, **options)


def test_an_unknown_argument_is_an_error():
    with pytest.raises(TypeError, match="prior"):
        ji.build("y ~ t", D, prior={})


def test_collinear_columns_are_an_error_under_flat_priors_and_a_note_otherwise():
    formula = "y ~ t + dose + I(2 * t)"
    with pytest.raises(ji.DataError, match=re.escape("Outcome 'y': the columns 't', 'I(2*t)' are collinear")):
        ji.build(formula, D, priors={"y~*": "flat"})
    assert "'t', 'I(2*t)' are zero or collinear" in repr(ji.build(formula, D, priors={"y~t": "flat"}))


def test_every_error_is_under_one_base():
    assert all(issubclass(kind, ji.Error) for kind in (ji.FormulaError, ji.DataError, ji.ArgumentError))
