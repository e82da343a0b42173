"""Li's two-stage method: a learner predicts each marker, and a Cox model takes its predictions as data."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jointinla import arguments
from jointinla.algebra.arrays import Array, chunks
from jointinla.compiler.compile import build
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.events import events_of, subjects_of
from jointinla.compiler.intervals import cut
from jointinla.compiler.landmarks import Landmark
from jointinla.compiler.new_data import naming
from jointinla.compiler.observations import Observations
from jointinla.compiler.rows import Rows
from jointinla.engines.posterior import even_normals
from jointinla.errors import ArgumentError, ConvergenceError, DataError, require_choice
from jointinla.results.events import proportional
from jointinla.results.events.courses import Chances, incidence
from jointinla.results.events.prognosis import Prognosis
from jointinla.results.prediction import residuals
from jointinla.results.summaries import statistics

_FOLDS = 5
_WIDEST = 10  # a standard error, for a term in its own sds
_CELLS = 24  # of the follow-up by length, and as many by events; the terms are constant in each
_DRAWS, _CELLS_AT_ONCE = 256, 2**20


def two_stage(
    formula: str,
    data: Any,
    *,
    time: str,
    subject: str | None = None,
    per_subject: Any = None,
    competing: Sequence[str] | None = None,
    learners: Any = None,
    missing: str = "raise",
    env: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> TwoStage:
    """Fit a joint model's formula in two stages, which is quick to vary and biased. It needs the extra `[learn]`.

    learners: a scikit-learn regressor, or a dict of them by name. Each marker takes the one with the least five-fold
        NMSE. By default they are nearest neighbours, a tree, a forest and support vectors.
    seed: for the folds, the default learners and the intervals. The other arguments are those of `fit`.
    """
    try:
        import sklearn  # noqa: F401
        import statsmodels  # noqa: F401
    except ImportError as error:
        raise ImportError('two_stage needs scikit-learn and statsmodels: pip install "jointinla[learn]"') from error
    options: dict[str, Any] = {"time": time, "subject": subject, "competing": competing, "missing": missing, "env": env}
    result = TwoStage(build(formula, data, per_subject=per_subject, **options), learners, seed)
    result.refit = partial(two_stage, formula, learners=learners, seed=seed, **options)
    return result


class TwoStage(Prognosis):
    """`ranking` has each marker's learners with their NMSE, the chosen one first. Intervals ignore their error."""

    def __init__(self, compiled: CompiledModel, learners: Any, seed: int) -> None:
        self._compiled, rng, events = compiled, arguments.generator(seed), events_of(compiled.observed)
        _require_plain(compiled, events)
        state = int(rng.integers(2**31))
        learners = _learners(learners, state)
        markers = {name: seen for name, seen in compiled.observed.items() if name not in events}
        self._markers = {name: _Marker(seen, learners, state) for name, seen in markers.items()}
        self.ranking = pd.concat({name: own.nmse for name, own in self._markers.items()}, names=["outcome"]).to_frame()
        visits = {name: own.visits for name, own in self._markers.items()}
        self._hazards = {name: _Cox(compiled.observed[name], self._markers, visits, rng) for name in events}

    @property
    def written(self) -> CompiledModel:
        return self._compiled

    def summary(self) -> pd.DataFrame:
        """The Cox models' coefficients under the joint model's labels, with standard errors and 95% intervals."""
        known = {own.label: own for own in self._compiled.model.parameters}
        parameters = [known[label] for label in proportional.ratio_labels(self._compiled)]
        mean, sd = np.hstack([own.estimates for own in self._hazards.values()])
        limits = mean[:, None] + np.outer(sd, ndtri(statistics.LEVELS))
        return statistics.labelled(parameters, np.column_stack([mean, sd, limits]))

    def hazard_ratios(self) -> pd.DataFrame:
        """As `summary()`, for the exponentials."""
        ratio = np.exp((logs := self.summary())["mean"])
        return proportional.ratios(logs, ratio, ratio * logs["sd"])

    def residuals(self, kind: str = "martingale") -> residuals.Aligned:
        """With the index of the data. `kind` is "martingale" or "cox_snell"."""
        require_choice("kind", kind, residuals.OF_EVENTS)
        cumulative = {name: own.cumulative for name, own in self._hazards.items()}
        return residuals.aligned(self._compiled, residuals.from_hazards(self._compiled, cumulative, kind))

    def __repr__(self) -> str:
        return f"Two stages\n{self.ranking.to_string()}\n\n{self.summary()[statistics.STATISTICS].to_string()}"

    def _chances(self, known: Landmark, at: Array) -> Iterator[Chances]:
        visits, hazards = {}, [self._hazards[name] for name in known.causes]
        if at.max() > (end := hazards[0].grid[-1]):
            raise ArgumentError(f"A Cox model knows no hazard after the end of follow-up, {end:g}. Use earlier times.")
        for name, marker in self._markers.items():
            with naming(name):
                found = known.observe(name)
            visits[name] = _visits(*found) if found else marker.visits[:0]
        grid = np.unique(np.concatenate([at, *(own.grid for own in hazards)]).clip(known.time, at.max()))
        grid, rows = np.insert(grid, 0, known.time), [known.current(name) for name in known.causes]
        for people in chunks(len(rows[0]), len(grid) * _DRAWS, _CELLS_AT_ONCE):
            steps = [
                own.ahead(now.keep(np.arange(len(now))[people]), grid, visits)
                for own, now in zip(hazards, rows, strict=True)
            ]
            found_by_time = incidence(np.stack(steps, axis=2))[:, np.searchsorted(grid, at)]
            yield Chances(found_by_time, np.full((len(found_by_time), _DRAWS), 1 / _DRAWS))


