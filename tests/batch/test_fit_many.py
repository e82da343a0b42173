import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scale
import thesis
from scipy import stats

import jointinla as ji

FORMULA = 'x ~ t + f(id); y ~ t + f(id) + f(copy="x", scaled=True)'
DATA, REAL = scale.panel(24, linked=0.5)
NAMES = list(REAL.index)
STATISTICS = ["mean", "sd", "q025", "q50", "q975"]
ARGUMENTS = {"over": {"x": NAMES}, "time": "t", "at": [5, 15], "progress": False}


def many(data=DATA, formula=FORMULA, **options):
    return ji.fit_many(formula, data, **ARGUMENTS | options)


@pytest.fixture(scope="module")
def table():
    return many(workers=1)


class Counting:
    """INLA, which leaves a mark for each fit. At the fit of that `size` or the `turn`, it kills its process."""

    def __init__(self, folder, size=None, turn=None):
        self.folder, self.size, self.turn = str(folder), size, turn

    def fit(self, model, report):
        with open(Path(self.folder, "marks"), "a") as marks:
            marks.write("x")
            marks.flush()
            if marks.tell() == self.turn or len(model.outcomes[0].response) == self.size:
                os.kill(os.getpid(), signal.SIGKILL)
        return ji.INLA().fit(model, report)

    def count(self):
        return Path(self.folder, "marks").stat().st_size


def test_each_fit_is_that_of_ji_fit(table):
    assert list(table["x"].unique()) == NAMES and (table["status"] == "ok").all()
    for name in NAMES[::11]:
        fit, rows = ji.fit(FORMULA, DATA.assign(x=DATA[name]), time="t"), table[table["x"] == name]
        pd.testing.assert_frame_equal(
            rows.set_index("parameter").rename_axis("label")[fit.summary().columns][:-2], fit.summary()
        )
        np.testing.assert_allclose(rows[STATISTICS][-2:], fit.association("y", "x", at=[5, 15]))
        assert list(rows["parameter"][-2:]) == ["association(y~x)[5]", "association(y~x)[15]"]


def test_every_way_to_give_the_data_agrees(table):
    few, expected = NAMES[:3], table[table["x"].isin(NAMES[:3])].drop(columns=["x", "fdr"])
    long = DATA.melt(["id", "t", "y"], few, "protein", "x")
    one_of = {"over": None, "association": ("y", "x")}
    for found in (
        many(pl.from_pandas(DATA), over={"x": few}),
        many({"x": DATA[["id", "t", *few]], "y": DATA[["id", "t", "y"]]}, over={"x": few}),
        many(DATA.assign(x=0.0, z=DATA["y"]), over={"x": few, "y": ["z"] * 3}, association=("y", "x")).drop(
            columns="y"
        ),
        many(long, by="protein", **one_of),
        many({"x": long, "y": DATA[["id", "t", "y"]]}, by="protein", **one_of),
        many([DATA.assign(x=DATA[name]) for name in few], **one_of),
    ):
        pd.testing.assert_frame_equal(found.iloc[:, 1:].drop(columns="fdr"), expected, atol=1e-6)


def test_a_baseline_column_can_vary():
    people = DATA.groupby("id", as_index=False)[NAMES[:2]].mean()
    options = {"per_subject": people, "engine": "ml"}
    found = ji.fit_many("y ~ x + f(id)", DATA[["id", "y"]], over={"x": NAMES[:2]}, criteria=True, **options)
    fit = ji.fit("y ~ p1 + f(id)", DATA[["id", "y"]], **options)
    own = found[found["x"] == "p1"].set_index("parameter")["mean"]
    np.testing.assert_allclose(own[["y~x", "aic(total)"]], [fit.summary().loc["y~p1", "mean"], fit.aic])


