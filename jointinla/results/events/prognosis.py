"""The methods that any model of an event shares: predictions from a landmark, and their scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.events import events_of, people_are_rows, subjects_of
from jointinla.compiler.landmarks import Fates, Landmark
from jointinla.compiler.new_data import NewData
from jointinla.compiler.rows import Rows
from jointinla.errors import ArgumentError, DataError, require_choice, some
from jointinla.results.events import censoring
from jointinla.results.events.courses import Chances
from jointinla.results.summaries import statistics
from jointinla.threads import serial_blas

_MOST_TIMES = 1000


class Prognosis(ABC):
    """`given` and `data` take the forms of the fit's data. By default they are the fitted subjects who are at risk at
    the landmark. `at` is in absolute time. `outcome` names a `Surv` sub-model where there are several.
    """

    refit: Callable[..., Prognosis]  # from other data and `per_subject=`

    @property
    @abstractmethod
    def written(self) -> CompiledModel: ...

    @abstractmethod
    def residuals(self, kind: str) -> Any: ...

    @abstractmethod
    def _chances(self, known: Landmark, at: Array) -> Iterator[Chances]: ...

    @serial_blas
    def survival(
        self, given: Any = None, *, landmark: float, at: Any, outcome: str | None = None, per_subject: Any = None
    ) -> pd.DataFrame:
        """The chance to stay free of the event, or of all its competing causes: a row for each subject and time.

        Each subject is taken to be free of it at the `landmark`, and nothing in `given` after that time is used.
        """
        if outcome in self.written.competing:
            raise ArgumentError(f"{outcome!r} competes with other causes. Use incidence(), or leave outcome= out.")
        known, times = self._known(given, per_subject, landmark, outcome), _times(at, landmark)
        found = (statistics.by_own_weights(1 - own.sum(axis=2), w) for own, w in self._chances(known, times))
        return _table(known, times, {}, np.concatenate(list(found)))

    @serial_blas
    def incidence(
        self, given: Any = None, *, landmark: float, at: Any, outcome: str | None = None, per_subject: Any = None
    ) -> pd.DataFrame:
        """The chance of each cause between the `landmark` and each time: a row for each subject, time and cause."""
        known, times = self._known(given, per_subject, landmark, outcome), _times(at, landmark)
        found = (statistics.by_own_weights(*own) for own in self._chances(known, times))
        table = _table(known, times, {"cause": known.causes}, np.concatenate(list(found)))
        return table if outcome is None else table[table["cause"] == outcome]

    def accuracy(
        self,
        data: Any = None,
        *,
        landmark: float,
        at: Any,
        outcome: str | None = None,
        per_subject: Any = None,
        folds: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The AUC and the Brier score, with censoring weights, of the risk of an event by each time.

        With `folds`, each fitted subject is predicted by a fit to the other folds, which `seed` deals.
        """
        times = _times(at, landmark)
        fates, case, risks = self._scored(data, per_subject, landmark, times, outcome, folds, seed)
        rows = []
        for time, risk in zip(times, risks.T, strict=True):
            weights, cases = (
                censoring.censoring_weights(fates.time, fates.cause >= 0, time),
                case & (fates.time <= time),
            )
            # Where the last to be followed are censored, no one stands for them.
            known = np.isclose(weights.mean(), 1)
            scores = censoring.auc(risk, cases, weights), np.mean(weights * (cases - risk) ** 2)
            rows.append((len(risk), cases.sum(), np.sum(weights == 0), *(scores if known else [np.nan] * 2)))
        index = pd.Index(times, name=self.written.dataset.time or "time")
        return pd.DataFrame(rows, index, ["at_risk", "events", "censored", "auc", "brier"])

    def calibration(
        self,
        data: Any = None,
        *,
        landmark: float,
        at: float,
        groups: int = 5,
        outcome: str | None = None,
        per_subject: Any = None,
        folds: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """In groups of rising risk: the mean predicted risk by a time, and the observed one with its 95% interval."""
        times, groups = _times(arguments.number("at", at), landmark), arguments.count("groups", groups)
        fates, case, risks = self._scored(data, per_subject, landmark, times, outcome, folds, seed)
        risk = risks[:, 0]
        group, case = np.searchsorted(np.sort(risk), risk) * groups // len(risk), case & (fates.time <= at)
        rows = []
        for own in (group == j for j in np.unique(group)):
            time, event = fates.time[own], fates.cause[own] >= 0
            known = np.isclose(censoring.censoring_weights(time, event, at).mean(), 1)
            seen = censoring.observed_incidence(time, event, case[own]) if known else [np.nan] * 3
            rows.append((own.sum(), case[own].sum(), risk[own].mean(), *seen))
        index = pd.RangeIndex(1, len(rows) + 1, name="group")
        return pd.DataFrame(rows, index, ["at_risk", "events", "predicted", "observed", "lower", "upper"])

    @serial_blas
    def _scored(
        self, data: Any, per_subject: Any, landmark: float, at: Array, outcome: str | None, folds: int | None, seed: int
    ) -> tuple[Fates, Array, Array]:
        """The people at risk, whose event is the one that is scored, and their risks of that by person and time."""
        known = self._known(data, per_subject, landmark, outcome, at_risk=True)
        scored = [j for j, name in enumerate(known.causes) if outcome in (None, name)]
        fates = known.fates
        if folds is None:
            return fates, np.isin(fates.cause, scored), self._risks(known, at, scored)
        if data is not None:
            raise ArgumentError("folds= splits the fitted subjects. Leave it out to score other data.")
        risks = np.empty((len(fates.people), len(at)))
        for model, rows in self._folds(arguments.count("folds", folds), seed):
            if np.isin(rows[known.causes[0]], known.positions(known.causes[0])).any():
                whole = NewData(model.written, None, *self.written.frames({}), landmark, known.data.by_row)
                with _in_folds():
                    own = Landmark(model.written, whole, known.causes, rows, at_risk=True)
                    risks[np.searchsorted(fates.people, own.fates.people)] = model._risks(own, at, scored)
        return fates, np.isin(fates.cause, scored), risks

    def _risks(self, known: Landmark, at: Array, causes: list[int]) -> Array:
        risks = [np.einsum("ptcd,pd->pt", own[:, :, causes], w) for own, w in self._chances(known, at)]
        return np.vstack(risks).round(10)  # so that rounding error breaks no tie

    def _known(
        self, given: Any, per_subject: Any, landmark: Any, outcome: str | None, at_risk: bool = False
    ) -> Landmark:
        compiled, time, causes = self.written, arguments.landmark(landmark), _causes(self.written, outcome)
        by_row = people_are_rows(compiled.observed, causes)
        if given is not None:
            return Landmark(compiled, NewData(compiled, None, given, per_subject, time, by_row), causes, None, at_risk)
        if per_subject is not None:
            raise ArgumentError("per_subject= describes the subjects of other data. Give those too.")
        rows = {name: seen.rows.positions for name, seen in compiled.observed.items()}
        return Landmark(
            compiled,
            NewData(compiled, None, *compiled.frames({}), time, by_row),
            causes,
            rows,
            at_risk=True,
            fitted=True,
        )

    def _folds(self, count: int, seed: int) -> list[tuple[Prognosis, dict[str, Array]]]:
        """Each fold's fit, and by outcome the fitted rows that it has not seen."""
        compiled, rng = self.written, arguments.generator(seed)
        subjects = {table: subjects_of(Rows.of(compiled.dataset, table)) for table in compiled.dataset.tables}
        total = 1 + max(own.max() for own in subjects.values())
        if not 2 <= count <= total:
            raise ArgumentError(f"folds= must be from 2 to the number of subjects, {total}.")
        fold = np.append(rng.permutation(total) % count, -1)  # the last is for rows without an id
        if (key := fold.tobytes()) not in self._refitted:
            found = []
            for j in range(count):
                data, shared = compiled.frames({table: fold[own] != j for table, own in subjects.items()})
                unseen = {
                    name: seen.rows.keep(fold[subjects_of(seen.rows)] == j) for name, seen in compiled.observed.items()
                }
                with _in_folds():
                    model = self.refit(data, per_subject=shared)
                found.append((model, {n: own.positions for n, own in unseen.items()}))
            self._refitted.clear()
            self._refitted[key] = found
        return self._refitted[key]

    @cached_property
    def _refitted(self) -> dict[bytes, list[tuple[Prognosis, dict[str, Array]]]]:
        """The latest folds, for the next landmark."""
        return {}


@contextmanager
def _in_folds() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"Without one of the folds: {error} Use more folds, or merge rare levels.") from None


