import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import jointinla as ji
from jointinla.compiler.separation import find_separation
from jointinla.engines.posterior import Diagnostics, Moments, Points


def trial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(np.arange(30), 4), "arm": np.repeat(list("ABC"), 40)})
    table[["u", "v", "w"]] = rng.normal(size=(120, 3))
    return table.assign(coin=rng.integers(2, size=120), count=rng.poisson(2, 120), year=lambda own: 2000 + own["u"])


D = trial()


def diagnose(formula, table, family, **options):
    """With an engine that computes nothing, since these findings do not depend on one."""

    def run(model, report):
        points, zeros = Points(model.initial()[:, None], np.ones(1)), np.zeros((len(model.coefficients.basis), 1))
        return ji.Posterior(points, Moments(zeros, zeros + 1), None, points, Diagnostics("None.", notes=("Own.",)))

    return ji.fit(formula, table, family=family, engine=SimpleNamespace(fit=run), **options).diagnostics


def movable(columns, ends):
    """By the definition, one row at a time."""
    signed, level = (columns * ends[:, None])[ends != 0], columns[ends == 0]
    constraints = -signed, np.zeros(len(signed)), level, np.zeros(len(level))
    return [
        linprog(-end * row, *constraints, bounds=(-1, 1)).fun < -1e-7 for row, end in zip(columns, ends, strict=True)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_the_separated_rows_are_those_of_the_definition(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(3, 16), rng.integers(1, 5)
    columns = np.column_stack([np.ones(count), rng.choice([0, 0, 0, 1, 1, -2], (count, width))])
    ends = rng.choice([[-1, 1], [-1, -1, 0], [-1, -1, 0, 1, 1]][seed % 3], count)
    expected, found = movable(columns, ends), find_separation(columns * 10.0 ** rng.integers(-6, 6, width + 1), ends)
    assert (found.rows.tolist() if found else [False] * count) == expected
    if found:
        assert movable(columns[:, found.columns], ends) == expected


@pytest.mark.parametrize(
    ("y", "family", "expected"),
    [
        (D["u"] > 0.3, "binomial", "y: complete separation by 'year', which predicts the response exactly in 120 rows"),
        (D["v"] > D["w"], "binomial", "y: complete separation by 'v', 'w', which"),
        (D["coin"] | (D["arm"] == "B"), "binomial", "y: quasi-complete separation by 'arm[B]', which"),
        (D["count"] * (D["arm"] != "C"), "poisson", "'arm[C]', which predicts the response exactly in 40 rows"),
        (D["count"] * (D["arm"] != "A"), "negbin", "'arm[B]', 'arm[C]', which predict the response exactly in 40"),
        (D["count"] * (D["arm"] != "C"), ji.Beta(bounds=(0, 42), censor=0.5), "separation by 'arm[C]'"),
    ],
)
def test_separation_is_named_and_refused_under_flat_priors(y, family, expected):
    formula, table = "y ~ arm + year + v + w + f(id)", D.assign(y=y)
    assert expected in str(diagnose(formula, table, family))
    with pytest.raises(ji.DataError, match=r"Outcome 'y': there is .*separation by .* normal priors"):
        ji.build(formula, table, family=family, priors={"y~*": "flat"})


def test_only_flat_priors_on_the_separating_coefficients_are_refused():
    table = D.assign(y=D["coin"] | (D["arm"] == "B"))
    ji.build("y ~ arm + v", table, family="binomial", priors={"y~*": "flat", "y~arm[B]": "normal(0, 3)"})
    with pytest.raises(ji.DataError, match=r"'arm\[B\]'"):
        ji.build("y ~ arm + v", table, family="binomial", priors={"y~arm[B]": "flat"})


def test_one_overlapping_pair_is_no_separation():
    table = pd.DataFrame({"x": np.arange(2000), "y": np.arange(2000) >= 1000})
    assert "separation" in str(diagnose("y ~ x", table, "binomial"))
    table.loc[[999, 1000], "y"] = [True, False]
    assert "separation" not in str(diagnose("y ~ x", table, "binomial"))


def test_the_share_of_constant_subjects():
    toenail = ji.datasets.toenail().sample(frac=1, random_state=0)
    toenail.loc[toenail["id"] < 20, "y"] = np.nan
    found = diagnose("c(y, month) ~ trt + f(id)", toenail, {"y": "binomial"})
    share = (toenail.dropna().groupby("id")["y"].nunique() == 1).mean()
    assert found.constant_share == {"y": pytest.approx(share)}
    assert len(found.notes) == 2
    assert found.notes[0].startswith(f"y: {share:.1%} of subjects have a constant response")

    counts = D.assign(y=(D["count"] + 1) * (D["id"] >= 6))
    assert diagnose("y ~ u", counts, "poisson", subject="id").constant_share == {"y": pytest.approx(0.2)}
    assert diagnose("y ~ u", counts, "poisson").constant_share == {}


def test_ordinary_data_need_no_linear_program(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.optimize", None)
    assert "separation" not in str(diagnose("y ~ trt * t", ji.datasets.toenail(), "binomial"))
    assert "separation" not in str(diagnose("y ~ trt * lbase + V4", ji.datasets.epil(), "poisson"))
    assert "separation" not in str(diagnose("y ~ u + v", D.assign(y=D["u"] + D["w"] / 2 > 1), "binomial"))