def test_sign_probabilities_are_those_of_a_regression_and_rates_benjamini_and_hochberg_s():
    people = DATA.groupby("id").mean()[:20]
    flat = {"y~*": "flat", "sigma(y)": "lognormal(0, 100)"}
    found = ji.fit_many("y ~ x", people, over={"x": NAMES}, priors=flat)
    slopes, exact = (
        found[found["parameter"] == "y~x"],
        [stats.linregress(people[own], people["y"]).pvalue for own in NAMES],
    )
    np.testing.assert_allclose(2 * (1 - slopes["sign_probability"]), exact, rtol=0.05)
    np.testing.assert_allclose(slopes["fdr"], stats.false_discovery_control(2 * (1 - slopes["sign_probability"])))
    assert found.loc[found["kind"] == "family", ["sign_probability", "fdr"]].isna().all(axis=None)


def test_a_failed_fit_is_a_row_and_stops_nothing(table):
    data = DATA.assign(empty=np.nan, same=1.0, text=np.where(DATA["t"] > 9, "<0.1", "2"))
    found = many(data, over={"x": ["empty", "same", "p0", "text"]})
    causes = found.groupby("x", sort=False)["status"].agg(["first", "size"])
    assert list(causes["size"]) == [1, 1, (table["x"] == "p0").sum(), 1]
    for cause, part in zip(causes["first"], ["no rows to fit", "constant", "ok", "must be numeric"], strict=True):
        assert part in cause


def test_a_failed_check_keeps_its_rows_out_of_the_rates():
    toenail = ji.datasets.toenail()
    options = {"family": "binomial", "engine": ji.INLA(strategy="gaussian", integration="eb")}
    found = ji.fit_many("y ~ x + f(id)", toenail, over={"x": ["t", "trt"]}, **options)
    assert found["status"].str.startswith("Failed a check: estimate of the error").all()
    assert found["mean"].notna().all() and found["fdr"].isna().all()


def test_processes_give_the_same_table_when_one_is_killed(table, tmp_path):
    engine = Counting(tmp_path, turn=9)
    pd.testing.assert_frame_equal(many(workers=2, engine=engine), table, check_exact=True)
    assert engine.count() > len(NAMES)


def test_a_fit_that_kills_its_worker_fails_alone(table, tmp_path):
    data = DATA.assign(p3=DATA["p3"].mask(DATA["t"] > 20))
    options = {"over": {"x": NAMES[:5]}, "checkpoint": tmp_path / "run", "workers": 2}
    found = many(data, engine=Counting(tmp_path, size=data["p3"].count()), **options).drop_duplicates("x")
    assert [own.partition(",")[0] for own in found["status"]] == [
        *["ok"] * 3,
        "The worker that ran this fit died",
        "ok",
    ]
    assert set(pd.read_parquet(list((tmp_path / "run").glob("*.parquet")))["fit"]) == {0, 1, 2, 4}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_dask_cluster_gives_the_same_table_when_a_worker_is_killed(table, tmp_path):
    from dask.distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options, local_directory=tmp_path, silence_logs=50) as cluster, Client(cluster) as client:
        before, engine = set(client.run(os.getpid).values()), Counting(tmp_path, turn=9)
        pd.testing.assert_frame_equal(many(client=client, engine=engine), table, check_exact=True)
        assert engine.count() > len(NAMES) and not before <= set(client.run(os.getpid).values())


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(table, tmp_path):
    script = (
        "import sys; sys.path[:0] = sys.argv[2:]; from test_fit_many import *\n"
        "many(workers=1, engine=Counting(sys.argv[1], turn=12), checkpoint=sys.argv[1] + '/run')"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path, *sys.path]).returncode == -signal.SIGKILL
    kept = pd.read_parquet(files := list((tmp_path / "run").glob("*.parquet")))["fit"].nunique()
    (tmp_path / "run" / ".half.unfinished").write_bytes(b"PAR1")
    shutil.copy(files[0], files[0].with_name("fits-twice.parquet"))
    engine = Counting(tmp_path, turn=12)
    for _ in range(2):
        pd.testing.assert_frame_equal(many(engine=engine, checkpoint=tmp_path / "run"), table, check_exact=True)
        assert kept > 1 and engine.count() == 12 + len(NAMES) - kept


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"formula": "y ~ root(x) + t"}, "formula"),
        ({"data": DATA.assign(p1=DATA["p1"] + 1e-9)}, "data"),
        ({"data": DATA.assign(y=DATA["y"].shift())}, "data"),
        ({"over": {"x": ["p1", "p0"]}}, "data"),
        ({"engine": ji.ML(reml=True)}, "options"),
        ({"family": "t"}, "options"),
        ({"env": {"root": lambda x: x**0.25}}, "options"),
    ],
)
def test_another_run_s_folder_is_refused(tmp_path, change, what):
    call = {"formula": "y ~ root(x)", "data": DATA, "over": {"x": ["p0", "p1"]}, "engine": "ml", "missing": "drop"}
    call |= {"env": {"root": lambda x: x**0.5}, "checkpoint": tmp_path}
    first = ji.fit_many(**call)
    same = {
        "formula": "y~root( x ) # again",
        "engine": ji.ML(),
        "family": "gaussian",
        "env": {"root": lambda x: x**0.5},
    }
    pd.testing.assert_frame_equal(ji.fit_many(**call | same), first)
    with pytest.raises(ji.ArgumentError, match=f"differs in its {what}\\."):
        ji.fit_many(**call | change)