class _Marker:
    """It is learnt from its fixed terms, the time, and the subject's earlier values."""

    def __init__(self, seen: Observations, learners: Mapping[str, Any], state: int) -> None:
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.model_selection import GroupKFold, cross_val_predict
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        self._design, self._mean, self.visits = seen.design, seen.response.mean(), _visits(seen.response, seen.rows)
        times, subjects = seen.rows.clock("two_stage"), subjects_of(seen.rows)
        if len(np.unique(subjects)) < _FOLDS:
            raise DataError(f"Outcome {seen.design.submodel.name!r} needs {_FOLDS} or more subjects, for the folds.")
        order = np.lexsort([seen.response, times, subjects])
        x, y = self._features(seen.rows, times, np.nextafter(times, -np.inf), self.visits)[order], seen.response[order]
        folds = list(GroupKFold(_FOLDS, shuffle=True, random_state=state).split(x, groups=subjects[order]))
        scaled = {
            name: TransformedTargetRegressor(make_pipeline(StandardScaler(), own), transformer=StandardScaler())
            for name, own in learners.items()
        }
        errors = {}
        for name, own in scaled.items():
            try:
                errors[name] = np.mean((cross_val_predict(own, x, y, cv=folds) - y) ** 2)
            except ValueError as error:
                raise ArgumentError(f"The learner {name!r} fails on {seen.design.submodel.name!r}: {error}") from error
        self.nmse = (pd.Series(errors, name="nmse") / y.var()).sort_values(kind="stable").rename_axis("learner")
        self._learner = scaled[self.nmse.index[0]].fit(x, y)

    def at(self, rows: Rows, times: Array, known: Array, visits: pd.DataFrame) -> Array:
        """At some times, from the visits up to the times `known`."""
        rows = rows.borrowing(self._design.table)
        return np.asarray(self._learner.predict(self._features(rows, times, known, visits)))

    def _features(self, rows: Rows, times: Array, known: Array, visits: pd.DataFrame) -> Array:
        asked = pd.DataFrame({"subject": subjects_of(rows), "known": known}).sort_values("known")
        past = pd.merge_asof(asked, visits, left_on="known", right_on="time", by="subject").set_axis(asked.index)
        past = past.sort_index()
        values, since = past[["last", "mean"]].fillna(self._mean), (times - past["time"]).fillna(0)
        return np.column_stack([self._design.fixed(rows), times, values, since, past["time"].isna()])


