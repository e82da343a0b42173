import io
import subprocess
import sys
from functools import cache

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import jointinla as ji
from jointinla.plot.trend import trend

RNG = np.random.default_rng(6)
DATA = pd.DataFrame({"id": np.repeat([f"${k}_^$" for k in range(20)], 6), "t": np.tile(np.arange(6.0), 20)})
LEVEL = np.repeat(RNG.normal(size=20), 6)
DATA["arm"] = np.repeat(["_a", r"$\b$"] * 10, 6)
DATA["x"] = LEVEL + 0.5 * RNG.normal(size=120)
DATA["y"] = np.exp(LEVEL + 0.2 * DATA["t"] + 0.3 * RNG.normal(size=120))
DATA.loc[[7, 8], "y"] = np.nan
DATA = DATA.sample(frac=1, random_state=0)
SEEN, WHO = DATA.dropna(), "$1_^$"
COLUMNS = {"time": "t", "subject": "id"}


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fit():
    return ji.fit("c(x, log(y)) ~ t + arm + f(id)", DATA, time="t")


@cache
def with_causes():
    number = pd.factorize(DATA["id"], sort=True)[0]
    formula = "x ~ f(id); a: Surv(end, cause == 1) ~ f(copy='x', scaled=True); `_b`: Surv(end, cause == 2) ~ 1"
    data = DATA.assign(end=5 + number / 4, cause=number % 3)
    return ji.fit(formula, data, time="t", family="exponential", competing=["a", "_b"])


