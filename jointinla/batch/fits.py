"""Run some of the fits of `fit_many`, wherever that is, and turn each into rows."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.batch.jobs import Own, Shared
from jointinla.compiler.compile import build
from jointinla.engines.posterior import Engine
from jointinla.errors import Error
from jointinla.fitting import unchecked
from jointinla.model.piecewise import observation_count
from jointinla.results.fit import Fit
from jointinla.results.summaries.statistics import STATISTICS
from jointinla.threads import one_thread

OK = "ok"
TEXT = ["parameter", "kind", "outcome", "term"]
NUMBERS = ["time", *STATISTICS, "sign_probability"]
COLUMNS = ["fit", *TEXT, *NUMBERS, "status"]

Chunk = Sequence[tuple[int, Own]]


class Done(NamedTuple):
    rows: pd.DataFrame
    seconds: float


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that the fits have in common."""

    formula: str
    shared: Shared
    engine: Engine
    options: Mapping[str, Any]  # of `build`
    association: Mapping[str, Any] | None  # the arguments of `Fit.association`
    criteria: bool

    def run(self, chunk: Chunk, fatal: tuple[type[Exception], ...] = ()) -> Done:
        began, rows = time.perf_counter(), []
        with one_thread():
            for number, own in chunk:
                try:
                    rows += [(number, *row) for row in self._rows(own)]
                except fatal:
                    raise
                except Exception as error:  # whatever it is, it must not stop the other fits
                    rows.append(failure(number, str(error) if isinstance(error, Error) else repr(error)))
        return Done(tabled(rows), time.perf_counter() - began)

    def _rows(self, own: Own) -> list[tuple[Any, ...]]:
        data, per_subject = self.shared.tables(own)
        fit = unchecked(self.engine, build(self.formula, data, per_subject=per_subject, **self.options), False)
        parameters = fit.model.model.parameters
        texts = [(own.label, own.kind, own.outcome, own.term, np.nan) for own in parameters]
        table, signed = fit.numbers, [own.domain.low < 0 < own.domain.high for own in parameters]
        if self.association:
            found, pair = (
                fit.association(**self.association),
                (self.association["outcome"], self.association["covariate"]),
            )
            texts += [(f"association({'~'.join(pair)})[{at:g}]", "association", *pair, at) for at in found.index]
            table, signed = np.vstack([table, found.to_numpy()]), signed + [True] * len(found)
        table = np.column_stack([table, np.where(signed, _sign_probability(table, _freedom(fit)), np.nan)])
        rows = [(*text, *numbers) for text, numbers in zip(texts, table.tolist(), strict=True)]
        for (outcome, name), value in fit.criteria().stack().dropna().items() if self.criteria else ():
            rows.append((f"{name}({outcome})", "criterion", outcome, name, np.nan, value, *[np.nan] * 5))
        failed = [str(check).removesuffix(" FAILED") for check in fit.diagnostics.checks if not check.ok]
        status = f"Failed a check: {'; '.join(failed)}. {fit.diagnostics.advice}" if failed else OK
        return [(*row, status) for row in rows]


def failure(number: int, cause: str) -> tuple[Any, ...]:
    return number, *[None] * len(TEXT), *[np.nan] * len(NUMBERS), cause


def tabled(rows: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
    kinds = {"fit": "int64", "status": "str"} | dict.fromkeys(TEXT, "str") | dict.fromkeys(NUMBERS, "float64")
    return pd.DataFrame(rows, columns=COLUMNS).astype(kinds)


def _freedom(fit: Fit) -> int:
    """The fewest independent units that a parameter may rest on."""
    model, dataset = fit.written.model, fit.written.dataset
    units = [len(dataset.levels(dataset.subject))] if dataset.subject and model.terms else []
    units += [block.levels for block in model.effects]
    return max(
        1, min([*units, sum(map(observation_count, model.outcomes)) - len(model.coefficients.parameters) + 1]) - 1
    )


@np.errstate(divide="ignore", invalid="ignore")
def _sign_probability(table: Array, freedom: int) -> Array:
    """Draws do not reach far into a tail, so it is a t law's through the median and the limit that is toward zero."""
    _, _, low, median, high = table.T
    distance = median / (median - np.where(median > 0, low, high))
    return np.asarray(special.stdtr(freedom, special.stdtrit(freedom, 0.975) * np.abs(distance)))