def test_a_folder_of_format_1_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "run")
    data = {"id": list("aabbccdd"), "y": [1, 2, 4, 3, 7, 9, 5, 8], "u": [0.5, 1, 2, 2, 3, 5, 1, 4], "v": [1, 0] * 4}
    options = {"over": {"x": ["u", "v"]}, "family": ji.Poisson(), "engine": ji.INLA(integration="eb")}
    stored, found = (
        pd.read_parquet(list(folder.glob("*.parquet"))),
        ji.fit_many("y ~ x + f(id)", data, checkpoint=folder, **options),
    )
    pd.testing.assert_frame_equal(found.drop(columns=["x", "fdr"])[:3], stored.drop(columns="fit"))
    assert list(found["x"]) == ["u"] * 3 + ["v"] * 3

    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(ji.ArgumentError, match="of format 2"):
        ji.fit_many("y ~ x + f(id)", data, checkpoint=folder, **options)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ji.ArgumentError, match="holds other files"):
        many(checkpoint=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": None}, "in one way"),
        ({"by": "id"}, "in one way"),
        ({"over": {"z": NAMES}}, "'z', which is not in the formula"),
        ({"over": {"x": ["p0", "p0"]}}, "repeats 'p0'"),
        ({"over": {"x": ["p0", "q"]}}, "not in the data: 'q'"),
        ({"over": {"x": NAMES, "y": ["y"]}}, "same length"),
        ({"over": None, "by": "site"}, "not a column"),
        ({"famly": "t"}, "Did you mean 'family'"),
        ({"family": "gausian"}, "Unknown family"),
        ({"formula": FORMULA + " + age"}, "Unknown column 'age'"),
        ({"association": ("y", "z")}, "Unknown sub-model 'z'"),
        ({"association": ("y", "x"), "at": None}, "times of the association"),
        ({"workers": 0}, "workers="),
        ({"client": "localhost"}, "client="),
    ],
)
def test_a_mistake_in_the_call_is_raised(options, message):
    with pytest.raises(ji.Error, match=message):
        many(**options)


def test_progress_counts_the_fits(capsys):
    many(DATA.assign(same=1), over={"x": ["p0", "same"]}, progress=True)
    assert capsys.readouterr().err.endswith("jointinla: 2 of 2 fits, 1 failed\n")


def test_the_thesis_s_scenarios_have_its_limits_and_are_recovered():
    assert thesis.SCENARIOS["jmm_large"].association(1e6) == pytest.approx(0.83, abs=0.005)
    assert thesis.SCENARIOS["jsm_large"].association(1e6) == pytest.approx(1.2)
    found = thesis.accuracy(thesis.estimates("jsm_large", "jsm", "auto", 10))
    assert found["covered"].min() >= 0.7 and found["bias"].abs().max() < 0.15
