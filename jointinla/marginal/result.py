"""The result of `ji.gee`."""

import html
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.design import Piece
from jointinla.compiler.new_data import NewData, naming
from jointinla.engines.posterior import Check, Diagnostics
from jointinla.errors import ArgumentError, require_choice
from jointinla.marginal.equations import Equations
from jointinla.marginal.quasi import slope
from jointinla.marginal.sandwich import ERRORS, POWERS, Sandwich
from jointinla.marginal.structures import correlation_matrices
from jointinla.model.families import Beta
from jointinla.model.parameters import Parameter
from jointinla.results.fit import number
from jointinla.results.prediction.prediction import by_row
from jointinla.results.prediction.steps import with_history
from jointinla.results.summaries.statistics import LEVELS, STATISTICS, labelled
from jointinla.threads import serial_blas

_FEW_SUBJECTS = 40
_ALONE = (
    "The sandwich cannot see the error of what rests on {} alone, and is too small there. Merge rare levels, or remove "
    "the term that singles them out."
)


class MarginalFit:
    """In each table, `mean` and `q50` hold the estimate, `sd` its standard error, and the others its 95% interval.

    Wherever a method takes `errors`, the default is the kind that `ji.gee` was given.
    """

    def __init__(self, compiled: CompiledModel, equations: Equations, corr: str, errors: str) -> None:
        self._compiled, self._equations, self.corr, self.errors = compiled, equations, corr, errors
        ((self._outcome, self._seen),) = compiled.observed.items()
        self._dependence, self._clusters = equations.dependence, equations.dependence.clusters
        self._solution = equations.solve()
        self._sandwich = Sandwich(equations, self._solution)
        self._coefficients, self._basis = compiled.layout.coefficients, self._seen.conditioning.basis
        self._roots: dict[str, Array] = {}
        self._root(errors)  # so that errors that cannot be had are refused at once

    def summary(self, errors: str | None = None) -> pd.DataFrame:
        """The coefficients, the dependence between visits and any dispersion, indexed by label."""
        errors = self._chosen(errors)
        (parameters, values, sd), quantiles = self._hyper, self._quantiles(errors)
        tables = [self._linear(self._basis, 0, errors)]
        for parameter, value, error in zip(parameters, values, sd, strict=True):
            domain = parameter.domain  # an interval is symmetric on its unbounded scale
            with np.errstate(over="ignore"):
                low, _, high = domain.value(domain.coordinate(value) + quantiles * error / domain.slope(value))
            tables.append(np.array([value, error, low, value, high]))
        return labelled([*self._coefficients, *parameters], np.vstack(tables))

    @property
    def fixed(self) -> pd.DataFrame:
        """The rows of `summary()` for the coefficients."""
        return labelled(self._coefficients, self._linear(self._basis, 0, self.errors))

    @property
    def hyper(self) -> pd.DataFrame:
        """The other rows of `summary()`."""
        return self.summary().iloc[len(self._coefficients) :]

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """How the equations were solved, and what was checked; `.ok` says whether all checks passed."""
        clusters, alone, (_, alpha, fitted, _, steps) = self._clusters, self._sandwich.alone, self._solution
        method = f"GEE, {self.corr}" + f", with {self._dependence.title}" * bool(len(alpha))
        intervals = (
            f"t intervals on {self._freedom} degrees of freedom" if self.errors in POWERS else "normal intervals"
        )
        notes = [
            f"{len(clusters)} subjects, the largest with {clusters.sizes.max()} row(s). Solved in {steps} step(s).",
            f"Standard errors: {self.errors}, with {intervals}.",
            *self._dependence.notes(alpha, fitted),
        ]
        if self.errors == "sandwich" and len(clusters) < _FEW_SUBJECTS:
            notes.append(f"Under {_FEW_SUBJECTS} subjects, these tend to be too small. Use errors='mancl-derouen'.")
        checks = () if self.errors == "model" else (Check("subjects who alone set a coefficient", len(alone), 0),)
        return Diagnostics(
            f"{method}.", checks, _ALONE.format(clusters.ids(alone)) if len(alone) else "", notes=tuple(notes)
        )

    def covariance(self, errors: str | None = None) -> pd.DataFrame:
        """Of the coefficients, by label."""
        root, labels = self._basis @ self._root(self._chosen(errors)), [own.label for own in self._coefficients]
        return pd.DataFrame(root @ root.T, pd.Index(labels, name="label"), labels)

    def working_correlation(self, subject: Any = None) -> pd.DataFrame:
        """That of the subject with this id, or else of the first with the most rows.

        It is labelled by time if the correlation depends on that, and otherwise by the index of the data.
        """
        clusters, rows, (_, alpha, fitted, *_) = self._clusters, self._seen.rows, self._solution
        own = int(clusters.sizes.argmax()) if subject is None else self._position(subject)
        visits = clusters.starts[own] + np.arange(clusters.sizes[own])
        matrix = correlation_matrices(self._dependence.correlations(alpha, fitted, own)[None], len(visits))[0]
        if self._dependence.structure.timed:
            labels = pd.Index(clusters.times[visits], name=rows.dataset.time)
        else:
            labels = rows.table.index[rows.positions[clusters.order[visits]]]
        return pd.DataFrame(matrix, labels, labels)

    def criteria(self) -> pd.DataFrame:
        """One row, "total": the `deviance` of independent rows, `qic`, `qicu` and `cic`. Lower is better."""
        fitted, dispersion = self._solution.fitted, self._sandwich.dispersion
        deviance, size = self._equations.quasi.deviance(fitted.eta), len(self._coefficients)
        trace = np.sum((self._root("sandwich").T @ self._equations.design * fitted.weight) ** 2)
        row = {"deviance": deviance, "qic": deviance + 2 * trace, "qicu": deviance + 2 * size * dispersion}
        return pd.DataFrame(row | {"cic": trace / dispersion}, pd.Index(["total"], name="outcome"))

    def predict(
        self, newdata: Any = None, *, kind: str = "mean", per_subject: Any = None, errors: str | None = None
    ) -> pd.DataFrame:
        """The population's "mean", or its "link", for each row of `newdata` or of the fit, under its index.

        A row that lacks the earlier visits which previous() reads gets NaN.
        """
        require_choice("kind", kind, ["mean", "link"])
        if newdata is None and per_subject is not None:
            raise ArgumentError("per_subject= describes the subjects of newdata. Give newdata too.")
        rows, pieces, family = self._seen.rows, self._seen.pieces, self._seen.family
        if newdata is not None:
            data = NewData(self._compiled, newdata, None, per_subject)
            rows = data.rows(data.wanted, self._outcome)
            with naming(self._outcome):
                pieces = list(self._seen.design.pieces(with_history(self._seen, rows, data)))
        table = self._linear(pieces[0].values @ self._basis, offset_of(pieces), self._chosen(errors))
        if kind == "mean":
            width = np.ptp(family.bounds) if isinstance(family, Beta) else 1
            table[:, 1] *= width * slope(family.link, table[:, 0])
            table[:, [0, 2, 3, 4]] = family.mean(table[:, [0, 2, 3, 4]])
        return by_row(table, self._outcome, rows, pieces[0].rows, "population")

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string(float_format=number)}" for title, table in self._sections()]
        return "\n\n".join([self._compiled.description(), *tables, self._closing()])

    def _repr_html_(self) -> str:
        tables = [f"<h4>{title}</h4>{table.to_html(float_format=number)}" for title, table in self._sections()]
        before, after = (f"<pre>{html.escape(part)}</pre>" for part in (self._compiled.description(), self._closing()))
        return "".join([before, *tables, after])

    def _sections(self) -> list[tuple[str, pd.DataFrame]]:
        halves = {"Marginal coefficients": self.fixed, "Dependence and dispersion": self.hyper}
        return [(title, table[STATISTICS].rename_axis(None)) for title, table in halves.items() if len(table)]

    def _closing(self) -> str:
        _, qic, qicu, cic = self.criteria().iloc[0]
        return f"QIC {qic:.6g}, QICu {qicu:.6g}, CIC {cic:.2f}.\n{self.diagnostics!r}"

    def _chosen(self, errors: str | None) -> str:
        require_choice("errors", errors := self.errors if errors is None else errors, ERRORS)
        return errors

    @serial_blas
    def _root(self, errors: str) -> Array:
        if errors not in self._roots:
            self._roots[errors] = self._sandwich.root(errors)
        return self._roots[errors]

    @property
    def _freedom(self) -> int:
        return len(self._clusters) - len(self._coefficients)

    def _quantiles(self, errors: str) -> Array:
        return np.asarray(special.stdtrit(self._freedom, LEVELS) if errors in POWERS else special.ndtri(LEVELS))

    def _linear(self, weights: Array, offset: Array | float, errors: str) -> Array:
        """The statistics of some combinations of the conditioned coefficients."""
        estimate, sd = weights @ self._solution.beta + offset, np.linalg.norm(weights @ self._root(errors), axis=1)
        low, _, high = estimate + self._quantiles(errors)[:, None] * sd
        return np.column_stack([estimate, sd, low, estimate, high])

    @cached_property
    @serial_blas
    def _hyper(self) -> tuple[list[Parameter], Array, Array]:
        """With their values and standard errors. The mean of a binary response fixes its variance."""
        parameters = self._dependence.parameters.copy()
        if not self._equations.quasi.binary:
            parameters.append(Parameter(f"dispersion({self._outcome})", "family", self._outcome, "dispersion"))
        if not parameters:
            return [], np.zeros(0), np.zeros(0)
        values, slopes = self._dependence.reported(self._solution.alpha)
        values, sd = np.append(values, self._sandwich.dispersion), self._sandwich.hyper_errors() * np.append(slopes, 1)
        return parameters, values[: len(parameters)], sd[: len(parameters)]

    def _position(self, subject: Any) -> int:
        dataset = self._clusters.dataset
        ids = dataset.levels(str(dataset.subject))[self._clusters.codes].tolist()
        if not pd.api.types.is_hashable(subject) or subject not in ids:
            raise ArgumentError(f"The fitted rows have no {dataset.subject} {subject!r}.")
        return int(ids.index(subject))


def offset_of(pieces: list[Piece]) -> Array:
    """Without latent terms, every piece after the fixed terms is an offset."""
    return sum((piece.values[:, 0] for piece in pieces[1:]), np.zeros(len(pieces[0].rows)))