def curve(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found.get_xydata().T


def shown(ax):
    """The text as it is drawn."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    return file.getvalue()


PLOTS = {
    "trajectories": lambda fit, **ax: ji.plot.trajectories(DATA, "log(y)", by="arm", **COLUMNS, **ax),
    "visits": lambda fit, **ax: ji.plot.visits(pl.from_pandas(DATA), "y", **COLUMNS, **ax),
    "association": lambda fit, **ax: ji.plot.association({r"$\b$": fit, "_b": fit}, "y", "x", **ax),
    "posterior": lambda fit, **ax: ji.plot.posterior(fit, "y~arm[_a]", **ax),
    "forest": lambda fit, **ax: ji.plot.forest({r"$\b$": fit}, **ax),
    "random_effects": lambda fit, **ax: ji.plot.random_effects(fit, "y~Intercept", **ax),
    "path": lambda fit, **ax: ji.plot.path(fit, WHO, "y", **ax),
    **{
        name: lambda fit, name=name, **ax: getattr(ji.plot, name)(fit, "y", **ax)
        for name in ("residuals", "qq", "pit", "predictive")
    },
    "volcano": lambda fit, **ax: ji.plot.volcano(
        ji.fit_many("y ~ z", DATA.assign(**{WHO: DATA["y"] + DATA["t"]}), over={"z": [WHO, "t"]}), "y~z", **ax
    ),
    "survival": lambda fit, **ax: ji.plot.survival(with_causes(), WHO, landmark=2, **ax),
    "cox_snell": lambda fit, **ax: ji.plot.cox_snell(with_causes(), "_b", **ax),
    "calibration": lambda fit, **ax: ji.plot.calibration(with_causes(), landmark=2, at=7, groups=2, **ax),
}
TEXT = {"trajectories": [r"$\b$", "_a"], "association": [r"$\b$", "_b"], "random_effects": [WHO], "path": [WHO]}
TEXT |= {"survival": [WHO, "_b"], "volcano": [WHO]}


@pytest.mark.parametrize("name", ji.plot.__all__)
def test_each_draws_on_the_given_axes_and_changes_nothing_else(fit, name):
    style, data, ax = dict(matplotlib.rcParams), DATA.copy(), Figure().subplots()
    assert PLOTS[name](fit, ax=ax) is ax
    assert not pyplot.get_fignums()
    assert ax.has_data()
    text = shown(ax)
    assert all(f"{own}</text>" in text for own in TEXT.get(name, []))
    assert dict(matplotlib.rcParams) == style
    pd.testing.assert_frame_equal(DATA, data)
    with pytest.raises(ji.ArgumentError, match="one matplotlib Axes"):
        PLOTS[name](fit, ax=ax.figure)


def test_importing_the_package_imports_no_extra():
    code = "import sys, jointinla; jointinla.plot.qq; print({'matplotlib', 'arviz', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"jointinla\[plot\]"):
        ji.plot.visits(DATA, **COLUMNS)


def test_the_trend_follows_a_curve_and_keeps_a_line():
    x = np.random.default_rng(0).uniform(0, 6, 2000)
    grid, found = trend(x, np.sin(x) + np.random.default_rng(1).normal(0, 0.2, 2000), 0.2)
    assert found == pytest.approx(np.sin(grid), abs=0.08)
    x = np.repeat([0.0, 1, 10], [100, 2, 2])
    grid, found = trend(x, 3 * x)
    assert found == pytest.approx(3 * grid)


def test_trajectories_join_each_subjects_visits_in_order():
    paths = ji.plot.trajectories(DATA, "log(y)", **COLUMNS).collections[0].get_segments()
    expected = [np.column_stack([own["t"], np.log(own["y"])]) for _, own in SEEN.sort_values("t").groupby("id")]
    assert all(np.allclose(*pair) for pair in zip(paths, expected, strict=True))


def test_visits_are_ranked_by_the_last_and_mark_gaps():
    data = {"id": ["a", "b", "a", "b"], "t": [0, 1, 5, 2], "y 1": [1, 2, np.nan, 3]}
    ax = ji.plot.visits(data, "y 1", **COLUMNS)
    assert curve(ax, "y 1 observed").T.tolist() == [[0, 2], [1, 1], [2, 1]]
    assert curve(ax, "missing").T.tolist() == [[5, 2]]


def test_the_association_is_the_tables(fit):
    ax, table = ji.plot.association({"a": fit}, "y", "x", at=[4, 2], lag=1), fit.association("y", "x", at=[2, 4], lag=1)
    assert curve(ax, "a") == pytest.approx(np.array([[2, 4], table["mean"]]))
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == pytest.approx([table["q025"].min(), table["q975"].max()])


def test_the_prior_is_cut_off_at_zero_and_says_if_it_is_magnified_or_improper():
    given = {"sd(*)": "normal(0.5, 0.5)", "x~t": "normal(1, 5)", "x~Intercept": "flat"}
    fit = ji.fit("x ~ t + f(id)", DATA, priors=given)
    x, height = curve(ji.plot.posterior(fit, "sd(x~Intercept|id)"), "Prior")
    assert height == pytest.approx(stats.truncnorm(-1, np.inf, 0.5, 0.5).pdf(x))
    line = ji.plot.posterior(fit, "x~t").lines[1]
    assert line.get_ydata() == pytest.approx(
        float(line.get_label().split()[-1]) * stats.norm(1, 5).pdf(line.get_xdata())
    )
    assert "Prior: improper" in shown(ji.plot.posterior(fit, "x~Intercept"))


def test_a_forest_leaves_a_gap_for_a_parameter_that_a_fit_lacks(fit):
    other = ji.fit("x ~ t", DATA)
    ax = ji.plot.forest({"joint": fit, "plain": other}, ["y~t", "x~t"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["y~t", "x~t"]
    assert curve(ax, "plain")[0] == pytest.approx([np.nan, other.fixed.loc["x~t", "mean"]], nan_ok=True)
    assert len(ji.plot.forest(fit, kind="sd").get_yticks()) == 2


def test_random_effects_keep_their_ids(fit):
    ax = ji.plot.random_effects(fit, "x~Intercept")
    means = fit.random.query("outcome == 'x'").set_index("level")["mean"]
    ids = [label.get_text().replace("\\", "") for label in ax.get_yticklabels()]
    assert ax.lines[-1].get_xdata().tolist() == means[ids].tolist() == sorted(means)


@pytest.mark.parametrize("given", [None, DATA[DATA["id"].isin([WHO, "$2_^$"]) & (DATA["t"] < 4)]])
def test_a_path_shows_the_subjects_own_rows_and_predictions(fit, given):
    ax, own = ji.plot.path(fit, WHO, "y", given=given, at=[0, 9]), (DATA if given is None else given).dropna()
    own = own[own["id"] == WHO]
    assert curve(ax, "Observed") == pytest.approx(np.array([own["t"], np.log(own["y"])]))
    expected = fit.predict({"id": [WHO] * 2, "t": [0, 9], "arm": [r"$\b$"] * 2}, given, outcome="y")
    assert curve(ax, "Mean")[1] == pytest.approx(expected["mean"].to_numpy())


def test_a_path_takes_a_changing_covariate_from_the_profile():
    fit = ji.fit("log(y) ~ t + x + f(id)", DATA, time="t")
    with pytest.raises(ji.DataError, match="profile="):
        ji.plot.path(fit, WHO)
    low, high = (curve(ji.plot.path(fit, WHO, profile={"x": x}), "Mean")[1] for x in (0, 1))
    assert high - low == pytest.approx(fit.fixed.loc["y~x", "mean"], abs=0.01)


def test_residuals_meet_their_own_rows(fit):
    found = ji.plot.residuals(fit, "y", kind="response", against="x").lines[1].get_xydata().T
    assert found == pytest.approx(np.array([SEEN["x"], np.log(SEEN["y"]) - fit.fitted()["y"].dropna()]))


def test_the_checks_tell_a_wrong_scale_from_the_right_one(fit):
    wrong = ji.fit("y ~ t + f(id)", DATA)
    statistic, p = stats.shapiro(fit.residuals("quantile")["y"].dropna())
    assert f"W = {statistic:.3f}, p = {p:.3f}" in ji.plot.qq(fit, "y").texts[0].get_text()
    assert "p < 0.001" in ji.plot.qq(wrong).texts[0].get_text()

    def outside(own):
        ax = ji.plot.predictive(own, "y")
        (high, _, low), counts = ax.patches[0].get_data(), curve(ax, "Observed")[1]
        assert counts.sum() == len(SEEN)
        return np.maximum(0, np.maximum(counts - high, low - counts)).sum()

    assert outside(fit) < 4 < outside(wrong) / 3
    right, bent = (ji.plot.pit(own, "y", bins=5).patches[0].get_data().values for own in (fit, wrong))
    assert right.mean() == pytest.approx(1)
    assert right.std() < 0.25 < bent.std()


def test_counts_out_of_trials():
    data = DATA.assign(k=np.random.default_rng(0).binomial(4, stats.norm.cdf(DATA["x"])))
    fit = ji.fit("cbind(k, 4 - k) ~ x", data, family="binomial", **COLUMNS)
    assert curve(ji.plot.predictive(fit), "Observed").tolist() == [[0, 1, 2, 3, 4], np.bincount(data["k"]).tolist()]
    shares = curve(ji.plot.path(fit, WHO, profile={"x": 0}), "Observed")[1]
    assert shares == pytest.approx(data.loc[data["id"] == WHO, "k"].to_numpy() / 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: ji.plot.qq(fit), "Name the outcome, one of 'x', 'y'"),
        (lambda fit: ji.plot.pit(DATA), "result of ji.fit"),
        (lambda fit: ji.plot.forest([fit]), "dict of them"),
        (lambda fit: ji.plot.forest(fit, "y~T"), "Did you mean 'y~t'"),
        (lambda fit: ji.plot.path(fit, "nobody", "y"), "no subject 'nobody'"),
        (lambda fit: ji.plot.path(fit, WHO, "y", profile={"t": 1}), "column in profile="),
        (lambda fit: ji.plot.random_effects(fit), "Name the effect"),
        (lambda fit: ji.plot.residuals(fit, "y", against="arm"), "numeric column"),
        (lambda fit: ji.plot.trajectories(DATA, "z", **COLUMNS), "Unknown column 'z'"),
        (lambda fit: ji.plot.trajectories(DATA, "x", by="id", **COLUMNS), "20 levels"),
        (lambda fit: ji.plot.trajectories(DATA, "x", time="y", subject="id"), "'y' is missing in 2 rows"),
        (lambda fit: ji.plot.visits(DATA, time="arm", subject="id"), "numeric column"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(fit, call, message):
    with pytest.raises(ji.Error, match=message):
        call(fit)
    assert not pyplot.get_fignums()