def _causes(compiled: CompiledModel, outcome: str | None) -> Sequence[str]:
    if not (events := events_of(compiled.observed)):
        raise ArgumentError("This needs a sub-model with a Surv() response, and the model has none.")
    if outcome is not None:
        require_choice("Surv() sub-model", outcome, events)
        return compiled.competing if outcome in compiled.competing else [outcome]
    if len(events) > 1 and not compiled.competing:
        raise ArgumentError(f"Name one of {some(events)} with outcome=, or fit them as causes with competing=.")
    return compiled.competing or events


def _times(at: Any, landmark: Any) -> Array:
    times = arguments.numbers("at", at)
    if times.min() < arguments.landmark(landmark):
        raise ArgumentError(f"at= is absolute time, so it cannot be before the landmark, {landmark:g}.")
    if len(times) > _MOST_TIMES:
        raise ArgumentError(f"at= has {len(times):,} times; the limit is {_MOST_TIMES:,}.")
    return times


def _table(known: Landmark, times: Array, more: dict[str, Sequence[str]], values: Array) -> pd.DataFrame:
    rows, fitted = known.current(known.causes[0]), known.data.fitted
    levels = {"": rows.positions, fitted.time or "time": times} | more
    grid = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    positions = grid.pop("").to_numpy()
    ids = rows.table.select(filter(None, [fitted.subject])).iloc[positions].reset_index(drop=True)
    numbers = pd.DataFrame(values.reshape(len(grid), -1), columns=statistics.STATISTICS)
    labels = pd.concat([ids, grid], axis=1).rename(columns={taken: f"{taken}_" for taken in numbers})
    table = pd.concat([labels, numbers], axis=1)
    return table.set_axis(rows.table.index[positions]) if known.data.by_row else table
