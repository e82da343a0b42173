"""Whole fits: what must not change a result, ragged data, and the compiled priors against dense algebra."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from visits import by_level, columns, seen, visits

import jointinla as ji

FORMULAS = {
    "mixed": "c(x, y) ~ t + arm + f(id, ~ 1 + t)",
    "scaled": "x ~ t + f(id, ~ 1 + t); y ~ t + arm + f(id) + f(copy='x', scaled=True)",
}


@cache
def trial():
    """Sixty subjects with gaps in their ids. x and y are seen at different visits, and some subjects lack one."""
    rng, subject = np.random.default_rng(7), np.repeat(np.arange(60), 8)
    t = np.tile(np.arange(8.0), 60) + rng.uniform(0, 0.5, 480)
    effects = (rng.normal(size=(60, 4)) * [1, 0.3, 0.8, 0.2])[subject]
    x = 2 + 0.5 * t + effects[:, 0] + effects[:, 1] * t
    y = 1 + 0.7 * x + 0.4 * (subject % 2) + effects[:, 2] + effects[:, 3] * t
    table = pd.DataFrame({"t": t, "arm": np.where(subject % 2, "B", "A"), "id": 5 + 3 * subject})
    table["x"] = np.where((rng.random(480) < 0.7) & (subject != 0) & (subject != 2), rng.normal(x, 0.5), np.nan)
    table["y"] = np.where((rng.random(480) < 0.6) & (subject > 1), rng.normal(y, 0.5), np.nan)
    table.loc[16, "y"] = 3.0
    return table.drop(range(17, 24))  # id 5 has no response, id 8 no y, and id 11 one visit with no x


@cache
def reference(model):
    return ji.fit(FORMULAS[model], trial())


def assert_same(model, table, x=1.0, y=1.0, t=1.0):
    """No statistic moves by over 0.02 posterior sd, once the columns' factors x, y and t are undone."""
    expected, found = reference(model).summary(), ji.fit(FORMULAS[model], table).summary()
    units = []
    for row in expected.itertuples():
        unit = {"cor": 1.0, "scale": y / x}.get(row.kind)
        units.append(unit or {"x": x, "y": y}[row.outcome] / (t if row.term == "t" else 1))
    statistics = ["mean", "sd", "q025", "q50", "q975"]
    assert list(found.index) == list(expected.index)
    moved = (found[statistics].div(units, axis=0) - expected[statistics]).div(expected["sd"], axis=0)
    assert moved.abs().to_numpy().max() < 0.02


@pytest.mark.parametrize("model", FORMULAS)
def test_row_order_does_not_matter(model):
    assert_same(model, trial().sample(frac=1, random_state=0))


@pytest.mark.parametrize("model", FORMULAS)
def test_the_type_and_order_of_ids_do_not_matter(model):
    assert_same(model, trial().assign(id=trial().id.map(lambda number: f"patient {number * 37 % 191}")))


@pytest.mark.parametrize("model", FORMULAS)
@pytest.mark.parametrize("units", [{"t": 365.25}, {"x": 1e6, "y": 1e-4, "t": 1 / 12}])
def test_units_do_not_matter(model, units):
    assert_same(model, trial().assign(**{name: trial()[name] * unit for name, unit in units.items()}), **units)


def test_a_table_for_each_outcome_gives_the_same_fit():
    assert_same("scaled", {name: seen(trial(), name)[[name, "id", "t", "arm"]] for name in "xy"})


def test_subjects_that_lack_outcomes_keep_their_effects_under_their_own_ids():
    random = reference("mixed").random.reset_index()
    intercepts = random[(random["outcome"] == "y") & (random["term"] == "Intercept")].set_index("level")
    assert list(intercepts.index) == sorted(set(trial().id))
    assert intercepts.loc[5, "mean"] == pytest.approx(0, abs=1e-8)
    assert abs(intercepts.loc[8, "mean"]) > 0.01  # learnt from x alone
    assert intercepts.loc[5, "sd"] > intercepts.loc[8, "sd"] > intercepts["sd"].median()
    assert intercepts.loc[5, "sd"] > intercepts.loc[11, "sd"]


def test_the_auto_priors_of_coefficients_against_dense_algebra():
    # With the variances pinned the posterior is normal, and a large sigma lets the priors matter.
    table = visits()
    rows, sigma = seen(table, "y"), 40.0
    fit = ji.fit(
        "y ~ age + offset(dose) + f(id, fixed=TRUE, initial=log(1/4))",
        table,
        priors={"sigma(y)": f"lognormal(log({sigma}), 0.001)"},
    )
    design, groups, net = columns(rows, 1, rows.age), by_level(rows.id, columns(rows, 1)), rows.y - rows.dose
    weight = np.linalg.inv(4 * groups @ groups.T + sigma**2 * np.eye(len(rows)))
    prior = np.array([[1, rows.age.mean()], [0, np.std(rows.age)]]) / (10 * np.std(net))
    centre = np.array([net.mean() / (10 * np.std(net)), 0])
    covariance = np.linalg.inv(design.T @ weight @ design + prior.T @ prior)
    assert_allclose(fit.fixed["mean"], covariance @ (design.T @ weight @ net + prior.T @ centre), rtol=1e-3)
    assert_allclose(fit.fixed["sd"], np.sqrt(np.diag(covariance)), rtol=1e-3)
