"""`ji.fit_many`: one formula over many columns or data sets."""

import inspect
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.batch import pools
from jointinla.batch.checkpoint import Checkpoint
from jointinla.batch.fits import COLUMNS, OK, Recipe, tabled
from jointinla.batch.jobs import Jobs, read_jobs
from jointinla.compiler.compile import build
from jointinla.engines.posterior import Engine, Report
from jointinla.engines.progress import reporting
from jointinla.errors import ArgumentError, FormulaError, require_choice
from jointinla.fitting import read_engine
from jointinla.formula.submodels import read_submodels, statements
from jointinla.results.fit import Fit
from jointinla.threads import thread_count

_WORTH_PROCESSES = 4.0  # seconds of work: starting them takes about two
_LEAST_SECONDS = 0.02  # for a fit; one that fails at once says nothing of the others
_REPORT_SECONDS = 2.0
_OPTIONS = {name: own.default for name, own in list(inspect.signature(build).parameters.items())[2:]}
_OF_ASSOCIATION = [name for name in inspect.signature(Fit.association).parameters if name not in ("self", "at")]


def fit_many(
    formula: str,
    data: Any,
    *,
    over: Mapping[str, Any] | None = None,
    by: str | None = None,
    association: tuple[str, str] | Mapping[str, Any] | None = None,
    at: Any = None,
    criteria: bool = False,
    workers: int | None = None,
    client: Any = None,
    checkpoint: Any = None,
    engine: str | Engine = "inla",
    progress: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit one formula many times, and return one long table. See docs/many-fits.md.

    over: a name in the formula, with the columns that take its place in turn, such as `{"x": proteins}`.
    by: a column whose levels are fitted one by one. Or else `data` is a list of data sets.
    association, at: add that of `(outcome, covariate)` at these times. A dict holds the arguments of that method.
    criteria: add each fit's criteria.
    workers: how many processes; by default one for each core, if the work takes more than a few seconds.
    client: a `dask.distributed.Client`, whose cluster then does the work.
    checkpoint: a folder that keeps finished fits, from which an interrupted run resumes.
    options: the other arguments of `ji.fit`.
    """
    for name in options:
        require_choice("argument", name, _OPTIONS)
    _require_plain_arguments(criteria, workers, client)
    submodels = read_submodels(formula, options.get("env") or {}, lambda name: True)
    jobs, asked = read_jobs(formula, data, over, by, options), _association(association, at, list(submodels), over)
    if taken := [name for name in jobs.keys.columns if name in (*COLUMNS[1:], "fdr")]:
        raise ArgumentError(f"The result has its own column {taken[0]!r}. Use another name in over= or by=.")
    options.pop("per_subject", None)
    recipe, store = Recipe(formula, jobs.shared, read_engine(engine), options, asked, criteria), None
    if checkpoint is not None:
        store = Checkpoint(checkpoint, formula, _identity(recipe, jobs))
    parts = [store.read() if store else tabled([])]
    waiting = np.setdiff1d(np.arange(len(jobs.own)), parts[0]["fit"]).tolist()
    with reporting(progress) as report:
        tally = _Tally(len(jobs.own), len(waiting), report)
        for rows, final in _run(recipe, jobs, waiting, workers, client):
            if store and final:
                store.add(rows)
            parts.append(rows)
            tally.add(rows)
    return _table(pd.concat(parts, ignore_index=True), jobs.keys)


def _require_plain_arguments(criteria: Any, workers: Any, client: Any) -> None:
    if not isinstance(criteria, bool):
        raise ArgumentError("criteria= must be True or False.")
    if workers is not None:
        arguments.count("workers=", workers)
    if client is not None and (workers is not None or not hasattr(client, "get_executor")):
        raise ArgumentError("client= must be a dask.distributed.Client, which takes the place of workers=.")


def _association(given: Any, at: Any, names: list[str], over: Any) -> dict[str, Any] | None:
    if given is None and at is None:
        return None
    if given is None and len(names) == 2 and len(varied := [name for name in names if name in (over or ())]) == 1:
        given = *(name for name in names if name not in varied), *varied
    if isinstance(given, list | tuple) and len(given) == 2:
        given = dict(zip(("outcome", "covariate"), given, strict=True))
    if not isinstance(given, Mapping) or not all(isinstance(given.get(name), str) for name in ("outcome", "covariate")):
        raise ArgumentError('association= must name an outcome and a covariate, such as ("y", "x").')
    for name in given:
        require_choice("argument in association=:", name, _OF_ASSOCIATION)
    if at is None or len(set(times := arguments.numbers("at", at).tolist())) < len(times):
        raise ArgumentError("Give the times of the association, each once, such as at=[0, 5, 10].")
    return {**given, "at": times}


def _identity(recipe: Recipe, jobs: Jobs) -> dict[str, Any]:
    options = {name: own for name, own in recipe.options.items() if not _is_default(name, own)}
    options |= {"engine": recipe.engine, "association": recipe.association, "criteria": recipe.criteria}
    return {
        "formula": statements(recipe.formula),
        "data": [jobs.keys, jobs.shared.frames, jobs.own],
        "options": options,
    }


def _is_default(name: str, value: Any) -> bool:
    return isinstance(value, str | None) and value == _OPTIONS[name]


def _run(
    recipe: Recipe, jobs: Jobs, waiting: list[int], workers: int | None, client: Any
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """The first fits run here. They show a mistake in the call, compile the kernels once, and time the rest."""
    seconds, fatal = np.inf, (ArgumentError, FormulaError) * (len(waiting) == len(jobs.own))
    for number in waiting[:2]:
        rows, seconds = recipe.run([(number, jobs.own[number])], fatal)
        fatal = fatal * bool(rows["parameter"].isna().all())
        yield rows, True
    if not (waiting := waiting[2:]):
        return
    if workers is None:
        workers = thread_count() if max(seconds, _LEAST_SECONDS) * len(waiting) > _WORTH_PROCESSES else 1
    pool: pools.Pool = pools.Here(recipe)
    if client is not None:
        pool = pools.Cluster(recipe, client)
    elif workers > 1:
        pool = pools.Processes(recipe, min(int(workers), len(waiting)))
    yield from pools.run_all(pool, jobs.own, waiting, max(seconds, _LEAST_SECONDS))


class _Tally:
    def __init__(self, total: int, waiting: int, report: Report) -> None:
        self._total, self._waiting, self._report = total, waiting, report
        self._done = self._failed = 0
        self._began = self._told = time.perf_counter()

    def add(self, rows: pd.DataFrame) -> None:
        self._done += rows["fit"].nunique()
        self._failed += rows["fit"][rows["status"] != OK].nunique()
        now, left = time.perf_counter(), self._waiting - self._done
        if now - self._told > _REPORT_SECONDS or not left:
            seconds, self._told = (now - self._began) * left / self._done, now
            self._report(
                f"{self._total - left:,} of {self._total:,} fits, {self._failed:,} failed"
                + f", about {seconds:,.0f} s left" * bool(left)
            )


def _table(rows: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values("fit", kind="stable", ignore_index=True)
    chances = (2 * (1 - rows["sign_probability"])).where(rows["status"] == OK)
    rows.insert(len(rows.columns) - 1, "fdr", _false_discovery_rates(chances, rows["parameter"]))
    return pd.concat([keys.iloc[rows.pop("fit")].reset_index(drop=True), rows], axis=1)


def _false_discovery_rates(chances: pd.Series, parameter: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's, across the fits of each parameter."""
    groups = (falling := chances.dropna().sort_values(ascending=False)).groupby(parameter)
    rates = falling * groups.transform("size") / (groups.cumcount(ascending=False) + 1)
    return rates.groupby(parameter).cummin().reindex(chances.index)