class _Cox:
    """With Breslow's baseline hazard."""

    def __init__(
        self, seen: Observations, markers: Mapping[str, _Marker], visits: Mapping[str, Any], rng: np.random.Generator
    ) -> None:
        from statsmodels.duration.hazard_regression import PHReg

        self._design, self._markers, (time, status, _, entry) = seen.design, markers, seen.response.T
        shares = np.linspace(0, 1, _CELLS + 1)
        self.grid = np.unique([*np.quantile([entry.min(), time.max()], shares), *np.quantile(time[status > 0], shares)])
        own = cut(entry, time, status, self.grid)
        x = self._terms(seen.rows.keep(own.row), self.grid[own.interval + 1], own.start, visits)
        self._centre, spread = x.mean(axis=0), x.std(axis=0)
        if np.linalg.matrix_rank(standard := (x - self._centre) / np.where(spread, spread, 1)) < x.shape[1]:
            raise DataError(f"Outcome {self._design.submodel.name!r} has constant or collinear terms. Remove one.")
        # The library counts a row as at risk at its own entry.
        with warnings.catch_warnings(action="ignore"):  # of what is checked next
            found = PHReg(own.stop, standard, own.event, entry=np.nextafter(own.start, np.inf)).fit()
            if not (found.bse < _WIDEST).all():
                raise ConvergenceError(
                    f"The Cox model of {self._design.submodel.name!r} has no finite estimate, as when a group has no "
                    "events. Remove a term, or use ji.fit."
                )
        self.estimates = np.array([found.params, found.bse]) / spread
        noise = np.linalg.cholesky(found.cov_params()) @ even_normals(rng, x.shape[1], _DRAWS)
        self._draws = (found.params[:, None] + noise) / spread[:, None]
        self._times, counts = np.unique(time[status > 0], return_counts=True)
        first, stop = (np.searchsorted(self._times, ends, side="right") for ends in (own.start, own.stop))

        def baseline(risks: Array, events: Array) -> Array:
            at_risk = np.bincount(first, risks, len(events) + 1) - np.bincount(stop, risks, len(events) + 1)
            return np.append(0, np.cumsum(events / np.cumsum(at_risk)[:-1]))

        total = baseline(risks := np.exp(standard @ found.params), counts)
        self.cumulative = np.bincount(own.row, risks * (total[stop] - total[first]), len(time))
        drawn = [baseline(np.exp((x - self._centre) @ draw), rng.gamma(counts)) for draw in self._draws.T]
        self._baselines = np.column_stack(drawn)

    def ahead(self, rows: Rows, grid: Array, visits: Mapping[str, Any]) -> Array:
        """The hazard's integral by person, cell of the grid and draw, from what is known at the grid's start."""
        ends = self.grid[np.searchsorted(self.grid[:-1], grid[1:])]
        each = rows.keep(np.arange(len(rows)).repeat(len(ends)))
        x = self._terms(each, np.tile(ends, len(rows)), np.full(len(each), grid[0]), visits)
        steps = np.diff(self._baselines[np.searchsorted(self._times, grid, side="right")], axis=0)
        return np.asarray(np.exp((x - self._centre) @ self._draws).reshape(len(rows), len(ends), -1) * steps)

    def _terms(self, rows: Rows, times: Array, known: Array, visits: Mapping[str, Any]) -> Array:
        # locf() and the markers see only what was known, and the time is that of the cell's end.
        design, rows = self._design, rows.at(known, held=True).nudged(times - known)
        with naming(design.submodel.name):
            copied = [
                self._markers[copy.source].at(rows, times, known, visits[copy.source])
                for copy in design.submodel.copies
            ]
            return np.column_stack([design.fixed(rows)[:, int(design.submodel.fixed.intercept) :], *copied])


def _visits(y: Array, rows: Rows) -> pd.DataFrame:
    """In the order of time, each with its subject's mean so far."""
    table = pd.DataFrame({"time": rows.clock("two_stage"), "subject": subjects_of(rows), "last": y})
    table = table.groupby(["time", "subject"], as_index=False).mean()
    values = table.groupby("subject")["last"]
    return table.assign(mean=values.cumsum() / (values.cumcount() + 1))


def _learners(given: Any, state: int) -> Mapping[str, Any]:
    from sklearn import ensemble, neighbors, svm, tree

    if given is None:
        return {
            "nearest neighbours": neighbors.KNeighborsRegressor(15),
            "tree": tree.DecisionTreeRegressor(min_samples_leaf=20, random_state=state),
            "forest": ensemble.RandomForestRegressor(min_samples_leaf=10, max_features=0.5, random_state=state),
            "support vectors": svm.SVR(),
        }
    named = given if isinstance(given, Mapping) else {type(given).__name__: given}
    if not named or not all(hasattr(own, "predict") and not isinstance(own, type) for own in named.values()):
        raise ArgumentError("learners= must be a scikit-learn regressor, such as Ridge(), or a dict of them by name.")
    return named


def _require_plain(compiled: CompiledModel, events: Sequence[str]) -> None:
    if not 0 < len(events) < len(compiled.observed) or compiled.dataset.time is None:
        raise ArgumentError("two_stage needs time=, and a formula with both a marker and a Surv() sub-model.")
    for name, seen in compiled.observed.items():
        own = seen.design.submodel
        odd = [*own.offsets, *own.strata, *(term.node for term in own.fields)]
        odd += [term.node for term in own.random if name in events or term.index.key != (compiled.dataset.subject,)]
        for copy in own.copies:
            plain = (
                copy.scaled is True and copy.what == "value" and not (copy.lag or copy.by or copy.hyper or copy.within)
            )
            odd += [copy.node] * (not plain or name not in events or copy.source in events or copy.term is not None)
        if odd:
            raise odd[0].error(
                "Two stages take fixed terms, a marker's subject effects, and f(copy=, scaled=True) in a hazard. "
                "Remove this, or use ji.fit."
            )
        if name in events and not own.copies:
            raise own.response.error('This hazard uses no marker. Add f(copy="marker", scaled=True).')
